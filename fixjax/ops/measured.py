"""A map with what its scores have in common, so that many scores go over its pixels for that only once."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from fixjax.ops.arrays import ArrayLike, Size, as_float
from fixjax.ops.masks import inside, valid_size


class Measured(NamedTuple):
    """A pytree. Nothing may be read from the padding of its arrays."""

    values: Array
    size: Array
    low: Array
    high: Array
    scaled: Array
    """From 0 to 1, and zero in the padding."""
    mean: Array
    deviation: Array
    """Both of `scaled`. A constant map counts as having a deviation of 1, so that its gradient is of use."""
    is_finite: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def counted(self) -> Array:
        return inside(self.shape, self.size)

    def total(self, values: Array) -> Array:
        """Sums an array of this shape, without its padding."""
        return jnp.where(self.counted(), values, 0).sum()

    def standardised(self) -> Array:
        return (self.scaled - self.mean) / self.deviation

    def distribution(self) -> Array:
        """Returns the map scaled to sum to 1, less its minimum if that is negative."""
        low, high = lax.stop_gradient((self.low, self.high))
        floor = jnp.where((low < 0) & (high > low), self.low, 0)
        peak = lax.stop_gradient(jnp.where(high == low, jnp.where(high > 0, high, 1), high - floor))
        lift = jnp.where((high == low) & (high <= 0), 1 - high, 0)  # makes such a constant map uniform
        mean = self.mean * (_span(low, high) / peak) + (low - floor) / peak + lift
        return ((self.values - floor) / peak + lift) / (mean * self.size.prod())


Map = ArrayLike | Measured


def _span(low: Array, high: Array) -> Array:
    return lax.stop_gradient(jnp.where(high > low, high - low, 1))


def measure(values: Map, size: Size | None = None) -> Measured:
    """Measures the part of a map that is not padding, unless that has been done."""
    if isinstance(values, Measured):
        return values
    values = as_float(values)
    if values.ndim != 2:
        raise ValueError(f"expected one [H, W] map, not {values.shape}; use jax.vmap for a batch")
    size, counted = valid_size(values.shape, size), inside(values.shape, size)
    filled = jnp.where(counted, values, values[0, 0])
    low, high = filled.min(), filled.max()
    scaled = jnp.where(counted, (filled - lax.stop_gradient(low)) / _span(low, high), 0)
    mean = scaled.sum() / size.prod()
    variance = jnp.where(counted, (scaled - mean) ** 2, 0).sum() / size.prod()
    is_finite = (filled * 0).sum() == 0  # `max` can skip a NaN on a CPU, where a sum is far quicker than `all`
    return Measured(filled, size, low, high, scaled, mean, jnp.sqrt(jnp.where(high > low, variance, 1)), is_finite)
