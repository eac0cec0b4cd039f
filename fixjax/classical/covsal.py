"""CovSal: a block is salient when its features vary together unlike those of the blocks around it.

E. Erdem and A. Erdem, "Visual saliency estimation by nonlinearly integrating features using region covariances",
Journal of Vision 13(4):11, 2013.
"""

import functools
import math
from typing import NamedTuple

import cv2
import numpy as np

from fixjax.classical.covariances import distances
from fixjax.classical.planes import BICUBIC, BILINEAR, blur, cielab, resize, rgb_planes, unit_range

_SIDE = 512
_BLOCK_SIZES = (8, 16, 32, 64, 128)
_REACH = 3
# The last blur grows with the width, so a wider map is blurred at this width and then enlarged.
_GREATEST_BLURRED_WIDTH = 2048


class _Neighbours(NamedTuple):
    """Which blocks are compared. The blocks of all sizes are numbered together: smallest first, then row by row."""

    pairs: np.ndarray
    """`[P, 2]`: each two neighbours, once."""
    separations: np.ndarray
    """`[P]`: how many pixels apart they are."""
    pairs_of_block: np.ndarray
    """`[N, 49]`: the pairs that each block is in, filled up with `P`."""


def covsal(image: np.ndarray) -> np.ndarray:
    """Returns the covariance saliency (Erdem and Erdem, 2013) of a picture, as float32 `[H, W]` in [0, 1]."""
    planes = rgb_planes(image)
    return unit_range(smoothed(unblurred(planes), *planes.shape[1:]))


def unblurred(planes: np.ndarray, noise: float = 2) -> np.ndarray:
    """Returns the product of the five sizes' maps, `[512, 512]`. `noise` is a deviation, in levels."""
    square = np.stack([resize(plane, (_SIDE, _SIDE), BICUBIC) for plane in planes]).clip(0, 255)
    values = _dissimilarities(_covariances(_features(square + noise * _noise())))
    product = np.ones((_SIDE, _SIDE), np.float32)
    for size, blocks in zip(_BLOCK_SIZES, _block_numbers(), strict=True):
        product *= resize(values[blocks] * _center_bias(size), (_SIDE, _SIDE), BICUBIC)
    return product


@functools.cache
def _noise() -> np.ndarray:
    """Returns what keeps a flat block's covariance invertible. `RandomState` gives the same in every NumPy."""
    return np.random.RandomState(0).normal(0, 1, (3, _SIDE, _SIDE)).astype(np.float32)


def _features(rgb: np.ndarray) -> list[np.ndarray]:
    """Returns the planes L, a, b, |∂I/∂y|, |∂I/∂x|, y and x. There is no sRGB curve."""
    intensity = np.pad(rgb.mean(0), 1, mode="edge")
    down, across = intensity[2:, 1:-1] - intensity[:-2, 1:-1], intensity[1:-1, 2:] - intensity[1:-1, :-2]
    return [*cielab(rgb / 255), np.abs(down), np.abs(across), *np.indices(rgb.shape[1:], np.float32)]


def _covariances(features: list[np.ndarray]) -> np.ndarray:
    """Returns the `[N, 7, 7]` covariances of the blocks of all sizes."""
    size, count = _BLOCK_SIZES[0], _SIDE // _BLOCK_SIZES[0]
    # With a plane of ones, one product gives the means as well as the second moments.
    tiles = np.ones((count, count, len(features) + 1, size, size))
    for index, plane in enumerate(features):
        tiles[:, :, index] = plane.reshape(count, size, count, size).swapaxes(1, 2)
    samples = tiles.reshape(count, count, -1, size**2)
    levels = [samples @ samples.mT / size**2]
    for _ in _BLOCK_SIZES[1:]:
        finer = levels[-1]
        levels.append((finer[::2, ::2] + finer[::2, 1::2] + finer[1::2, ::2] + finer[1::2, 1::2]) / 4)
    moments = np.concatenate([level.reshape(-1, *level.shape[2:]) for level in levels])
    return moments[:, :-1, :-1] - moments[:, :-1, -1:] * moments[:, -1:, :-1]


def _block_numbers() -> list[np.ndarray]:
    counts = [_SIDE // size for size in _BLOCK_SIZES]
    starts = np.cumsum([0, *np.square(counts[:-1])])
    return [start + np.arange(count**2).reshape(count, count) for start, count in zip(starts, counts, strict=True)]


@functools.cache
def _neighbours() -> _Neighbours:
    window = 2 * _REACH + 1
    grids = _block_numbers()
    around = [
        np.lib.stride_tricks.sliding_window_view(np.pad(g, _REACH, constant_values=-1), (window,) * 2) for g in grids
    ]
    others = np.concatenate([windows.reshape(-1, window**2) for windows in around])
    block, place = np.nonzero(others > np.arange(len(others))[:, None])
    other = others[block, place]
    pairs_of_block = np.full(others.shape, len(block))
    # Each of two neighbours sees the other at the opposite place in its window.
    pairs_of_block[block, place] = pairs_of_block[other, -1 - place] = np.arange(len(block))
    sizes = np.repeat(_BLOCK_SIZES, [grid.size for grid in grids])
    separations = sizes[block] * np.hypot(place // window - _REACH, place % window - _REACH)
    return _Neighbours(np.stack([block, other], 1).astype(np.int32), separations, pairs_of_block)


def _dissimilarities(covariances: np.ndarray) -> np.ndarray:
    """Returns each block's mean distance to the most similar tenth of its neighbours, discounted by separation."""
    pairs, separations, pairs_of_block = _neighbours()
    discounted = np.append(distances(covariances, pairs) / (1 + separations), np.inf)
    counts = (pairs_of_block < len(pairs)).sum(1) // 10
    return np.sort(discounted[pairs_of_block]).cumsum(1)[np.arange(len(counts)), counts - 1] / counts


def _center_bias(block_size: int) -> np.ndarray:
    offsets = (np.arange(_SIDE // block_size) + 0.5) * block_size - 255
    return 1 - np.hypot(offsets[:, None], offsets) / (255 * math.sqrt(2))


def smoothed(plane: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resizes to the picture's size and blurs by 2% of its width."""
    columns = min(width, _GREATEST_BLURRED_WIDTH)
    rows = math.ceil(height * columns / width)
    sigmas = 0.02 * width * rows / height, 0.02 * columns
    blurred = blur(resize(plane, (rows, columns), BILINEAR), sigmas, cv2.BORDER_CONSTANT)
    return blurred if columns == width else resize(blurred, (height, width), BILINEAR)
