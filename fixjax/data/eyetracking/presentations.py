"""Stage 5: joins the rows, by time, to the table of which stimulus was on the screen, where and when.

A fixation that straddles an onset or an offset is cut there, and each stimulus gets its own part.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from fixjax.data.eyetracking.interpretation import Interpretation
from fixjax.data.eyetracking.messages import Action, Message, Presentation, find_presentations
from fixjax.data.eyetracking.rows import Rows
from fixjax.data.eyetracking.schema import RowType
from fixjax.data.runs import count_since_marked, factorize_keys, find_previous_marked, mark_run_starts
from fixjax.data.tables.cells import Labels
from fixjax.errors import FixjaxError

NO_PRESENTATION = -1
_MIN_CLOCK_RESET_MS = 100
_MAX_RESET_FRACTION = 0.2  # of the rows: with more, they are sorted by something other than time
_MAX_INTERRUPTION_MS = 100
_MAX_MESSAGE_DISTANCE_MS = 60_000  # from all gaze: such a message is on another clock

type FindPresentations = Callable[[np.ndarray, np.ndarray], Iterable[Presentation]]
"""Takes the indices of a segment's rows, and the ascending midpoints of its gaze."""


def fill_message_labels(rows: Rows) -> Rows:
    """Gives a message without a viewer, a recording or a trial that of the next row in its table, or the previous."""
    if rows.message is None:
        return rows
    is_message = rows.message.get_mask(bool) & ~rows.has_position
    filled = {}
    for role in ("viewer", "recording", "trial"):
        if (labels := getattr(rows, role)) and (is_missing := is_message & ~labels.get_mask(bool)).any():
            filled[role] = labels[_find_neighbors(~is_missing, rows.table_index)]
    return rows.replace(**filled)


def drop_event_rows(rows: Rows, record: Interpretation) -> Rows:
    """Drops the rows of key presses and the like that interrupt a stimulus's samples, with its column left empty."""
    if rows.image is None or rows.time is None or (is_named := rows.image.get_mask(bool)).all():
        return rows
    before, after = find_previous_marked(is_named), _find_neighbors(is_named, rows.table_index)
    is_brief = abs(rows.time[after] - rows.time[before]) <= _MAX_INTERRUPTION_MS
    is_inside = (
        is_named[before] & (after > np.arange(len(rows))) & (rows.image.codes[before] == rows.image.codes[after])
    )
    is_message = rows.message.get_mask(bool) if rows.message else False
    return record.filter_rows(rows, is_named | is_message | ~(is_inside & is_brief), "of other events")


def _find_neighbors(mask: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Returns the index of the next row of the same `group` where `mask` is true; or else the previous; or itself."""
    indices = pd.Series(np.where(mask, np.arange(len(mask)), np.nan)).groupby(group)
    return indices.bfill().fillna(indices.ffill()).fillna(pd.Series(range(len(mask)))).to_numpy(int)


def join_messages(
    rows: Rows,
    row_type: RowType,
    messages: Sequence[Message],
    names_stimuli: bool,
    table_name: str,
    record: Interpretation,
) -> tuple[Rows, np.ndarray | None]:
    """Joins the presentations that `messages`, one for each of `rows.message.names`, describe. See `_join_by_time`.

    If they describe none, the second result is None.
    """
    is_gaze = _mark_gaze(rows, record)
    messages = messages if names_stimuli else list(map(_remove_stimulus, messages))
    is_relevant_text = np.array([bool(entry.action or entry.starts_trial or entry.component) for entry in messages])
    if rows.message is None or not is_relevant_text.any() or not is_gaze.any():
        return rows[is_gaze], None
    codes = rows.message.codes
    segment, clock = _find_segments(rows, is_gaze)
    # A message may stay in its column for several samples.
    is_relevant = is_relevant_text[codes] & (mark_run_starts(codes, segment) | ~is_gaze)

    def find_in_segment(indices: np.ndarray, gaze_times: np.ndarray) -> Iterator[Presentation]:
        indices = indices[is_relevant[indices]]
        indices = indices[clock[indices].argsort(kind="stable")]
        timed = [(clock[row], messages[codes[row]], _get_rect(rows, row)) for row in indices]
        trial_starts = [index for index, (_, message, _) in enumerate(timed) if message.starts_trial and not rows.trial]
        for first, stop in itertools.pairwise([0, *trial_starts, len(timed)]):
            start = timed[first][0] if first < stop and timed[first][1].starts_trial else -math.inf
            end = timed[stop][0] if stop < len(timed) else math.inf
            trial_gaze_times = gaze_times[slice(*np.searchsorted(gaze_times, [start, end]))]
            for entry in find_presentations(timed[first:stop], trial_gaze_times, table_name):
                yield dataclasses.replace(entry, start=max(entry.start, start), end=min(entry.end, end))

    joined, index, table = _join_by_time(rows, is_gaze, segment, clock, row_type, find_in_segment, names_stimuli)
    if any(entry.action for entry in table):
        record.add_inference("presentations", "messages", "", "onset_message")
    else:
        record.add_inference("presentations", "whole trials", "no message marks an onset", "onset_message")
    record.row_count += len(joined) - int(is_gaze.sum())
    return joined, index


def _mark_gaze(rows: Rows, record: Interpretation) -> np.ndarray:
    """Returns a mask of the rows that are more than a message, and counts the others as skipped."""
    is_gaze = rows.has_position | (~rows.message.get_mask(bool) if rows.message else True)
    record.skipped_rows += {"of messages": int((~is_gaze).sum())}
    return is_gaze


def _remove_stimulus(message: Message) -> Message:
    """If a column names the images, a message that names one may be about loading it, and times nothing."""
    if not message.stimulus:
        return message
    action = message.action if message.action is Action.DECLARED_ONSET else Action.NONE
    return Message(action, starts_trial=message.starts_trial)


def _get_rect(rows: Rows, row: int) -> np.ndarray | None:
    return None if rows.rect is None or np.isnan(rows.rect[row]).all() else rows.rect[row]


def join_schedule(
    rows: Rows, row_type: RowType, get_schedule: Callable[[str], Sequence[Presentation]], record: Interpretation
) -> tuple[Rows, np.ndarray]:
    """Joins the presentations that `get_schedule` gives for each viewer's name. See `_join_by_time`."""
    if rows.time is None and rows.onset is None:
        raise FixjaxError('`trials` gives start times, but the fixations have none: add `columns={"time": NAME}`')
    if rows.time is None:
        rows = rows.replace(time=rows.onset, onset=None)
    is_gaze, viewer = _mark_gaze(rows, record), rows.viewer
    assert viewer and rows.time is not None

    def find_in_segment(indices: np.ndarray, gaze_times: np.ndarray) -> Sequence[Presentation]:
        return get_schedule(viewer.names[viewer.codes[indices[0]]]) if len(indices) else []

    joined, index, table = _join_by_time(rows, is_gaze, viewer.codes, rows.time, row_type, find_in_segment, True)
    if (used_count := len(set(index.tolist()) - {NO_PRESENTATION})) <= len(table) / 2:
        raise FixjaxError(
            f"only {used_count:,} of the {len(table):,} presentations in `trials` for these viewers overlap any gaze: "
            "check that it has the viewers' names, and times on the tracker's clock"
        )
    record.add_inference("presentations", "`trials`", "", "trials")
    record.row_count += len(joined) - int(is_gaze.sum())
    return joined, index


def _find_segments(rows: Rows, is_gaze: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's segment, which is a stretch of one trial on one clock, and its time on that clock.

    Without times, the row's index is the clock. A message without a usable time takes that of the next gaze.
    """
    indices, trial = np.arange(len(rows)), rows.factorize_labels(rows.trial)
    if rows.start is not None and rows.trial:  # it tells apart consecutive trials with one label
        trial = factorize_keys(
            trial, np.nan_to_num(rows.start)[_find_neighbors(is_gaze | np.isfinite(rows.start), trial)]
        )
    segment = np.cumsum(mark_run_starts(trial))
    has_gaze = np.bincount(segment, is_gaze)[segment] > 0
    segment = segment[_find_neighbors(has_gaze, trial)]  # messages may stand apart from their trial's gaze
    times = rows.time
    if times is None or not (is_timed_gaze := is_gaze & np.isfinite(times)).any():
        return segment, indices.astype(float)
    following = _find_neighbors(is_timed_gaze, segment)
    preceding = find_previous_marked(is_timed_gaze)
    preceding = np.where((segment[preceding] == segment) & is_timed_gaze[preceding], preceding, following)

    gaze_times = times[is_timed_gaze]
    is_on_clock = abs(times - times.clip(gaze_times.min(), gaze_times.max())) < _MAX_MESSAGE_DISTANCE_MS
    clock = np.where(is_on_clock, times, times[following])
    # At equal times, the order of the lines decides.
    is_after_gaze = (preceding < indices) & (clock == times[preceding])
    clock = np.where(is_after_gaze & ~is_gaze, np.nextafter(clock, np.inf), clock)

    epoch = np.zeros(len(rows), int)
    is_reset = np.diff(gaze_times, prepend=-np.inf) < -_MIN_CLOCK_RESET_MS
    if (is_reset & ~mark_run_starts(segment[is_timed_gaze])).mean() < _MAX_RESET_FRACTION:
        epoch[is_timed_gaze] = np.cumsum(is_reset)
    nearest = np.where(abs(times[preceding] - times) < abs(times[following] - times), preceding, following)
    return factorize_keys(segment, epoch[nearest]), np.nan_to_num(clock, nan=-np.inf)


def _join_by_time(
    rows: Rows,
    is_gaze: np.ndarray,
    segment: np.ndarray,
    clock: np.ndarray,
    row_type: RowType,
    find: FindPresentations,
    names_stimuli: bool,
) -> tuple[Rows, np.ndarray, list[Presentation]]:
    """Returns the rows of gaze with their presentation's `start`, each one's index in the table, and that table.

    A fixation is cut to each presentation that it overlaps, so it may give several rows. With `names_stimuli`, the
    rows also get the presentation's `image` and `rect`.
    """
    durations = rows.duration if row_type is RowType.FIXATIONS and rows.time is not None else None
    ends = clock if durations is None else clock + np.nan_to_num(durations)
    table: list[Presentation] = []
    first, stop = np.zeros((2, len(rows)), int)  # the range of the presentations that each row overlaps
    order = np.argsort(segment, kind="stable")
    for indices in np.split(order, np.flatnonzero(np.diff(segment[order])) + 1):
        gaze = indices[is_gaze[indices]]
        midpoints = np.sort(clock[gaze] + ends[gaze]) / 2
        presentations = [entry for entry in find(indices, midpoints) if entry.start < entry.end]
        starts = np.array([entry.start for entry in presentations])
        first[gaze] = len(table) + np.searchsorted([entry.end for entry in presentations], clock[gaze], "right")
        stop[gaze] = len(table) + np.maximum(starts.searchsorted(ends[gaze]), starts.searchsorted(clock[gaze], "right"))
        table += presentations

    part_counts = np.where(is_gaze, np.maximum(stop - first, 1), 0)
    source = np.repeat(np.arange(len(rows)), part_counts)
    index = np.where(
        (stop > first)[source], first[source] + count_since_marked(mark_run_starts(source)), NO_PRESENTATION
    )
    lookup = [*table, Presentation(-math.inf)]  # the last is at `NO_PRESENTATION`
    start, end = np.array([(entry.start, entry.end) for entry in lookup])[index].T
    joined = rows[source]
    if durations is not None:
        cut_start, cut_end = np.maximum(clock[source], start), np.minimum(ends[source], end)
        is_cut = (cut_start > clock[source]) | (cut_end < ends[source])
        duration = np.where(is_cut, cut_end - cut_start, durations[source])
        joined = joined.replace(time=np.where(is_cut, cut_start, joined.time), duration=duration)
    if rows.time is not None:
        start = np.where(np.isfinite(start), start, np.nan)
        joined = joined.replace(start=start if joined.start is None else np.fmax(joined.start, start))
    if names_stimuli:
        joined = joined.replace(image=Labels.from_texts(entry.stimulus for entry in lookup)[index])
    if names_stimuli and rows.rect is not None and any(entry.rect is not None for entry in table):
        rects = np.array([np.full(4, np.nan) if entry.rect is None else entry.rect for entry in lookup])
        joined = joined.replace(rect=rects[index])
    return joined, index, table
