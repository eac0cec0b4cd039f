"""One step of a Gaussian pyramid (Burt and Adelson, 1983)."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fixjax.ops.arrays import ArrayLike, as_float, einsum, lookup, matmul
from fixjax.ops.compiling import brief, map_rows, unfused
from fixjax.ops.resizing import Band, mix


def _band(matrix: np.ndarray) -> Band:
    columns = np.argsort(-matrix, axis=1, kind="stable")[:, : np.count_nonzero(matrix, axis=1).max()].astype(np.int32)
    return columns, np.take_along_axis(matrix, columns, axis=1)


@functools.cache
def _pyramid_steps(length: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the matrices that reduce and expand one axis."""
    coarse = np.arange(-(-length // 2))
    reduce, expand = np.zeros((len(coarse), length)), np.zeros((length + 4, len(coarse)))
    for offset, weight in enumerate(np.array([1, 4, 6, 4, 1]) / 16, -2):
        reduce[coarse, np.clip(2 * coarse + offset, 0, length - 1)] += weight
        expand[2 * coarse + offset + 2, coarse] = weight
    return reduce.astype(np.float32), (expand[2:-2] / expand[2:-2].sum(1, keepdims=True)).astype(np.float32)


def pyramid_detail(values: ArrayLike, finish: Callable[[Array], Array] = lambda row: row) -> Array:
    """Returns `values − expand(reduce(values))` of `[H, W, C]`: what the next level of a Gaussian pyramid loses.

    `reduce` filters each axis with `[1, 4, 6, 4, 1]/16`, edges repeated, and keeps every second sample. `expand`
    spreads each sample over the same five taps, and divides by the weight that reached each place. Each row of the
    result goes through `finish` while it is in cache.
    """
    values = as_float(values)
    (reduce_rows, expand_rows), (reduce_columns, expand_columns) = map(_pyramid_steps, values.shape[:2])
    if brief.value:
        across = jnp.broadcast_to(expand_columns @ reduce_columns, (len(reduce_rows), *[values.shape[1]] * 2))
        coarse = matmul(across, einsum("ah,hwc->awc", reduce_rows, values))
        return jax.vmap(finish)(values - einsum("ha,awc->hwc", expand_rows, coarse))

    def blur_across(*band: Array) -> Array:
        return mix(unfused(mix, unfused(mix, values, *band), *_band(reduce_columns)), *_band(expand_columns))

    coarse = map_rows(blur_across, *_band(reduce_rows))
    rows = np.arange(len(values), dtype=np.int32)
    return map_rows(lambda row, *band: finish(lookup(values, row) - mix(coarse, *band)), rows, *_band(expand_rows))
