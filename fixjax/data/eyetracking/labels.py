"""Stage 3: finds what names each row's viewer, and the column or the messages that name its stimulus."""

import dataclasses
import itertools
import operator
import re
from collections.abc import Collection, Iterable

import numpy as np

from fixjax.data.eyetracking.interpretation import Interpretation
from fixjax.data.eyetracking.messages import Action, Message, extract_stimulus, parse_message
from fixjax.data.eyetracking.options import ReadOptions
from fixjax.data.eyetracking.rows import Rows
from fixjax.data.eyetracking.schema import Columns, Header
from fixjax.data.eyetracking.sources import Batch, find_in_preamble
from fixjax.data.gaze import NO_PICTURE, some_of
from fixjax.data.name_matching import INTEGER, LETTER, ImageMatcher
from fixjax.data.pictures.finding import is_picture_file
from fixjax.data.runs import mark_run_starts
from fixjax.data.tables.cells import Labels, clean_label, to_keyword, to_texts
from fixjax.data.tables.table import TableStack
from fixjax.errors import FixjaxError

MESSAGES = "messages"
_IMAGE_HEADING = re.compile("image|img|pic|stim|media|photo|scene|item|file")
_AREA_HEADING = re.compile("aoi|interestarea|^ia(label|name)|^area")
_PLACEHOLDER_IDS = ("", ".", "-1", "undefined", "undefinednull")
_EMPTY_MESSAGES = ("", ".", "-", "0", "NA", "n/a")
_MIN_EMPTY_FRACTION, _MAX_MESSAGE_ROWS = 0.8, 8  # of a column of messages; and how many rows one may fill


def label_viewers(
    rows: Rows, columns: Columns, batch: Batch, options: ReadOptions, record: Interpretation
) -> tuple[Rows, np.ndarray]:
    """Returns the rows with a `viewer` and a `recording`, and for each table whether it declares its viewers."""
    schema, header, column = batch.schema, batch.stack.header, rows.viewer
    file_names = Labels.from_texts(source.label for source in batch.sources)[rows.table_index]
    is_own_column = bool(column) and (
        schema.is_plain or "viewer" in options.columns or columns["viewer"] in Header(header).find_first(schema.viewer)
    )
    if column and not is_own_column:
        # An experiment's variable may hold a placeholder, or the same default in every recording.
        values = {column.names[code].lower() for code in np.unique(column.codes[rows.has_position])}
        if not values.isdisjoint(_PLACEHOLDER_IDS) or (len(values) == 1 and len(batch.sources) > 1):
            column = None
            del columns["viewer"]
    recording = rows.recording or (None if is_own_column else file_names)
    stated = [
        source.fields.get("viewer") or ("" if column else find_in_preamble(source.table, schema.viewer_prefix))
        for source in batch.sources
    ]
    if any(stated):
        names = Labels.from_texts(name or source.label for name, source in zip(stated, batch.sources, strict=True))
        viewer, recording = names[rows.table_index], column or recording
        origin = "`name_pattern`" if "viewer" in batch.sources[0].fields else "the preamble"
    else:
        viewer = column or file_names
        origin = f"column {header[columns['viewer']].strip()!r}" if column else "file names"
    record.add_inference("viewers", origin, "" if column or any(stated) else "no column names them", "viewer_column")
    return rows.replace(viewer=viewer, recording=recording), np.array([bool(name or column) for name in stated])


@dataclasses.dataclass(frozen=True)
class StimulusSource:
    """What names the stimuli of a batch."""

    description: str
    """Empty if nothing in the tables does."""
    numeric_columns: tuple[str, ...] = ()
    """The columns in which only bare numbers match the images' names."""


def label_stimuli(
    rows: Rows, columns: Columns, batch: Batch, matcher: ImageMatcher, options: ReadOptions
) -> tuple[Rows, StimulusSource]:
    """Returns the rows with an `image` or a `message` that names images, if there is one. `columns` gains its column.

    In order: `name_pattern`, the declared column, the declared messages, the preamble, and a search of all columns.
    """
    stack = batch.stack

    def spread_over_rows(texts: Iterable[str]) -> Labels:
        return Labels.from_texts(texts)[rows.table_index]

    def names_images(labels: Labels | None) -> bool:
        return any(map(matcher.find_candidates, labels.names if labels else ()))

    def describe_column() -> StimulusSource:
        return StimulusSource(f"column {stack.header[columns['image']].strip()!r}")

    for role in batch.sources[0].fields.keys() & {"image", "trial"}:
        rows = rows.replace(**{role: spread_over_rows(source.fields[role] for source in batch.sources)})
        columns.pop(role, None)
    has_marked_lines = rows.message is None and np.isinf(rows.xy).any()
    rows = _set_messages(rows, _read_message_lines(rows, stack) if has_marked_lines else rows.message)
    if "image" in batch.sources[0].fields:
        return rows, StimulusSource("`name_pattern`")
    if "image" in options.columns or names_images(rows.image):
        return rows, describe_column()
    if any(message.is_image for message in parse_messages(rows, matcher)):
        return rows, StimulusSource(MESSAGES)
    if rows.image and names_images(stems := rows.image.map_names(_remove_document_suffix)):
        return rows.replace(image=stems), describe_column()
    stated = [find_in_preamble(source.table, batch.schema.image_prefix) for source in batch.sources]
    if rows.image is None and any(stated):
        return rows.replace(image=spread_over_rows(stated)), StimulusSource("the preamble")

    unused = set(range(len(stack.header))) - {column for role, column in columns.items() if role != "trial"}
    has_path_images = any(source.images for source in batch.sources)
    matches, numeric_columns = _search_columns(stack, rows.key, unused, matcher, accept_text=not has_path_images)
    role, column, labels = _choose_column(rows, stack, matches, matcher)
    if role:
        columns[role] = column
        rows = _set_messages(rows, labels) if role == "message" else rows.replace(image=labels)
    elif "message" not in columns and not has_marked_lines:
        rows = _set_messages(rows, _read_message_lines(rows, stack))
    if names_images(rows.image):
        return rows, describe_column()
    messages = parse_messages(rows, matcher)
    # Messages that show other images rule out the fallback to the only image.
    shows_others = any(message.stimulus and message.action > Action.MENTION for message in messages)
    if any(message.is_image for message in messages) or (shows_others and not has_path_images and not role):
        return rows, StimulusSource(MESSAGES)
    if rows.image and not any(rows.image.names):
        rows = rows.replace(image=None)
    return rows, StimulusSource("", tuple(stack.header[column].strip() for column in numeric_columns))


def parse_messages(rows: Rows, matcher: ImageMatcher, onset_message: str | None = None) -> list[Message]:
    """Returns the meaning of each of `rows.message.names`."""
    return [parse_message(text, matcher, onset_message) for text in (rows.message.names if rows.message else ())]


def _remove_document_suffix(label: str) -> str:
    """A text or a video that was shown, such as `page.rtf`, may be given as the image `page.png`."""
    return label if is_picture_file(label) else re.sub(r"\.[A-Za-z]\w{2,3}$", "", label)


def _set_messages(rows: Rows, messages: Labels | None) -> Rows:
    messages = messages and messages.map_names(lambda text: "" if text in _EMPTY_MESSAGES else text)
    return rows.replace(message=messages if messages and any(messages.names) else None)


def _read_message_lines(rows: Rows, stack: TableStack) -> Labels:
    """Returns the text of the rows that start with `MSG` or `Message`, in whichever columns it stands."""
    indices = np.flatnonzero(~rows.has_position)
    texts = [""]
    for cells in stack.iter_rows(rows.key[indices]):
        marker = next((index for index, cell in enumerate(cells[:2]) if to_keyword(cell) in ("msg", "message")), None)
        texts.append("" if marker is None else " ".join(filter(LETTER.search, cells[marker + 1 :])) or "message")
    labels = Labels.from_texts(map(clean_label, texts))
    codes = np.zeros(len(rows), np.int32)
    codes[indices] = labels.codes[1:]
    return Labels(labels.names, codes)


def _search_columns(
    stack: TableStack, keys: np.ndarray, candidates: Collection[int], matcher: ImageMatcher, *, accept_text: bool
) -> tuple[list[int], list[int]]:
    """Returns the columns that name images, and those that match only by bare numbers.

    Failing any, the first are the columns whose text mentions an image, if `accept_text`; or name other image files.
    """
    keywords = [to_keyword(name) for name in stack.header]
    values: dict[int, set[str]] = {
        column: set() for column in sorted(candidates) if not _AREA_HEADING.search(keywords[column])
    }
    for chunk in stack.iter_chunks(keys) if values else ():
        for column in list(values):
            cells = to_texts(chunk(column))
            if not _IMAGE_HEADING.search(keywords[column]) and _is_measurement(cells):
                del values[column]
            elif matcher.may_match_any(cells):
                values[column].update(map(clean_label, set(cells)))
        if not values:
            break
    matches = {
        column: names for column, texts in values.items() if (names := list(filter(matcher.find_candidates, texts)))
    }
    # Trial numbers and counts match images called 1.jpg, 2.jpg … by accident.
    numeric = [
        column
        for column, names in matches.items()
        if not _IMAGE_HEADING.search(keywords[column]) and all(map(INTEGER.fullmatch, names))
    ]
    columns = [column for column in matches if column not in numeric]
    if not columns and accept_text:
        columns = [
            column for column, texts in values.items() if any(extract_stimulus(text, matcher)[1] for text in texts)
        ]
    return columns or [column for column, texts in values.items() if any(map(is_picture_file, texts))][:1], numeric


def _is_measurement(cells: Collection[str]) -> bool:
    """Tests for numbers that change from most rows to the next, which the names of images do not."""
    change_count = sum(map(operator.ne, cells, itertools.islice(cells, 1, None), strict=False))
    return change_count > 0.75 * (len(cells) - 1) > 1 and not LETTER.search("".join(cells))


def _choose_column(
    rows: Rows, stack: TableStack, candidates: list[int], matcher: ImageMatcher
) -> tuple[str, int, Labels | None]:
    """Returns the role, "image" or "message", the index and the labels of the best of `candidates`."""
    images, messages, has_position = {}, {}, rows.has_position
    for column in candidates:
        labels = stack.read_labels(column, rows.key)
        is_filled = labels.get_mask(lambda text: text not in _EMPTY_MESSAGES) & has_position
        run_count = (is_filled & mark_run_starts(labels.codes)).sum()
        is_sparse = is_filled.sum() <= min(
            (1 - _MIN_EMPTY_FRACTION) * has_position.sum(), _MAX_MESSAGE_ROWS * run_count
        )
        if is_sparse and rows.time is not None:
            messages[column] = labels
        else:
            images[column] = labels.map_names(
                lambda text: text if matcher.find_candidates(text) else extract_stimulus(text, matcher)[0] or text
            )
    if images:
        indices = np.array(
            [np.array(list(map(matcher.find_image, labels.names)))[labels.codes] for labels in images.values()]
        )
        if ((indices != indices.max(axis=0)) & (indices != NO_PICTURE))[:, has_position].any():
            names = " and ".join(repr(stack.header[column].strip()) for column in images)
            raise FixjaxError(f'{stack.name}: {names} name different images; choose with `columns={{"image": NAME}}`')
        column = list(images)[(indices != NO_PICTURE).sum(axis=1).argmax()]
        return "image", column, images[column]
    if len(messages) > 1:
        names = some_of(stack.header[column] for column in messages)
        raise FixjaxError(f"{stack.name}: {names} each hold messages that name images; rename one of them to 'message'")
    for column, labels in messages.items():
        # Tobii writes `ImageStimulusEnd` in one column, and the stimulus in the next.
        for event_column in set(Header(stack.header).find_columns("event")) - {column}:
            events = stack.read_labels(event_column, rows.key).to_texts()
            labels = Labels.from_texts(np.where(labels.get_mask(bool), events + " " + labels.to_texts(), ""))
        return "message", column, labels
    return "", -1, None
