"""Stops a run whose fixations a common coordinate system or display explains far better than the one in use."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fixjax.data.display import CoordinateSystem, Display
from fixjax.data.gaze import is_inside
from fixjax.errors import FixjaxError

_SCREENS = (
    *((1920, 1080), (1280, 1024), (1680, 1050), (1024, 768), (1920, 1200), (2560, 1440), (1600, 1200), (1600, 900)),
    *((1440, 900), (1366, 768), (1280, 960), (1280, 800), (1280, 720), (800, 600), (3840, 2160)),
)
_SCALES = (0.5, 0.25, 0.333, 2)
_MIN_DISPLAYED_SIDE, _EXAMINED_POINTS, _MAX_LISTED = 200, 10_000, 5

# Distributions of gaze: a Gaussian's center and standard deviation, in fractions of the image.
_CENTRAL_GAZE = tuple((0.5, 0.5, spread) for spread in (0.13, 0.16, 0.2, 0.25))
_ANY_GAZE = (*_CENTRAL_GAZE, (0.5, 0.5, 0.35), (0.5, 0.5, 10), (0.35, 0.3, 0.22))
_EDGE_TOLERANCE = 0.02  # of a side, for a tracker's error
_EFFECTIVE_POINTS_PER_IMAGE = 20  # its viewers look at the same objects
_DECISIVE_GAIN, _MIN_GAIN_PER_POINT = 10, 0.02  # log-likelihood ratios
_MIN_IMAGES_FOR_BIAS = 5  # on fewer, gaze far off center may just follow the content


class Hypothesis(NamedTuple):
    system: CoordinateSystem
    display: Display


@dataclasses.dataclass(frozen=True)
class Points:
    """Fixations as recorded: `[N, 2]` positions, each one's image, and its width and height."""

    xy: np.ndarray
    image_index: np.ndarray
    sizes: np.ndarray

    def to_image_fractions(self, hypothesis: Hypothesis) -> tuple[np.ndarray, np.ndarray]:
        """Returns the points in fractions of their images, and those images' areas in the recorded units."""
        system, display = hypothesis
        xy, shifted = (display.to_image_pixels(system, self.xy + shift, self.sizes) / self.sizes for shift in (0, 1))
        return xy, 1 / abs(shifted - xy).prod(axis=1)


def validate_coordinates(table_name: str, points: Points, current: Hypothesis, *, is_plain: bool) -> None:
    """Raises an error that lists the candidates if `current` is implausible. A vendor's layout fixes the origin."""
    stride = math.ceil(len(points.xy) / _EXAMINED_POINTS)
    points = Points(points.xy[::stride], points.image_index[::stride], points.sizes[::stride])
    candidates = [] if current.display.place or current.display.scale else _find_candidates(points, current, is_plain)
    xy = points.to_image_fractions(current)[0]
    outside_count = int((~is_inside(xy, np.ones(2))).sum())
    # Screen coordinates overshoot to the right and below.
    overshoots = is_plain and not current.system.is_on_screen and (xy >= 1).any(axis=1).sum() >= max(10, len(xy) / 4)
    if not (candidates or overshoots or outside_count > len(xy) / 2):
        return
    if is_plain and (points.xy < 0).mean(axis=0).min() > 0.15:
        hint = _describe_centered_origin(points)
    elif candidates:
        listed = "; ".join(map(_describe_options, candidates))
        hint = f"give the display that was used, which the fixations cannot tell; these would fit better: {listed}"
    elif is_plain or current.system.is_on_screen:
        hint = "say how the images were displayed, with `screen=(W, H)` and any of `fit`, `scale` and `place`"
    else:
        hint = "give the images at the size that the tracker's software had"
    if outside_count < len(xy):
        hint += f'. If they are right as they are, add `coordinates="{current.system}"`'
    if outside_count <= len(xy) / 100:
        finding = "the fixations are far off the center of"
    elif stride == 1:
        finding = f"{outside_count:,} of {len(xy):,} fixations fall outside"
    else:
        finding = f"{outside_count / len(xy):.1%} of the fixations fall outside"
    (left, top), (right, bottom) = points.xy.min(axis=0), points.xy.max(axis=0)
    extent = f"x {left:.4g} to {right:.4g}, y {top:.4g} to {bottom:.4g}"
    raise FixjaxError(f"{table_name}: {finding} their images ({extent}): {hint}")


def _describe_centered_origin(points: Points) -> str:
    sizes = np.unique(points.sizes, axis=0)
    if len(sizes) > 1:
        return "the origin seems to be at the center: add half of each image's size in a data frame, and pass that"
    width, height = sizes[0]
    y_up, y_down = (
        f"`place=({-width / 2:g}, {-sign * height / 2:g}, {width:g}, {sign * height:g})`" for sign in (-1, 1)
    )
    return f"the origin seems to be at the center: for unscaled images, add {y_up} if y points up, else {y_down}"


def _iter_alternatives(current: Hypothesis, is_plain: bool) -> Iterator[Hypothesis]:
    system, screen = current.system, current.display.screen
    if is_plain:
        yield Hypothesis(CoordinateSystem.PICTURE, Display())
    if system is CoordinateSystem.PICTURE:
        yield from (Hypothesis(system, Display(scale=scale)) for scale in _SCALES)
    if system.is_on_screen or (is_plain and not system.full_scale):
        screen_system = system if system.full_scale else CoordinateSystem.SCREEN
        for size in filter(None, dict.fromkeys([screen, *([] if system.full_scale else _SCREENS)])):
            for display in (Display(size), Display(size, fit=True), Display(size, place=(0, 0, *size))):
                yield Hypothesis(screen_system, display)
    if is_plain:
        yield Hypothesis(CoordinateSystem.PICTURE_PERCENT, Display())
        yield from [Hypothesis(CoordinateSystem.SCREEN_PERCENT, current.display)] if screen else []


def _find_candidates(points: Points, current: Hypothesis, is_plain: bool) -> list[Hypothesis]:
    """Returns the alternatives that fit, best first, if any is decisively more likely than `current`.

    `current` may have any of several distributions of gaze, and an alternative only a central one.
    """
    weights = np.minimum(1, _EFFECTIVE_POINTS_PER_IMAGE / np.bincount(points.image_index)[points.image_index])
    xy, areas = points.to_image_fractions(current)
    is_lost, screen = ~_is_near_image(xy), current.display.screen
    if is_lost.mean() < 0.01 and abs(np.median(xy, axis=0) - 0.5).max() < 0.1:
        return []
    image_count = len(np.unique(points.image_index))
    baseline = _compute_log_likelihood(xy, areas, weights, _ANY_GAZE)
    min_gain = max(_DECISIVE_GAIN, _MIN_GAIN_PER_POINT * weights.sum())
    gains, is_decisive, seen = {}, False, [xy]
    for other in _iter_alternatives(current, is_plain):
        displayed = points.sizes * other.display.get_zoom(points.sizes)
        exceeds_screen = other.display.screen and (displayed - 0.5 > other.display.screen).any()
        is_possible = (displayed.max() >= _MIN_DISPLAYED_SIDE or other.system.full_scale == 100) and not exceeds_screen
        contradicts_user = screen and other.display.screen not in (None, screen) and is_lost.mean() < 0.15
        other_xy, other_areas = points.to_image_fractions(other)
        if contradicts_user or not is_possible or any(np.allclose(other_xy, earlier) for earlier in seen):
            continue
        seen.append(other_xy)
        is_lost_there = ~_is_near_image(other_xy)
        offset = abs(np.median(other_xy, axis=0) - 0.5).max()
        # Gaze may gather anywhere, so likelihood alone proves nothing. Points must be lost, fill just a corner, or be
        # off center on many images.
        rescues = is_lost.sum() - is_lost_there.sum() >= max(3, 0.01 * len(xy), is_lost.sum() / 2) and offset < 0.2
        loses_none = not current.system.is_on_screen and (is_lost_there & ~is_lost).mean() < 0.012
        is_filled = image_count >= _MIN_IMAGES_FOR_BIAS or other_xy.std(axis=0).max() > 0.125
        is_corner = (other_areas < 0.05 * areas).all() or (
            (other_areas < 0.3 * areas).all() and offset < 0.12 and is_filled
        )
        is_shifted = image_count >= _MIN_IMAGES_FOR_BIAS and offset < 0.07 and np.median(xy, axis=0).max() > 0.68
        gain = _compute_log_likelihood(other_xy, other_areas, weights, _CENTRAL_GAZE) - baseline
        is_better = gain > min_gain + _DECISIVE_GAIN and loses_none and (is_corner or is_shifted)
        is_better |= gain > min_gain and rescues
        is_decisive |= bool(is_better)
        if is_better or (offset < 0.2 and is_lost_there.mean() <= max(0.05, is_lost.mean() / 2)):
            gains[other] = gain
    ranked = sorted(gains, key=gains.__getitem__, reverse=True) if is_decisive else []
    # The center of gaze gives the screen far more reliably than its spread gives the images' size on it.
    return sorted(ranked, key=lambda other: other.display.screen != ranked[0].display.screen)[:_MAX_LISTED]


def _is_near_image(xy: np.ndarray) -> np.ndarray:
    return is_inside(xy + _EDGE_TOLERANCE, np.full(2, 1 + 2 * _EDGE_TOLERANCE))


def _compute_log_likelihood(
    xy: np.ndarray, areas: np.ndarray, weights: np.ndarray, distributions: Iterable[tuple[float, float, float]]
) -> float:
    """Returns the log-likelihood under the best of `distributions`, mixed with strays around the image."""
    is_near = _is_near_image(xy)
    stray_fraction = max(0.005, 1 - is_near.mean())
    likelihoods = []
    for *center, spread in distributions:
        normals = [NormalDist(mean, spread) for mean in center]
        mass = math.prod(normal.cdf(1 + _EDGE_TOLERANCE) - normal.cdf(-_EDGE_TOLERANCE) for normal in normals)
        gaussian = np.exp(-((xy - center) ** 2).sum(axis=1) / (2 * spread**2)) / (2 * np.pi * spread**2 * mass)
        density = np.where(is_near, (1 - stray_fraction) * (0.9 * gaussian + 0.1) + 1e-9, stray_fraction / 2)
        likelihoods.append(weights @ np.log(density / areas))
    return max(likelihoods)


def _describe_options(hypothesis: Hypothesis) -> str:
    system, display = hypothesis
    if display.scale:
        return f"`scale={display.scale:g}`"
    if system.full_scale == 100 or not display.screen:
        return f'`coordinates="{system}"`'
    screen = "`screen=({}, {})`".format(*display.screen)
    if display.place:
        return screen + " `place=(0, 0, {}, {})` (stretched)".format(*display.screen)
    return f"{screen} `fit=True`" if display.fit else f"{screen} alone (unscaled)"
