"""The saliency benchmark: how well do models' maps predict people's fixations?"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import jax
import numpy as np

from fixjax.catalog.levels import CENTER, CENTER_BIAS, OTHER_VIEWERS, RANDOM, SPLIT_HALF
from fixjax.catalog.metrics import METRICS, Takes, map_metrics
from fixjax.catalog.models import find_models
from fixjax.catalog.predictor import Kind, Maps, Predict, Predictor
from fixjax.catalog.predictors import Settings
from fixjax.catalog.sources import HUMAN
from fixjax.catalog.supplied import NOT_FINITE
from fixjax.data import Dataset, Picture
from fixjax.engine.batch import Batch
from fixjax.engine.devices import Footprint, on_devices
from fixjax.engine.fixation_maps import fixation_maps, gaze_recipe, has_official_map
from fixjax.engine.run import Run
from fixjax.engine.store import Result, key
from fixjax.errors import FixjaxError
from fixjax.fitting.scanpaths import is_ordered
from fixjax.ops.arrays import ArrayLike
from fixjax.ops.measured import Measured
from fixjax.studies import levels, scoring
from fixjax.studies.fixation_scores import at_fixations
from fixjax.studies.groups import Groups
from fixjax.studies.levels import Levels
from fixjax.studies.negatives import Negatives
from fixjax.studies.people import FLAT, NO_FIXATIONS, ONE_VIEWER, first_half
from fixjax.studies.scored import Pair, ScoredStudy, Scores
from fixjax.studies.scoring import CURVE_RATES, Truth, Views
from fixjax.weights.networks import Network

PREVIEW_SIDE = 64
_MOST_FILLER = 4096  # rows of fixations: so many cost the scores little, and each length compiles them again
_WHY_UNDEFINED = {Takes.OTHER_FIXATIONS: "no fixations on other pictures"}
_UNORDERED = "the fixations are sorted by place, and not in the order of viewing"

Results = Iterator[tuple[bytes, Result]]


class _Remarks(NamedTuple):
    """On one picture's map."""

    kind: Kind = Kind.DENSITY
    note: str = ""
    obstacle: str = ""
    """A reason not to score it."""


def _preview(scaled: np.ndarray) -> np.ndarray:
    """Returns a map as uint8 `[PREVIEW_SIDE, PREVIEW_SIDE]`, or an empty array if it is not finite."""
    small = cv2.resize(scaled, (PREVIEW_SIDE, PREVIEW_SIDE), interpolation=cv2.INTER_AREA)
    if not np.isfinite(small).all():
        return np.empty(0, np.uint8)
    return cv2.normalize(small, small, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def _unpadded(maps: Measured, values: jax.Array) -> list[np.ndarray]:
    return [one[:height, :width] for one, (height, width) in zip(*jax.device_get((values, maps.size)), strict=True)]


class Evaluation(ScoredStudy):
    command = "evaluate"

    def __init__(
        self, run: Run, data: Dataset, models: Mapping[str, Predictor], *, seed: int, grouping: Groups | None = None
    ) -> None:
        super().__init__(run, data, grouping)
        if not any(len(picture.fixations) for picture in data.pictures):
            raise FixjaxError("there are no fixations to score against: give `fixations`")
        self.seed, self.metrics, self.levels = operator.index(seed), map_metrics(), Levels(data.all_pictures)
        self.models = {**models, **find_models([CENTER, RANDOM], Settings(seed=seed))}
        self._rows = min(max(len(picture.fixations) for picture in data.pictures), _MOST_FILLER)
        self._truth_recipe = functools.cache(self._hash_truth)

    @property
    def names(self) -> list[str]:
        return [*self.models, CENTER_BIAS, OTHER_VIEWERS, SPLIT_HALF]

    @functools.cached_property
    def pairs(self) -> list[Pair]:  # type: ignore[override]
        return [(name, HUMAN) for name in self.names]

    @property
    def sequences(self) -> list[str]:
        """The models that are given each viewer's earlier fixations."""
        return [name for name, model in self.models.items() if model.kind == Kind.SEQUENCE]

    def networks(self) -> list[Network]:
        return list(dict.fromkeys(network for model in self.models.values() for network in model.networks))

    def metrics_of(self, pair: Pair) -> tuple[str, ...]:
        of_maps = [name for name in self.metrics if METRICS[name].takes is Takes.FIXATION_MAP]
        of_one_viewer = [name for name in self.metrics if name not in of_maps and not METRICS[name].is_variant]
        if pair[0] in (OTHER_VIEWERS, *self.sequences):
            return tuple(of_one_viewer)
        return tuple(of_maps if pair[0] == SPLIT_HALF else self.metrics)

    def preview(self, picture: Picture, name: str) -> np.ndarray | None:
        """Returns a model's map, or the fixation map for "human", as uint8 `[64, 64]`; or None if there is none."""
        stored = self.run.store.get(self._key(picture, name, "preview"))
        return None if stored is None or not stored.values.size else stored.values.reshape(PREVIEW_SIDE, PREVIEW_SIDE)

    def curves(self, picture: Picture, name: str) -> np.ndarray:
        """Returns the true positive rates at `CURVE_RATES` of `auc_density` and `auc_borji`, as `[2, 51]`."""
        return self.run.store[self._key(picture, name)].values[len(self.metrics) : -1].reshape(2, -1)

    @functools.cached_property
    def densities(self) -> list[str]:
        """The models that were scored as densities."""

        def kinds(name: str) -> set[bool]:
            stored = (self.run.store[self._key(one, name)].values for one in self.run.sound(self.data.pictures))
            return {values[-1] != Kind.MAP for values in stored if np.isfinite(values[0])}

        return [name for name in self.models if kinds(name) == {True}]

    def _hash_truth(self, picture: Picture) -> str:
        return key(self.metrics, *gaze_recipe(picture), self.levels.center_recipe).hex()

    def _has_fixation_scores(self, name: str) -> bool:
        return bool(self.grouping) and name not in (CENTER, RANDOM, OTHER_VIEWERS, SPLIT_HALF, *self.sequences)

    def is_stored(self, picture: Picture, pair: Pair) -> bool:
        kinds = ("scores", "fixations") if self._has_fixation_scores(pair[0]) else ("scores",)
        return all(self._key(picture, pair[0], kind) in self.run.store for kind in kinds)

    def fixation_scores(self, picture: Picture) -> dict[str, np.ndarray]:
        return {
            f"{metric}:{name}": values
            for name in filter(self._has_fixation_scores, self.names)
            if len(stored := self.run.store[self._key(picture, name, "fixations")].values)
            for metric, values in zip(("auc", "nss"), stored.reshape(2, -1), strict=True)
        }

    def _key(self, picture: Picture, name: str, kind: str = "scores") -> bytes:
        of_level = [self.levels.viewer_recipe, self.seed, picture.name] if name in (OTHER_VIEWERS, SPLIT_HALF) else None
        recipe = self.models[name].recipe(picture) if name in self.models else of_level
        order = picture.trials.tolist() if name in self.sequences else []
        return key(kind, picture.digest, self._truth_recipe(picture), name, recipe, *order)

    def key(self, picture: Picture, pair: Pair) -> bytes:
        return self._key(picture, pair[0])

    def _previews(self, batch: Batch, name: str, maps: Measured) -> Results:
        for picture, scaled in zip(batch.pictures, _unpadded(maps, maps.scaled), strict=False):
            yield self._key(picture, name, "preview"), Result(_preview(scaled))

    def _result(self, picture: Picture, name: str, values: ArrayLike, kind: int, note: str) -> tuple[bytes, Result]:
        """A row is the `metrics`, the two curves and the kind of map. `values` starts with those that `name` has."""
        row = np.full(len(self.metrics) + 2 * len(CURVE_RATES) + 1, np.nan, np.float32)
        places = [*map(self.metrics.index, self.metrics_of((name, HUMAN))), *range(len(self.metrics), len(row))]
        row[places[: len(values)]], row[-1] = values, kind
        reason = note if len(picture.fixations) else NO_FIXATIONS
        return self._key(picture, name), Result(row, reason or NOT_FINITE * bool(np.isnan(row[:-1]).all()))

    def _score(self, batch: Batch, name: str, views: Views, truth: Truth, remarks: Iterable[_Remarks]) -> Results:
        scores = np.asarray(scoring.score_batch(views, truth, names=self.metrics_of((name, HUMAN))))
        yield from self._previews(batch, name, views.itself)
        maps = _unpadded(views.itself, views.itself.values) if self._has_fixation_scores(name) else None
        for index, (picture, (kind, note, obstacle)) in enumerate(zip(batch.pictures, remarks, strict=False)):
            yield self._result(picture, name, scores[index, :0] if obstacle else scores[index], kind, obstacle or note)
            if maps:
                values = at_fixations(maps[index], picture)
                yield self._key(picture, name, "fixations"), Result(values[:0] if obstacle else values)

    def _score_model(
        self, batch: Batch, name: str, maps: Maps, truth: Truth, center_bias: jax.Array, obstacles: Sequence[str]
    ) -> Results:
        kinds, notes = maps.kinds or [self.models[name].kind] * len(obstacles), maps.notes or [""] * len(obstacles)
        views = scoring.best_views(batch, maps.values, kinds, center_bias)
        return self._score(batch, name, views, truth, map(_Remarks, kinds, notes, obstacles, strict=True))

    def _score_center_bias(self, batch: Batch, grids: Sequence[np.ndarray], itself: Measured, truth: Truth) -> Results:
        blurred = scoring.at_picture_size(batch, map(levels.blurred, batch.pictures, grids, strict=True))
        views = Views.of(itself, blurred, itself.values, on_devices(np.zeros(itself.shape, np.float32)))
        return self._score(batch, CENTER_BIAS, views, truth, itertools.repeat(_Remarks()))

    def _score_halves(self, batch: Batch, center_biases: Sequence[np.ndarray]) -> Results:
        """Both halves' maps are smooth, so they are scored on the grid."""
        halves = {picture: first_half(picture, self.seed) for picture in batch.pictures}
        grids = list(map(self.levels.from_viewers, halves, halves.values(), center_biases, strict=True))
        itself = scoring.on_grid(batch, grids)
        views = Views(itself, scoring.on_grid(batch, map(levels.blurred, halves, grids, strict=True)), itself, itself)
        rest = batch.stack_points([levels.cells(one)[::-1, ~half].T for one, half in halves.items()], self._rows)
        reference = scoring.on_grid(batch, (levels.fixation_map(one, ~half) for one, half in halves.items()))
        remarks = (_Remarks(obstacle="" if half.any() else ONE_VIEWER) for half in halves.values())
        return self._score(batch, SPLIT_HALF, views, Truth(rest, reference, None), remarks)

    def _of_viewers(
        self, picture: Picture, name: str, obstacle: str, score: Callable[..., np.ndarray]
    ) -> tuple[bytes, Result]:
        is_scored = len(picture.fixations) and not obstacle
        values = score(self.levels, picture, self.metrics_of((name, HUMAN))) if is_scored else np.empty(0)
        return self._result(picture, name, values, Kind.DENSITY, obstacle)

    def _score_viewers(self, picture: Picture) -> tuple[bytes, Result]:
        obstacle = ONE_VIEWER if len(np.unique(picture.viewers)) < 2 else ""
        return self._of_viewers(picture, OTHER_VIEWERS, obstacle, scoring.score_other_viewers)

    def _score_sequence(
        self, batch: Batch, name: str, maps: Maps, _truth: Truth, _center_bias: ArrayLike, obstacles: Sequence[str]
    ) -> Results:
        assert maps.saccades
        both = jax.device_get((maps.saccades(), scoring.log_grids(maps.values, batch.sizes)))
        for index, (picture, obstacle) in enumerate(zip(batch.pictures, obstacles, strict=True)):
            score = functools.partial(scoring.score_scanpaths, *jax.tree.map(operator.itemgetter(index), both))
            yield self._of_viewers(picture, name, obstacle or _UNORDERED * (not is_ordered(picture)), score)
        yield from self._previews(batch, name, scoring.measured(maps.values, batch.sizes))

    def _score_all(
        self, prepared: Mapping[Callable[[], Predict], Predict], negatives: Negatives, batch: Batch
    ) -> Results:
        missing = [pair[0] for pair in self.pairs if self.missing(batch.pictures, [pair])]
        fixations = batch.stack_points([picture.fixations for picture in batch.pictures], self._rows)
        reference, flat = scoring.measured(on_devices(fixation_maps(batch)), batch.sizes), batch.flat()
        truth = Truth(on_devices(fixations), reference, on_devices(negatives.of(batch)))
        grids = [self.levels.center_bias(picture) for picture in batch.pictures]
        center_bias = scoring.at_picture_size(batch, grids)
        yield from self._previews(batch, HUMAN, reference)
        for prepare, predict in prepared.items():
            models = {name: one for name, one in self.models.items() if name in missing and one.prepare is prepare}
            maps = predict(batch) if models else {}
            for name, model in models.items():
                obstacles = [FLAT if one and model.sees_picture else "" for one in flat]
                score = self._score_sequence if model.kind == Kind.SEQUENCE else self._score_model
                yield from score(batch, name, maps[model.output], truth, center_bias.values, obstacles)
        if CENTER_BIAS in missing:
            yield from self._score_center_bias(batch, grids, center_bias, truth)
        if SPLIT_HALF in missing:
            yield from self._score_halves(batch, grids)
        if OTHER_VIEWERS in missing:
            yield from map(self._score_viewers, batch.pictures)

    def look_up(self, picture: Picture, pair: Pair) -> Scores:
        values, note = self.run.store[self.key(picture, pair)]
        scores = values[: len(self.metrics)].astype(float)
        for index, metric in enumerate(self.metrics):
            if level := METRICS[metric].less:
                scores[index] -= self.run.store[self._key(picture, level)].values[index]
        if (undefined := np.isnan(scores)).all():
            return scores, [note]
        reasons = (_WHY_UNDEFINED.get(METRICS[name].takes, "undefined for these fixations") for name in self.metrics)
        return scores, [reason if gap else note for reason, gap in zip(reasons, undefined, strict=True)]

    def compute(self, pictures: Sequence[Picture]) -> None:
        needed = [model for name, model in self.models.items() if self.missing(pictures, [(name, HUMAN)])]
        needed.sort(key=lambda model: model.network_side)  # so that bad maps are refused before a network is loaded
        prepared = {prepare: prepare() for prepare in dict.fromkeys(model.prepare for model in needed)}
        work = functools.partial(self._score_all, prepared, Negatives(self.data.all_pictures))
        memory = Footprint(220, max((model.network_side for model in needed), default=0), len(self.names) / 2)
        self.run.each("evaluate", self.missing(pictures, self.pairs), work, memory, group=has_official_map)
