"""The overlays of `inspect`."""

from pathlib import Path

import numpy as np

from fixjax.data import Picture
from fixjax.engine.devices import Footprint
from fixjax.report import overlays, scanpaths
from fixjax.report.gaze_pictures import paths_of
from fixjax.report.labels import counted
from fixjax.report.publishing import Report
from fixjax.studies.inspection import Inspection

_PANEL_SIDE_LENGTH = 800


def _get_file_name(picture: Picture) -> str:
    return f"{picture.name}.inspect.overlay.png"


class InspectionReport(Report[Inspection]):
    """Draws all fixations on an image, which shows their placement, beside one trial, which shows their order."""

    def files(self) -> list[str]:
        return [*super().files(), *map(_get_file_name, self.study.examples)]

    def write(self, out: Path) -> None:
        fixations = self.study.data.fixations

        def draw_overlay(picture: Picture, image: np.ndarray) -> None:
            thumbnail = overlays.shrunk(image, _PANEL_SIDE_LENGTH)
            viewer, path = next(iter(paths_of(fixations[fixations["image"] == picture.name]).items()))
            panels = {
                counted(len(picture.fixations), "fixation"): overlays.dots(thumbnail, picture.fixations, picture.size),
                f"first trial: {viewer}": scanpaths.scanpaths(thumbnail, {viewer: path}, picture.size),
            }
            overlays.write_png(overlays.sheet(panels), out / _get_file_name(picture))

        self.draw_each("overlays", self.study.examples, draw_overlay, Footprint(20))
        super().write(out)
