"""The report of `gaze`."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fixjax.data import Picture
from fixjax.data.gaze import some_of
from fixjax.engine.devices import Footprint
from fixjax.report import explorer, galleries, gaze_figures, gaze_pictures, groups, overlays
from fixjax.report.groups import MAX_ROWS
from fixjax.report.labels import counted, p_phrase
from fixjax.report.methods import Methods, describe_sigma
from fixjax.report.page import Figures, PageReport, Tables
from fixjax.studies.gaze import EVERYONE, GazeStudy
from fixjax.studies.heat_maps import heat_map

_GALLERY_ROWS, _GALLERY_SIDE = 3, 480
_IN_MILLISECONDS, _IN_PERCENT = ("dwell", "first_onset", "duration"), ("looked", "share", "predicted", "size", "lost")


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    """Leaves out what was not recorded, and gives times and shares as whole numbers under their units."""
    columns = {}
    for name, values in table.dropna(axis=1, how="all").items():
        title = str(name).replace("_", " ")
        if name in _IN_MILLISECONDS:
            title, values = f"{title}, ms", values.round().astype("Int64")
        elif name in _IN_PERCENT:
            title, values = f"{title}, %", (100 * values).round().astype("Int64")
        columns[title] = values
    return pd.DataFrame(columns)[:MAX_ROWS]


def _format_percent(fraction: float) -> str:
    return f"{fraction:.0%}" if fraction >= 0.095 else f"{100 * fraction:.2g}%"


class GazeReport(PageReport[GazeStudy]):
    template = "gaze.html"

    @functools.cached_property
    def _drawings(self) -> gaze_pictures.Drawings:
        return gaze_pictures.Drawings(self.study)

    def files(self) -> list[str]:
        return [
            *super().files(),
            *(name for picture in self.study.data.pictures for name in self._drawings.of(picture)),
        ]

    def write(self, out: Path) -> None:
        def draw(picture: Picture, image: np.ndarray) -> None:
            for name, drawing in self._drawings.of(picture).items():
                overlays.write_jpeg(drawing(image), out / name)

        run, pictures = self.study.run, self.study.data.pictures
        current = {out / name for name in self.files()}
        for path in run.ledger.written({".jpg"}) - current:  # an earlier run's would pass for this one's
            if path.relative_to(out).parts[0] in gaze_pictures.FOLDERS:
                path.unlink()
        self._drawings.prepare()
        self.draw_each("pictures", filter(self._drawings.of, pictures), draw, Footprint(40))
        super().write(out)

    @functools.cached_property
    def _area_means(self) -> pd.DataFrame:
        """Means over the pictures that have each area, by its name and the group."""
        areas = self.study.area_summary.drop(columns=["image", "viewers"]).groupby(["area", "group"], sort=False)
        return pd.concat([areas.size().rename("pictures"), areas.mean()], axis=1)

    def area_table(self) -> pd.DataFrame | None:
        if not self.study.regions:
            return None
        means = self._area_means
        return _readable(
            means.rename({EVERYONE: "everyone"}, level="group") if self.study.grouping else means.droplevel("group")
        )

    def _viewer_table(self) -> pd.DataFrame:
        viewers = self.study.viewers.sort_values("note", key=lambda note: note == "", kind="stable")
        viewers = viewers.assign(note=viewers["note"] if viewers["note"].any() else None)
        return _readable(viewers.set_index("viewer"))

    def tables(self) -> Tables:
        return {
            "viewers": self._viewer_table,
            "areas": self.area_table,
            "groups": lambda: groups.make_table(self.study.group_tests) if self.study.grouping else None,
        }

    def figures(self) -> Figures:
        study = self.study
        return {
            "viewers": lambda: gaze_figures.viewers_figure(study.viewers),
            "areas": lambda: gaze_figures.areas_figure(study.area_summary) if study.regions else None,
            "first_looks": lambda: self._if_known(gaze_figures.draw_first_looks, "areas", "first_onset"),
            "predicted": lambda: self._if_known(gaze_figures.draw_predicted, "area_summary", "predicted"),
        }

    def _if_known(self, draw: Any, table: str, column: str) -> Figure | None:
        known = self.study.regions and getattr(self.study, table)[column].notna().any()
        return gaze_figures.with_legend(draw, getattr(self.study, table)) if known else None

    def _describe_areas(self) -> str:
        """Names the area with the highest ratio of its fraction of the fixations to its fraction of the image."""
        means = self._area_means.xs(EVERYONE, level="group")
        ratios = (means["share"] / means["size"]).sort_values(ascending=False, kind="stable")
        if not ratios.iloc[0] > 0:
            return "No one looked at any of the areas."
        name = ratios.index[0]
        top = means.loc[name]
        fractions = f"{_format_percent(top['share'])} of the fixations on {_format_percent(top['size'])} of its image"
        if pd.notna(top["predicted"]):
            fractions += f", where {self.study.model_name} predicts {_format_percent(top['predicted'])}"
        if ratios.iloc[0] <= 1:
            claim = f"No area drew more than its size would give. “{name}” drew {fractions}."
        elif len(ratios) > 1 and not np.isclose(ratios.iloc[0], ratios.iloc[1]):
            claim = f"“{name}” drew the most for its size: {fractions}."
        else:
            claim = f"“{name}” drew {fractions}."
        onset = f", first after {top['first_onset']:,.0f} ms on average" if pd.notna(top["first_onset"]) else ""
        if self.study.data.has_viewer_ids:
            return f"{claim} {top['looked']:.0%} of the viewers looked at it{onset}."
        return f"{claim} It was fixated in {top['looked']:.0%} of the trials{onset}."

    def _describe_viewers(self) -> list[str]:
        study, viewers = self.study, self.study.viewers
        totals = f"{counted(len(study.fixations), 'fixation')} in {counted(len(study.trials), 'trial')}"
        if not study.data.has_viewer_ids:
            return [f"There are {totals}, of an unknown number of viewers."]
        viewer_count = viewers["viewer"].map(study.data.viewer_ids).nunique()
        sentences = [f"{counted(viewer_count, 'viewer')} made {totals}."]
        if len(flagged := viewers[viewers["note"] != ""]):
            sentences.append(f"Check the recording of {some_of(flagged['viewer'])}: {'; '.join(flagged['note'][:3])}.")
        elif len(viewers) > 2:
            sentences.append("No one's recording stands out.")
        return sentences

    def answer(self) -> list[str]:
        study, sentences = self.study, []
        if study.grouping:
            sentences += groups.describe_results(study.grouping, study.group_tests, measure_noun="measure")
        if study.regions:
            sentences.append(self._describe_areas())
        return [*sentences, *self._describe_viewers()]

    def methods(self) -> Methods:
        study, methods = self.study, Methods(self.study, self.record["fixjax"])
        say = methods.sentences.append
        if study.run.failures:
            say(f"The tables also count {counted(len(study.run.failures), 'picture')} that could not be drawn.")
        say(f"A heat map counts every fixation once, blurred by a Gaussian of {describe_sigma(study.data)}.")
        if study.regions:
            say(
                "A fixation counted for every area that held it. Dwell is the sum of their durations, and a visit an "
                "unbroken run of them. Measures were averaged over a viewer's trials, then over viewers, then over "
                "pictures. Those who never looked at an area count as 0, and are left out of its first onset."
            )
        if study.model:
            say(
                f"An area's predicted share is its part of the sum of the map of {study.model_name} "
                f"({methods.titled(study.model_name)})."
            )
        if study.grouping:
            groups.add_methods(methods, study.grouping, study.group_tests)
        return methods

    def _gallery(self) -> dict[str, dict[str, Any]]:
        """The pictures on which groups differ most, by caption."""
        study, rows = self.study, {}
        pictures = {picture.name: picture for picture in study.run.sound(study.data.pictures)}
        tests = groups.get_image_map_tests(study.group_tests)
        for test in tests[tests["image"].isin(pictures)][:_GALLERY_ROWS].itertuples():
            picture, pair = pictures[test.image], (test.first, test.second)
            image = galleries.thumbnail(picture, _GALLERY_SIDE)
            maps = {name: heat_map(picture, study.groups_on(picture) == name) for name in pair}
            panels = {name: overlays.heat(image, values) for name, values in maps.items()}
            panels[f"red: more in {pair[0]}; blue: more in {pair[1]}"] = gaze_pictures.difference(image, *maps.values())
            rows[f"{test.image}: {' and '.join(pair)}, {p_phrase(test.p_value)}"] = panels
        return rows

    def contents(self) -> dict[str, Any]:
        study = self.study
        return {
            "explorer": explorer.contents(study, self._drawings.p_values),
            "gallery": self._gallery() if study.grouping else {},
            "area_notes": study.regions.notes,
            "most_rows": MAX_ROWS,
        }
