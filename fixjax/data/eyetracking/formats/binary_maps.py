"""Binary fixation maps, as MIT300, CAT2000 and SALICON publish them: each pixel that is not zero is a fixation."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fixjax.data.dataset import Picture
from fixjax.data.display import CoordinateSystem
from fixjax.data.eyetracking.schema import PositionColumns, TableSchema
from fixjax.data.pictures.map_folders import match_maps
from fixjax.data.pictures.maps import read_map
from fixjax.data.tables.table import Table
from fixjax.errors import FixjaxError

SCHEMA = TableSchema(
    "binary fixation maps",
    (PositionColumns("{}", CoordinateSystem.PICTURE),),
    image=("image",),
    width=("width",),
    height=("height",),
    is_final=True,
)


def read_maps(directory: Path, files: Sequence[Path], pictures: Sequence[Picture]) -> Table:
    """Returns the points of those `files` that are binary maps of the images."""
    points_by_file = {file: points for file in files if (points := _read_points(file)) is not None}
    if not points_by_file:
        raise FixjaxError(
            f"{files[0]} is a blurred map or an image, from which fixations can't be recovered: give maps with one "
            "nonzero pixel for each fixation, or a table"
        )
    is_only_pair = len(pictures) == 1 and len(files) == 1
    matches = (
        (lambda _: list(points_by_file)) if is_only_pair else match_maps(directory, list(points_by_file), pictures)
    )
    used: dict[str, Path] = {}
    for picture in pictures:
        if len(map_paths := matches(picture)) > 1 and any(
            not np.array_equal(points_by_file[map_paths[0]], points_by_file[file]) for file in map_paths
        ):
            raise FixjaxError(f"{map_paths[0]} and {map_paths[1]} are different maps of {picture.name!r}: remove one")
        used |= {picture.name: map_paths[0]} if map_paths else {}
    points = np.concatenate([np.empty((0, 4)), *(points_by_file[file] for file in used.values())])
    frame = pd.DataFrame(points, columns=["x", "y", "width", "height"])
    frame["image"] = pd.Index(list(used)).repeat([len(points_by_file[file]) for file in used.values()])
    return Table.from_frame(directory, frame, companions=list(used.values()))


def _read_points(file: Path) -> np.ndarray | None:
    """Returns each point with the map's width and height, unless the nonzero pixels form patches."""
    values = read_map(file)
    # JPEG leaves faint ripples around each point.
    is_nonzero = values > values.max() / 2 if file.suffix.lower() in (".jpg", ".jpeg") else np.nan_to_num(values) != 0
    is_interior = (
        is_nonzero[1:-1, 1:-1]
        & is_nonzero[:-2, 1:-1]
        & is_nonzero[2:, 1:-1]
        & is_nonzero[1:-1, :-2]
        & is_nonzero[1:-1, 2:]
    )
    if is_interior.sum() > is_nonzero.sum() / 5:
        return None
    y, x = np.nonzero(is_nonzero)
    return np.column_stack([x, y, np.broadcast_to(values.shape[::-1], (len(x), 2))])
