"""The diffusion density from `kde-diffusion`, and the similarities from SciPy."""

import functools
import importlib
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.optimize
import scipy.stats
from scipy.spatial import distance

GRID = 256
_LEAST_BANDWIDTH = 1.5


def _first_root(function: Callable[[float], float], low: float, high: float) -> float:
    """`kde2d` gives up where its equation does not change sign between the ends, as for most uniform sets."""
    times = [low, high] if function(high) < 0 else np.geomspace(1e-7, high, 25)
    for start, stop in itertools.pairwise(times):
        if function(stop) < 0:
            return scipy.optimize.brentq(function, start, stop)
    return high


@functools.cache
def _kde2d() -> Callable[..., tuple[np.ndarray, ...]]:
    module = importlib.import_module("kde_diffusion.kde2d")
    vars(module)["brentq"] = _first_root
    return module.kde2d


def distinct(xy: np.ndarray) -> np.ndarray:
    return np.unique(xy.astype(int), axis=0)


class Ranked(NamedTuple):
    density: np.ndarray
    ranks: np.ndarray
    cells: np.ndarray


def ranked_density(xy: np.ndarray, size: tuple[int, int]) -> Ranked:
    """Returns a density with its ranks, which any number of pairs then share."""
    every, once = ((2 * pixels + 1) * (GRID // 2) // size[::-1] for pixels in (xy.astype(int), distinct(xy)))
    if len(once) < 3:
        return Ranked(np.full(GRID**2, np.nan), np.full(GRID**2, np.nan), np.zeros(1, int))
    density, _, bandwidth = _kde2d()(once[:, 1] + 0.5, once[:, 0] + 0.5, GRID, ((0, GRID), (0, GRID)))
    if len(every) > len(once) or bandwidth.min() < _LEAST_BANDWIDTH:
        counts = np.bincount(every @ (1, GRID), minlength=GRID**2).reshape(GRID, GRID)
        widths = np.maximum(bandwidth, _LEAST_BANDWIDTH)[:, None]
        down, across = np.exp(-((np.pi * np.arange(GRID) / GRID * widths) ** 2) / 2)
        density = scipy.fft.idctn(scipy.fft.dctn(counts) * np.outer(down, across))
    density = np.maximum(density, 0).ravel()
    ranks = (scipy.stats.rankdata(np.maximum(density, 1e-6 * density.max())) - 0.5) / density.size
    return Ranked(density / density.sum(), ranks, once @ (1, GRID))


def similarities(source: Ranked, reference: Ranked) -> list[float]:
    return [
        1 - distance.braycurtis(source.density, reference.density),
        1 - distance.jensenshannon(source.density, reference.density, base=2) ** 2,
        1 - distance.correlation(source.ranks, reference.ranks),
        source.ranks[reference.cells].mean(),
        reference.ranks[source.cells].mean(),
    ]
