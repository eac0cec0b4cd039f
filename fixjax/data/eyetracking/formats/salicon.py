"""SALICON: one JSON file of annotations, or a MATLAB file for each image. Both count pixels from 1."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fixjax.data.display import CoordinateSystem
from fixjax.data.eyetracking.options import ReadOptions
from fixjax.data.eyetracking.schema import PositionColumns, TableSchema
from fixjax.data.name_matching import ImageMatcher
from fixjax.data.tables.table import Table
from fixjax.data.tables.text import read_json
from fixjax.errors import FixjaxError

_SCHEMA = TableSchema(
    "SALICON",
    (PositionColumns("{}", CoordinateSystem.PICTURE),),
    image=("image",),
    viewer=("viewer",),
    trial=("trial",),
    width=("width",),
    height=("height",),
    is_final=True,
)


def read_annotations(path: Path, matcher: ImageMatcher, options: ReadOptions) -> tuple[Table, TableSchema] | None:
    content = read_json(path, opening="{")
    try:
        if not (content and content.get("annotations") and "fixations" in content["annotations"][0]):
            return None
        images = {
            image["id"]: (image["file_name"], image.get("width"), image.get("height")) for image in content["images"]
        }
        entries = content["annotations"]
        trials = [(*images[entry["image_id"]], entry.get("worker_id", index)) for index, entry in enumerate(entries)]
        points = [_to_points(entry.pop("fixations"))[:, ::-1] for entry in entries]  # stored as (row, column)
        return _make_table(path, trials, points, has_viewer_ids=all("worker_id" in entry for entry in entries))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise FixjaxError(f"{path} is not laid out as SALICON's annotations are: {error!r}") from error


def read_matlab(path: Path, matcher: ImageMatcher, options: ReadOptions) -> tuple[Table, TableSchema] | None:
    import scipy.io

    try:
        if "gaze" not in [name for name, _, _ in scipy.io.whosmat(path)]:
            return None
        content = scipy.io.loadmat(path, squeeze_me=True, struct_as_record=False)
        height, width = content.get("resolution", (None, None))
        points = [_to_points(viewer.fixations) for viewer in np.atleast_1d(content["gaze"])]
    except Exception:  # whatever else it is may yet be a map of points, whose reader says what is wrong
        return None
    # The files don't say who is who, so no viewer is taken for one of another image.
    trials = [(path.stem, width, height, f"{path.stem}#{index:03}") for index in range(len(points))]
    return _make_table(path, trials, points, has_viewer_ids=False)


def _to_points(points: Any) -> np.ndarray:
    return np.array(points, np.float64).reshape(-1, 2) - 1


def _make_table(
    path: Path, trials: Sequence[tuple[Any, ...]], points: Sequence[np.ndarray], *, has_viewer_ids: bool
) -> tuple[Table, TableSchema]:
    frame = pd.DataFrame(trials, columns=["image", "width", "height", "viewer"]).astype({"image": "category"})
    frame["trial"] = frame.groupby("viewer").cumcount()
    rows = frame.rename_axis("annotation").take(np.repeat(frame.index, list(map(len, points))))
    rows[["x", "y"]] = np.concatenate([np.empty((0, 2)), *points])
    return Table.from_frame(path, rows), dataclasses.replace(_SCHEMA, has_viewer_ids=has_viewer_ids)
