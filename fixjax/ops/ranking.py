"""Ranks and ROC areas without sorting a whole map, which is slow in XLA."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from fixjax.ops.arrays import lookup
from fixjax.ops.compiling import on_cpu, unfused

_BITS = 16
_BINS = 1 << _BITS
_CROWDED = 1e-3  # the share of the values in one bin, past which their order within it matters
_CELLS = 1 << 15
_FEW_LEVELS = 32  # a CPU compares a value with so many sooner than it looks it up
_ROWS_A_STEP = 8


def histogram(bins: Array, weights: Array | bool, length: int) -> Array:
    """Sums integer weights by bin. Every bin must lie below `length`."""
    weights = jnp.broadcast_to(weights, bins.shape).astype(jnp.int32).ravel()  # float32 stops counting at 2²⁴
    counts = jnp.zeros(length, jnp.int32).at[bins.ravel()]
    return counts.add(weights, mode="promise_in_bounds", wrap_negative_indices=False)


def _bits(values: Array) -> Array:
    return lax.bitcast_convert_type(values, jnp.int32)


def _looked_up(table: Array, indices: Array) -> Array:
    """A CPU uses no vectors in a loop that looks values up, so that loop does nothing else."""
    return unfused(lookup, table, indices)


def _mid_ranks(bins: Array, counts: Array) -> Array:
    below = jnp.cumsum(counts)
    return _looked_up(((below - counts / 2) / below[-1]).astype(jnp.float32), bins)


@functools.partial(jax.jit, static_argnames="refine")
def ranks(values: Array, counted: Array | bool = True, *, refine: bool = False) -> Array:
    """Returns the chance that each of some non-negative values exceeds a random `counted` one, ties counting half.

    Values are told apart by a histogram of their float bits, whose 65,536 bins span the range that occurs, with one
    for the least value alone. That resolves a smooth density. `refine` is for maps that may crowd into a sliver of
    their range: if one does, a second histogram spreads its bins to hold equal shares of the values.
    """
    values = values.astype(jnp.float32)
    least, greatest = values.min(), values.max()
    second = jnp.where(values > least, values, greatest).min()
    shift = jnp.maximum(32 - lax.clz(_bits(greatest) - _bits(second)) - _BITS, 0)
    offset = _bits(values) - _bits(second)
    bins = jnp.where(values > least, jnp.clip(offset >> shift, 0, _BINS - 1) + 1, 0)
    counts = histogram(bins, counted, _BINS + 1)
    if not refine:
        return _mid_ranks(bins, counts)

    def spread() -> Array:
        starts = jnp.minimum(jnp.pad(jnp.cumsum(counts), (1, 0)) / counts.sum() * _BINS, _BINS - 1).astype(jnp.int32)
        both = _looked_up(starts[:-1] << _BITS | jnp.diff(starts), bins)  # where a bin's share starts, and its width
        within = (offset & ((1 << shift) - 1)) / (1 << shift) * (both & (_BINS - 1))
        even = jnp.where(bins > 0, (both >> _BITS & _BINS - 1) + within.astype(jnp.int32) + 1, 0)
        return _mid_ranks(even, histogram(even, counted, _BINS + 1))

    return lax.cond(counts[1:].max() > _CROWDED * counts.sum(), spread, lambda: _mid_ranks(bins, counts))


def _compared_outright(levels: Array, values: Array, weights: Array) -> tuple[Array, Array]:
    def add(totals: list[Array], step: tuple[Array, Array]) -> tuple[list[Array], None]:
        below, tied = totals
        for row, weight in zip(*step, strict=True):
            below, tied = below + (row < levels[:, None]) * weight, tied + (row == levels[:, None]) * weight
        return [below, tied], None

    def in_steps(rows: Array) -> Array:
        return jnp.pad(rows, ((0, -len(rows) % _ROWS_A_STEP), (0, 0))).reshape(-1, _ROWS_A_STEP, rows.shape[1])

    zeros = jnp.zeros((len(levels), values.shape[1]), jnp.int32)
    (below, tied), _ = lax.scan(add, [zeros, zeros], (in_steps(values), in_steps(weights.astype(jnp.int32))))
    return below.sum(1), tied.sum(1)


@jax.jit
def below_and_tied(levels: Array, values: Array, weights: Array) -> tuple[Array, Array]:
    """For each of a few ascending `levels`, sums the integer `weights` of the `values` below it and equal to it.

    Infinite levels are filler.
    """
    if len(levels) <= _FEW_LEVELS and values.ndim == 2 and on_cpu():
        return _compared_outright(levels, values, weights)
    real = levels < jnp.inf
    low, high = levels[0], jnp.where(real, levels, levels[0]).max()

    def cell(values: Array) -> Array:
        position = (values - low) * ((_CELLS - 1) / jnp.where(high > low, high - low, 1))
        return jnp.clip(position.astype(jnp.int32), 0, _CELLS - 1)

    is_new = real & jnp.append(True, levels[1:] > levels[:-1])
    own = jnp.cumsum(is_new) - real
    distinct = jnp.full(2 * len(levels) + 1, jnp.inf, levels.dtype).at[own].set(levels)
    in_cell = histogram(cell(levels), is_new, _CELLS)
    steps = 32 - lax.clz(jnp.maximum(in_cell.max() - 1, 0))

    def halve(step: Array, nearest: Array) -> Array:
        further = nearest + (1 << (steps - 1 - step))
        return jnp.where(lookup(distinct, further) <= values, further, nearest)

    # A table gives the first level from each value's cell on. Only where levels share a cell is there more to search.
    nearest = lax.fori_loop(0, steps, halve, _looked_up(jnp.cumsum(in_cell) - in_cell, cell(values)))
    level = _looked_up(distinct, nearest)
    places = jnp.minimum(2 * nearest + (values >= level) + (values > level), 2 * len(levels))
    counts = histogram(places, weights, 2 * len(levels) + 1)
    return jnp.cumsum(counts)[2 * own], counts[2 * own + 1]


def area(false_positives: Array, true_positives: Array) -> Array:
    """Returns the area under rates that ascend, by trapezoids from (0, 0) to (1, 1)."""
    x, y = (jnp.pad(rates, 1, constant_values=(0, 1)) for rates in (false_positives, true_positives))
    return jnp.trapezoid(y, x)
