"""The report of `fit`: an evaluation's, with a verdict, the learning curve and what each layer contributes."""

import functools
import shlex
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fixjax.catalog.levels import CENTER_BIAS
from fixjax.report import verdicts
from fixjax.report.labels import SIGNIFICANT, shortened
from fixjax.report.methods import Methods
from fixjax.report.page import Figures
from fixjax.report.pages import EvaluationReport
from fixjax.report.style import COLOURS, LINE, MUTED, add_legend, new_figure, styled
from fixjax.saliency.fitted import FOLDS
from fixjax.studies.fit import BEFORE, FITTED, Fit


def verdict(tests: pd.DataFrame) -> str:
    """Says whether fitting helped, by the information gain over the start or, without one, over the centre bias."""
    has_start = BEFORE in set(tests["second"])
    test = verdicts.difference(tests, FITTED, BEFORE if has_start else CENTER_BIAS, "info_gain")
    is_significant = test["p_value"] < SIGNIFICANT
    if is_significant and test["difference"] > 0:
        outcome = "helped"
    elif has_start:
        outcome = "made things worse" if is_significant else "made no clear difference"
    else:  # random weights were not scored, so nothing is known about the change from them
        outcome = "gave a model below the baseline" if is_significant else "gave no clear gain on the baseline"
    rival = "the readout before fitting" if has_start else "the centre bias"
    return (
        f"Fitting {outcome}, by the bits a fixation gained over {rival} on held-out images ({verdicts.evidence(test)})."
    )


@styled()
def _curve_figure(curve: np.ndarray) -> Figure:
    (figure, (axes,)), epochs = new_figure(1.9), np.arange(len(curve)) + 1
    (training,) = axes.plot(epochs, curve[:, 0], color=MUTED, linestyle="--")
    (held_out,) = axes.plot(epochs, curve[:, 1], color=COLOURS[0])
    axes.set(ylabel="bits over uniform", xlabel="epoch")
    axes.grid(axis="y")
    add_legend(figure, {"training": training, "held out": held_out})
    return figure


@styled()
def _layers_figure(layers: pd.Series) -> Figure:
    figure, (axes,) = new_figure(LINE * len(layers) + 0.5)
    axes.barh([shortened(name) for name in layers.index], layers, color=COLOURS[0])
    axes.set(xlabel="bits lost without it", ylim=(len(layers) - 0.4, -0.6))
    axes.locator_params(axis="x", nbins=3)
    axes.grid(axis="x")
    return figure


class FitReport(EvaluationReport):
    template = "fit.html"
    study: Fit

    @functools.cached_property
    def verdict(self) -> verdicts.Verdict:
        study, summary = self.study, self.study.summary
        fitted = summary[summary["source"] != BEFORE]  # the first sentence has settled that contest
        evaluated = verdicts.evaluation_verdict(study.scores, fitted, study.tests, study.densities, study.sequences)
        return evaluated._replace(sentences=[verdict(study.tests), *evaluated.sentences])

    def methods(self) -> Methods:
        study, methods = self.study, super().methods()
        methods.sentences.append(
            f"The readout was fitted here by {FOLDS}-fold cross-validation, from "
            f"{'an earlier fit' if study.start else 'random weights'}, with Muon for {study.recipe.epochs} epochs at "
            f"a peak rate of {study.recipe.rate:.2g}. "
            "The loss was the fixations' negative log-likelihood, and the scores are from features stored in 8 bits."
        )
        return methods

    def figures(self) -> Figures:
        return super().figures() | {
            "curve": lambda: _curve_figure(self.study.curve),
            "layers": lambda: _layers_figure(self.study.layers()),
        }

    def contents(self) -> dict[str, Any]:
        folder = self.study.run.ledger.folder.resolve().name
        return super().contents() | {"tuned": bool(self.study.start), "folder": shlex.quote(folder)}
