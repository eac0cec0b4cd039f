"""Stage 6: matches the stimuli to the images, divides the rows into trials, and reads each trial's descriptors."""

import enum
from collections.abc import Collection

import numpy as np
import pandas as pd

from fixjax.data.eyetracking.presentations import NO_PRESENTATION
from fixjax.data.eyetracking.rows import Rows, TrialRows
from fixjax.data.eyetracking.sources import Batch
from fixjax.data.eyetracking.timestamps import SHUFFLED_FRACTION
from fixjax.data.gaze import NO_PICTURE
from fixjax.data.name_matching import ImageMatcher
from fixjax.data.pictures.finding import is_picture_file
from fixjax.data.runs import argsort_groups, count_since_marked, factorize_keys, find_previous_marked, mark_run_starts
from fixjax.data.tables.cells import Labels, clean_label, to_texts
from fixjax.data.tables.table import TableStack
from fixjax.errors import FixjaxError

_MIN_BLANK_ROWS = 10  # Tobii also omits the stimulus from single rows of events
_MIN_FIXATION_MS = 40


class ImageOrigin(enum.IntEnum):
    """What gave a table its images."""

    NOTHING = 0
    ONLY_IMAGE = 1
    PATH = 2
    TABLE = 3


def divide_trials(
    rows: Rows, presentation: np.ndarray | None, batch: Batch, matcher: ImageMatcher, *, has_one_image: bool
) -> tuple[TrialRows, np.ndarray]:
    """Returns the rows by trial, and each table's `ImageOrigin`. `presentation` is from the previous stage."""
    is_shown = np.ones(len(rows), bool) if presentation is None else presentation != NO_PRESENTATION
    if rows.image:
        is_named = rows.image.get_mask(bool)
        if batch.schema.is_plain and presentation is None and rows.time is None and is_named.sum() < len(rows) / 2:
            raise FixjaxError(
                f"{batch.stack.name}: the image column is empty in {(~is_named).sum():,} of {len(rows):,} rows; fill "
                'it in, or name another with `columns={"image": NAME}`'
            )
        is_shown &= is_named
    rows, image_index, origins = _match_images(rows, batch, matcher, has_one_image)

    session = rows.factorize_labels()
    if rows.part is not None and "viewer" not in batch.eye_columns[0]:
        session = factorize_keys(session, rows.part)
    keys = [labels.codes for labels in (rows.trial, rows.image) if labels]
    trial = factorize_keys(session, *keys, *([] if presentation is None else [presentation]))
    if rows.image and not rows.trial and not _is_shuffled(rows, trial):
        run = _number_stimulus_runs(session, rows.image)
        if not batch.schema.is_plain or len(rows) >= 1.5 * (run.max(initial=0) + 1):  # or it is sorted by another key
            trial = factorize_keys(trial, run)
    image_index = np.where(is_shown, image_index, NO_PICTURE)
    by_trial = TrialRows(**vars(rows), trial_index=trial, image_index=image_index, is_shown=is_shown)
    return by_trial[argsort_groups(trial)], origins


def _match_images(
    rows: Rows, batch: Batch, matcher: ImageMatcher, has_one_image: bool
) -> tuple[Rows, np.ndarray, np.ndarray]:
    """Returns the rows with one spelling for each image, each row's image, and each table's `ImageOrigin`."""
    table_index = rows.table_index
    image_index = np.full(len(rows), NO_PICTURE, np.int32)
    stimuli: list[list[str]] = [[] for _ in batch.sources]
    if labels := rows.image:
        for pair in pd.unique(table_index * len(labels.names) + labels.codes).tolist():
            stimuli[pair // len(labels.names)].append(labels.names[pair % len(labels.names)])
        names = sorted({name for table_stimuli in stimuli for name in table_stimuli if name})
        images = dict(zip(names, matcher.find_images(names).tolist(), strict=True))
        spellings = {image: name for name, image in images.items() if image != NO_PICTURE}
        image_index = np.array([images.get(name, NO_PICTURE) for name in labels.names], np.int32)[labels.codes]
        rows = rows.replace(image=labels.map_names(lambda name: spellings.get(images.get(name, NO_PICTURE), name)))

    origins = np.where(np.bincount(table_index, image_index != NO_PICTURE, len(stimuli)), ImageOrigin.TABLE, 0)
    fallbacks = np.full(len(stimuli), NO_PICTURE, np.int32)
    for index, source in enumerate(batch.sources):
        names = list(filter(None, stimuli[index]))
        if origins[index] or len(names) > 1 or any(map(is_picture_file, names)) or "image" in source.fields:
            continue
        if len(source.images) > 1:
            raise FixjaxError(f"the path {source.table.name} names two images: say which is meant with `name_pattern`")
        if source.images or has_one_image:
            origins[index] = ImageOrigin.PATH if source.images else ImageOrigin.ONLY_IMAGE
            fallbacks[index] = min(source.images, default=0)
    return rows, np.maximum(image_index, fallbacks[table_index]), origins


def _is_shuffled(rows: Rows, trial: np.ndarray) -> bool:
    order = argsort_groups(trial)
    is_successor = ~mark_run_starts(trial[order])[1:]
    counters = [
        counter for counter in (rows.order, rows.time, rows.onset) if counter is not None and is_successor.any()
    ]
    return any((np.diff(counter[order])[is_successor] < 0).mean() > SHUFFLED_FRACTION for counter in counters)


def _number_stimulus_runs(session: np.ndarray, image: Labels) -> np.ndarray:
    """Numbers the runs of each session's rows in which the stimulus column stays the same."""
    order = argsort_groups(session)
    image = image[order]
    is_decisive = image.get_mask(bool) | (count_since_marked(mark_run_starts(image.codes)) >= _MIN_BLANK_ROWS)
    run = np.empty(len(session), np.int32)
    run[order] = np.cumsum(mark_run_starts(session[order], image.codes[find_previous_marked(is_decisive)])) - 1
    return run


def sort_fixations(fixations: TrialRows) -> tuple[TrialRows, np.ndarray]:
    """Sorts each trial's fixations by their number or time.

    If that would make two coincide, the counter restarted with another presentation. The second result counts, for
    each fixation, the earlier presentations in what was taken for one trial.
    """
    trial = fixations.trial_index
    is_successor = ~mark_run_starts(trial)
    for counter in (counter for counter in (fixations.order, fixations.onset, fixations.time) if counter is not None):
        steps = np.diff(counter, prepend=np.nan)
        is_backward = is_successor & (steps <= 0 if counter is fixations.order else steps < 0)
        if not is_backward.any():
            break
        order = np.lexsort((counter, trial))
        durations = np.full(len(trial), np.nan) if fixations.duration is None else fixations.duration
        min_gap = 0.5 if counter is fixations.order else np.nan_to_num(durations[order][:-1] / 2, nan=_MIN_FIXATION_MS)
        restarts = np.isin(trial, trial[1:][is_successor[1:] & (np.diff(counter[order]) < min_gap)])
        if (is_backward & restarts).sum() <= SHUFFLED_FRACTION * (is_successor & restarts).sum():
            totals = np.cumsum(is_backward & restarts)
            repeats = totals - totals[find_previous_marked(~is_successor)]
            return fixations[np.where(restarts, np.arange(len(order)), order)], repeats
    return fixations, np.zeros(len(trial), int)


def read_descriptors(
    stack: TableStack, keys: np.ndarray, trial: np.ndarray, used_columns: Collection[int]
) -> tuple[dict[str, np.ndarray], set[str]]:
    """Returns, for each trial, the text of the columns that are constant within trials; and the other columns' names.

    Only the rows at `keys` are parsed, and a column only until it varies, so a wide table costs little.
    """
    columns = {clean_label(name): column for column, name in enumerate(stack.header) if column not in used_columns}
    columns.pop("", None)
    order = np.argsort(keys, kind="stable")
    trial, is_first = trial[order], np.zeros(len(trial), bool)
    is_first[np.unique(trial, return_index=True)[1]] = True
    values = {name: np.empty(is_first.sum(), object) for name in columns}
    start = 0
    for chunk in stack.iter_chunks(keys[order]) if columns else ():
        for name in list(values):
            cells = np.array(to_texts(chunk(columns[name])), object)
            chunk_trial, is_new = trial[start : start + len(cells)], is_first[start : start + len(cells)]
            values[name][chunk_trial[is_new]] = cells[is_new]
            expected = values[name][chunk_trial]
            if any(clean_label(cells[row]) != clean_label(expected[row]) for row in np.flatnonzero(cells != expected)):
                del values[name]
        if not values:
            break
        start += len(cells)
    descriptors = {name: np.array(list(map(clean_label, cells)), object) for name, cells in values.items()}
    return descriptors, columns.keys() - values.keys()
