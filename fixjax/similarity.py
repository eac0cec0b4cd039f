"""How alike two densities are, on their grid. Every score is NaN if a density is not finite, or is all zero.

A log-density, whose exponential sums to 1, scores as that exponential does. Any other array with negative values raises
`ValueError`, and so does a padded one in the scores that rank cells. Where the values are traced, the score and its
gradient are NaN instead.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fixjax.density import Density, histogram
from fixjax.ops import log_density, padding, ranking
from fixjax.ops.arrays import ArrayLike, as_float, einsum, row_sums
from fixjax.ops.checks import nan_unless, require
from fixjax.ops.compiling import compiled
from fixjax.points.pointset import PointSet, require_points

METRICS = ("bray_curtis", "jensen_shannon", "spearman", "auc_reference_in_source", "auc_source_in_reference")
TIED_BELOW = 1e-6  # below this share of the peak, a density is rounding noise
_SUM_TOLERANCE = 1e-4


def _values(density: Density | ArrayLike) -> Array:
    if isinstance(density, PointSet):
        raise TypeError("expected a density, not a PointSet: make one with density.diffusion(points)")
    values = as_float(density.values if isinstance(density, Density) else density)
    if values.ndim > 2:
        raise ValueError(f"expected one density, not an array of shape {values.shape}; use jax.vmap for a batch")
    return jnp.atleast_2d(values)


def _has_negative_values(values: Array) -> Array:
    """Returns whether a value is negative by more than rounding noise."""
    return values.min() < -TIED_BELOW * jnp.abs(values.max())


@compiled("score", "uses_ranks")
def _compute_score(
    densities: list[Density | ArrayLike], *others: PointSet, score: Callable[..., Array], uses_ranks: bool
) -> tuple[Array, Array, Array]:
    """Returns `score` of the densities, whether they are non-negative, and whether they are free of padding."""
    grids = [log_density.exponentiate_log_density(_values(density)) for density in densities]
    first, last = grids[0], grids[-1]
    if first.shape != last.shape:
        raise ValueError(f"the densities must have one shape, not {first.shape} and {last.shape}")
    totals = jnp.stack([grid.sum() for grid in grids])
    is_finite = jnp.isfinite(totals).all()
    is_negative = is_finite & (_has_negative_values(first) | _has_negative_values(last))
    is_padded = jnp.array(False)
    if uses_ranks and not any(isinstance(density, Density) for density in densities):
        is_padded = is_finite & (padding.has_padding_edge(first, last) | padding.has_padding_edge(last, first))
    is_valid = is_finite & (totals > 0).all() & ~is_negative & ~is_padded
    return nan_unless(is_valid, score(*grids, *others)), ~is_negative, ~is_padded


def _compute_checked_score(
    score: Callable[..., Array], densities: list[Density | ArrayLike], *others: PointSet, uses_ranks: bool = False
) -> Array:
    value, is_non_negative, is_unpadded = _compute_score(densities, *others, score=score, uses_ranks=uses_ranks)
    require(
        is_non_negative,
        lambda: "a density has negative values, and its exponential does not sum to 1: pass probabilities",
    )
    require(
        is_unpadded,
        lambda: "a density ends in constant rows or columns that look like padding: crop it, or pass a `Density`",
    )
    return value


class _Ranks(NamedTuple):
    centred: Array
    norm: Array


def _ranks(density: Array, *, refine: bool = False) -> _Ranks:
    centred = ranking.ranks(jnp.maximum(density, TIED_BELOW * density.max()), refine=refine) - 0.5
    return _Ranks(centred, jnp.sqrt(jnp.maximum((centred**2).sum(), 1e-12)))  # a uniform density's are all zero


def _correlation(a: _Ranks, b: _Ranks) -> Array:
    """Of two grids, or of each in one stack with each in another. Summed row by row, since one long sum drifts."""
    by_row = einsum("irc,jrc->rij", *(one.centred.reshape(one.norm.size, -1, one.centred.shape[-1]) for one in (a, b)))
    norms = jnp.tensordot(a.norm, b.norm, 0)
    return jnp.clip(by_row.sum(0).reshape(norms.shape) / norms, -1, 1)


def _auc(ranks: _Ranks, pixel_shares: Array) -> Array:
    flat = (grids.reshape(*grids.shape[:-2], -1) for grids in (ranks.centred, pixel_shares))
    return 0.5 + jnp.inner(*flat, precision=lax.Precision.HIGHEST)


def _surprise(p: Array) -> Array:
    return p * jnp.log(jnp.maximum(p, 1e-30)) / -math.log(2)  # `log2` is not vectorised in every JAX


def _entropy(p: Array) -> Array:
    return _surprise(p).sum()


def _bray_curtis(distance: Array, total: Array | float) -> Array:
    return 1 - distance / total


def _jensen_shannon(mixture_entropy: Array, entropies: Array) -> Array:
    return jnp.clip(1 - (mixture_entropy - entropies / 2), 0, 1)


def _score_bray_curtis(p: Array, q: Array) -> Array:
    return _bray_curtis(jnp.abs(p - q).sum(), p.sum() + q.sum())


def _score_jensen_shannon(p: Array, q: Array) -> Array:
    p, q = p / p.sum(), q / q.sum()
    return _jensen_shannon(_entropy((p + q) / 2), _entropy(p) + _entropy(q))


def _score_spearman(p: Array, q: Array) -> Array:
    return _correlation(_ranks(p, refine=True), _ranks(q, refine=True))


def _score_auc(density: Array, points: PointSet) -> Array:
    if density.shape[0] != density.shape[1]:
        raise ValueError(f"expected a density on a square grid, not {density.shape}; metrics.auc scores a map")
    pixels = histogram(points, grid=len(density)).pixels
    return _auc(_ranks(density, refine=True), pixels / pixels.sum())


def bray_curtis(p: Density | ArrayLike, q: Density | ArrayLike) -> Array:
    """Returns `1 − Σ|p − q| / Σ(p + q)`."""
    return _compute_checked_score(_score_bray_curtis, [p, q])


def jensen_shannon(p: Density | ArrayLike, q: Density | ArrayLike) -> Array:
    """Returns 1 − the Jensen-Shannon divergence, in bits, of `p` and `q` scaled to sum to 1."""
    return _compute_checked_score(_score_jensen_shannon, [p, q])


def spearman(p: Density | ArrayLike, q: Density | ArrayLike) -> Array:
    """Returns the correlation of average ranks. Values under 1e-6 of the peak are tied; a uniform density gives 0."""
    return _compute_checked_score(_score_spearman, [p, q], uses_ranks=True)


def auc(density: Density | ArrayLike, points: PointSet) -> Array:
    """Returns the chance that `density` ranks one of the points' distinct pixels above a random cell.

    Ties count half, and values under 1e-6 of the peak are tied. It is high when the points lie inside the density.
    """
    require_points(points)
    return _compute_checked_score(_score_auc, [density], points, uses_ranks=True)


class Profile(NamedTuple):
    """All that the five scores need to know of one point set, so that it is ranked once for any number of pairs."""

    density: Array
    entropy: Array
    ranks: _Ranks
    pixels: Array
    """Each cell's share of the distinct pixels."""


def profile(density: Density | ArrayLike, pixels: Array) -> Profile:
    """Prepares a density that sums to 1, and its `Histogram.pixels`, for `scores`."""
    density = _values(density)
    if density.shape != pixels.shape:
        raise ValueError(f"`density` and `pixels` must have one shape, not {density.shape} and {pixels.shape}")
    is_invalid = _has_negative_values(density) | (jnp.abs(density.sum() - 1) > _SUM_TOLERANCE)
    is_valid = require(~is_invalid, lambda: "`density` must be non-negative and sum to 1: normalize it")
    # `scores` gives NaN for a profile whose entropy is NaN.
    return Profile(density, nan_unless(is_valid, _entropy(density)), _ranks(density), pixels / pixels.sum())


def scores(sources: Profile, references: Profile, pairs: ArrayLike) -> Array:
    """Returns the five `METRICS` of `[N, 2]` pairs, each an index into a stack of sources and one of references."""

    def parts(densities: Array, index: Array) -> list[Array]:
        count = math.gcd(densities.shape[1], 4)
        rows = densities.shape[1] // count
        shape = 1, rows, densities.shape[2]
        corners = ((index, np.int32(part * rows), np.int32(0)) for part in range(count))
        return [lax.dynamic_slice(densities, corner, shape, allow_negative_indices=False)[0] for corner in corners]

    def by_cell(pair: Array) -> Array:
        """Adds the parts of the grid as it goes, so that one loop reads both densities and writes little."""
        both = zip(parts(sources.density, pair[0]), parts(references.density, pair[1]), strict=True)
        terms = zip(*((jnp.abs(p - q), _surprise((p + q) / 2)) for p, q in both), strict=True)
        return jnp.stack([row_sums(functools.reduce(jnp.add, term)) for term in terms])

    pairs = jnp.asarray(pairs, jnp.int32)
    counts = len(sources.density), len(references.density)
    is_in_range = ((pairs >= 0) & (pairs < jnp.array(counts))).all(1)
    require(is_in_range.all(), lambda: f"`pairs` must index {counts[0]} sources and {counts[1]} references, from 0")
    first, second = pairs.T
    distances, mixture_entropies = lax.map(by_cell, pairs).sum(-1).T
    entropies = sources.entropy[first] + references.entropy[second]
    values = [
        _bray_curtis(distances, 2),
        _jensen_shannon(mixture_entropies, entropies),
        _correlation(sources.ranks, references.ranks)[first, second],
        _auc(sources.ranks, references.pixels)[first, second],
        _auc(references.ranks, sources.pixels)[second, first],
    ]
    return jnp.column_stack(values) * jnp.where(is_in_range & jnp.isfinite(entropies), 1, jnp.nan)[:, None]
