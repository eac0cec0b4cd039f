"""Pictures with their fixations: what every loader returns and every study takes."""

import dataclasses
import enum
import functools
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fixjax.citations import Citation
from fixjax.errors import FixjaxError

if TYPE_CHECKING:
    import pandas as pd

    from fixjax.data.eyetracking.interpretation import Interpretation
    from fixjax.data.fixations import Tables


class SigmaSource(enum.Enum):
    """The origin of a data set's `Picture.sigma`."""

    USER = enum.auto()
    BENCHMARK = enum.auto()
    SCREEN_SIZE = enum.auto()
    IMAGE_SIZE = enum.auto()


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Picture:
    name: str
    """The file's stem; where stems repeat, with its subfolders, as in `farm/001`."""
    size: tuple[int, int]
    """The `(height, width)` of what `read` returns."""
    read: Callable[[], np.ndarray]
    """Decodes the picture as uint8 `[H, W, 3]`, or raises `FixjaxError`."""
    fingerprint: Callable[[], str]
    """Hashes whatever decides the pixels. Use `digest`, which calls it once."""
    path: Path | None = None
    fixations: np.ndarray = dataclasses.field(default_factory=lambda: np.empty((0, 2), np.float32))
    """float32 `[N, 2]`: `(x, y)` of all viewers, every one inside the picture."""
    viewers: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, np.int32))
    """int32 `[N]`: whose each fixation is, numbered from 0 within this picture in the order of the viewers' names."""
    fixation_map: Path | None = None
    """The data set's official map, if it has one."""
    scale: tuple[float, float] = (1.0, 1.0)
    """By how much `max_side` shrank the picture and its fixations, as `(x, y)`: the sides are rounded apart."""
    sigma: float = math.nan
    """The standard deviation of the fixation map's Gaussian, in pixels before any shrinking. The loaders set it."""
    trials: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, np.int32))
    """int32 `[N]`: each fixation's trial, numbered from 0 within this picture. A trial's are together, in order."""

    def __repr__(self) -> str:
        return f"<Picture {self.name!r}: {self.size[1]}x{self.size[0]}, {len(self.fixations):,} fixations>"

    @property
    def blur(self) -> float:
        """`sigma` in the pixels of what `read` returns."""
        return self.sigma * max(self.scale)

    @property
    def file_size(self) -> tuple[int, int]:
        """The `(height, width)` before any shrinking."""
        return round(self.size[0] / self.scale[1]), round(self.size[1] / self.scale[0])

    @functools.cached_property
    def digest(self) -> str:
        return self.fingerprint()


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    name: str
    all_pictures: tuple[Picture, ...]
    """In name order, whatever `every` selects: shuffled AUC and the levels draw on them all."""
    unreadable: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """Why each file that is not among the pictures could not be opened, by name."""
    notes: tuple[str, ...] = ()
    """Lines for a report, such as how many fixations were read, kept and dropped."""
    inputs: tuple[Path, ...] = ()
    """The fixation files that were read."""
    citation: Citation | None = None
    step: int = 1
    private_notes: tuple[str, ...] = ()
    """Lines that name files or viewers, and so are not for a report."""
    dropped: Mapping[str, int] = dataclasses.field(default_factory=dict)
    """How many of the fixations that were read are left out, by reason."""
    viewer_ids: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The identifier that the files give each `viewer` of the tables. It is empty if fixjax generated the name."""
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The effective arguments of the loader and of `where`, `window` and `filter`, defaults included."""
    sigma_source: SigmaSource | None = None
    interpretations: tuple[Interpretation, ...] = ()
    """What was inferred about the fixation files, for each header among them."""
    displayed_rects: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    """By image, `[K, 4]`: each left, top, width and height at which its trials had it on the screen, if known."""
    skipped_files: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """Why each other file among the fixation files was not read."""
    _tables: Tables | None = None

    def __repr__(self) -> str:
        count = sum(len(picture.fixations) for picture in self.pictures)
        return f"<Dataset {self.name!r}: {len(self.pictures):,} pictures, {count:,} fixations>"

    @property
    def pictures(self) -> tuple[Picture, ...]:
        return self.all_pictures[:: self.step]

    @functools.cached_property
    def fixations(self) -> pd.DataFrame:
        """The kept fixations on `pictures`: `image, viewer, trial, order, x, y, onset, duration`, then descriptors."""
        return self._on(self.pictures).fixations

    @functools.cached_property
    def trials(self) -> pd.DataFrame:
        """Every showing of `pictures`, with fixations or not: `image, viewer, trial, lost`, then descriptors."""
        return self._on(self.pictures).trials

    @property
    def has_viewer_ids(self) -> bool:
        """Whether the files say which of the `trials` are one viewer's."""
        return all(self.viewer_ids[viewer] for viewer in self.trials["viewer"].unique())

    def every(self, step: int) -> Dataset:
        """Selects pictures 0, `step`, 2·`step` …"""
        if step < 1:
            raise FixjaxError(f"`every` must be at least 1, not {step}")
        return dataclasses.replace(self, step=self.step * step)

    def filter(
        self,
        *,
        trials: Callable[[pd.DataFrame], pd.Series] | None = None,
        fixations: Callable[[pd.DataFrame], pd.Series] | None = None,
        reason: str = "by a filter",
    ) -> Dataset:
        """Keeps some trials, or some fixations, on all the pictures, whatever `every` selects.

        Args:
            trials: Takes that table, and says which rows to keep. The other trials' fixations go with them, and so
                does a picture that loses all its trials.
            fixations: The same, as in `lambda table: table.onset < 1000`. A trial that is left empty stays a trial.
            reason: Follows the number that were dropped, in the notes and in a report's Methods.
        """
        from fixjax.data.account import accounted

        before = self._on(self.all_pictures)
        tables = before.filtered(trials, fixations)
        unseen = set(before.trials["image"]) - set(tables.trials["image"])
        pictures = [
            new if len(new.fixations) == len(old.fixations) else dataclasses.replace(new, fixation_map=None)
            for old, new in zip(self.all_pictures, tables.handed_to(self.all_pictures), strict=True)
            if old.name not in unseen
        ]
        count = self.dropped.get(reason, 0) + len(before.points) - len(tables.points)
        filtered = accounted(self, pictures, tables, {**self.dropped, reason: count})
        return self._record_selection(filtered, "filter", reason)

    def where(self, *conditions: str) -> Dataset:
        """Keeps the trials that meet conditions such as `"group=old"`, `"viewer!=P07"` or `"task=free,search"`.

        Any of the values given for one column will do, and every column must fit.
        """
        from fixjax.data.conditions import where

        return self._record_selection(where(self, conditions), "where", *conditions)

    def window(self, start: float = 0, end: float = math.inf) -> Dataset:
        """Keeps the fixations that began from `start` until just before `end`, in milliseconds into their trial."""
        from fixjax.data.conditions import window

        interval = f"{start:g}-" if math.isinf(end) else f"{start:g}-{end:g}"
        return self._record_selection(window(self, start, end), "window", interval)

    def _record_selection(self, selected: Dataset, option: str, *values: str) -> Dataset:
        """Returns `selected` with this data set's `settings`, and `values` appended to those of `option`."""
        settings = {**self.settings, option: [*self.settings.get(option, ()), *values]}
        return dataclasses.replace(selected, settings=settings)

    def _on(self, pictures: tuple[Picture, ...]) -> Tables:
        from fixjax.data.fixations import Tables  # pandas is slow to import, and pictures alone don't need it

        return (self._tables or Tables.empty()).on(pictures)
