"""The data from which the page of `gaze` draws heat maps and scanpaths, and measures the areas that a reader draws."""

import math
from concurrent import futures
from typing import Any

import numpy as np

from fixjax.data import Picture
from fixjax.data.runs import mark_run_starts
from fixjax.report import browser, galleries, overlays, scanpaths
from fixjax.studies.gaze import EVERYONE, GazeStudy

MOST_FIXATIONS = 300_000
_SIDES = ((150_000, 1280), (40_000, 800), (15_000, 512), (0, 256))  # by a picture's share of the bytes


def _plain(values: Any) -> list:
    """Returns numbers as JSON writes them most briefly, with None for NaN."""
    return [
        None if math.isnan(one) else int(one) if one.is_integer() else one
        for one in np.ravel(values).astype(float).tolist()
    ]


def contents(study: GazeStudy, p_values: dict[tuple[str, str, str], float]) -> dict[str, Any]:
    """A picture that is not shown is there with its areas, so that they are saved with the rest."""
    pictures = [one for one in study.run.sound(study.data.pictures) if len(one.fixations)]
    step = max(-(-len(pictures) // browser.MOST_PICTURES), -(-len(study.fixations) // MOST_FIXATIONS))
    shown = pictures[::step]
    share = browser.THUMBNAIL_BYTES // max(len(shown), 1)
    side = next(side for least, side in _SIDES if share > least)

    def thumbnail(picture: Picture) -> str:
        return browser.jpeg_within(
            galleries.thumbnail(picture, min(side, max(picture.size))), share, 80 if side > 256 else 55
        )

    fixations, trials = study.fixations, study.trials
    viewers, groups = trials["viewer"].unique().tolist(), list(study.grouping.names if study.grouping else ())
    viewer, trial = fixations["viewer"].to_numpy(), fixations["trial"].to_numpy()
    # Rounding down keeps each point on its side of an edge that lies on a whole pixel.
    xy = np.floor(fixations[["x", "y"]].to_numpy(float) * 10) / 10
    values = np.column_stack([xy, fixations[["onset", "duration"]].round(1)])
    keys, trials_on = trials[["viewer", "trial", "group"]].to_numpy(), trials.groupby("image").indices
    predicted = {}
    if study.regions:
        everyone = study.area_summary[study.area_summary["group"] == EVERYONE]
        predicted = everyone.set_index(["image", "area"])["predicted"].dropna().round(4).to_dict()

    def with_gaze(picture: Picture, image: str) -> dict[str, Any]:
        rows = study.rows_on(picture)
        paths = {
            (viewer[own[0]], trial[own[0]]): own
            for own in np.split(rows, np.flatnonzero(mark_run_starts(picture.trials))[1:])
        }
        return {
            "image": image,
            "sigma": picture.sigma,
            "trials": [
                [name, group, _plain(values[paths.get((name, number), [])])]
                for name, number, group in keys[trials_on[picture.name]]
            ],
            "tests": [
                [*pair, *_plain(p_values.get((picture.name, *pair), np.nan))]
                for pair in (study.grouping.pairs if study.grouping else ())
            ],
        }

    def with_areas(picture: Picture) -> dict[str, Any]:
        areas = [
            {
                "name": area.name,
                "outlines": list(map(_plain, area.polygons)),
                "maskRings": list(map(_plain, area.mask_rings)),
                "predicted": predicted.get((picture.name, area.name)),
            }
            for area in study.regions.on(picture)
        ]
        return {"name": picture.name, "size": picture.file_size[::-1], "areas": areas}

    with futures.ThreadPoolExecutor(browser.THREADS) as pool:
        gaze = dict(zip(shown, map(with_gaze, shown, pool.map(thumbnail, shown), strict=False), strict=True))
    return {
        "pictures": [
            with_areas(one) | gaze.get(one, {})
            for one in study.data.all_pictures
            if one in gaze or study.regions.on(one)
        ],
        "step": step,
        "viewers": viewers,
        "groups": groups,
        "colours": overlays.colour_scale().ravel().tolist(),
        "pathColours": [scanpaths.path_colour(index) for index in range(40)],
    }
