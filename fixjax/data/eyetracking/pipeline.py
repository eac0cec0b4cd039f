"""Runs the stages on each batch of tables, and merges the batches into one study.

`sources` finds the tables, and groups those with one header. Each such batch then goes through:

1. `schema`: the column of each role.
2. `parsing`: typed rows, with one gaze position each.
3. `labels`: what names the viewers and the stimuli.
4. `timestamps`: samples or fixations, and milliseconds.
5. `presentations`: which stimulus was on the screen, where and when.
6. `trials`: the images, the trials and their descriptors.
7. `events`: one row a fixation, with its onset.
8. `coordinates`: the images' pixels.

Each stage writes what it inferred, and which rows it skipped, to the batch's `Interpretation`.
"""

import dataclasses

import numpy as np

from fixjax.data.eyetracking import events, labels, presentations, trials
from fixjax.data.eyetracking.coordinates import Placement
from fixjax.data.eyetracking.interpretation import Interpretation
from fixjax.data.eyetracking.messages import Action
from fixjax.data.eyetracking.options import ReadOptions
from fixjax.data.eyetracking.parsing import make_cell_error, parse_rows
from fixjax.data.eyetracking.rows import Rows, TrialRows
from fixjax.data.eyetracking.schema import Columns, RowType, TableSchema
from fixjax.data.eyetracking.sources import Batch
from fixjax.data.eyetracking.timestamps import interpret_times
from fixjax.data.gaze import NO_PICTURE, OUTSIDE, Gaze, Trials
from fixjax.data.name_matching import ImageMatcher
from fixjax.data.runs import count_previous_occurrences, factorize_keys, mark_run_starts
from fixjax.data.tables.cells import Labels
from fixjax.data.trial_table import TrialTable
from fixjax.errors import FixjaxError

_ORIGIN_DESCRIPTIONS = {trials.ImageOrigin.ONLY_IMAGE: "the only image", trials.ImageOrigin.PATH: "the files' paths"}
_DESCRIPTOR_ROLES = ("recording", "eye", "message")


@dataclasses.dataclass(frozen=True)
class BatchResult:
    batch: Batch
    record: Interpretation
    placement: Placement
    row_type: RowType
    gaze: Gaze
    first_rows: TrialRows
    """One row of each of `gaze.trials`."""
    fixations: TrialRows
    """The rows of `gaze`, as recorded."""
    image_origins: np.ndarray
    declares_viewers: np.ndarray
    """For each table: its `ImageOrigin`, and whether more than its file's name gives its viewers."""
    varying_columns: set[str]
    numeric_columns: tuple[str, ...]


def read_batch(
    batch: Batch, matcher: ImageMatcher, options: ReadOptions, trial_table: TrialTable | None, *, has_one_image: bool
) -> BatchResult:
    """Runs stages 2 to 8. If `has_one_image`, a table that names no image is on that one."""
    schema, record = batch.schema, Interpretation(batch.schema.name, len(batch.sources))
    rows, columns = parse_rows(batch, options, record)
    rows, declares_viewers = labels.label_viewers(rows, columns, batch, options, record)
    rows, stimuli = labels.label_stimuli(rows, columns, batch, matcher, options)
    rows = presentations.fill_message_labels(record.filter_rows(rows, _is_filled(rows), "that are empty"))
    rows, row_type = interpret_times(rows, columns, batch, options, record)
    if row_type is not RowType.FIXATIONS:
        rows = presentations.drop_event_rows(rows, record)
    record.columns = {role: batch.stack.header[column].strip() for role, column in columns.items()}

    image_source = stimuli.description
    presentation: np.ndarray | None
    if trial_table and trial_table.times:
        time_unit = record.inferences.get("time unit")
        get_schedule = trial_table.make_schedule(time_unit.value if time_unit else "ms")
        rows, presentation = presentations.join_schedule(rows, row_type, get_schedule, record)
        image_source = "`trials`"
    else:
        has_images = image_source or any(source.images for source in batch.sources)
        if trial_table and trial_table.names_images and not has_images:
            rows = rows.replace(image=trial_table.get_images(rows.viewer, rows.trial, rows.has_position))
            image_source = "`trials`"
        messages = labels.parse_messages(rows, matcher, options.onset_message)
        if options.onset_message and not any(message.action is Action.DECLARED_ONSET for message in messages):
            raise FixjaxError(f"{batch.stack.name} has no message with the `onset_message` {options.onset_message!r}")
        names_stimuli = image_source == labels.MESSAGES
        rows, presentation = presentations.join_messages(
            rows, row_type, messages, names_stimuli, batch.stack.name, record
        )

    rows, image_origins = trials.divide_trials(rows, presentation, batch, matcher, has_one_image=has_one_image)
    fallback = _ORIGIN_DESCRIPTIONS.get(image_origins.max(), "nothing")
    record.add_inference("images", image_source or fallback, "", "image_column")
    placement = Placement.from_batch(batch, matcher.pictures, options)
    first_rows, fixations = _extract_trials_and_fixations(rows, row_type, batch, columns, placement, record)
    del rows

    descriptors, varying_columns = _read_descriptors(batch, columns, first_rows, fixations)
    viewer, viewer_id = _name_viewers(first_rows, declares_viewers, schema)
    assert fixations.onset is not None and first_rows.lost is not None
    trial_labels = get_texts(first_rows.trial, len(first_rows))
    gaze = Gaze(
        Trials(first_rows.image_index, viewer, viewer_id, trial_labels, first_rows.lost, descriptors),
        fixations.trial_index,
        _convert_positions(fixations, placement, batch, record),
        fixations.onset,
        np.full(len(fixations), np.nan) if fixations.duration is None else fixations.duration,
        record.dropped_fixations,
    )
    return BatchResult(
        batch,
        record,
        placement,
        row_type,
        gaze,
        first_rows,
        fixations,
        image_origins,
        declares_viewers,
        varying_columns,
        stimuli.numeric_columns,
    )


def _extract_trials_and_fixations(
    rows: TrialRows, row_type: RowType, batch: Batch, columns: Columns, placement: Placement, record: Interpretation
) -> tuple[TrialRows, TrialRows]:
    """Returns the first row of each trial, with the fraction `lost`, and the fixations that were on a stimulus."""
    first_rows = rows[np.flatnonzero(mark_run_starts(rows.trial_index))]
    rows = events.measure_trials(events.select_eye(rows, row_type, record), row_type, batch.schema)
    _validate_numbers(rows, batch, columns)
    lost = np.full(len(first_rows), np.nan)
    lost[rows.trial_index] = np.nan if rows.lost is None else rows.lost
    fixations = events.extract_fixations(rows, row_type, batch.schema, placement, record)
    record.fixation_row_count += len(fixations)
    fixations, repeats = trials.sort_fixations(_filter_fixations(fixations, batch.schema, record))

    # A counter that restarts has shown some trials to be several.
    repeat_counts = np.ones(len(first_rows), int)
    np.maximum.at(repeat_counts, fixations.trial_index, repeats + 1)
    trial_index = (np.cumsum(repeat_counts) - repeat_counts)[fixations.trial_index] + repeats
    first_rows = first_rows.replace(lost=lost)[np.repeat(np.arange(len(first_rows)), repeat_counts)]
    return first_rows, events.compute_onsets(fixations.replace(trial_index=trial_index), batch.schema, record)


def _convert_positions(fixations: TrialRows, placement: Placement, batch: Batch, record: Interpretation) -> np.ndarray:
    xy = np.full((len(fixations), 2), np.nan)
    is_placed = (fixations.image_index != NO_PICTURE) & fixations.has_position
    placed = fixations[is_placed]
    xy[is_placed] = placement.to_image_pixels(placed)
    basis = "assumed" if batch.position.system_with_screen else "the layout"
    description = placement.describe_coordinates(placement.get_stated_mask(placed))
    record.add_inference(
        "coordinates", description, "`coordinates`" if placement.options.coordinates else basis, "coordinates"
    )
    return xy


def get_texts(column: Labels | None, row_count: int) -> np.ndarray:
    return column.to_texts() if column else np.full(row_count, "", object)


def _is_filled(rows: Rows) -> np.ndarray:
    is_filled = ~np.isnan(rows.xy).all(axis=1) | (False if rows.time is None else np.isfinite(rows.time))
    for column in filter(None, (rows.image, rows.fixation_id, rows.message)):
        is_filled |= column.get_mask(bool)
    return is_filled


def _validate_numbers(rows: TrialRows, batch: Batch, columns: Columns) -> None:
    for row, axis in np.argwhere(np.isinf(rows.xy) & rows.is_fixation[:, None])[:1]:
        raise make_cell_error(
            batch.stack, rows.key[row], columns["xy"[axis]], "is not a number; correct it or empty the cell"
        )


def _filter_fixations(fixations: TrialRows, schema: TableSchema, record: Interpretation) -> TrialRows:
    if not schema.is_final:
        fixations = record.filter_fixations(
            fixations, ~fixations.is_sentinel, "at a position that stands for lost data"
        )
    fixations = record.filter_fixations(fixations, fixations.is_shown, events.NOT_SHOWN)
    return (
        fixations
        if fixations.is_on_image is None
        else record.filter_fixations(fixations, fixations.is_on_image, OUTSIDE)
    )


def _read_descriptors(
    batch: Batch, columns: Columns, first_rows: TrialRows, fixations: TrialRows
) -> tuple[dict[str, np.ndarray], set[str]]:
    empty_trials = np.flatnonzero(np.bincount(fixations.trial_index, minlength=len(first_rows)) == 0)
    descriptors, varying_columns = trials.read_descriptors(
        batch.stack,
        np.concatenate([fixations.key, first_rows.key[empty_trials]]),
        np.concatenate([fixations.trial_index, empty_trials]),
        {column for role, column in columns.items() if role not in _DESCRIPTOR_ROLES},
    )
    for field in (field for field in batch.sources[0].fields if field not in ("image", "viewer", "trial")):
        descriptors[field] = np.array([source.fields[field] for source in batch.sources], object)[
            first_rows.table_index
        ]
    return descriptors, varying_columns


def _name_viewers(
    first_rows: TrialRows, declares_viewers: np.ndarray, schema: TableSchema
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each trial's viewer, and their identifier.

    A table without viewers may still hold several: between repeated headers, or wherever its numbering restarts.
    """
    viewer, table, image = get_texts(first_rows.viewer, len(first_rows)), first_rows.table_index, first_rows.image_index
    is_unnamed = ~declares_viewers[table] & (image != NO_PICTURE)
    number, is_numbered_per_image = np.zeros(len(viewer), int), first_rows.part is None
    if first_rows.part is not None and len(viewer):
        part = first_rows.part - first_rows.part[np.searchsorted(table, table)]
        is_new_pair = count_previous_occurrences(factorize_keys(table, part, image)) == 0
        repeats_image = is_new_pair & (count_previous_occurrences(factorize_keys(table, image)) > 0) & is_unnamed
        number = part * np.isin(table, table[repeats_image])
    elif schema.is_plain and first_rows.order is not None:
        number = (
            count_previous_occurrences(factorize_keys(first_rows.factorize_labels(first_rows.trial), image))
            * is_unnamed
        )
    is_numbered = np.isin(table, table[number > 0])
    width = len(str(number.max(initial=0) + 1))
    viewer[is_numbered] = [
        f"{name}#{index + 1:0{width}}" for name, index in zip(viewer[is_numbered], number[is_numbered], strict=True)
    ]
    has_id = schema.has_viewer_ids & ~(is_numbered & is_numbered_per_image)
    return viewer, np.where(has_id, viewer, "")
