"""Converts mask images and COCO's run-length encodings to polygons that follow the pixels' edges exactly."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import shapely

from fixjax.data.areas.geometry import expand_ranges
from fixjax.errors import FixjaxError

MAX_MASK_VERTICES = 200_000

_JPEG_NOISE_FRACTION = 0.1
_ANTIALIASING_KERNEL = np.ones((5, 5), np.uint8)  # intermediate values that fill it are not an edge
_MAX_COUNT_BITS = 35


def read_mask_image(path: Path) -> shapely.Geometry:
    """Returns the opaque pixels of an image with transparency, and otherwise the bright ones."""
    content = np.fromfile(path, np.uint8)
    values = cv2.imdecode(content, cv2.IMREAD_UNCHANGED)
    if values is not None and values.ndim == 3:
        has_transparency = values.shape[2] == 4 and np.ptp(values[..., 3]) > 0
        values = values[..., 3] if has_transparency else cv2.cvtColor(values, cv2.COLOR_BGR2GRAY)
    if values is None:
        raise FixjaxError(f"cannot decode the mask {path}: save it as a PNG")
    peak = values.max().item()
    noise = _JPEG_NOISE_FRACTION * peak if content[:2].tobytes() == b"\xff\xd8" else 0
    is_intermediate = (values > noise) & (values < peak - noise)
    if cv2.erode(is_intermediate.view(np.uint8), _ANTIALIASING_KERNEL).any():
        raise FixjaxError(f"the mask {path} has more than two values: save each area in its own file, white on black")
    column_major = (values > peak / 2).ravel(order="F")
    transitions = np.diff(column_major, prepend=False, append=False)
    return _trace_runs(np.flatnonzero(transitions), len(values), str(path))


def decode_run_lengths(counts: str | Sequence[int], height: int, width: int, location: str) -> shapely.Geometry:
    """Returns the mask whose column-major pixels are `counts` of background and foreground in turn."""
    try:
        lengths = np.array(_decompress_counts(counts) if isinstance(counts, str) else counts, np.int64, ndmin=1)
    except (ValueError, TypeError, OverflowError) as error:
        raise FixjaxError(f"{location} has a run-length mask with invalid counts: {error}") from error
    if lengths.ndim > 1 or (lengths < 0).any() or lengths.sum(dtype=float) != height * width:
        raise FixjaxError(f"{location} has a run-length mask whose counts do not add up to {width}x{height} pixels")
    boundaries = np.cumsum(lengths)[: len(lengths) // 2 * 2]
    positions, repeat_counts = np.unique(boundaries, return_counts=True)  # a run of length 0 cancels a transition
    return _trace_runs(positions[repeat_counts % 2 == 1], height, location)


def _decompress_counts(text: str) -> list[int]:
    """Decodes signed integers of 5 bits a character. From the fourth on, each is relative to the last but one."""
    counts: list[int] = []
    value = bit_count = 0
    for character in text:
        code = ord(character) - ord("0")
        if not 0 <= code < 64 or bit_count > _MAX_COUNT_BITS:
            raise ValueError(f"unexpected character {character!r}")
        has_continuation, digit = divmod(code, 32)
        value += digit << bit_count
        bit_count += 5
        if not has_continuation:
            if digit >= 16:
                value -= 1 << bit_count
            counts.append(value + counts[-2] if len(counts) > 2 else value)
            value = bit_count = 0
    if bit_count:
        raise ValueError("the last count is truncated")
    return counts


def _trace_runs(transitions: np.ndarray, height: int, location: str) -> shapely.Geometry:
    """Returns a mask's polygons from the ascending column-major indices at which its runs start and stop."""
    if not len(transitions):
        return shapely.MultiPolygon()
    starts, stops = transitions.reshape(-1, 2).T
    run_index, columns = expand_ranges(starts // height, (stops - 1) // height + 1)
    # The grid point (x, y) has the key `x * stride + y`.
    stride = height + 1
    tops = np.maximum(starts[run_index], columns * height) + columns
    bottoms = np.minimum(stops[run_index], (columns + 1) * height) + columns
    # A vertex is where a run's end does not continue in the next column. Diagonal neighbors yield it twice.
    keys = np.concatenate([np.setxor1d(ends, ends + stride, assume_unique=True) for ends in (tops, bottoms)])
    if len(keys) > MAX_MASK_VERTICES:
        raise FixjaxError(
            f"{location} has a mask with {len(keys):,} vertices, and the limit is {MAX_MASK_VERTICES:,}: "
            "remove its noise or dithering"
        )
    x, y = np.divmod(keys, stride)
    vertices = np.column_stack([x, y])
    # Along each grid line, consecutive pairs of vertices are the edges.
    edges = np.concatenate([vertices[np.lexsort((y, x))], vertices[np.lexsort((x, y))]]).reshape(-1, 2, 2)
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(edges)))
    interior_x, interior_y = shapely.get_coordinates(shapely.point_on_surface(faces)).astype(np.int64).T
    is_foreground = np.searchsorted(transitions, interior_x * height + interior_y, side="right") % 2 == 1
    return shapely.multipolygons(faces[is_foreground])
