"""The heat maps of a picture's fixations, on grids that follow its size and its sigma."""

from collections.abc import Sequence

import numpy as np

from fixjax import heat
from fixjax.data import Picture
from fixjax.engine import buckets

_MOST_CELLS = 256
_DETAIL = 4  # cells per sigma, in a map to be looked at


def _cells(picture: Picture) -> int:
    return min(buckets.power_of_two(int(max(picture.size) / picture.blur) + 1, 64), _MOST_CELLS)


def heat_map(picture: Picture, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Returns the density of a picture's fixations, or of those `chosen`, on a square grid and with a mean of 1."""
    xy = picture.fixations[chosen]
    padded = buckets.pad(xy, (buckets.capacity(len(xy)),), -1)
    return np.asarray(heat.heat_map(padded, np.array(picture.size), picture.blur, cells=_DETAIL * _cells(picture)))


def likeness(picture: Picture, sets: Sequence[np.ndarray], length: int) -> np.ndarray:
    """Returns `heat.likeness` of some sets of `[N, 2]` fixations, padded to `length` sets."""
    most = buckets.power_of_two(max(map(len, sets)), 16)
    padded = buckets.pad(np.stack([buckets.pad(xy, (most,), -1) for xy in sets]), (length,), -1)
    return np.asarray(heat.likeness(padded, np.array(picture.size), picture.blur, cells=_cells(picture)))
