"""Scores a batch of saliency maps, each metric on the map that is best for it."""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from fixjax import metrics
from fixjax.catalog.metrics import METRICS, Metric, Takes
from fixjax.catalog.predictor import Kind
from fixjax.data import Picture
from fixjax.engine import buckets
from fixjax.engine.batch import Batch
from fixjax.engine.devices import batched, on_devices
from fixjax.engine.fixation_maps import sigmas, to_picture_size
from fixjax.fitting.scanpaths import histories
from fixjax.ops import blur
from fixjax.ops.arrays import ArrayLike
from fixjax.ops.log_density import LOG_OF_ZERO
from fixjax.ops.masks import inside
from fixjax.ops.measured import Measured, measure
from fixjax.points import PointSet
from fixjax.saliency import saccades
from fixjax.saliency.saccades import History, Saccades
from fixjax.studies import levels

CURVE_RATES = np.linspace(0, 1, 51)
_CURVE_LINES = 128  # a curve to look at needs no more pixels
_FIXATIONS_A_CALL = 16


measured = batched(measure)


class Truth(NamedTuple):
    xy: ArrayLike
    fixation_map: Measured
    others: ArrayLike | PointSet | None
    """The other pictures' fixations, or how many of them each pixel holds."""


class Views(NamedTuple):
    """A model's best map for each metric (Kümmerer, Wallis and Bethge, 2018). A plain map is all four."""

    itself: Measured
    blurred: Measured
    ranked: Measured
    """In the same order, but as logarithms, which reach further down than float32."""
    relative: Measured
    """In the order of the density over the centre bias."""

    @classmethod
    def of(cls, itself: Measured, blurred: Measured, *orders: jax.Array) -> Self:
        """The scores that go by order read nothing but the values, so those are not measured."""
        return cls(itself, blurred, *(itself._replace(values=order) for order in orders))


@batched
def _density_views(
    values: jax.Array, kind: jax.Array, center_bias: jax.Array, sigma: jax.Array, size: jax.Array, *, radius: int
) -> list[jax.Array]:
    counted, is_log = inside(values.shape, size), kind == Kind.LOG_DENSITY
    logs = jnp.where(is_log, values, jnp.maximum(jnp.log(values), LOG_OF_ZERO))
    itself = jnp.where(counted, jnp.where(is_log, jnp.exp(values), values), 0)
    views = itself, blur.blur(itself, sigma, radius=radius), logs, logs - jnp.log(center_bias)
    return [jnp.where(kind == Kind.MAP, values, view) for view in views]


def best_views(batch: Batch, maps: ArrayLike, each: Sequence[Kind], center_bias: ArrayLike) -> Views:
    values, kinds = on_devices(maps), batch.stack([np.array(kind, np.int32) for kind in each])
    if (kinds == Kind.MAP).all():
        return Views(*[measured(values, batch.sizes)] * 4)
    radius = blur.reach((widths := sigmas(batch)).max())
    itself, blurred, *orders = _density_views(values, kinds, center_bias, widths, batch.sizes, radius=radius)
    return Views.of(measured(itself, batch.sizes), measured(blurred, batch.sizes), *orders)


def at_picture_size(batch: Batch, grids: Iterable[np.ndarray]) -> Measured:
    """Resizes one of the `levels`' densities for each picture."""
    resized = map(to_picture_size, grids, [picture.size for picture in batch.pictures], strict=True)
    return measured(on_devices(batch.stack_maps(list(resized))), batch.sizes)


def on_grid(batch: Batch, grids: Iterable[np.ndarray]) -> Measured:
    return measured(batch.stack(list(grids)), np.full_like(batch.sizes, levels.GRID))


def _scores(names: Sequence[str], views: Views, points: PointSet, truth: Truth) -> jax.Array:
    def score(metric: Metric) -> jax.Array:
        against = truth.fixation_map if metric.takes is Takes.FIXATION_MAP else points
        others = [truth.others] if metric.takes is Takes.OTHER_FIXATIONS else []
        return metric.function(getattr(views, metric.view), against, *others)

    return jnp.stack([score(METRICS[name]) for name in names])


@batched
def score_batch(views: Views, truth: Truth, *, names: Sequence[str]) -> jax.Array:
    """Returns the metrics named, then the true positive rates of the density curve and of Borji's."""
    itself, points = views.itself, PointSet.from_xy(truth.xy, views.itself.size)
    borji = jnp.interp(CURVE_RATES, *(jnp.pad(rates, (1, 0)) for rates in metrics.borji_curve(itself, points)))
    curve = metrics.density_curve(itself, truth.fixation_map, lines=_CURVE_LINES)
    everything = jnp.concatenate([_scores(names, views, points, truth), curve, borji])
    return jnp.where(itself.is_finite & points.valid.any(), everything, jnp.nan)


def _score_on_grid(
    density: jax.Array, own: PointSet, center_bias: jax.Array, others: jax.Array, names: Sequence[str]
) -> jax.Array:
    itself = measure(density)
    views = Views.of(itself, itself, density, density / center_bias)
    return _scores(names, views, own, Truth(own.xy, itself, others))


@functools.partial(jax.jit, static_argnames="names")
def _score_viewer(
    xy: jax.Array, audience: levels.Audience, center_bias: jax.Array, others: jax.Array, *, names: Sequence[str]
) -> jax.Array:
    own = PointSet.from_xy(xy, center_bias.shape)
    return _score_on_grid(audience.without(own, center_bias), own, center_bias, others, names)


def score_other_viewers(fitted: levels.Levels, picture: Picture, names: Sequence[str]) -> np.ndarray:
    """Returns the scores of each viewer's fixations, predicted by the others. They are taken on the grid."""
    shared = jax.device_put((fitted.audience(picture), fitted.center_bias(picture), fitted.other_counts(picture)))
    viewers, counts = np.unique(picture.viewers, return_counts=True)
    xy, capacity = levels.cells(picture)[::-1].T.astype(np.float32), buckets.power_of_two(int(counts.max()), 16)
    each = (buckets.pad(xy[picture.viewers == viewer], (capacity,), -1) for viewer in viewers)
    scores = [_score_viewer(own, *shared, names=names) for own in each]
    return np.average([np.asarray(one) for one in scores], axis=0, weights=counts)


log_grids = batched(saccades.log_grid)


@functools.partial(jax.jit, static_argnames="names")
def _score_each_next(
    model: Saccades,
    logs: jax.Array,
    size: jax.Array,
    rows: tuple[jax.Array, History],
    *levels: jax.Array,
    names: Sequence[str],
) -> jax.Array:
    def score(row: tuple[jax.Array, History]) -> jax.Array:
        density = saccades.next_density(model, logs, row[1], size)
        return _score_on_grid(density, PointSet.from_xy(row[0][None], density.shape), levels[0], levels[1], names)

    return jax.lax.map(score, rows)


def score_scanpaths(
    model: Saccades, logs: np.ndarray, fitted: levels.Levels, picture: Picture, names: Sequence[str]
) -> np.ndarray:
    """Returns the mean scores of each fixation, given those before it. They are taken on the grid."""
    rows, count = (levels.cells(picture)[::-1].T.astype(np.float32), histories(picture)[1]), len(picture.fixations)
    shared = jax.device_put(
        (model, logs, np.array(picture.size), fitted.center_bias(picture), fitted.other_counts(picture))
    )
    parts = np.resize(np.arange(count), (-(-count // _FIXATIONS_A_CALL), _FIXATIONS_A_CALL))
    scores = [
        _score_each_next(*shared[:3], jax.tree.map(operator.itemgetter(part), rows), *shared[3:], names=names)
        for part in parts
    ]
    return np.concatenate(scores)[:count].mean(0)
