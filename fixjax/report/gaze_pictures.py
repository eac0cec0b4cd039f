"""Each picture at full size, with where people looked on it."""

import itertools
import re
from collections.abc import Callable, Sequence

import cv2
import numpy as np
import pandas as pd

from fixjax.data import Picture
from fixjax.data.areas import Area
from fixjax.report import keys, overlays, scanpaths
from fixjax.report.labels import counted, p_phrase
from fixjax.studies.gaze import GazeStudy
from fixjax.studies.heat_maps import heat_map
from fixjax.studies.permutation_tests import MAP_DIFFERENCE

FOLDERS = ("heat", "scanpaths", "areas", "groups")
_UNSAFE = re.compile(r"\W+")

Drawing = Callable[[np.ndarray], np.ndarray]
"""Takes the picture's pixels."""


def paths_of(fixations: pd.DataFrame) -> dict[str, np.ndarray]:
    """Returns each trial's x, y and duration among one picture's fixations, by its viewer's name."""
    trials, values = (
        fixations.groupby(["viewer", "trial"], sort=False).indices,
        fixations[["x", "y", "duration"]].to_numpy(),
    )
    repeated = len(trials) > fixations["viewer"].nunique()
    return {
        f"{viewer}, trial {trial}" if repeated else viewer: values[rows] for (viewer, trial), rows in trials.items()
    }


def difference(image: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Lays one heat map less another over a picture, on the scale of their peaks, so that a slight one looks slight."""
    return overlays.difference(image, first - second, max(first.max(), second.max()))


def with_outlines(image: np.ndarray, picture: Picture, areas: Sequence[Area]) -> np.ndarray:
    """Outlines areas in `scanpaths.path_colour`, on a picture or a smaller copy of it."""
    drawn, zoom = np.array(image), np.divide(image.shape[1::-1], picture.file_size[::-1])
    thickness = keys.text_height(image) // 6 + 1
    for index, area in enumerate(areas):
        lines = [(corners * zoom).round().astype(np.int32) for corners in area.outlines]
        for colour, width in ((keys.INK, thickness + 2), (scanpaths.path_colour(index), thickness)):
            cv2.polylines(drawn, lines, True, colour, width, cv2.LINE_AA)
    return drawn


def _title(picture: Picture, chosen: np.ndarray) -> str:
    viewers = len(np.unique(picture.viewers[chosen]))
    return f"{counted(chosen.sum(), 'fixation')} of {counted(viewers, 'viewer')}"


class Drawings:
    """Says which files a picture gets, and how each is drawn. It can do so before the study has run."""

    def __init__(self, study: GazeStudy) -> None:
        self._study = study
        self.p_values: dict[tuple[str, str, str], float] = {}
        """Of the heat maps, by picture and pair of groups."""
        names = study.grouping.names if study.grouping else ()
        # The number keeps apart names that differ only in what a file's name can't hold.
        self._folders = {name: f"{number}_{_UNSAFE.sub('_', name)[:24]}" for number, name in enumerate(names, 1)}

    def prepare(self) -> None:
        """Runs the tests that the keys quote, which the threads that draw would otherwise each do."""
        if self._study.grouping:
            tests = self._study.group_tests.set_index(["image", "first", "second"])
            self.p_values = tests[tests["metric"] == MAP_DIFFERENCE]["p_value"].to_dict()

    def of(self, picture: Picture) -> dict[str, Drawing]:
        if not len(picture.fixations):
            return {}
        study, group = self._study, self._study.groups_on(picture)
        drawings = {"heat": self._heat(picture, np.ones(len(group), bool), ""), "scanpaths": self._scanpaths(picture)}
        if study.regions.on(picture):
            drawings["areas"] = self._areas(picture)
        present = [name for name in self._folders if (group == name).any()]
        for name in present:
            drawings[f"groups/{self._folders[name]}"] = self._heat(picture, group == name, f"{name}: ")
        for first, second in itertools.combinations(present, 2):
            folder = f"groups/{self._folders[first]}-{self._folders[second]}"
            drawings[folder] = self._difference(picture, first, second)
        return {f"{folder}/{picture.name}.jpg": drawing for folder, drawing in drawings.items()}

    def _heat(self, picture: Picture, chosen: np.ndarray, prefix: str) -> Drawing:
        return lambda image: overlays.heat_with_key(image, heat_map(picture, chosen), prefix + _title(picture, chosen))

    def _scanpaths(self, picture: Picture) -> Drawing:
        fixations, rows = self._study.data.fixations, self._study.rows_on(picture)
        return lambda image: scanpaths.scanpaths_with_key(image, paths_of(fixations.iloc[rows]))

    def _areas(self, picture: Picture) -> Drawing:
        def draw(image: np.ndarray) -> np.ndarray:
            areas, xy = self._study.regions.on(picture), picture.fixations / picture.scale
            entries = [
                (
                    scanpaths.swatch(keys.text_height(image) / 2.5, scanpaths.path_colour(index)),
                    area.name,
                    f"{area.holds(xy).mean():.0%}",
                )
                for index, area in enumerate(areas)
            ]
            drawn = with_outlines(overlays.heat(image, heat_map(picture)), picture, areas)
            return keys.with_key(drawn, [["Share of fixations:"], *entries])

        return draw

    def _difference(self, picture: Picture, first: str, second: str) -> Drawing:
        def draw(image: np.ndarray) -> np.ndarray:
            maps = (heat_map(picture, self._study.groups_on(picture) == name) for name in (first, second))
            p_value = self.p_values.get((picture.name, first, second), np.nan)
            scale: keys.Entry = ["more in", second, overlays.colour_bar(image, signed=True), "more in", first]
            return keys.with_key(
                difference(image, *maps),
                [scale, ["not tested" if np.isnan(p_value) else p_phrase(p_value)]],
            )

        return draw
