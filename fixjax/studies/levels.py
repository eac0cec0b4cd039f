"""The densities that people's own fixations give: the centre bias, and an estimate from other viewers.

Both are Gaussian kernel estimates on a grid that spans the picture, mirrored at its border and mixed with broader
densities. Their widths and mixtures maximise the likelihood of fixations that they were not made from.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize

from fixjax.data import Picture
from fixjax.files import array_digest
from fixjax.ops.arrays import ArrayLike, matmul
from fixjax.points import PointSet

GRID = 256
_FEW_PICTURES, _MANY_PICTURES = 5, 50

# Gaussians that fit all of MIT1003's fixations as well as its kernel estimate does: share, x, y, and their deviations.
_MIT1003 = (
    (0.657, 0.500, 0.471, 0.114, 0.159),
    (0.161, 0.771, 0.487, 0.090, 0.207),
    (0.153, 0.244, 0.489, 0.092, 0.195),
    (0.029, 0.524, 0.852, 0.209, 0.080),
)
_MOST_PAIRS, _MOST_HELD_OUT = 2_000_000, 30_000  # a fit on more moves no score by a hundredth of a bit
_LEAST_SHARE = 1e-4  # of any part of a mixture, so that no fixation is impossible
_MIN_KERNEL_SIGMA = 2  # in cells: the grid can't hold a much narrower kernel
_CENTER_WIDTHS, _VIEWER_WIDTHS = (0.005, 0.25), (0.3, 10.0)


class Kernel(NamedTuple):
    width: float
    """In shares of each side for the centre bias, and in units of sigma for the viewers."""
    shares: list[float]
    """Of the kernel estimate, the centre bias if it is a part, and a uniform density."""

    def mixed(self, *densities: Any) -> Any:
        *shares, uniform = self.shares
        return sum(map(operator.mul, shares, densities, strict=True), uniform)


class Audience(NamedTuple):
    """All of a picture's viewers. Taking one out of their sum is far quicker than summing the others. A pytree."""

    kernel: Kernel
    total: np.ndarray
    down: np.ndarray
    across: np.ndarray
    """The kernel about each row and column, in which these matrices are symmetric."""

    def without(self, own: PointSet, center_bias: ArrayLike) -> jax.Array:
        """Returns `Levels.from_viewers` for the fixations other than `own`, which are cells."""
        rows, columns = own.pixels()
        rest = jnp.maximum(self.total - matmul(self.down[rows].T * own.valid, self.across[columns]), 0)
        return self.kernel.mixed(rest / rest.mean(), center_bias)


def cells(picture: Picture) -> np.ndarray:
    """Returns the `[2, N]` row and column of each fixation."""
    return (picture.fixations[:, ::-1].astype(float) * GRID / picture.size).astype(np.intp).T


def _counts(places: np.ndarray) -> np.ndarray:
    return np.bincount(places[0] * GRID + places[1], minlength=GRID**2).reshape(GRID, GRID).astype(np.float32)


def _blur(grid: np.ndarray, widths: Sequence[float] | np.ndarray, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
    return cv2.GaussianBlur(grid, (0, 0), widths[1], sigmaY=widths[0], borderType=border)


def _estimate(counts: np.ndarray, widths: Sequence[float] | np.ndarray) -> np.ndarray:
    """Returns a kernel estimate whose mean is 1."""
    return (blurred := _blur(counts, widths)) / blurred.mean()


def _sigma(picture: Picture) -> np.ndarray:
    return picture.blur * GRID / np.array(picture.size)


def fixation_map(picture: Picture, chosen: np.ndarray) -> np.ndarray:
    """Returns the map of some of a picture's fixations, on the grid."""
    return _blur(_counts(cells(picture)[:, chosen]), _sigma(picture))


def blurred(picture: Picture, density: np.ndarray) -> np.ndarray:
    """Blurs a density on the grid as a model's is for its scores: by sigma, and zero beyond the picture."""
    return _blur(density, _sigma(picture), cv2.BORDER_CONSTANT)


@functools.cache
def mit1003_center_bias() -> np.ndarray:
    share, x, y, x_deviation, y_deviation = np.array(_MIT1003).T[..., None]
    lines = (np.arange(GRID) + 0.5) / GRID
    down, across = np.exp(-0.5 * ((lines - y) / y_deviation) ** 2), np.exp(-0.5 * ((lines - x) / x_deviation) ** 2)
    return ((share * down / down.mean(1, keepdims=True)).T @ (across / across.mean(1, keepdims=True))).astype("f4")


def _get_kernel_sigma(picture: Picture) -> np.ndarray:
    return np.maximum(_sigma(picture), _MIN_KERNEL_SIGMA)


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns those from each cell of `first` to that of `second`, and to its nearer mirror image."""
    return np.stack([first - second, GRID - abs(first + second + 1 - GRID)], dtype=np.float32) ** 2


def _gaussian(squared: np.ndarray, width: float) -> np.ndarray:
    """Returns one axis of the kernel, from `_squared_distances`. Its floor avoids slow, denormal numbers."""
    return np.exp(np.maximum(squared * np.float32(-0.5 / width**2), -40)).sum(0) / np.float32(
        width * (2 * np.pi) ** 0.5
    )


def _mixture(parts: np.ndarray) -> tuple[float, np.ndarray]:
    """Returns the least mean negative log-likelihood of a mixture of `[parts, N]` densities, and its shares."""

    def loss(shares: np.ndarray) -> tuple[float, np.ndarray]:
        mixed = shares @ parts
        return shares.sum() - np.log(mixed).mean(), 1 - parts @ (1 / mixed) / len(mixed)  # least where they sum to 1

    start, bounds = np.full(len(parts), 1 / len(parts)), [(_LEAST_SHARE, 1)] * len(parts)
    best = scipy.optimize.minimize(loss, start, jac=True, bounds=bounds, method="SLSQP", tol=1e-8)
    return best.fun, best.x / best.x.sum()


def _fitted(estimate: Callable[[float], np.ndarray], widths: tuple[float, float], *broader: np.ndarray) -> Kernel:
    @functools.cache
    def best(log_width: float) -> tuple[float, np.ndarray]:
        return _mixture(np.stack([estimate(np.exp(log_width)), *broader], dtype=float))

    found = scipy.optimize.minimize_scalar(lambda x: best(x)[0], bounds=np.log(widths), options={"xatol": 0.02})
    return Kernel(float(np.exp(found.x)), best(found.x)[1].tolist())


class _HeldOut:
    """A sample of the fixations, each paired with every fixation on its picture."""

    def __init__(self, pictures: Sequence[Picture]) -> None:
        counts = np.array([len(picture.fixations) for picture in pictures])
        places = np.concatenate([cells(picture) for picture in pictures], axis=1).astype(np.int16)
        viewers = np.concatenate([picture.viewers for picture in pictures])
        wanted = min(counts.sum(), _MOST_HELD_OUT, max(_MOST_PAIRS * counts.sum() // (counts**2).sum(), 100))
        chosen = np.sort(np.random.default_rng(0).choice(len(viewers), int(wanted), replace=False))
        self.picture = np.repeat(np.arange(len(counts)), counts)[chosen]
        self.cells, self.partners = places[:, chosen], counts[self.picture]
        self._starts = self.partners.cumsum() - self.partners
        offsets = (counts.cumsum() - counts)[self.picture] - self._starts
        first, second = self.each_pair(chosen), np.arange(self.partners.sum()) + self.each_pair(offsets)
        self.squared = np.stack([_squared_distances(axis[first], axis[second]) for axis in places])
        self.is_other_viewer = viewers[first] != viewers[second]

    def each_pair(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self.partners, axis=-1)

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self._starts, dtype=float)

    def kernel_sums(self, squared: np.ndarray, width: float) -> np.ndarray:
        return self.total(_gaussian(squared[0], width) * _gaussian(squared[1], width))


class Levels:
    """The levels of one data set. Each is fitted when it is first asked for, and has a mean of 1 over the grid."""

    def __init__(self, pictures: Sequence[Picture]) -> None:
        self._pictures = [picture for picture in pictures if len(picture.fixations)]
        self._total = sum(len(picture.fixations) for picture in self._pictures)

    @functools.cached_property
    def center_recipe(self) -> str:
        """What decides the centre bias."""
        sizes = np.array([(*picture.size, len(picture.fixations)) for picture in self._pictures])
        return array_digest(sizes, *(picture.fixations for picture in self._pictures))

    @functools.cached_property
    def viewer_recipe(self) -> str:
        """What else decides an estimate from viewers."""
        return array_digest(np.array([one.blur for one in self._pictures]), *(one.viewers for one in self._pictures))

    @functools.cached_property
    def _counts(self) -> np.ndarray:
        return _counts(np.concatenate([cells(picture) for picture in self._pictures], axis=1))

    @functools.cached_property
    def _held_out(self) -> _HeldOut:
        return _HeldOut(self._pictures)

    def _of_other_pictures(self, width: float) -> np.ndarray:
        held, lines = self._held_out, np.arange(GRID)
        weights = _gaussian(_squared_distances(*np.meshgrid(lines, lines)), width * GRID).astype(float)
        sums = (weights @ self._counts @ weights)[*held.cells] - held.kernel_sums(held.squared, width * GRID)
        return np.maximum(sums, 0) * GRID**2 / (self._total - held.partners)

    @functools.cached_property
    def center_kernel(self) -> Kernel | None:
        """None for a study too small for a centre bias of its own: a very small one, or one that MIT1003's beats."""
        if len(self._pictures) < _FEW_PICTURES:
            return None
        kernel = _fitted(self._of_other_pictures, _CENTER_WIDTHS, np.ones(len(self._held_out.picture)))
        gain = np.log(self._held_out_center(kernel) / self._held_out_center(None)).mean()
        return kernel if gain > 0 or len(self._pictures) >= _MANY_PICTURES else None

    def _held_out_center(self, kernel: Kernel | None) -> np.ndarray:
        if kernel is None:
            return mit1003_center_bias()[*self._held_out.cells]
        return kernel.mixed(self._of_other_pictures(kernel.width))

    @functools.cached_property
    def viewer_kernel(self) -> Kernel | None:
        """None if no picture has two viewers."""
        held = self._held_out
        others = held.total(held.is_other_viewer)
        if not (shared := others > 0).any():
            return None
        sigmas = np.array([_get_kernel_sigma(picture) for picture in self._pictures], np.float32)[held.picture].T
        squared = held.squared / held.each_pair(sigmas**2)[:, None]
        squared[0, :, ~held.is_other_viewer] = np.inf
        scale = GRID**2 / sigmas.prod(0)[shared] / others[shared]
        center = self._held_out_center(self.center_kernel)[shared]

        def of_other_viewers(width: float) -> np.ndarray:
            return held.kernel_sums(squared, width)[shared] * scale

        return _fitted(of_other_viewers, _VIEWER_WIDTHS, center, np.ones(len(scale)))

    def other_counts(self, *left_out: Picture) -> np.ndarray:
        """Returns how many of the other pictures' fixations each cell holds."""
        return self._counts - _counts(np.concatenate([cells(picture) for picture in left_out], axis=1))

    def center_bias(self, *left_out: Picture) -> np.ndarray:
        """Returns where people look on the other pictures, whatever they show."""
        if not self.center_kernel:
            return mit1003_center_bias()
        return self.center_kernel.mixed(_estimate(self.other_counts(*left_out), [self.center_kernel.width * GRID] * 2))

    def from_viewers(self, picture: Picture, known: np.ndarray, center_bias: np.ndarray) -> np.ndarray:
        """Returns where a further viewer will look, given the picture's fixations that are `known`."""
        if not self.viewer_kernel or not known.any():
            return center_bias
        widths = self.viewer_kernel.width * _get_kernel_sigma(picture)
        return self.viewer_kernel.mixed(_estimate(_counts(cells(picture)[:, known]), widths), center_bias)

    def audience(self, picture: Picture) -> Audience:
        kernel = self.viewer_kernel or Kernel(1.0, [0.0, 1.0, 0.0])
        widths, lines = kernel.width * _get_kernel_sigma(picture), np.eye(GRID, dtype=np.float32)
        down, across = (cv2.GaussianBlur(lines, (1, 0), 0, sigmaY=one, borderType=cv2.BORDER_REFLECT) for one in widths)
        return Audience(kernel, _blur(_counts(cells(picture)), widths), down, across)
