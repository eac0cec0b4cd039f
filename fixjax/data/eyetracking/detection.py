"""Detects fixations in raw samples with I2MC (Hessels, Niehorster, Kemner and Hooge, 2017)."""

import contextlib
import itertools
import warnings
from collections.abc import Iterator

import numpy as np
from tqdm.auto import tqdm

from fixjax.data.eyetracking.coordinates import Placement
from fixjax.data.eyetracking.rows import TrialRows
from fixjax.data.gaze import NO_PICTURE
from fixjax.data.runs import mark_run_starts
from fixjax.errors import FixjaxError

_MIN_RATE_HZ = 20  # I2MC clusters the samples of 200 ms
_REFERENCE_SCREEN, _REFERENCE_SIGMA = 1920, 36  # pixels, for which I2MC's default distances are meant
_MAX_INTERPOLATED_MS = 100
_MIN_RATE_FOR_DEFAULT_MERGE_HZ = 45  # I2MC merges nearby fixations across 30 ms, which must span a sample
_CHUNK_SECONDS = 60  # parts of I2MC take quadratic time


def detect_fixations(rows: TrialRows, is_usable: np.ndarray, placement: Placement, rate: float) -> np.ndarray:
    """Returns an ascending number for the samples of each fixation, and -1 for the others. `rate` is in Hz."""
    if rate < _MIN_RATE_HZ:
        raise FixjaxError(
            f"{placement.table_name} holds {rate:.0f} samples a second, and finding fixations needs {_MIN_RATE_HZ}: "
            'keep every row with `gaze_samples=True`, or with `rows="fixations"` if they are'
        )
    assert rows.time is not None
    run = np.full(len(rows), -1, np.int32)
    chunk_size = round(_CHUNK_SECONDS * np.nan_to_num(rate))
    bounds = [*np.flatnonzero(mark_run_starts(rows.trial_index)).tolist(), len(rows)]
    trials = [pair for pair in itertools.pairwise(bounds) if chunk_size and rows.image_index[pair[0]] != NO_PICTURE]
    sigmas = placement.estimate_sigmas(rows[np.array([start for start, _ in trials], int)])
    total = sum(end - start for start, end in trials)
    with tqdm(desc="fixations", total=total, unit="sample", unit_scale=True, disable=None, delay=1, leave=False) as bar:
        for (start, end), sigma in zip(trials, sigmas, strict=True):
            while start < end:
                stop = end if end - start < 1.5 * chunk_size else start + chunk_size
                indices = start + np.flatnonzero(np.isfinite(rows.time[start:stop]))
                xy = placement.to_image_pixels(rows[indices]) * (_REFERENCE_SIGMA / sigma)
                spans = _run_i2mc(rows.time[indices], np.where(is_usable[indices, None], xy, np.nan), rate)
                fixations = [indices[first : last + 1] for first, last in spans]
                if stop < end and len(fixations) > 1:  # the last may continue, so the next chunk starts with it
                    stop = int(fixations.pop()[0])
                for fixation in fixations:
                    run[fixation] = fixation[0]
                bar.update(stop - start)
                start = stop
    return run


def _run_i2mc(time: np.ndarray, xy: np.ndarray, rate: float) -> list[tuple[int, int]]:
    """Returns each fixation's first and last sample."""
    import I2MC

    if np.isfinite(xy[:, 0]).sum() < 3:
        return []
    frequency = 10 * round(rate / 10)  # it must be a multiple of each downsampling factor
    # I2MC assumes evenly spaced samples, so a gap is filled with more lost ones than it interpolates.
    gaps = np.flatnonzero(np.diff(time) > _MAX_INTERPOLATED_MS + 1000 / rate) + 1
    sample = np.insert(np.arange(len(time)), gaps.repeat(frequency // 5), -1)
    values = np.where(sample[:, None] < 0, np.nan, xy[sample])
    time = np.interp(np.arange(len(sample)), np.flatnonzero(sample >= 0), time)
    options = {
        "xres": _REFERENCE_SCREEN,
        "yres": _REFERENCE_SCREEN,
        "missingx": np.nan,
        "missingy": np.nan,
        "freq": frequency,
        "downsamples": [factor for factor in (2, 5, 10) if frequency >= 25 * factor],
        "downsampFilter": frequency > 120,  # its filter needs more than 24 samples
    }
    if rate < _MIN_RATE_FOR_DEFAULT_MERGE_HZ:  # or noise would split a fixation for good
        options["maxMergeTime"] = 2.5 * 1000 / rate
    with _isolate_global_state():
        values += np.random.normal(0, 1e-3, values.shape)  # a perfectly still gaze would have no weights at all
        result = I2MC.I2MC({"time": time, "L_X": values[:, 0], "L_Y": values[:, 1]}, options, logging=False)[0]
    spans = (
        [sample[first : last + 1] for first, last in zip(result["start"], result["end"], strict=True)] if result else []
    )
    return [(int(span[span >= 0][0]), int(span.max())) for span in spans if (span >= 0).any()]


@contextlib.contextmanager
def _isolate_global_state() -> Iterator[None]:
    """I2MC draws from NumPy's global generator, changes its error settings, and warns of empty windows."""
    state = np.random.get_state()
    np.random.seed(0)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        np.random.set_state(state)
