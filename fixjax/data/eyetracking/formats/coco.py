"""COCO-Search18 and COCO-FreeView: a JSON list of trials."""

from pathlib import Path

import numpy as np
import pandas as pd

from fixjax.data.display import CoordinateSystem
from fixjax.data.eyetracking.options import ReadOptions
from fixjax.data.eyetracking.schema import PositionColumns, TableSchema
from fixjax.data.gaze import NO_PICTURE
from fixjax.data.name_matching import ImageMatcher
from fixjax.data.tables.table import Table
from fixjax.data.tables.text import read_json
from fixjax.errors import FixjaxError

_SCHEMA = TableSchema(
    "COCO-Search18 or COCO-FreeView",
    (PositionColumns("{}", CoordinateSystem.PICTURE, CoordinateSystem.SCREEN),),
    image=("name",),
    viewer=("subject",),
    trial=("trial",),
    duration=("T",),
    time_unit="ms",
    is_plain=True,
    is_final=True,
)


def read_scanpaths(path: Path, matcher: ImageMatcher, options: ReadOptions) -> tuple[Table, TableSchema] | None:
    entries = read_json(path, opening="[")
    if not (entries and isinstance(entries[0], dict) and entries[0].keys() >= {"name", "X", "Y"}):
        return None
    try:
        scanpaths = [_stack_scanpath(entry["X"], entry["Y"], entry.get("T") or []) for entry in entries]
        trials = pd.DataFrame(entries).drop(columns=["X", "Y", "T"], errors="ignore")
        # An image that served several tasks is in each task's directory.
        trials["name"] = [
            name if matcher.find_image(name) != NO_PICTURE or "task" not in entry else f"{entry['task']}/{name}"
            for name, entry in zip(trials["name"], entries, strict=True)
        ]
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise FixjaxError(f"{path}: every trial needs a name, and X and Y as lists of one length ({error})") from error
    trials["trial"] = trials.groupby(trials.get("subject", np.zeros(len(trials))), dropna=False).cumcount()
    rows = trials.rename_axis("trial").take(np.repeat(trials.index, list(map(len, scanpaths))))
    rows[["x", "y", "T"]] = np.concatenate(scanpaths)
    return Table.from_frame(path, rows), _SCHEMA


def _stack_scanpath(x: list[float], y: list[float], durations: list[float]) -> np.ndarray:
    """Returns `[N, 3]`. The durations may go on past the positions."""
    return np.array([x, y, [*durations, *[np.nan] * len(x)][: len(x)]], np.float64).T
