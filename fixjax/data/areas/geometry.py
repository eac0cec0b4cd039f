"""The records for areas of interest, and the geometry that all formats share."""

import dataclasses
import enum
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import shapely

from fixjax.data.dataset import Picture

# Points snap to the center of a grid cell of this size, so that only left and top edges are inside.
_GRID_STEP = 2**-9
_GRID_OFFSET = _GRID_STEP / 2
_ELLIPSE_VERTEX_COUNT = 256


@dataclasses.dataclass(frozen=True, eq=False)
class Area:
    name: str
    shape: shapely.Geometry
    """The union of the polygons and the mask, clipped to the image."""
    polygons: Sequence[np.ndarray]
    """`[N, 2]` vertices each, not clipped."""
    mask_rings: Sequence[np.ndarray] = ()
    """`[N, 2]` vertices each. A point is in the mask if an odd number of rings enclose it."""

    @property
    def outlines(self) -> Sequence[np.ndarray]:
        """The closed curves to draw, those of holes included."""
        return [*self.polygons, *self.mask_rings]

    def holds(self, xy: np.ndarray) -> np.ndarray:
        """Returns bool `[N]`: which of the `[N, 2]` points lie inside."""
        snapped = np.floor(np.asarray(xy, float) / _GRID_STEP) * _GRID_STEP + _GRID_OFFSET
        return shapely.intersects_xy(self.shape, snapped)

    def share_of(self, values: np.ndarray, scale: tuple[float, float] = (1, 1)) -> float:
        """Returns the fraction of a map's sum on the pixels whose centers lie inside. The map is resized by `scale`."""
        total = values.sum(dtype=float)
        if not total > 0:
            return math.nan
        vertices, ring_index = shapely.get_coordinates(get_rings(self.shape), return_index=True)
        vertices = vertices * scale - 0.5 - _GRID_OFFSET  # pixel centers are now at integers
        is_edge = ring_index[1:] == ring_index[:-1]
        starts, ends = vertices[:-1][is_edge], vertices[1:][is_edge]
        row_ranges = np.sort(np.ceil([starts[:, 1], ends[:, 1]]).astype(int), axis=0)
        edge_index, rows = expand_ranges(*row_ranges)
        starts, deltas = starts[edge_index], (ends - starts)[edge_index]
        columns = np.ceil(starts[:, 0] + (rows - starts[:, 1]) * deltas[:, 0] / deltas[:, 1]).astype(int)
        crossings = np.sort(rows * values.shape[1] + columns)
        pixels = values.ravel()
        return sum(pixels[start:stop].sum(dtype=float) for start, stop in crossings.reshape(-1, 2).tolist()) / total


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Areas:
    by_picture: Mapping[str, Sequence[Area]] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()
    inputs: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        return f"<Areas: {sum(map(len, self.by_picture.values())):,} on {len(self.by_picture):,} images>"

    def __bool__(self) -> bool:
        return bool(self.by_picture)

    def on(self, picture: Picture) -> Sequence[Area]:
        return self.by_picture.get(picture.name, ())


class PixelUnit(enum.Enum):
    """What a format's coordinates measure."""

    IMAGE = enum.auto()
    SCREEN = enum.auto()
    MEDIA = enum.auto()
    """Tobii's pixels from the image's corner. They are known to be the image's only if it was not scaled."""


@dataclasses.dataclass(frozen=True, eq=False)
class Region:
    """One polygon or mask, as a file defines it."""

    image_label: str
    area_name: str
    location: str
    """The file and the line, for messages."""
    geometry: np.ndarray | Callable[[], shapely.Geometry]
    """A polygon's `[N, 2]` vertices, or a function that decodes a mask once `image_size` has been validated."""
    image_size: tuple[float, ...] = (0, 0)
    """The image's width and height, if the file states them."""
    unit: PixelUnit = PixelUnit.IMAGE
    interval: tuple[float, float] | None = None
    """When the region is active, in ms, if the file limits that."""


def get_rings(shape: shapely.Geometry) -> np.ndarray:
    """Returns the exterior and interior rings of all polygons in `shape`."""
    return shapely.get_rings(shapely.get_parts(shape))


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the range's index and the value for each integer in the half-open ranges from `starts` to `stops`."""
    lengths = stops - starts
    range_index = np.repeat(np.arange(len(lengths)), lengths)
    return range_index, np.arange(len(range_index)) + (stops - np.cumsum(lengths))[range_index]


def make_rectangle(left: float, top: float, width: float, height: float) -> np.ndarray:
    return np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (width, height) + np.array([left, top], float)


def make_ellipse(center: Sequence[float] | np.ndarray, radii: Sequence[float] | np.ndarray) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTEX_COUNT, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radii + center


def rotate_vertices(vertices: np.ndarray, radians: float) -> np.ndarray:
    """Rotates a rectangle or an ellipse about its center, clockwise where y points down."""
    if not radians:
        return vertices
    center = vertices.mean(axis=0)
    cosine, sine = math.cos(radians), math.sin(radians)
    rotated = (vertices - center) @ np.array([(cosine, sine), (-sine, cosine)]) + center
    return rotated.round(9)  # keeps the edges on whole pixels at right angles
