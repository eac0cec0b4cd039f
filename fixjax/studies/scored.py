"""A study that scores pairs of a source and a reference on every picture."""

import abc
import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fixjax.data import Dataset, Picture
from fixjax.engine.run import Run
from fixjax.studies.fixation_scores import tests_of_scores
from fixjax.studies.groups import Groups
from fixjax.studies.permutation_tests import COLUMNS
from fixjax.studies.skeleton import Study
from fixjax.studies.summary import paired_tests, summarize

Pair = tuple[str, str]
Scores = tuple[np.ndarray, Sequence[str]]


class ScoredStudy(Study):
    tables: tuple[str, ...] = ("scores", "summary", "tests")
    optional_tables = ("groups",)
    pairs: list[Pair]
    metrics: Sequence[str]

    def __init__(self, run: Run, data: Dataset, grouping: Groups | None = None) -> None:
        super().__init__(run, data)
        self.grouping = grouping
        self.tables += ("groups",) * bool(grouping)

    @abc.abstractmethod
    def fixation_scores(self, picture: Picture) -> dict[str, np.ndarray]:
        """Returns a score for each of a picture's fixations, by `METRIC:SOURCE`. It is asked only of groups."""

    @abc.abstractmethod
    def key(self, picture: Picture, pair: Pair) -> bytes:
        """Hashes what decides a pair's scores."""

    def look_up(self, picture: Picture, pair: Pair) -> Scores:
        """Returns the `metrics`, and one note or a note for each."""
        values, note = self.run.store[self.key(picture, pair)]
        return values, [note]

    def metrics_of(self, pair: Pair) -> Sequence[str]:
        return self.metrics

    def is_stored(self, picture: Picture, pair: Pair) -> bool:
        return self.key(picture, pair) in self.run.store

    def missing(self, pictures: Sequence[Picture], pairs: Sequence[Pair]) -> list[Picture]:
        return [one for one in pictures if not all(self.is_stored(one, pair) for pair in pairs)]

    @functools.cached_property
    def scores(self) -> pd.DataFrame:
        """`image, source, reference, metric, value, note`. A picture that failed has NaN, with the reason."""
        failed, pictures = self.run.failures_in(self.data), {picture.name: picture for picture in self.data.pictures}
        names = sorted({*pictures, *failed})
        values = np.full((len(names), len(self.pairs), len(self.metrics)), np.nan)
        notes = np.empty(values.shape, object)
        for row, name in enumerate(names):
            for column, pair in enumerate(self.pairs):
                found = (np.nan, failed[name]) if name in failed else self.look_up(pictures[name], pair)
                values[row, column], notes[row, column] = found
        kept = np.array([np.isin(self.metrics, self.metrics_of(pair)) for pair in self.pairs])
        labels = np.array([(*pair, metric) for pair in self.pairs for metric in self.metrics], object)[kept.ravel()]
        columns = dict(zip(("source", "reference", "metric"), np.tile(labels.T, len(names)), strict=True))
        images = np.repeat(np.array(names, object), len(labels))
        return pd.DataFrame(
            {"image": images, **columns, "value": values[:, kept].ravel(), "note": notes[:, kept].ravel()}
        )

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        return summarize(self.scores)

    @functools.cached_property
    def tests(self) -> pd.DataFrame:
        return paired_tests(self.scores)

    @functools.cached_property
    def group_tests(self) -> pd.DataFrame:
        assert self.grouping
        return tests_of_scores(self.grouping, self.data, self.run.sound(self.data.pictures), self.fixation_scores)

    @property
    def groups(self) -> pd.DataFrame:
        return self.group_tests[COLUMNS]
