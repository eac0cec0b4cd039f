"""The saliency scores in plain float64 NumPy, on one sort of the map."""

from collections.abc import Callable

import numpy as np

from fixjax.data import Dataset, Picture

EPSILON = 2.2204e-16
NAMES = ("auc", "auc_shuffled", "nss", "log_likelihood", "cc", "sim", "kl", "auc_density", "auc_judd", "auc_borji")


def _area(false_positives: np.ndarray, true_positives: np.ndarray) -> float:
    return float(np.trapezoid(np.r_[0, true_positives, 1], np.r_[0, false_positives, 1]))


def center(size: tuple[int, int]) -> np.ndarray:
    down, across = (np.exp(-0.5 * (((np.arange(side) + 0.5) / side - 0.5) / 0.16) ** 2) for side in size)
    return np.outer(down, across)


def fixation_map(xy: np.ndarray, size: tuple[int, int], sigma: float = 24) -> np.ndarray:
    def along(side: int, at: np.ndarray) -> np.ndarray:
        distances = np.arange(side)[:, None, None] - np.stack([at, -1 - at, 2 * side - 1 - at], axis=-1)
        return np.where(abs(distances) <= 4 * sigma + 0.5, np.exp(-0.5 * (distances / sigma) ** 2), 0).sum(-1)

    down, across = map(along, size, xy.astype(int).T[::-1], strict=False)
    return down @ across.T


def other_fixations(data: Dataset) -> Callable[[Picture], np.ndarray]:
    """Returns a function that gives the other pictures' fixations, in a picture's pixels."""
    xy = np.concatenate([one.fixations for one in data.all_pictures]).astype(float)
    counts = [len(one.fixations) for one in data.all_pictures]
    extents = np.repeat([one.size[::-1] for one in data.all_pictures], counts, axis=0)
    owners = np.repeat(np.arange(len(counts)), counts)
    return lambda picture: (xy * picture.size[::-1] / extents)[owners != data.all_pictures.index(picture)]


def _outranks(positives: np.ndarray, ascending: np.ndarray) -> float:
    return float(np.mean([np.searchsorted(ascending, positives, side) for side in ("left", "right")]) / len(ascending))


def _at(values: np.ndarray, xy: np.ndarray) -> np.ndarray:
    return values[*xy.astype(int).T[::-1]]


def of_fixations(
    values: np.ndarray, relative: np.ndarray, xy: np.ndarray, others: np.ndarray, ascending: np.ndarray
) -> list[float]:
    """Returns AUC, the shuffled AUC of `relative`, NSS and the log-likelihood. `ascending` is the map, sorted."""
    fixated, mean = _at(values, xy), values.mean()
    return [
        _outranks(fixated, ascending),
        _outranks(_at(relative, xy), np.sort(_at(relative, others))),
        (fixated.mean() - mean) / values.std(),
        np.log2(EPSILON * values.size + fixated / mean).mean(),
    ]


def all_scores(
    saliency: np.ndarray,
    xy: np.ndarray,
    truth: np.ndarray,
    others: np.ndarray,
    density: tuple[np.ndarray, np.ndarray] | None = None,
) -> list[float]:
    """Returns the scores of a map without negative values, in the order of `NAMES`.

    `others` are the other pictures' fixations, in this one's pixels. For a `density`, give the centre bias
    and the blurred map.
    """
    values = saliency.astype(float)
    relative, smooth = (saliency / density[0], density[1].astype(float)) if density else (values, values)
    order, fixated = np.argsort(values, axis=None), np.sort(_at(values, xy))
    ascending, pixels = values.ravel()[order], np.sort(_at(values, np.unique(xy.astype(int), axis=0)))

    def at_least(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        return len(values) - np.searchsorted(values, thresholds)

    levels, tenths = pixels[::-1], ascending[0] + np.ptp(ascending[[0, -1]]) * np.arange(10, -1, -1) / 10
    starts = np.flatnonzero(np.r_[True, ascending[1:] != ascending[:-1], True])
    mid_ranks = (starts[:-1] + starts[1:]) / 2 / values.size
    p, q = smooth.ravel() / smooth.sum(), truth.ravel() / truth.sum(dtype=float)
    unfixated = (at_least(ascending, levels) - at_least(pixels, levels)) / (values.size - len(pixels))
    return [
        *of_fixations(values, relative, xy, others, ascending),
        np.corrcoef(p, q)[0, 1],
        np.minimum(p, q).sum(),
        q @ np.log(EPSILON + q / (p + EPSILON)),
        float(np.add.reduceat(q[order], starts[:-1]) @ mid_ranks),
        _area(unfixated, at_least(fixated, levels) / len(fixated)),
        _area(at_least(ascending, tenths) / values.size, at_least(fixated, tenths) / len(fixated)),
    ]
