"""The statistics of a permutation test between two groups, and their correction, as pure functions.

A unit is one viewer in one group on one image. `sides` has +1 for each unit of the first group, −1 for the second and
0 for padding, and `jax.vmap` over it gives a statistic's permutation distribution.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from fixjax.ops.arrays import ArrayLike, matmul
from fixjax.ops.compiling import compiled

__all__ = ["MeanDifference", "compare_means", "group_means", "map_difference", "step_down_max_t"]

_ROUNDING_TOLERANCE = 1e-6  # of the values' spread: a smaller difference of means is float32 rounding
TIE_TOLERANCE = 1e-4
"""Statistics of about unit variance that differ by less are tied."""


def _get_membership(sides: ArrayLike) -> Array:
    return jnp.stack([sides > 0, sides < 0]).astype(jnp.float32)


@compiled()
def group_means(values: ArrayLike, sides: ArrayLike) -> Array:
    """Returns each group's means of `[U, M]` values, as `[2, M]`. NaNs are left out.

    >>> group_means(jnp.array([[1.0], [3.0], [7.0], [jnp.nan]]), jnp.array([1, 1, -1, -1])).tolist()
    [[2.0], [7.0]]
    """
    membership = _get_membership(sides)
    counts = matmul(membership, jnp.isfinite(values).astype(jnp.float32))
    return matmul(membership, jnp.nan_to_num(values)) / counts


class MeanDifference(NamedTuple):
    """The result of `compare_means`, for `M` measures."""

    means: Array
    """`[2, M]`: each group's mean on an image, averaged over the images on which both groups have a value."""
    statistic: Array
    """`[M]`: `t / sqrt(1 + t² / n)`, for the difference's t statistic and the `n` viewers who have a value.

    It rises with `t`, so it has the same permutation p-value. Unlike `t` it is at most `sqrt(n)`, so that a measure
    which few viewers have cannot dominate the maximum in `step_down_max_t`.
    """
    image_count: Array
    """`[M]`: how many images the means are over."""


@compiled("image_count", "viewer_count")
def compare_means(
    values: ArrayLike, images: ArrayLike, viewers: ArrayLike, sides: ArrayLike, *, image_count: int, viewer_count: int
) -> MeanDifference:
    """Computes two groups' means and their studentized difference.

    The standard error is clustered by viewer. For complete data, `t` is Welch's on the viewers' means if each viewer is
    in one group, and the paired one if each is in both. A group with one value takes the other group's variance.

    Args:
        values: `[U, M]`. NaNs are left out.
        images: int `[U]`, each unit's image, below `image_count`.
        viewers: int `[U]`, each unit's viewer, below `viewer_count`.
        sides: `[U]`.
        image_count: static.
        viewer_count: static.
    """
    values, images, sides = jnp.asarray(values), jnp.asarray(images), jnp.asarray(sides)[:, None]

    def sum_by_image(array: Array) -> Array:
        return array.sum(0, keepdims=True) if image_count == 1 else jax.ops.segment_sum(array, images, image_count)

    # Centering each image keeps float32 accurate where the values are large beside their differences.
    has_value = jnp.isfinite(values)
    values = jnp.where(has_value, values, 0)
    offsets = sum_by_image(values) / jnp.maximum(sum_by_image(has_value.astype(values.dtype)), 1)
    values = jnp.where(has_value, values - offsets[images], 0)

    masks = [(has_value & is_member).astype(values.dtype) for is_member in (sides > 0, sides < 0)]
    counts = jnp.stack([sum_by_image(mask) for mask in masks])
    means = jnp.stack([sum_by_image(mask * values) for mask in masks]) / jnp.maximum(counts, 1)
    is_compared = (counts > 0).all(0)
    compared_count = is_compared.sum(0)
    image_weights = is_compared / compared_count

    variance_factors = (1 / jnp.maximum(counts, 1) + (counts[::-1] == 1)) / jnp.maximum(counts - 1, 1)
    residual_weights = image_weights * jnp.sqrt(variance_factors)
    first, second = (
        mask * (values - mean[images]) * weights[images]
        for mask, mean, weights in zip(masks, means, residual_weights, strict=True)
    )
    variance = jnp.square(jax.ops.segment_sum(first - second, viewers, viewer_count)).sum(0)

    difference = (image_weights * (means[0] - means[1])).sum(0)
    sample_size = (jax.ops.segment_sum(masks[0] + masks[1], viewers, viewer_count) > 0).sum(0)
    is_zero = abs(difference) <= _ROUNDING_TOLERANCE * abs(values).max(0)
    statistic = jnp.where(is_zero, 0, difference / jnp.sqrt(variance + difference**2 / sample_size))
    return MeanDifference((image_weights * (means + offsets)).sum(1), statistic, compared_count)


@compiled()
def map_difference(likeness: ArrayLike, viewers: ArrayLike, sides: ArrayLike) -> Array:
    """Returns how much more alike two viewers' heat maps are within a group than between the groups.

    It is half the unbiased squared maximum mean discrepancy (Gretton et al., 2012), so it is 0 on average for groups
    from one population, whatever their sizes. A viewer is never paired with themself, so each group needs two.

    Args:
        likeness: `[U, U]`, from `heat.likeness`.
        viewers: `[U]`, a number for each unit's viewer.
        sides: `[U]`.
    """
    membership = _get_membership(sides)
    valid_mask = jnp.isfinite(likeness) & (viewers != viewers[:, None])

    def sum_by_group(matrix: ArrayLike | float) -> Array:
        return matmul(matmul(membership, jnp.where(valid_mask, matrix, 0.0)), membership.T)

    means = sum_by_group(likeness) / sum_by_group(1.0)
    return jnp.trace(means) / 2 - means[0, 1]


@compiled()
def step_down_max_t(statistics: ArrayLike) -> Array:
    """Returns p-values that hold a family's error rate, by Westfall and Young's (1993) step-down max-T method.

    Args:
        statistics: `[T, P]`, for `T` tests under the same `P` permutations, of which the first is the identity. Each
            has about unit variance, and larger is more extreme. NaN marks one that is undefined.

    Returns:
        `[T]`, at least `1 / P` however many tests there are, and NaN for a test whose observed statistic is.

    >>> step_down_max_t(jnp.array([[3.0, 1.0, 0.0, 2.0], [1.0, 2.0, 4.0, 0.0]])).tolist()
    [0.5, 0.75]
    """
    statistics = jnp.asarray(statistics)
    is_tested = ~jnp.isnan(statistics[:, 0])
    statistics = jnp.where(is_tested[:, None] & ~jnp.isnan(statistics), statistics, -jnp.inf)
    ascending = jnp.argsort(statistics[:, 0])
    statistics = statistics[ascending]
    p_values = (lax.cummax(statistics) >= statistics[:, :1] - TIE_TOLERANCE).mean(1)
    p_values = lax.cummax(p_values, reverse=True)[jnp.argsort(ascending)]
    return jnp.where(is_tested, p_values, jnp.nan)
