"""The typed rows that the stages pass to one another."""

import dataclasses
from typing import Any, Self

import numpy as np

from fixjax.data.gaze import both
from fixjax.data.runs import factorize_keys
from fixjax.data.tables.cells import Labels
from fixjax.data.tables.table import TABLE_STRIDE

_MAX_COORDINATE = 30_000  # trackers also write -32768 or 1e8 for lost data


@dataclasses.dataclass(frozen=True)
class Rows:
    """The rows of a batch. Every field has one entry a row, or is None if no column or stage has given it."""

    key: np.ndarray
    """Where the row is in the batch's `TableStack`."""
    xy: np.ndarray
    is_fixation: np.ndarray
    """False where a label names another event."""
    has_event_label: np.ndarray | None = None
    """None unless the table labels its fixations."""
    is_tracked: np.ndarray | None = None
    """1 or 0, or NaN where the table does not say."""
    is_on_image: np.ndarray | None = None
    part: np.ndarray | None = None
    """How many repeated headers precede it."""

    image: Labels | None = None
    viewer: Labels | None = None
    recording: Labels | None = None
    trial: Labels | None = None
    message: Labels | None = None
    fixation_id: Labels | None = None
    eye: Labels | None = None

    order: np.ndarray | None = None
    time: np.ndarray | None = None
    start: np.ndarray | None = None
    end: np.ndarray | None = None
    onset: np.ndarray | None = None
    duration: np.ndarray | None = None
    lost: np.ndarray | None = None
    rect: np.ndarray | None = None
    """`[N, 4]`: the image's left, top, width and height on the screen, or NaN."""
    file_size: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.key)

    def __getitem__(self, index: np.ndarray | slice) -> Self:
        if isinstance(index, np.ndarray) and index.dtype == bool and index.all():
            return self
        return self.replace(**{name: column[index] for name, column in vars(self).items() if column is not None})

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    @property
    def table_index(self) -> np.ndarray:
        return self.key // TABLE_STRIDE

    @property
    def has_position(self) -> np.ndarray:
        return both(np.isfinite(self.xy))

    @property
    def is_sentinel(self) -> np.ndarray:
        """Whether the position is one that trackers write for lost data."""
        x, y = self.xy.T
        return ((x == y) & ((x == 0) | (x == -1))) | ((abs(x) > _MAX_COORDINATE) & np.isfinite(x))

    @property
    def is_usable(self) -> np.ndarray:
        return self.has_position & ~self.is_sentinel & (True if self.is_tracked is None else self.is_tracked != 0)

    def factorize_labels(self, *labels: Labels | None) -> np.ndarray:
        """Numbers each row's combination of its table, viewer, recording and further `labels`."""
        columns = (self.viewer, self.recording, *labels)
        return factorize_keys(self.table_index, *(column.codes for column in columns if column))


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrialRows(Rows):
    """Rows that are sorted by trial, each with the image that was on the screen."""

    trial_index: np.ndarray
    image_index: np.ndarray
    """`NO_PICTURE` if the stimulus is not among the images."""
    is_shown: np.ndarray
    """False while no stimulus was on the screen."""
