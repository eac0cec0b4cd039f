"""The record of everything that was inferred about a study's files."""

import collections
import dataclasses
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from fixjax.data.eyetracking.rows import Rows


@dataclasses.dataclass(frozen=True)
class Inference:
    value: str
    basis: str
    """What decided it."""
    option: str
    """The flag that overrules it. In Python, `viewer_column` is `columns`, and likewise for the image."""


@dataclasses.dataclass
class Interpretation:
    """How the tables of one layout were read. It names no file and no viewer, so a report may show it."""

    layout: str
    table_count: int
    row_count: int = 0
    """It equals `fixation_row_count` plus the sum of `skipped_rows`. A row that is cut in two counts twice."""
    fixation_row_count: int = 0
    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    """The column of each role."""
    inferences: dict[str, Inference] = dataclasses.field(default_factory=dict)
    """By subject, such as "rows" or "coordinates"."""
    skipped_rows: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    """The rows that gave no fixation of their own, by reason."""
    dropped_fixations: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    def to_dict(self) -> dict[str, object]:
        return vars(self) | {"inferences": {subject: vars(inference) for subject, inference in self.inferences.items()}}

    def add_inference(self, subject: str, value: str, basis: str, option: str) -> None:
        self.inferences[subject] = Inference(value, basis, option)

    def filter_rows[R: Rows](self, rows: R, mask: np.ndarray, reason: str) -> R:
        """Returns `rows[mask]`, and counts the others in `skipped_rows`."""
        self.skipped_rows += {reason: int((~mask).sum())}
        return rows[mask]

    def filter_fixations[R: Rows](self, fixations: R, mask: np.ndarray, reason: str) -> R:
        """Returns `fixations[mask]`, and counts the others in `dropped_fixations`."""
        self.dropped_fixations += {reason: int((~mask).sum())}
        return fixations[mask]
