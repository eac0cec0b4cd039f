"""Recognizes a map that holds the natural logarithms of probabilities."""

import jax.numpy as jnp
from jax import Array, lax

from fixjax.ops.masks import inside

SUM_TOLERANCE = 0.01  # accepts a log-density that was rounded to float16
LOG_OF_ZERO = -1e30  # finite, and so low that subtracting a center bias leaves two zeros tied
_MIN_PLAUSIBLE_SUM = 1e-3


def _sum_exponentials(values: Array, size: Array | None) -> tuple[Array, Array]:
    """Returns `Σ exp(values)` and the maximum of `values`, without the padding."""
    values = jnp.where(inside(values.shape, size), lax.stop_gradient(values), -jnp.inf)
    return jnp.exp(values).sum(), values.max()


def is_log_density(values: Array, size: Array | None = None) -> Array:
    """Returns whether no value is positive and the exponentials sum to 1."""
    total, maximum = _sum_exponentials(values, size)
    return (maximum <= 0) & (jnp.abs(total - 1) < SUM_TOLERANCE)


def is_unnormalized_log_density(values: Array, size: Array) -> Array:
    """Returns whether a map resembles a log-density that was resized or cropped, or that has another base.

    All of its values are below −1, and their exponentials sum to between 0.001 and the square root of their count.
    """
    total, maximum = _sum_exponentials(values, size)
    is_plausible = (maximum < -1) & (total > _MIN_PLAUSIBLE_SUM) & (total < jnp.sqrt(size.prod()))
    return is_plausible & ~is_log_density(values, size)


def exponentiate_log_density(values: Array, size: Array | None = None) -> Array:
    """Returns the probabilities of a log-density, and any other map unchanged."""
    mask = is_log_density(values, size) & inside(values.shape, size)
    return jnp.where(mask, jnp.exp(jnp.where(mask, values, 0)), values)  # the inner mask keeps the gradient finite
