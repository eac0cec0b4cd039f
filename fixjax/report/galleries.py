"""The best and worst pictures of a study, as uint8 RGB arrays. `overlays.sheet` sets a row's panels on one page."""

import base64
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from fixjax.catalog.sources import HUMAN
from fixjax.data import Dataset, Picture, read_image
from fixjax.data.pictures.decoding import array_as_image
from fixjax.errors import FixjaxError
from fixjax.report import overlays
from fixjax.studies.compare import Comparison
from fixjax.studies.evaluate import PREVIEW_SIDE, Evaluation
from fixjax.studies.people import NO_FIXATIONS
from fixjax.studies.scored import Pair

_PLACES = {"best": 0.0, "median": 0.5, "worst": 1.0}


class Row(NamedTuple):
    place: str
    """`best`, `median` or `worst`."""
    image: str
    score: float
    panels: dict[str, np.ndarray]
    """By caption."""


def thumbnail(picture: Picture, side: int) -> np.ndarray:
    """Returns the picture with `side` as its longer side, or plain grey if it can no longer be read."""
    height, width = (max(round(length * side / max(picture.size)), 1) for length in picture.size)
    try:
        if picture.path:
            return read_image(picture.path, size=(height, width))
        return array_as_image(picture.read(), size=(height, width))
    except FixjaxError:
        return np.full((height, width, 3), 128, np.uint8)


def jpeg(image: np.ndarray, quality: int = 80) -> str:
    """Returns an RGB or grey picture as a JPEG file in base 64."""
    pixels = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    _, file = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1])
    return base64.b64encode(file.tobytes()).decode()


def _picks(data: Dataset, ranked: pd.Series, places: Sequence[str]) -> Iterator[tuple[str, Picture, float]]:
    """With few pictures, none is shown twice."""
    pictures, taken = {picture.name: picture for picture in data.pictures}, set()
    for place in places if len(ranked) else ():
        if (index := int(_PLACES[place] * (len(ranked) - 1))) not in taken:
            taken.add(index)
            yield place, pictures[ranked.index[index]], ranked.iloc[index]


def comparison_gallery(study: Comparison, ranked: pd.Series, pair: Pair, *, side: int = 400) -> list[Row]:
    """Each side's points over the other's density, on the first and last pictures of `selection.by_picture`."""
    rows = []
    for place, picture, score in _picks(study.data, ranked, ("best", "worst")):
        panels = {}
        for point_source, density_source in (pair[::-1], pair):
            density = study.density(picture, density_source)
            note = "" if np.isfinite(density).all() else " · no density"
            background = overlays.heat(thumbnail(picture, side), density)
            panel = overlays.dots(background, study.points(picture, point_source), picture.size)
            panels[f"{point_source} over {density_source}{note}"] = panel
        rows.append(Row(place, picture.name, score, panels))
    return rows


def get_map_overlay(study: Evaluation, picture: Picture, name: str) -> tuple[np.ndarray, str]:
    """Returns the preview of the map of `name` and an empty note, or zeros and the reason not to draw the map."""
    blank = np.zeros((PREVIEW_SIDE, PREVIEW_SIDE), np.uint8)
    has_fixations = len(picture.fixations) > 0
    if name == HUMAN and not has_fixations:
        return blank, NO_FIXATIONS
    if name != HUMAN and has_fixations:
        scores, notes = study.look_up(picture, (name, HUMAN))
        if np.isnan(scores).all():
            return blank, notes[0]
    preview = study.preview(picture, name)
    if preview is None:
        return blank, "no map"
    return preview, "" if preview.any() else "constant map"


def evaluation_gallery(study: Evaluation, ranked: pd.Series, models: Sequence[str], *, side: int = 280) -> list[Row]:
    """The picture, its fixation map and each model's map, for the ends and middle of `selection.by_picture`."""
    rows = []
    for place, picture, score in _picks(study.data, ranked, tuple(_PLACES)):
        image = thumbnail(picture, side)
        panels = {}
        for name in (HUMAN, *models):
            values, note = get_map_overlay(study, picture, name)
            panels[f"{name} · {note}" if note else name] = overlays.heat(image, values)
        rows.append(Row(place, picture.name, score, {"": image, **panels}))
    return rows
