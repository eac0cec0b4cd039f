"""Recognizes the padding at the bottom and right of a map whose `size` is not given."""

import jax.numpy as jnp
from jax import Array, lax

from fixjax.ops.masks import inside

_MIN_EDGE_STEP = 0.02  # of the map's range; a Gaussian kernel that is truncated at 3σ leaves a step of 0.011
_MIN_DENSE_FRACTION = 0.99
_MAX_PADDED_AREA_RATIO = 2


def _get_extent(mask: Array) -> Array:
    """Returns the `(height, width)` of the smallest rectangle at the top left that contains all of `mask`."""
    flags_by_axis = mask.any(1), mask.any(0)
    return jnp.stack([(jnp.arange(1, len(flags) + 1, dtype=jnp.int32) * flags).max() for flags in flags_by_axis])


def mark_padding(values: Array, size: Array) -> Array:
    """Pads a non-negative map with `-0.0`, which equals zero but lets `read_marked_size` recover `size`."""
    return jnp.where(inside(values.shape, size), values, -0.0)


def read_marked_size(values: Array) -> Array:
    """Returns the `size` that `mark_padding` was given, or the shape of a map that is not marked."""
    has_sign = jnp.signbit(values)
    size = _get_extent((values != 0) | ~has_sign)
    # The zeros of a negated map are -0.0 too, but it also has sign bits inside `size`.
    is_marked = size.all() & ~(has_sign & inside(values.shape, size)).any()
    return jnp.where(is_marked, size, jnp.array(values.shape, jnp.int32))


def _has_constant_padding(values: Array, size: Array) -> Array:
    """Returns whether all of `values` outside `size` are equal or NaN."""
    is_accepted = (values == values[-1, -1]) | jnp.isnan(values) | inside(values.shape, size)
    return jnp.where(is_accepted, 0.0, 1.0).sum() == 0


def may_be_upsampled(values: Array, size: Array) -> Array:
    """Returns whether `values` has content beyond `size`, and either its aspect ratio or far more than its area."""
    scales = jnp.array(values.shape) / size
    is_proportional = (scales > 1).all() & (abs(scales[0] - scales[1]) <= 1 / size.min())
    return (is_proportional | (scales.prod() > _MAX_PADDED_AREA_RATIO)) & ~_has_constant_padding(values, size)


def _has_padded_rows(values: Array, reference: Array) -> Array:
    def has_edge(values: Array, *, min_height: Array | int, allow_small_step: bool) -> Array:
        steps = jnp.abs(values - values[-1, -1])
        height, width = size = _get_extent(steps > 0)
        edge_row = steps[jnp.maximum(height - 1, 0)]
        is_sharp = (2 * (edge_row > 0).sum() > width) & (edge_row.max() > _MIN_EDGE_STEP * steps.max())
        is_dense = (steps > 0).sum() >= _MIN_DENSE_FRACTION * size.prod()
        # The last row of a vertical ramp is constant too, and a border or a letterbox also covers the first row.
        is_ramp = (edge_row == edge_row[0]).all() & (steps[0, 0] != edge_row[0])
        is_possible = (min_height <= height) & (height < len(values)) & (steps[0] > 0).any() & ~is_ramp
        return is_possible & (is_sharp | (is_dense & allow_small_step))

    reference_height = _get_extent(reference != reference[-1, -1])[0]
    is_reference_padded = has_edge(reference, min_height=0, allow_small_step=False)
    return is_reference_padded | has_edge(values, min_height=reference_height, allow_small_step=True)


def has_padding_edge(values: Array, reference: Array) -> Array:
    """Returns whether one of two maps stops at a straight edge, beyond which it and `reference` are constant.

    That tells padding from the zero tails of a blurred or thresholded map. A padded map that has faded to the padding's
    value before its edge is the same array as an unpadded one, and is not recognized.
    """
    values, reference = lax.stop_gradient((values, reference))
    return _has_padded_rows(values, reference) | _has_padded_rows(values.T, reference.T)
