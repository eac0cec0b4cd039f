"""The reports of `compare` and `evaluate`."""

import abc
import functools
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from fixjax.catalog.levels import CENTER, LEVELS
from fixjax.catalog.metrics import METRICS
from fixjax.catalog.sources import HUMAN
from fixjax.data import Picture
from fixjax.report import browser, figures, galleries, groups, provenance, selection, tables, verdicts
from fixjax.report.methods import Methods, comparison_methods, evaluation_methods
from fixjax.report.page import Figures, PageReport, Tables
from fixjax.report.remarks import remarks
from fixjax.report.style import COLOURS
from fixjax.studies.compare import Comparison
from fixjax.studies.evaluate import Evaluation
from fixjax.studies.scored import Pair, ScoredStudy

_GALLERY_PAIRS = 3


def _differences(tests: pd.DataFrame, ranked: list[str]) -> dict[str, Any]:
    """The paired tests, from which the reader picks two names. `tests` has a row of numbers for each pair."""
    metrics = list(tests["metric"].unique())
    names = list(dict.fromkeys([*ranked, *tests["first"], *tests["second"]]))
    rows: dict[str, list] = {}
    for first, second, metric, *numbers in tests.itertuples(index=False):
        rounded = [None if pd.isna(number) else float(f"{number:.6g}") for number in numbers]
        rows.setdefault(f"{names.index(first)},{names.index(second)}", []).append([metrics.index(metric), *rounded])
    return {"names": names, "metrics": browser.described(metrics), "tests": rows}


class ScoredReport[S: ScoredStudy](PageReport[S]):
    @functools.cached_property
    @abc.abstractmethod
    def verdict(self) -> verdicts.Verdict: ...

    @functools.cached_property
    def ranked(self) -> list[str]:
        """The models or sources that have a score against people, best first."""
        contenders = selection.without_baselines(selection.against_people(self.study.summary))
        return list(selection.ranking(contenders, self.verdict.metric)["source"])

    @functools.cached_property
    def included_pictures(self) -> list[Picture]:
        names = set(selection.list_scored_images(self.study.scores))
        return [picture for picture in self.study.data.pictures if picture.name in names]

    def answer(self) -> list[str]:
        study = self.study
        of_groups = (
            groups.describe_results(study.grouping, study.group_tests, measure_noun="score") if study.grouping else []
        )
        return [*self.verdict.sentences, *of_groups]

    def _with_groups(self, methods: Methods) -> Methods:
        if self.study.grouping:
            groups.add_methods(methods, self.study.grouping, self.study.group_tests)
        return methods

    def figures(self) -> Figures:
        return {"ranking": lambda: self._ranking(self.verdict.metric)}

    def _ranking(self, *metrics: str) -> Figure | None:
        people = selection.against_people(self.study.summary)
        return figures.ranking_figure(people, metrics) if people["mean"].notna().any() else None

    def tables(self) -> Tables:
        return {
            "lead": lambda: tables.lead_table(self.study.tests, self.verdict.leader),
            "groups": lambda: groups.make_table(self.study.group_tests) if self.study.grouping else None,
        }

    def contents(self) -> dict[str, Any]:
        tidy = provenance.path_shortener(self.record)
        return {
            "metric": METRICS[self.verdict.metric].title,
            "differences": _differences(self.study.tests, self.ranked),
            "remarks": remarks(self.study.scores, list(self.record["failures"]), tidy),
        }


def _leading_pairs(ranking: pd.DataFrame, networks: Mapping[str, str]) -> list[Pair]:
    """Returns the pairs in order, but each network's best first, so that a short list is varied."""
    pairs = list(zip(ranking["source"], ranking["reference"], strict=True))
    best: dict[tuple[str, ...], Pair] = {}
    for pair in pairs:
        best.setdefault(tuple(networks.get(name, name) for name in pair), pair)
    return list(dict.fromkeys([*best.values(), *pairs]))


class ComparisonReport(ScoredReport[Comparison]):
    template = "comparison.html"

    @functools.cached_property
    def verdict(self) -> verdicts.Verdict:
        return verdicts.comparison_verdict(self.study.summary, self.study.tests)

    def methods(self) -> Methods:
        return self._with_groups(comparison_methods(self.study, self.record["fixjax"], self.included_pictures))

    def figures(self) -> Figures:
        return super().figures() | {"depth": self._depth, "auc_pairs": self._auc_pairs}

    def _depth(self) -> Figure | None:
        return figures.depth_figure(self.study.summary) if selection.networks(self.ranked) else None

    def _auc_pairs(self) -> Figure | None:
        summary = self.study.summary
        return figures.auc_pairs_figure(summary) if selection.between_sources(summary)["mean"].notna().any() else None

    def tables(self) -> Tables:
        return super().tables() | {
            "scores": lambda: tables.people_table(self.study.summary, self.study.tests),
            "pairs": lambda: tables.pairs_table(self.study.summary, verdicts.PAIR_METRIC),
        }

    def contents(self) -> dict[str, Any]:
        study, metric = self.study, self.verdict.metric
        contenders = selection.without_baselines(selection.against_people(study.summary))
        ranking = selection.ranking(contenders if len(contenders) else study.summary, metric)
        leaders = _leading_pairs(ranking, selection.networks(study.sources))
        return super().contents() | {
            "gallery": {
                pair: galleries.comparison_gallery(study, selection.by_picture(study.scores, pair, metric), pair)
                for pair in leaders[:_GALLERY_PAIRS]
            },
            "browser": browser.point_browser(study, metric, [name for pair in leaders for name in pair]),
        }


class EvaluationReport(ScoredReport[Evaluation]):
    template = "evaluation.html"

    @functools.cached_property
    def verdict(self) -> verdicts.Verdict:
        return verdicts.evaluation_verdict(
            self.study.scores, self.study.summary, self.study.tests, self.study.densities, self.study.sequences
        )

    @property
    def _image_names(self) -> list[str]:
        return [picture.name for picture in self.included_pictures]

    @property
    def _drawn(self) -> list[str]:
        return [name for name in self.study.names if name in self.ranked[: len(COLOURS)]]

    def methods(self) -> Methods:
        methods = evaluation_methods(self.study, self.record["fixjax"], self.options, self.included_pictures)
        return self._with_groups(methods)

    def figures(self) -> Figures:
        return super().figures() | {"metrics": self._ranking, "roc": self._roc}

    def _roc(self) -> Figure | None:
        curves = selection.mean_curves(self.study, self._image_names, [*self._drawn, *LEVELS])
        return figures.roc_figure(curves) if curves else None

    def tables(self) -> Tables:
        return super().tables() | {"scores": lambda: self._scores(True), "other_scores": lambda: self._scores(False)}

    def _scores(self, decides: bool) -> pd.DataFrame | None:
        summary = selection.deciding(self.study.summary, decides)
        table = tables.people_table(summary, self.study.tests, self.verdict.metric)
        return None if table is None else table.rename_axis(["model"])

    def contents(self) -> dict[str, Any]:
        study, metric, leader = self.study, self.verdict.metric, self.verdict.leader or CENTER
        by_picture = selection.by_picture(study.scores, (leader, HUMAN), metric)
        layers = list(dict.fromkeys([*self.ranked, *(name for name in study.names if name not in LEVELS)]))
        return super().contents() | {
            "left_out": len(self.ranked) - len(self._drawn),
            "leader": leader,
            "gallery": galleries.evaluation_gallery(
                study, by_picture[by_picture.index.isin(self._image_names)], self._drawn or [leader]
            ),
            "browser": browser.map_browser(study, metric, layers or [leader], provenance.path_shortener(self.record)),
        }
