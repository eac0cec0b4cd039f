"""Bilinear resizing, by band matrices."""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from fixjax.ops.arrays import ArrayLike, Size, as_float, einsum, lookup, matmul
from fixjax.ops.compiling import brief, unfused
from fixjax.ops.masks import inside, valid_size

Band = tuple[ArrayLike, ArrayLike]  # the columns and the values of each row of a matrix, where it is not zero
_LEAST_BANDED_SIDE, _WIDEST_BAND = 256, 40  # beyond these, a product with the whole matrix is as quick


def mix(array: Array, columns: ArrayLike, weights: ArrayLike) -> Array:
    """Multiplies the first axis of `array` by a band matrix, or by one of its rows."""
    weights = jnp.expand_dims(weights, range(columns.ndim - 1, columns.ndim + array.ndim - 2))
    terms = zip(jnp.unstack(weights, axis=-1), jnp.unstack(columns, axis=-1), strict=True)
    return functools.reduce(jnp.add, (weight * lookup(array, column) for weight, column in terms))


def _bilinear_band(inputs: int, outputs: int, valid_in: Array | int, valid_out: Array | int, width: int) -> Band:
    """Returns the `width` inputs about each output, and their weights."""
    xp: Any = np if isinstance(valid_in, int) and isinstance(valid_out, int) else jnp  # NumPy leaves nothing to compile
    # Whole and fractional parts are kept apart: float32 alone is a thousandth of a pixel off on a large photograph.
    whole, part = xp.divmod((2 * xp.arange(outputs)[:, None] + 1) * valid_in - valid_out, 2 * valid_out)
    source = xp.clip(whole + 1 - width // 2, 0, inputs - width) + xp.arange(width)
    weights = 1 - abs(source - whole - part / (2 * valid_out)) / xp.maximum(valid_in / valid_out, 1)
    weights = xp.where(source < valid_in, xp.maximum(weights, 0), 0)
    return source.astype(np.int32), (weights / xp.maximum(weights.sum(1, keepdims=True), 1e-30)).astype(np.float32)


def bilinear_weights(inputs: int, outputs: int, valid_in: Array | int, valid_out: Array | int) -> Array:
    """Returns the `[outputs, inputs]` matrix that `resize` applies along one axis."""
    return jnp.asarray(_bilinear_band(inputs, outputs, valid_in, valid_out, inputs)[1])


def resize(values: ArrayLike, shape: Sequence[int], *, size: Size | None = None, to_size: Size | None = None) -> Array:
    """Resizes `[H, W, ...]` bilinearly, with half-pixel centres, antialiased when shrinking.

    Args:
        values: a map or an image.
        shape: the `(height, width)` of the array returned.
        size: the part of `values` that counts.
        to_size: the part of the result to fill; the rest is padding.
    """
    values = as_float(values)
    if size is None and to_size is None and values.shape[:2] == tuple(shape[:2]):
        return values
    valid_in = values.shape if size is None else valid_size(values.shape, size)
    valid_out = shape if to_size is None else valid_size(shape, to_size)
    # Without its offset a flat map stays exactly flat, and `unit_range` has no rounding to blow up into a pattern.
    counted = jnp.expand_dims(inside(values.shape, size), range(2, values.ndim))
    detail = jnp.where(counted, values - values[0, 0], 0)
    widths = [2 * -(-values.shape[i] // shape[i]) for i in range(2)]
    if brief.value or to_size is not None or min(values.shape[:2]) < _LEAST_BANDED_SIDE or max(widths) > _WIDEST_BAND:
        down, across = (bilinear_weights(values.shape[i], shape[i], valid_in[i], valid_out[i]) for i in range(2))
        rows = matmul(down, detail.reshape(len(detail), -1)).reshape(-1, *detail.shape[1:])
        return einsum("aw...,bw->ab...", rows, across) + values[0, 0]
    for i in range(2):
        band = _bilinear_band(values.shape[i], shape[i], valid_in[i], valid_out[i], widths[i])
        mixed = unfused(mix, detail.reshape(len(detail), -1), *band)
        detail = mixed.reshape(-1, *detail.shape[1:]).swapaxes(0, 1)
    return detail + values[0, 0]
