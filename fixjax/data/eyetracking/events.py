"""Stage 7: makes one row of each fixation, whether the table has one, several or only samples, and gives its onset."""

import numpy as np
import pandas as pd

from fixjax.data.eyetracking import detection
from fixjax.data.eyetracking.coordinates import Placement
from fixjax.data.eyetracking.interpretation import Interpretation
from fixjax.data.eyetracking.options import FIXATION_DURATIONS
from fixjax.data.eyetracking.parsing import MIN_EYE_QUALITY
from fixjax.data.eyetracking.rows import TrialRows
from fixjax.data.eyetracking.schema import RowType, TableSchema
from fixjax.data.gaze import NO_PICTURE
from fixjax.data.runs import factorize_keys, find_previous_marked, mark_run_starts
from fixjax.data.tables.cells import to_keyword
from fixjax.errors import FixjaxError

NOT_SHOWN = "while no stimulus was shown"
_EMPTY_IDS = ("", "-", "-1")
_MAX_FIRST_ONSET_MS = 2000
_SECOND_EYE = "of a second eye"
_OTHER_EVENTS, _REPEATS = "of saccades, blinks and other events", "that repeat a fixation"


def select_eye(rows: TrialRows, row_type: RowType, record: Interpretation) -> TrialRows:
    """Keeps in each trial the eye that is listed first, unless another has much more gaze."""
    if rows.eye is None or not len(rows):
        return rows
    trial = rows.trial_index
    pair = factorize_keys(trial, rows.eye.map_names(to_keyword).codes)
    pair_trial = trial[np.unique(pair, return_index=True)[1]]
    weights = 1 if rows.duration is None else np.nan_to_num(rows.duration, nan=1)
    scores = np.bincount(pair, (rows.is_fixation & rows.is_usable) * weights)
    best_scores = pd.Series(scores).groupby(pair_trial).transform("max")
    adequate = np.flatnonzero(scores >= MIN_EYE_QUALITY * best_scores)
    is_selected = np.isin(pair, adequate[np.unique(pair_trial[adequate], return_index=True)[1]])
    is_second_fixation = ~is_selected & rows.is_fixation & rows.is_usable & (row_type is RowType.FIXATIONS)
    record.fixation_row_count += int(is_second_fixation.sum())
    rows = record.filter_fixations(rows, ~is_second_fixation, _SECOND_EYE)
    return record.filter_rows(rows, is_selected[~is_second_fixation], _SECOND_EYE)


def measure_trials(rows: TrialRows, row_type: RowType, schema: TableSchema) -> TrialRows:
    """Adds what a row for each sample tells of each trial: its `start`, and the fraction `lost`."""
    trial = rows.trial_index
    has_samples = row_type is not RowType.FIXATIONS
    if (has_samples or schema.starts_at_first_row) and rows.time is not None and rows.onset is None and len(rows):
        first_times = pd.Series(rows.time).groupby(trial).transform("min").to_numpy()
        rows = rows.replace(
            start=first_times if rows.start is None else np.where(np.isnan(rows.start), first_times, rows.start)
        )
    is_tracked = rows.is_usable if row_type is RowType.SAMPLES else rows.is_tracked
    if has_samples and is_tracked is not None:
        known_counts = np.bincount(trial, ~np.isnan(is_tracked))
        lost = np.bincount(trial, is_tracked == 0) / np.where(known_counts, known_counts, np.nan)
        rows = rows.replace(lost=lost[trial])
    return rows


def extract_fixations(
    rows: TrialRows, row_type: RowType, schema: TableSchema, placement: Placement, record: Interpretation
) -> TrialRows:
    if row_type is RowType.SAMPLES:
        if placement.options.gaze_samples:
            return record.filter_rows(rows, rows.is_usable, "of lost samples")
        return _aggregate_samples(rows, placement, record)
    has_ids = rows.fixation_id and (row_type is RowType.REPEATED_FIXATIONS or not schema.is_plain)
    is_fixation = rows.is_fixation
    if has_ids and rows.fixation_id:
        has_id = rows.fixation_id.get_mask(lambda text: text not in _EMPTY_IDS)
        is_fixation = is_fixation & (has_id | (rows.has_position & ~rows.is_sentinel))
        identity = np.where(has_id, rows.fixation_id.codes, -1 - np.arange(len(rows)))
    elif row_type is RowType.REPEATED_FIXATIONS:
        # A run of one position is a fixation. A row without one ends it, unless a label or a duration says otherwise.
        is_gap = ~rows.has_position & (rows.duration is None and rows.has_event_label is None)
        is_fixation, is_other = is_fixation & rows.has_position & ~rows.is_sentinel, ~is_fixation | is_gap
        table_order = np.argsort(rows.key, kind="stable")
        decisive = table_order[find_previous_marked((is_fixation | is_other)[table_order])]
        identity = np.empty(len(rows), int)
        identity[table_order] = np.cumsum(mark_run_starts(*np.where(is_fixation[:, None], rows.xy, np.inf)[decisive].T))
    else:
        return record.filter_rows(rows, is_fixation, _OTHER_EVENTS)
    return _collapse_repeats(
        record.filter_rows(rows, is_fixation, _OTHER_EVENTS), identity[is_fixation], row_type, record
    )


def _collapse_repeats(rows: TrialRows, identity: np.ndarray, row_type: RowType, record: Interpretation) -> TrialRows:
    """Returns one row for each run of `identity` within a trial."""
    if not len(rows):
        return rows
    is_first = mark_run_starts(rows.trial_index, identity)
    run = np.cumsum(is_first)
    order = np.lexsort((rows.has_position, run))
    fixations = rows[order[np.diff(run[order], append=-1) != 0]]  # the last position, to which Gazepoint's converges
    record.skipped_rows += {_REPEATS: len(rows) - len(fixations)}
    if rows.time is not None and rows.onset is None and row_type is RowType.REPEATED_FIXATIONS:
        fixations = fixations.replace(time=rows.time[is_first])
        if rows.duration is None:
            spans = _measure_spans(rows.time, is_first)
            if np.median(spans) >= FIXATION_DURATIONS[0]:  # or the export omits most samples
                fixations = fixations.replace(duration=spans)
    # One fixation that straddles an onset or an offset now has a row in each trial.
    session = fixations.factorize_labels()
    order = np.lexsort((fixations.key, session))
    is_continuation = ~mark_run_starts(session[order], identity[is_first][order])
    has_whole_durations = rows.duration is not None and rows.onset is None
    if has_whole_durations and fixations.time is not None and fixations.duration is not None:
        times, durations = fixations.time[order], fixations.duration[order]
        is_continuation[1:] &= times[1:] < (times + durations)[:-1]
        ends = times[find_previous_marked(~is_continuation)] + durations
        ends = np.where(np.roll(is_continuation, -1), np.roll(times, -1), ends)
        is_cut = is_continuation | np.roll(is_continuation, -1)
        fixations = fixations.replace(duration=np.where(is_cut, ends - times, durations)[np.argsort(order)])
    whole = np.empty(len(order), int)
    whole[order] = np.cumsum(~is_continuation)
    return record.filter_rows(fixations, fixations.is_shown | ~np.isin(whole, whole[fixations.is_shown]), _REPEATS)


def _measure_spans(times: np.ndarray, is_first: np.ndarray, interval: float | None = None) -> np.ndarray:
    """Returns the time from each run's first sample to the end of its last."""
    if interval is None:
        steps = np.diff(times)[~is_first[1:]]
        interval = float(np.median(steps[steps > 0])) if (steps > 0).any() else np.nan
    return times[np.roll(is_first, -1)] - times[is_first] + interval


def _aggregate_samples(rows: TrialRows, placement: Placement, record: Interpretation) -> TrialRows:
    """Returns the labeled runs of samples at their mean, or else the detected fixations at their median."""
    is_usable, interval = rows.is_usable, np.nan
    if rows.time is not None:
        steps = np.diff(rows.time)[~mark_run_starts(rows.trial_index)[1:]]
        interval = float(np.median(steps[steps > 0])) if (steps > 0).any() else np.nan
    ids = rows.fixation_id
    if rows.has_event_label is not None or (ids and len(ids.names) > 2):
        is_inside = rows.is_fixation & (ids.get_mask(lambda text: text not in _EMPTY_IDS) if ids else True)
        # A row of something else, such as a key press, does not end a fixation.
        is_decisive = is_inside if ids else is_inside | rows.has_position | rows.has_event_label
        keys = [rows.trial_index, is_inside, *([ids.codes] if ids else [])]
        run = np.full(len(rows), -1)
        run[is_decisive] = np.cumsum(mark_run_starts(*(key[is_decisive] for key in keys)))
        run[~is_inside], average = -1, "mean"
        record.add_inference(
            "fixations", "the mean of each labeled run of samples", "the table labels them", "event_column"
        )
    elif rows.time is None:
        raise FixjaxError(
            f"{placement.table_name} holds raw gaze samples, and finding fixations in them needs their times: name "
            'that column with `columns={"time": NAME}`; or keep every row with `gaze_samples=True`, or with '
            '`rows="fixations"` if they are'
        )
    else:
        run, average = detection.detect_fixations(rows, is_usable, placement, 1000 / interval), "median"
        method = f"detected at {1000 / interval:,.0f} Hz, by I2MC (Hessels et al., 2017)"
        record.add_inference("fixations", method, "the samples have no labels", "sigma")
    is_on_image = rows.image_index != NO_PICTURE
    used = np.flatnonzero(is_on_image & is_usable & (run >= 0))
    is_first = mark_run_starts(run[used])
    record.skipped_rows += {
        "of samples outside the images' trials": int((~is_on_image).sum()),
        "of lost samples": int((is_on_image & ~is_usable).sum()),
        "of samples between fixations": int((is_on_image & is_usable & (run < 0)).sum()),
        "of further samples of a fixation": int((~is_first).sum()),
    }
    xy = pd.DataFrame(rows.xy[used]).groupby(np.cumsum(is_first)).agg(average).to_numpy()
    duration = None if rows.time is None else _measure_spans(rows.time[used], is_first, interval)
    return rows[used[is_first]].replace(xy=xy, duration=duration)


def compute_onsets(fixations: TrialRows, schema: TableSchema, record: Interpretation) -> TrialRows:
    """Returns the fixations with an `onset` from their trial's start, which is NaN if nothing says when that was.

    What precedes the start is cut off.
    """
    times = fixations.time if fixations.onset is None else fixations.onset
    if times is None or not len(fixations):
        return fixations.replace(onset=np.full(len(fixations), np.nan))
    start = np.full(len(times), np.nan) if fixations.start is None else fixations.start
    if fixations.onset is not None:
        is_one_clock = fixations.time is not None and np.nanmedian(abs(fixations.time - times)) < _MAX_FIRST_ONSET_MS
        start = start if is_one_clock else np.full(len(times), np.nan)
    is_declared = fixations.onset is not None and fixations.time is None and (schema.is_final or not schema.is_plain)
    has_no_start = np.isnan(start) & np.isfinite(times)
    if has_no_start.any() and (is_declared or _is_trial_clock(fixations[has_no_start], times[has_no_start])):
        start, origin = np.nan_to_num(start), ("as recorded", "the clock restarts with each trial")
    elif has_no_start.all():
        origin = ("unknown", "the clock runs on across trials, and nothing says when each began")
    else:
        origin = ("from the start of each presentation", "")
    record.add_inference("onsets", *origin, "trials")
    onsets = times - start
    if fixations.duration is None:
        return fixations.replace(onset=np.maximum(onsets, 0))
    durations = fixations.duration + np.nan_to_num(np.minimum(onsets, 0))
    fixations = fixations.replace(onset=np.maximum(onsets, 0), duration=durations)
    return record.filter_fixations(fixations, ~((onsets < 0) & (durations <= 0)), NOT_SHOWN)


def _is_trial_clock(fixations: TrialRows, times: np.ndarray) -> bool:
    """Tests whether trials start near 0; or, for a column of onsets, whether one viewer's trials overlap in time."""
    spans = pd.DataFrame({"session": fixations.factorize_labels(), "first": times, "last": times})
    spans = spans.groupby(fixations.trial_index).agg({"session": "first", "first": "min", "last": "max"})
    if spans["first"].abs().quantile(0.9) < _MAX_FIRST_ONSET_MS:
        return True
    spans = spans.sort_values(["session", "first"])
    gaps = (spans["first"] - spans.groupby("session")["last"].shift()).dropna()
    return fixations.onset is not None and bool((gaps < 0).mean() > 0.5)
