"""Scores of a saliency map, at the image's own size.

They are those of the MIT/Tübingen benchmark (Kümmerer, Wallis and Bethge, ECCV 2018), as pysaliency computes them.
Every fixation counts, also two on one pixel. A map that is not finite, or an empty set of points, scores NaN. A
constant map scores ½ on the AUCs and 0 on `nss` and `cc`, and is uniform for the rest. `nss`, `cc`, `sim`, `kl` and the
likelihoods have gradients, also at a constant map.

A map whose exponential sums to 1 is a log-density, and scores as that exponential does.

A map may be padded at its bottom and right, with anything. The image's size is `size=(height, width)`, or else that of
the points, or of the points that `fixation_map` was given. A larger map with the image's aspect ratio, or over
twice its area, may be a prediction at another resolution, so it needs `size` or constant padding.

An invalid argument raises `ValueError`. Where its values are traced, the score and its gradient are NaN instead.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from fixjax.ops import log_density, padding, ranking
from fixjax.ops.arrays import ArrayLike, Size, as_float, matmul
from fixjax.ops.blur import mirrored_gaussians
from fixjax.ops.checks import nan_unless, require
from fixjax.ops.compiling import compiled, unfused
from fixjax.ops.masks import inside, valid_size
from fixjax.ops.measured import Map, Measured, measure
from fixjax.points.pointset import PointSet, require_points

EPSILON = 2.2204e-16
_MIN_FLOAT32_PEAK = 1e-20  # below this, float32 would round a significant part of a map to zero

_Usage = Literal["order", "values", "probabilities"]
"""What a score uses of a map."""

_ERROR_MESSAGES = {
    "fit": "the map is {shape} but the image is {size}, as (height, width): resize the map",
    "points_size": "`size` differs from `points.size`, which is {size}: pass the image's (height, width) to both",
    "resolution": (
        "the map is {shape} but the image is {size}, as (height, width): resize the map or, if it is padded, pass "
        "`size={size}`"
    ),
    "undeclared_padding": (
        "the maps end in constant rows or columns that look like padding: pass the image's `size=(height, width)`, "
        "which is `size={shape}` if they are not padded"
    ),
    "normalized": (
        "a map looks like a log-density, but its exponential does not sum to 1 over the image's {size} pixels: "
        "normalize it with `jax.nn.log_softmax`, or subtract its minimum if it holds no logarithms"
    ),
}


class _Outcome(NamedTuple):
    value: Any
    size: Array
    checks: dict[str, Array]
    """Whether each check of `_ERROR_MESSAGES` passed."""


def fixation_map(points: PointSet, shape: Sequence[int], *, sigma: float | Array = 24.0) -> Array:
    """Returns the fixations blurred by a Gaussian of `sigma` pixels, mirrored at the border, with a peak of 1.

    If `shape` exceeds `points.size`, the padding is `-0.0`, from which the scores of two maps read the image's size.
    """
    require_points(points)
    fits = require((points.size <= jnp.array(shape)).all(), lambda: _format_error("fit", shape, points.size))
    is_positive = require(sigma > 0, lambda: f"`sigma` must be positive, not {sigma}")
    weights_y, weights_x = (
        mirrored_gaussians(length, side_length, pixels, sigma)
        for length, side_length, pixels in zip(shape, points.size, points.pixels(), strict=True)
    )
    blurred = jnp.where(inside(shape, points.size), matmul(weights_y * points.on_image(), weights_x.T), 0)
    peak = jnp.where(fits & is_positive, jnp.maximum(blurred.max(), 1e-30), jnp.nan)
    return padding.mark_padding(blurred / peak, points.size)


def _format_error(check: str, shape: Sequence[int], size: Array) -> str:
    return _ERROR_MESSAGES[check].format(shape=tuple(shape), size=tuple(map(int, size)))


def _validate_map(values: Map) -> Map:
    """Checks the type and the rank of a map, and rescales a float64 one that would underflow float32."""
    if isinstance(values, PointSet):
        raise TypeError("expected a map, not a PointSet: blur the points with metrics.fixation_map")
    if isinstance(values, Measured):
        return values
    values = values if hasattr(values, "shape") else jnp.asarray(values)
    if values.ndim != 2:
        raise ValueError(f"expected one [H, W] map, not {values.shape}; use jax.vmap for a batch")
    if isinstance(values, np.ndarray) and values.dtype == np.float64:
        peak = np.fmax.reduce(np.abs(values), axis=None)
        return values / peak if 0 < peak < _MIN_FLOAT32_PEAK else values
    return values


def _read_map(values: Map, size: Array, usage: _Usage, *, is_size_inferred: bool) -> _Outcome:
    """Measures a map and checks it. A `Measured` comes from a study, which has already interpreted its values."""
    checks = {"fit": ((size > 0) & (size <= jnp.array(values.shape))).all()}
    if isinstance(values, Measured):
        return _Outcome(values, size, checks)
    values = as_float(values)
    if is_size_inferred:
        checks["resolution"] = ~padding.may_be_upsampled(values, size)
    if usage == "order":  # logarithms tell apart probabilities that underflow float32
        floor = jnp.where(log_density.is_log_density(values, size), log_density.LOG_OF_ZERO, -jnp.inf)
        return _Outcome(measure(jnp.maximum(values, floor), size), size, checks)
    measured = measure(log_density.exponentiate_log_density(values, size), size)
    if usage == "probabilities":
        checks["normalized"] = (measured.low == measured.high) | ~log_density.is_unnormalized_log_density(values, size)
    return _Outcome(measured, size, checks)


def _mask_score(value: Any, checks: dict[str, Array], *, is_finite: Array, has_fixations: Array) -> Any:
    """Returns NaN for an invalid or undefined score.

    Its gradient is NaN for invalid arguments. It is zero without fixations, so that a batch's `nanmean` has a gradient.
    """
    is_valid = functools.reduce(jnp.logical_and, checks.values(), is_finite)
    value = nan_unless(is_valid, value)
    return jnp.where(has_fixations, value, jnp.nan)


def _raise_failed_check(outcome: _Outcome, shape: Sequence[int]) -> None:
    for check in filter(outcome.checks.__contains__, _ERROR_MESSAGES):
        require(outcome.checks[check], functools.partial(_format_error, check, shape, outcome.size))


def _with_point_checks[Score: Callable[..., Any]](usage: _Usage) -> Callable[[Score], Score]:
    """Returns a decorator that compiles a score of a map and points, and checks its arguments."""

    def decorate(score: Score) -> Score:
        @compiled()
        def compute_outcome(saliency: Map, points: PointSet, size: Size | None, *others: Any) -> _Outcome:
            measured, _, checks = _read_map(saliency, points.size, usage, is_size_inferred=size is None)
            if size is not None:
                checks["points_size"] = (jnp.asarray(size) == points.size).all()
            value = jnp.asarray(score(measured, points, *others))
            value = _mask_score(value, checks, is_finite=measured.is_finite, has_fixations=points.on_image().any())
            return _Outcome(value, points.size, checks)

        @functools.wraps(score)
        def compute_checked(saliency: Map, points: PointSet, *others: Any, size: Size | None = None) -> Array:
            require_points(points)
            saliency = _validate_map(saliency)
            outcome = compute_outcome(saliency, points, size, *others)
            _raise_failed_check(outcome, saliency.shape)
            return outcome.value

        return cast(Score, compute_checked)

    return decorate


def _infer_size(saliency: Map, fixation_map: Map) -> tuple[Array, dict[str, Array]]:
    """Returns the size of two maps for which none is given, and the checks of that inference."""
    for values in (saliency, fixation_map):
        if isinstance(values, Measured):
            return values.size, {}
    saliency, fixation_map = as_float(saliency), as_float(fixation_map)
    size = jnp.minimum(padding.read_marked_size(saliency), padding.read_marked_size(fixation_map))
    is_marked = (size < jnp.array(saliency.shape)).any()
    return size, {"undeclared_padding": is_marked | ~padding.has_padding_edge(saliency, fixation_map)}


def _with_map_checks[Score: Callable[..., Array]](usage: _Usage, *static_names: str) -> Callable[[Score], Score]:
    """Returns a decorator that compiles a score of a map and a fixation map, and checks its arguments."""

    def decorate(score: Score) -> Score:
        @compiled(*static_names)
        def compute_outcome(saliency: Map, fixation_map: Map, size: Size | None, **options: Any) -> _Outcome:
            if size is None:
                image_size, checks = _infer_size(saliency, fixation_map)
            else:
                image_size, checks = valid_size(saliency.shape, size), {}
            read_map = functools.partial(_read_map, size=image_size, usage=usage, is_size_inferred=size is None)
            prediction, truth = read_map(saliency), read_map(fixation_map)
            for check, has_passed in (*prediction.checks.items(), *truth.checks.items()):
                checks[check] = checks.get(check, True) & has_passed
            value = score(prediction.value, truth.value, **options)
            is_finite = prediction.value.is_finite & truth.value.is_finite
            value = _mask_score(value, checks, is_finite=is_finite, has_fixations=truth.value.high > 0)
            return _Outcome(value, image_size, checks)

        @functools.wraps(score)
        def compute_checked(saliency: Map, fixation_map: Map, *, size: Size | None = None, **options: Any) -> Array:
            saliency, fixation_map = _validate_map(saliency), _validate_map(fixation_map)
            if saliency.shape != fixation_map.shape:
                raise ValueError(f"the maps differ in shape, {saliency.shape} and {fixation_map.shape}: resize one")
            outcome = compute_outcome(saliency, fixation_map, size, **options)
            _raise_failed_check(outcome, saliency.shape)
            return outcome.value

        return cast(Score, compute_checked)

    return decorate


def _mean(values: Array, counted: Array) -> Array:
    return jnp.where(counted, values, 0).sum() / jnp.maximum(counted.sum(), 1)


def _at_fixations(values: Array, points: PointSet) -> Array:
    return _mean(values[points.pixels()], points.on_image())


def _ascending(values: Array, points: PointSet) -> tuple[Array, Array]:
    """Returns the map's values under the points, sorted, and which of those are not filler."""
    valid = points.on_image()
    return jnp.sort(jnp.where(valid, values[points.pixels()], jnp.inf)), jnp.arange(len(valid)) < valid.sum()


def _outranks(values: Array, points: PointSet, negatives: Array, weights: Array) -> Array:
    levels, counted = _ascending(values, points)
    below, tied = ranking.below_and_tied(levels, negatives, weights)
    return _mean((below + tied / 2) / weights.sum(), counted)


@_with_point_checks("order")
def auc(saliency: Map, points: PointSet, *, size: Size | None = None) -> Array:
    """Returns the chance that the map ranks a fixation above a random pixel, ties counting half.

    >>> float(auc(jnp.array([[0, 1], [2, 3]]), PointSet.from_xy([[1.5, 1.5]], size=(2, 2))))
    0.875
    """
    values = measure(saliency, points.size).values
    return _outranks(values, points, values, inside(values.shape, points.size))


@compiled()
def _read_counts(counts: ArrayLike, size: Array) -> tuple[Array, Array]:
    """Returns `counts` with zero padding, and whether they are non-negative integers."""
    counts = jnp.where(inside(counts.shape, size), counts, 0)
    integers = counts.astype(jnp.int32)
    return integers, ((integers == counts) & (integers >= 0)).all()


@_with_point_checks("order")
def _auc_against(saliency: Map, points: PointSet, others: PointSet | Array, *, size: Size | None = None) -> Array:
    values = measure(saliency, points.size).values
    if not isinstance(others, PointSet):
        return _outranks(values, points, values, others)
    moved = others.rescaled(points.size)
    rows, columns = moved.pixels()
    negatives = unfused(lambda index: values.ravel().take(index, mode="clip"), rows * values.shape[1] + columns)
    return _outranks(values, points, negatives, moved.on_image())


def auc_shuffled(saliency: Map, points: PointSet, others: PointSet | ArrayLike, *, size: Size | None = None) -> Array:
    """Returns the chance that a fixation outranks a fixation on another image, ties counting half.

    Args:
        saliency: the map.
        points: this image's fixations.
        others: the other images' fixations, which are rescaled to this image; or their count at each pixel.
        size: the image's `(height, width)`, if the map's padding is not constant.
    """
    require_points(points)
    saliency = _validate_map(saliency)
    if isinstance(others, PointSet) or getattr(others, "shape", None) != saliency.shape:
        require_points(others)
        return _auc_against(saliency, points, cast(PointSet, others), size=size)
    if isinstance(saliency, Measured):  # a study's own counts need no check
        return _auc_against(saliency, points, jnp.asarray(others), size=size)
    counts, is_valid = _read_counts(others, points.size)
    require(is_valid, lambda: "`others` must be a PointSet or non-negative integer counts, not a density or weights")
    return nan_unless(is_valid, _auc_against(saliency, points, counts, size=size))


@_with_point_checks("values")
def nss(saliency: Map, points: PointSet, *, size: Size | None = None) -> Array:
    """Returns the mean of the standardised map (ddof 0) at the fixations."""
    return _at_fixations(measure(saliency, points.size).standardised(), points)


@_with_point_checks("probabilities")
def log_likelihood(saliency: Map, points: PointSet, *, size: Size | None = None) -> Array:
    """Returns the bits a fixation gained over a uniform map: the mean of `log₂(ε + p)`, where `p` sums to 1."""
    p = measure(saliency, points.size).distribution()[points.pixels()]
    return _mean(jnp.log2((EPSILON + p) * points.size.prod()), points.on_image())


def info_gain(saliency: Map, points: PointSet, baseline: Map, *, size: Size | None = None) -> Array:
    """Returns the `log_likelihood` of the map less that of `baseline`, such as a centre bias."""
    return log_likelihood(saliency, points, size=size) - log_likelihood(baseline, points, size=size)


@_with_map_checks("values")
def cc(saliency: Map, fixation_map: Map, *, size: Size | None = None) -> Array:
    """Returns Pearson's correlation of the two maps."""
    first, second = measure(saliency, size), measure(fixation_map, size)
    return first.total(first.standardised() * second.standardised()) / first.size.prod()


@_with_map_checks("probabilities")
def sim(saliency: Map, fixation_map: Map, *, size: Size | None = None) -> Array:
    """Returns `Σ min(p, q)` of the maps scaled to sum to 1."""
    first, second = measure(saliency, size), measure(fixation_map, size)
    return first.total(jnp.minimum(first.distribution(), second.distribution()))


@_with_map_checks("probabilities")
def kl(saliency: Map, fixation_map: Map, *, size: Size | None = None) -> Array:
    """Returns `Σ q log(ε + q/(p + ε))` of the maps scaled to sum to 1. Lower is better."""
    first, second = measure(saliency, size), measure(fixation_map, size)
    p, q = first.distribution(), second.distribution()
    return first.total(q * jnp.log(EPSILON + q / (p + EPSILON)))


@_with_point_checks("order")
def auc_judd(saliency: Map, points: PointSet, *, size: Size | None = None) -> Array:
    """Returns the ROC area with a threshold at each fixated pixel, and all other pixels as negatives.

    Ties are the expectation of the jitter that the MIT code adds. With `n` fixations, noise scores `½ + ½/(n + 1)`.
    """
    values = measure(saliency, points.size).values
    (levels, counted), (once, is_pixel) = _ascending(values, points), _ascending(values, points.distinct())
    below, tied = ranking.below_and_tied(levels, values, inside(values.shape, points.size))
    fixated_below, fixated_up_to = (jnp.searchsorted(once, levels, side) for side in ("left", "right"))
    fixated, negatives = jnp.maximum(fixated_up_to - fixated_below, 1), points.size.prod() - is_pixel.sum()

    # Jitter spreads a level's fixated pixels evenly among its negatives. These are false positive rates.
    width = (tied - fixated) / negatives
    start = 1 - (below - fixated_below) / negatives - width
    last = jnp.where(counted, start + width * fixated / (fixated + 1), 0)
    last_before = jnp.append(last, 0)[jnp.searchsorted(levels, levels, "right")]
    area = _mean(1 - start - width / 2 + (last - last_before) / (2 * fixated), counted)
    return jnp.where(tied[0] == points.size.prod(), 0.5, area)


@_with_point_checks("values")
def _compute_borji_rates(saliency: Map, points: PointSet, *, size: Size | None = None) -> Array:
    """Returns `borji_curve` as one `[2, 11]` array."""
    measured = measure(saliency, points.size)
    # The offset lets an 8-bit map's 51/255 reach 0.2 however it was rounded.
    thresholds = jnp.arange(11) / 10 - 5e-7
    below = ranking.below_and_tied(thresholds, measured.scaled, measured.counted())[0]
    passed = (measured.scaled[points.pixels()] >= thresholds[:, None]) & points.on_image()
    return jnp.stack([1 - below / points.size.prod(), passed.sum(1) / points.on_image().sum()])[:, ::-1]


def borji_curve(saliency: Map, points: PointSet, *, size: Size | None = None) -> tuple[Array, Array]:
    """Returns the false and true positive rates at the thresholds 1, 0.9 … 0 on `N(saliency)`."""
    false_positive_rates, true_positive_rates = _compute_borji_rates(saliency, points, size=size)
    return false_positive_rates, true_positive_rates


@_with_point_checks("values")
def auc_borji(saliency: Map, points: PointSet, *, size: Size | None = None) -> Array:
    """Returns the area under `borji_curve`. All pixels are negatives: the expectation of Borji's random sample."""
    return ranking.area(*borji_curve(saliency, points))


def _ranks(seen: Measured) -> Array:
    return ranking.ranks(seen.scaled, seen.counted(), refine=True)


@_with_map_checks("values")
def auc_density(saliency: Map, fixation_map: Map, *, size: Size | None = None) -> Array:
    """Returns the ROC area in which every pixel is a negative, and a positive weighted by the fixation map."""
    truth = measure(fixation_map, size)
    return 0.5 + truth.total((_ranks(measure(saliency, size)) - 0.5) * truth.distribution())


@_with_map_checks("values", "steps", "lines")
def density_curve(
    saliency: Map, fixation_map: Map, *, size: Size | None = None, steps: int = 50, lines: int | None = None
) -> Array:
    """Returns the true positive rates of `auc_density`'s curve at the false positive rates 0, 1/steps … 1.

    It counts every pixel or, which is quicker, those on so many evenly spread `lines` down and across.
    """
    if steps < 1 or (lines or 0) < 0:
        raise ValueError(f"`steps` and `lines` must be positive, not {steps} and {lines}")
    seen, reference = measure(saliency, size), measure(fixation_map, size)
    ranks, truth, counted = _ranks(seen), reference.values - jnp.minimum(reference.low, 0), seen.counted()
    if lines:
        crossings = jnp.ix_(*((2 * jnp.arange(lines) + 1) * side // (2 * lines) for side in seen.size))
        ranks, truth, counted = ranks[crossings], truth[crossings], counted[crossings]
    step = jnp.clip(((1 - ranks) * steps).astype(jnp.int32), 0, steps - 1).ravel() + 1
    pixels, mass = (jnp.cumsum(jnp.zeros(steps + 1).at[step].add(one.ravel())) for one in (counted, truth * counted))
    return jnp.interp(jnp.linspace(0, 1, steps + 1), pixels / pixels[-1], mass / mass[-1])
