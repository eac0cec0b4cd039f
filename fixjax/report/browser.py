"""The data of the picture browser: thumbnails and small arrays, from which the page composes the overlays."""

import base64
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd

from fixjax.catalog.metrics import METRICS
from fixjax.catalog.sources import HUMAN
from fixjax.data import Picture
from fixjax.report import galleries, overlays, selection
from fixjax.studies.compare import Comparison
from fixjax.studies.evaluate import Evaluation
from fixjax.studies.scored import ScoredStudy

MOST_PICTURES, MOST_OVERLAYS, MOST_LAYERS = 1200, 12_500, 100
THUMBNAIL_BYTES, OVERLAY_BYTES = 8_000_000, 6_500_000  # in base 64, for all pictures together
THREADS = 4


class _Plan(NamedTuple):
    pictures: Sequence[Picture]
    layers: Sequence[str]
    remarks: list[str]


def _plan(pictures: Sequence[Picture], layers: Sequence[str], by_priority: Sequence[str]) -> _Plan:
    step, remarks = max(-(-len(pictures) // MOST_PICTURES), 1), []
    shown = pictures[::step]
    room = min(MOST_OVERLAYS // max(len(shown), 1), MOST_LAYERS)
    kept = [name for name in dict.fromkeys([*by_priority, *layers]) if name in layers][:room]
    if step > 1:
        remarks.append(f"{len(shown):,} of the {len(pictures):,} pictures, one in every {step}")
    if len(kept) < len(layers):
        remarks.append(f"{len(kept)} of each picture's {len(layers)} overlays")
    return _Plan(shown, [name for name in layers if name in kept], remarks)


def jpeg_within(image: np.ndarray, limit: int, quality: int) -> str:
    while len(file := galleries.jpeg(image, quality)) > limit and min(image.shape[:2]) >= 16:
        if quality > 40:
            quality -= 20
        else:
            image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return file


def described(metrics: Sequence[str]) -> list[dict[str, Any]]:
    return [{"title": METRICS[name].title, "lowerIsBetter": METRICS[name].lower_is_better} for name in metrics]


def _scores(plan: _Plan, study: ScoredStudy, metrics: Sequence[str]) -> list:
    """Returns the scores against people as `[picture][metric][layer]`, with None for NaN."""
    wanted = pd.MultiIndex.from_product([[one.name for one in plan.pictures], metrics, plan.layers])
    values = selection.against_people(study.scores).set_index(["image", "metric", "source"])["value"].reindex(wanted)
    grid = values.to_numpy().round(3).reshape(len(plan.pictures), len(metrics), len(plan.layers))
    return np.where(np.isfinite(grid), grid.astype(object), np.array(None)).tolist()


def _contents(plan: _Plan, study: ScoredStudy, metric: str, overlay: Callable[[Picture], dict]) -> dict[str, Any]:
    share = THUMBNAIL_BYTES // max(len(plan.pictures), 1)
    # JPEG decodes fastest straight to a quarter of the usual 1024 pixels.
    side = 400 if share > 30_000 else 256
    scored = any(reference == HUMAN for _, reference in study.pairs)
    metrics = list(dict.fromkeys([metric, *study.metrics])) if scored else []

    def thumbnail(picture: Picture) -> str:
        return jpeg_within(galleries.thumbnail(picture, side), share, 75 if side > 256 else 55)

    with futures.ThreadPoolExecutor(THREADS) as pool:
        thumbnails = pool.map(thumbnail, plan.pictures)
        entries = [
            {"name": one.name, "suffix": one.path.suffix if one.path else "", "scores": scores, **overlay(one)}
            for one, scores in zip(plan.pictures, _scores(plan, study, metrics), strict=True)
        ]
        entries = [{**entry, "image": image} for entry, image in zip(entries, thumbnails, strict=True)]
    return {
        "pictures": entries,
        "layers": plan.layers,
        "metrics": described(metrics),
        "remarks": plan.remarks,
        "colours": overlays.colour_scale().ravel().tolist(),
    }


def point_browser(study: Comparison, metric: str, by_priority: Sequence[str]) -> dict[str, Any]:
    """A point is two bytes: its `x` and `y` in 256ths of the picture."""
    plan = _plan(study.run.sound(study.data.pictures), list(study.sources), [HUMAN, *by_priority])

    def overlay(picture: Picture) -> dict[str, Any]:
        sets = [study.points(picture, name) for name in plan.layers]
        counts, room = np.array([len(xy) for xy in sets]), OVERLAY_BYTES * 3 // 8 // len(plan.pictures)
        # Small sets stay whole, and the others share what room they leave.
        ascending = np.sort(counts)
        most = ((room - ascending.cumsum() + ascending) // np.arange(len(counts), 0, -1)).max()
        sets = [xy if len(xy) <= most else xy[np.arange(most) * len(xy) // most] for xy in sets]
        cells = [(xy * 256 / picture.size[::-1]).clip(0, 255).astype(np.uint8) for xy in sets]
        return {"counts": counts.tolist(), "points": [base64.b64encode(xy.tobytes()).decode() for xy in cells]}

    return _contents(plan, study, metric, overlay)


def map_browser(
    study: Evaluation, metric: str, by_priority: Sequence[str], shorten_paths: Callable[[str], str]
) -> dict[str, Any]:
    """An image's maps are one JPEG, a column of squares. A layer with a note is not drawn."""
    plan = _plan(study.run.sound(study.data.pictures), [HUMAN, *by_priority], [])

    def overlay(picture: Picture) -> dict[str, Any]:
        maps, notes = zip(*(galleries.get_map_overlay(study, picture, name) for name in plan.layers), strict=True)
        return {
            "maps": jpeg_within(np.concatenate(maps), OVERLAY_BYTES // len(plan.pictures), 85),
            "notes": [note and shorten_paths(note) for note in notes],
        }

    return _contents(plan, study, metric, overlay)
