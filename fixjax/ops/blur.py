"""Gaussian blurs, cut off at four standard deviations as SciPy's are: a KL divergence feels the tails."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fixjax.ops.arrays import lookup, matmul

_CUT_OFF = 4
_REFLECTIONS = 8  # each way: enough for a standard deviation of three times the side
_LEAST_BLOCK, _MOST_BLOCKS = 64, 16  # of lines, each of which is one product with a band matrix


def _gaussian(distance: Array | np.ndarray, sigma: float | Array) -> Array:
    return jnp.where(jnp.abs(distance) <= _CUT_OFF * sigma + 0.5, jnp.exp(-0.5 * (distance / sigma) ** 2), 0)


def mirrored_gaussians(length: int, side: Array, centres: Array, sigma: float | Array) -> Array:
    """Returns `[length, N]`: a Gaussian about each of the pixels `centres`, folded back at 0 and at `side`."""
    periods = 2 * side * jnp.arange(-_REFLECTIONS, _REFLECTIONS)[:, None]
    by_distance, pixels = _gaussian(jnp.arange(2 * length) + periods, sigma).sum(0), jnp.arange(length)[:, None]
    return lookup(by_distance, abs(pixels - centres)) + lookup(by_distance, pixels + centres + 1)


def reach(sigma: float) -> int:
    """Returns a radius for `blur`, rounded up so that similar widths share a compilation."""
    return 96 << (max(math.floor(_CUT_OFF * sigma + 0.5) - 1, 0) // 96).bit_length()


def blur(values: Array, sigma: float | Array, *, radius: int) -> Array:
    """Blurs a map, zero beyond its edges, up to scale. `radius` is `reach(sigma)` or more."""

    def along(values: Array, axis: int) -> Array:
        side = values.shape[axis]
        block, halo = max(_LEAST_BLOCK, -(-side // _MOST_BLOCKS)), min(radius, side)
        padded = jnp.pad(values, [(halo, halo + -side % block) if index == axis else (0, 0) for index in range(2)])
        band = _gaussian(np.arange(-halo, block + halo) - np.arange(block)[:, None], sigma).astype(values.dtype)
        parts = (lax.slice_in_dim(padded, start, start + band.shape[1], axis=axis) for start in range(0, side, block))
        return jnp.concatenate([matmul(part, band.T) if axis else matmul(band, part) for part in parts], axis)

    return along(along(values, 0), 1)[: values.shape[0], : values.shape[1]]
