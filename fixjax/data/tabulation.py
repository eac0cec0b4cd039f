"""Puts what a reader found into a data set's tables, and accounts for every fixation that is dropped."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fixjax.data.account import accounted
from fixjax.data.dataset import Dataset, Picture
from fixjax.data.fixations import COLUMNS, Tables
from fixjax.data.gaze import AFTER_FIRST, NO_PICTURE, OUTSIDE, Gaze, Trials, both, extents, is_inside
from fixjax.data.runs import count_previous_occurrences, count_since_marked, factorize_keys, mark_run_starts

_TRIAL_NUMBER = re.compile(r"(?:t|trial)?[ _]*(\d{1,15})", re.IGNORECASE)
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+|,(?!\d{3}$)\d+)?(e-?\d+)?")  # `007` is a name
_DECIMALS = re.compile(r"[.,](\d+)$")
_UNKNOWN = frozenset({"", ".", "NaN", "nan", "NA"})


def with_gaze(dataset: Dataset, gaze: Gaze, extent: np.ndarray, first: int | None) -> Dataset:
    """Returns a data set with its fixations.

    Args:
        dataset: The pictures, which may have been shrunk.
        gaze: In the pixels of the pictures before that.
        extent: Their widths and heights before that.
        first: How many to keep of each viewer's fixations inside each picture; 0 or `None` keeps all.
    """
    pictures, recorded_trials = dataset.all_pictures, gaze.trials
    viewer = pd.factorize(recorded_trials.viewer, sort=True)[0]
    shown = np.lexsort((viewer, recorded_trials.picture))[(recorded_trials.picture == NO_PICTURE).sum() :]
    position = np.full(len(viewer), -1)
    position[shown] = np.arange(len(shown))

    dropped = gaze.dropped.copy()
    rows = np.argsort(position[gaze.trial], kind="stable")

    def keep(passes: np.ndarray, reason: str) -> np.ndarray:
        dropped[reason] += int((~passes).sum())
        return rows[passes]

    picture, has_position = recorded_trials.picture[gaze.trial], both(np.isfinite(gaze.xy))
    rows = keep(picture[rows] != NO_PICTURE, "on stimuli that are not among the pictures")
    rows = keep((is_inside(gaze.xy, extent[picture]) | ~has_position)[rows], OUTSIDE)
    rows = keep(has_position[rows], "without coordinates")
    if first:
        place = count_since_marked(mark_run_starts(picture[rows], viewer[gaze.trial[rows]]))
        rows = keep(place < first, f"{AFTER_FIRST} {first} on a picture")

    picture, scale = picture[rows], np.array([one.scale for one in pictures])
    xy = _narrowed(_narrowed(gaze.xy[rows], extent[picture]) * scale[picture], extents(pictures)[picture])
    times = {"onset": gaze.onset[rows].round(3), "duration": gaze.duration[rows].round(3)}
    points = pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], **times})
    tables = Tables(_trial_table(recorded_trials, viewer, shown, pictures), points, position[gaze.trial[rows]])
    dataset = dataclasses.replace(
        dataset, viewer_ids=dict(zip(recorded_trials.viewer[shown], recorded_trials.viewer_id[shown], strict=True))
    )
    return accounted(dataset, tables.handed_to(pictures), tables, dropped)


def _narrowed(xy: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """Narrows points to float32 without letting one round up onto the far edge, `extent`."""
    return np.minimum(xy.astype(np.float32), np.nextafter(extent.astype(np.float32), np.float32(0)))


def _trial_table(
    recorded_trials: Trials, viewer: np.ndarray, shown: np.ndarray, pictures: Sequence[Picture]
) -> pd.DataFrame:
    descriptors = dict(recorded_trials.descriptors)
    trial = _recorded_numbers(
        recorded_trials.label[shown], factorize_keys(recorded_trials.picture[shown], viewer[shown])
    )
    if trial is None:
        trial, descriptors = count_previous_occurrences(viewer)[shown], {"trial": recorded_trials.label} | descriptors
    image = np.array([picture.name for picture in pictures], object)[recorded_trials.picture[shown]]
    columns = {
        "image": image,
        "viewer": recorded_trials.viewer[shown],
        "trial": trial,
        "lost": recorded_trials.lost[shown],
    }
    for name, texts in descriptors.items():
        if (values := _typed(texts[shown])) is not None:
            columns[f"recorded_{name}" if name in (*COLUMNS, "lost") else name] = values
    return pd.DataFrame(columns)


def _recorded_numbers(labels: np.ndarray, viewing: np.ndarray) -> np.ndarray | None:
    """Returns the trials' own numbers, if all have one and they tell a viewer's showings of a picture apart."""
    codes, distinct = pd.factorize(labels)
    numbers = [int(match[1]) for match in map(_TRIAL_NUMBER.fullmatch, distinct) if match]
    if len(numbers) < len(distinct):
        return None
    trial = np.array(numbers, np.int64)[codes]
    return None if count_previous_occurrences(factorize_keys(viewing, trial)).any() else trial


def _has_significant_zeros(numbers: Sequence[str]) -> bool:
    """Tests for versions such as `1.10` beside `1.9`, whose trailing zero is not that of a fixed number of decimals."""
    decimals = [match[1] for match in map(_DECIMALS.search, numbers) if match]
    return len(set(map(len, decimals))) > 1 and any(digits.endswith("0") and int(digits) for digits in decimals)


def _typed(texts: np.ndarray) -> np.ndarray | None:
    """Returns a descriptor as numbers if that loses nothing, as text otherwise, and `None` if it is empty."""
    codes, distinct = pd.factorize(texts)
    known = [text for text in distinct if text not in _UNKNOWN]
    if not known:
        return None
    if all(map(_NUMBER.fullmatch, known)) and not _has_significant_zeros(known):
        numbers = np.array([np.nan if text in _UNKNOWN else float(text.replace(",", ".")) for text in distinct])
        return (numbers.astype(np.int64) if (abs(numbers) < 1e15).all() and not (numbers % 1).any() else numbers)[codes]
    return np.array([np.nan if text in ("", "NaN") else text for text in distinct], object)[codes]
