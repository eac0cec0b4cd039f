"""Trials and fixations as a reader hands them over, before any is dropped for where or when it fell."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fixjax.data.dataset import Picture

NO_PICTURE = -1
OUTSIDE, AFTER_FIRST = "outside their picture", "after a viewer's first"


@dataclasses.dataclass(frozen=True)
class Trials:
    """Showings of a picture to a viewer, in the recorded order. Every array is `[T]`."""

    picture: np.ndarray
    """An index into the pictures, or `NO_PICTURE`."""
    viewer: np.ndarray
    """Names."""
    viewer_id: np.ndarray
    """The identifier that the files give each viewer. It is empty if the name only labels a trial."""
    label: np.ndarray
    """What the recording calls the trial, or an empty text."""
    lost: np.ndarray
    """The share of its samples in which the tracker lost the eye, or NaN."""
    descriptors: Mapping[str, np.ndarray]
    """Whatever else was recorded of the trial or its viewer, as text."""


@dataclasses.dataclass(frozen=True)
class Gaze:
    trials: Trials
    trial: np.ndarray
    """int `[N]`: an index into `trials`. A trial's fixations are in the order in which they were made."""
    xy: np.ndarray
    """float64 `[N, 2]`, in the picture's pixels."""
    onset: np.ndarray
    duration: np.ndarray
    """float64 `[N]` each: milliseconds, or NaN."""
    dropped: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    """How many fixations the reader has left out, by reason."""

    @classmethod
    def of_scanpaths(
        cls,
        picture: Sequence[int] | np.ndarray,
        viewer: Sequence[int] | np.ndarray,
        scanpaths: Sequence[np.ndarray],
        descriptors: Mapping[str, np.ndarray] | None = None,
        *,
        has_viewer_ids: bool = True,
    ) -> Gaze:
        """Takes each trial's picture, its viewer's number, and its `[N, 4]` of x, y, onset and duration.

        `has_viewer_ids` is false if one number may be different viewers on different images.
        """
        width, count = len(str(max(viewer, default=0))), len(scanpaths)
        names = np.array([str(number).zfill(width) for number in viewer], object)  # so that they sort as numbers
        empty = np.full(count, "", object)
        viewer_ids = names if has_viewer_ids else empty
        trials = Trials(np.array(picture, int), names, viewer_ids, empty, np.full(count, np.nan), descriptors or {})
        values = np.concatenate([np.empty((0, 4)), *scanpaths])
        trial = np.repeat(np.arange(count), [len(scanpath) for scanpath in scanpaths])
        return cls(trials, trial, values[:, :2], values[:, 2], values[:, 3])

    @classmethod
    def joined(cls, parts: Sequence[Gaze]) -> Gaze:
        def gathered(records: Sequence[object], *fields: str) -> list[np.ndarray]:
            return [np.concatenate([getattr(record, field) for record in records]) for field in fields]

        trials = [part.trials for part in parts]
        descriptors = {
            name: np.concatenate([one.descriptors.get(name, np.full(len(one.picture), "", object)) for one in trials])
            for name in dict.fromkeys(name for one in trials for name in one.descriptors)
        }
        picture, viewer, viewer_id, label, lost = gathered(trials, "picture", "viewer", "viewer_id", "label", "lost")
        xy, onset, duration = gathered(parts, "xy", "onset", "duration")
        before = np.cumsum([0, *(len(one.picture) for one in trials[:-1])])
        trial = np.concatenate([part.trial + count for part, count in zip(parts, before, strict=True)])
        dropped = sum((part.dropped for part in parts), collections.Counter[str]())
        return cls(Trials(picture, viewer, viewer_id, label, lost, descriptors), trial, xy, onset, duration, dropped)


def extents(pictures: Sequence[Picture]) -> np.ndarray:
    """Returns each picture's `(width, height)`."""
    return np.array([picture.size[::-1] for picture in pictures], np.float64).reshape(-1, 2)


def is_inside(xy: np.ndarray, extent: np.ndarray) -> np.ndarray:
    return both((xy >= 0) & (xy < extent))


def both(pairs: np.ndarray) -> np.ndarray:
    return pairs[:, 0] & pairs[:, 1]  # ten times as fast as `all` along so short an axis


def some_of(names: Iterable[object], limit: int = 3) -> str:
    """Lists the first few names for a message."""
    names = list(names)
    listed = ", ".join(repr(str(name)[:80]) for name in names[:limit])
    return f"{listed} and {len(names) - limit:,} more" if len(names) > limit else listed
