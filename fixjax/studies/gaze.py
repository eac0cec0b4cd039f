"""Where people looked: at which areas, how soon, for how long, and whether groups differ."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from fixjax.catalog.predictor import Predict, Predictor
from fixjax.data import Dataset, Picture
from fixjax.data.areas import Areas
from fixjax.data.fixations import KEY
from fixjax.engine.batch import Batch
from fixjax.engine.devices import Footprint
from fixjax.engine.run import Run
from fixjax.engine.store import Result, key
from fixjax.errors import FixjaxError
from fixjax.studies import heat_maps, looks
from fixjax.studies.groups import Groups
from fixjax.studies.permutation_tests import COLUMNS, WHOLE_TRIAL, compare_groups
from fixjax.studies.shares import share_table, shares_in
from fixjax.studies.skeleton import Study
from fixjax.weights.networks import Network

EVERYONE = ""
"""In the place of a group."""


class GazeStudy(Study):
    """Only the predicted shares are stored: the rest takes less time than to look it up."""

    command = "gaze"
    optional_tables = ("areas", "area_summary", "groups")

    def __init__(
        self, run: Run, data: Dataset, regions: Areas, grouping: Groups | None, models: Mapping[str, Predictor]
    ) -> None:
        """`models` has at most one, which predicts the share of each of the areas of interest, the `regions`."""
        super().__init__(run, dataclasses.replace(data, inputs=(*data.inputs, *regions.inputs)))
        if not any(len(picture.fixations) for picture in data.pictures):
            raise FixjaxError("there are no fixations to show: give `fixations`")
        if regions and regions.by_picture.keys().isdisjoint(data.trials["image"]):
            raise FixjaxError("none of the `areas` is on a picture that was selected and has a trial")
        self.regions, self.grouping = regions, grouping
        self.model_name = next(iter(models), "") if regions else ""
        self.model = models.get(self.model_name)
        if self.model:
            self.model.require_one_map(self.model_name)
        self.tables = (
            "fixations",
            "viewers",
            *("areas", "area_summary") * bool(regions),
            *("groups",) * bool(grouping),
        )
        self._pictures = {picture.name: picture for picture in data.pictures}
        self._rows = data.fixations.groupby("image").indices
        self._groups = self._group_of(data.fixations).to_numpy()

    def networks(self) -> list[Network]:
        return list(self.model.networks) if self.model else []

    def _key(self, picture: Picture) -> bytes:
        shapes = [area.shape.wkb_hex for area in self.regions.on(picture)]
        return key("shares", picture.digest, self.model_name, self.model and self.model.recipe(picture), shapes)

    def _predict(self, predict: Predict, output: str, batch: Batch) -> Iterator[tuple[bytes, Result]]:
        for picture, values in zip(batch.pictures, np.asarray(predict(batch)[output].values), strict=False):
            yield self._key(picture), Result(shares_in(values, picture, self.regions))

    def compute(self, pictures: Sequence[Picture]) -> None:
        if self.model and (pending := [one for one in filter(self.regions.on, pictures) if self._stored(one) is None]):
            work = functools.partial(self._predict, self.model.prepare(), self.model.output)
            self.run.each(self.model_name, pending, work, Footprint(80, self.model.network_side))

    def _stored(self, picture: Picture) -> Result | None:
        return self.run.store.get(self._key(picture)) if self.model else None

    def _predicted(self, picture: Picture) -> np.ndarray:
        return stored.values if (stored := self._stored(picture)) else np.full(len(self.regions.on(picture)), np.nan)

    def _group_of(self, table: pd.DataFrame) -> pd.Series:
        return self.grouping.get_labels(table) if self.grouping else pd.Series(EVERYONE, table.index)

    def rows_on(self, picture: Picture) -> np.ndarray:
        """Returns where a picture's fixations are in the table."""
        return self._rows.get(picture.name, np.empty(0, int))

    def groups_on(self, picture: Picture) -> np.ndarray:
        """Returns the group of each of a picture's fixations."""
        return self._groups[self.rows_on(picture)]

    @functools.cached_property
    def fixations(self) -> pd.DataFrame:
        """The data set's table, in the pixels of the pictures' files."""
        table = self.data.fixations
        scales = np.array([picture.scale for picture in self._pictures.values()], np.float32)
        across, down = scales[pd.Index(self._pictures).get_indexer(table["image"])].T
        return table.assign(x=table["x"] / across, y=table["y"] / down)

    @functools.cached_property
    def trials(self) -> pd.DataFrame:
        """`looks.of_trials`, with each one's `group`."""
        return looks.of_trials(self.data.trials, self.fixations).assign(group=self._group_of(self.data.trials))

    @functools.cached_property
    def viewers(self) -> pd.DataFrame:
        return looks.of_viewers(self.trials)

    @functools.cached_property
    def areas(self) -> pd.DataFrame:
        return looks.of_areas(self.trials, self.fixations, self.regions)

    @functools.cached_property
    def trial_looks(self) -> pd.DataFrame:
        """`areas`, with each trial's `group` and its `total` of fixations."""
        return self.areas.merge(
            self.trials[[*KEY, "group", "fixations"]].rename(columns={"fixations": "total"}), on=KEY
        )

    @functools.cached_property
    def area_summary(self) -> pd.DataFrame:
        """A row for each area on each picture, of everyone and then of each group."""
        each, names = self.trial_looks, self.grouping.names if self.grouping else ()
        both = pd.concat(
            [each.assign(group=EVERYONE), *(each[each["group"] == name] for name in names)], ignore_index=True
        )
        shares = share_table(self.data.pictures, self.regions, self._predicted)
        table = shares.merge(looks.summary(both, ["image", "area", "group"]), on=["image", "area"])
        return table[[*table.columns.drop(["predicted", "size"]), "predicted", "size"]]

    @functools.cached_property
    def _viewer_ids(self) -> np.ndarray:
        assert self.grouping
        return self.data.fixations["viewer"].map(self.grouping.viewer_ids).to_numpy()

    def _likeness(self, image: str, units: Sequence[tuple[str, str]], length: int) -> np.ndarray:
        picture = self._pictures[image]
        viewer_ids, groups = self._viewer_ids[self.rows_on(picture)], self.groups_on(picture)
        sets = [picture.fixations[(viewer_ids == viewer_id) & (groups == group)] for viewer_id, group in units]
        return heat_maps.likeness(picture, sets, length)

    @functools.cached_property
    def group_tests(self) -> pd.DataFrame:
        assert self.grouping
        unit = ["image", "viewer", "group"]
        measures = [self.trials.melt(unit, ["fixations", "duration"], "metric").assign(area=WHOLE_TRIAL)]
        if self.regions:
            of_areas = looks.by_viewer(self.trial_looks, ["image", "area", "group"]).melt(
                [*unit, "area"], var_name="metric"
            )
            of_areas = of_areas.iloc[np.argsort(pd.factorize(of_areas["area"])[0], kind="stable")]
            measures.append(of_areas.assign(metric=of_areas["metric"] + ":" + of_areas["area"]))
        table = pd.concat(measures, ignore_index=True)
        recorded = table["value"].notna().groupby(table["metric"]).transform("any")
        return compare_groups(self.grouping, table[recorded], self._likeness)

    @property
    def groups(self) -> pd.DataFrame:
        return self.group_tests[COLUMNS]
