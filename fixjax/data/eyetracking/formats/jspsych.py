"""jsPsych's WebGazer extension, as JSON or CSV: an entry for each trial, with its samples and its targets."""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from fixjax.data.display import CoordinateSystem
from fixjax.data.eyetracking.options import ReadOptions
from fixjax.data.eyetracking.schema import RECT_ROLES, PositionColumns, RowType, TableSchema
from fixjax.data.name_matching import ImageMatcher
from fixjax.data.tables.table import Table
from fixjax.data.tables.text import read_json
from fixjax.errors import FixjaxError

SAMPLES_COLUMN, _TARGETS_COLUMN = "webgazer_data", "webgazer_targets"
_ROLES: dict[str, Any] = {role: (f"webgazer {role}",) for role in ("time", "start", "trial", *RECT_ROLES)}
SCHEMA = TableSchema(
    "jsPsych WebGazer",
    (PositionColumns("webgazer {}", CoordinateSystem.SCREEN, row_type=RowType.SAMPLES),),
    time_unit="ms",
    **_ROLES,
)


def read_trials(path: Path, matcher: ImageMatcher, options: ReadOptions) -> tuple[Table, TableSchema] | None:
    content = read_json(path)
    trials = content.get("data") if isinstance(content, dict) else content
    if not (isinstance(trials, list) and any(isinstance(trial, dict) and SAMPLES_COLUMN in trial for trial in trials)):
        return None
    return expand_samples(str(path), pd.DataFrame([trial for trial in trials if isinstance(trial, dict)])), SCHEMA


def expand_samples(name: str, trials: pd.DataFrame) -> Table:
    """Returns a row for each sample, with the other columns of its trial."""
    parts = []
    try:
        for index, trial in enumerate(trials.to_dict("records")):
            if samples := _parse_cell(trial[SAMPLES_COLUMN]):
                part = pd.DataFrame(samples)[["x", "y", "t"]].rename(columns={"t": "time"})
                rect = _find_image_rect(_parse_cell(trial.get(_TARGETS_COLUMN)) or {})
                parts.append(
                    part.assign(start=0, trial=trial.get("trial_index", index), **rect).set_axis([index] * len(part))
                )
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise FixjaxError(f"{name}: {SAMPLES_COLUMN} must be a list of x, y and t ({error!r})") from error
    samples = pd.concat(parts or [pd.DataFrame(columns=["x", "y", "time"])]).add_prefix("webgazer ")
    others = trials.drop(columns=[SAMPLES_COLUMN, _TARGETS_COLUMN, "trial_index"], errors="ignore").reset_index(
        drop=True
    )
    others = others.map(lambda value: value if isinstance(value, str | int | float) else None).dropna(axis=1, how="all")
    return Table.from_frame(name, samples.join(others).rename_axis("trial"))


def _parse_cell(cell: Any) -> Any:
    return json.loads(cell or "null") if isinstance(cell, str) else cell if isinstance(cell, list | dict) else None


def _find_image_rect(targets: dict | list) -> dict[str, float]:
    """Returns the rectangle of the only target, or of the only one whose selector suggests the image."""
    rects = targets if isinstance(targets, dict) else {target["selector"]: target for target in targets}
    selectors = [name for name in rects if len(rects) == 1 or re.search("stim|img|image|pic", name, re.IGNORECASE)]
    return {role: rects[selectors[0]][role] for role in RECT_ROLES} if len(selectors) == 1 else {}
