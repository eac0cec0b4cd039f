"""How a study's fixation files were read."""

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fixjax.data import Dataset, Picture
from fixjax.engine.run import Run
from fixjax.errors import FixjaxError
from fixjax.studies.skeleton import Study
from fixjax.weights.networks import Network

MAX_OVERLAY_COUNT = 6


class Inspection(Study):
    """Runs no model: the data set already holds the record."""

    command = "inspect"

    def __init__(self, run: Run, data: Dataset) -> None:
        super().__init__(run, data)
        with_fixations = [picture for picture in data.pictures if len(picture.fixations)]
        if not with_fixations:
            raise FixjaxError("there are no fixations to inspect: give `fixations`")
        indices = np.linspace(0, len(with_fixations) - 1, min(len(with_fixations), MAX_OVERLAY_COUNT))
        self.examples = [with_fixations[round(index)] for index in indices]
        """The images to draw, evenly spaced in name order."""

    def networks(self) -> list[Network]:
        return []

    def compute(self, pictures: Sequence[Picture]) -> None:
        pass

    @functools.cached_property
    def inferences(self) -> pd.DataFrame:
        """`layout, subject, value, basis, option`: each role's column, and each inference."""
        rows = []
        for record in self.data.interpretations:
            columns = ", ".join(f"{role}: {name!r}" for role, name in record.columns.items())
            rows.append((record.layout, "columns", columns, "their names", "columns"))
            for subject, inference in record.inferences.items():
                rows.append((record.layout, subject, inference.value, inference.basis, inference.option))
        return pd.DataFrame(dict.fromkeys(rows).keys(), columns=["layout", "subject", "value", "basis", "option"])
