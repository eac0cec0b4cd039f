"""Fits the readout and the scanpath model to a data set, and scores them on pictures that they never saw."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd

from fixjax.catalog import readouts
from fixjax.catalog.backbones import Networks
from fixjax.catalog.models import SCANPATH
from fixjax.catalog.predictor import Kind
from fixjax.data import Dataset
from fixjax.engine.run import Run
from fixjax.errors import FixjaxError
from fixjax.fitting import heads, held_out, scanpaths
from fixjax.fitting.examples import Examples
from fixjax.fitting.folds import assign_folds
from fixjax.fitting.training import train
from fixjax.saliency.fitted import FOLDS, Known, Readout
from fixjax.saliency.head import Head
from fixjax.saliency.saccades import Saccades
from fixjax.studies.evaluate import Evaluation
from fixjax.weights.readouts import SHIPPED, StoredReadout, get_overwrite_error, warn_of_outdated_folds, write_readout

FITTED, BEFORE = "readout", "before fitting"
LARGE_STUDY = 500
"""From so many pictures on, a fit starts from scratch."""


def _starting_point(start: str | Path | None, backbone: str | None, pictures: int) -> StoredReadout | None:
    if start is None:
        start = "shipped" if pictures < LARGE_STUDY and not backbone else "scratch"
    if str(start).lower() == "scratch":
        return None
    earlier = readouts.stored(SHIPPED if str(start).lower() == "shipped" else start)
    if backbone and [backbone.lower()] != earlier.design.backbones:
        raise FixjaxError(f"{earlier} reads {' and '.join(earlier.design.backbones)}: leave out `backbone` or `start`")
    return earlier


def _require_enough(pictures: int) -> None:
    if pictures < FOLDS:
        raise FixjaxError(f"a fit needs at least {FOLDS} readable pictures with fixations, and there are {pictures}")


class Fit(Evaluation):
    """Trains the five folds, or as much of them as the run has not stored, writes them, and evaluates them."""

    command, tables = "fit", (*Evaluation.tables, "folds")

    def __init__(
        self, run: Run, data: Dataset, networks: Networks, *, backbone: str | None, start: str | Path | None, seed: int
    ) -> None:
        _require_enough(pictures := sum(len(picture.fixations) > 0 for picture in data.pictures))
        super().__init__(run, data, {}, seed=seed)
        self.start, self._out = _starting_point(start, backbone, pictures), run.ledger.folder
        if self.start and self.start.folder.resolve() == self._out.resolve():
            raise FixjaxError(f"{self.start} is an input and would be overwritten: choose another `out`")
        self._networks, self._backbone = networks, networks[backbone] if backbone else None

    def finish(self) -> None:
        if self.start:
            self.design = self.start.design
        else:
            self.design = readouts.design_on(self._backbone) if self._backbone else readouts.DEFAULT_DESIGN
        networks = self._networks.only(self.design.backbones)
        self._examples, nets = Examples(self.run, self.design, networks), {one.name: one.backbone() for one in networks}
        earlier = self.start.load(nets) if self.start else None
        warn_of_outdated_folds(self._out)
        # Folds are written last, so a fit that still has features or epochs to compute is not the one that wrote them.
        with self.run.store.adding_nothing(get_overwrite_error(self._out)):
            self._examples.extract(self.data)
            known = self._assign(earlier.known if earlier else None)
            write_readout(Readout(self.design, nets, *self._train(earlier), known), self._out)

        written = StoredReadout(self._out)
        models = {FITTED: held_out.predictor(written.load(nets), written.digest, self._examples, self._held_out)}
        if written.has_scanpaths:
            models[SCANPATH] = dataclasses.replace(models[FITTED], kind=Kind.SEQUENCE)
        if earlier and self.start:  # fold against fold: the mean of five would be ahead for that reason alone
            models[BEFORE] = held_out.predictor(earlier, self.start.digest, self._examples, self._held_out)
        self.models = models | self.models
        super().finish()

    def _assign(self, earlier: Known | None) -> Known:
        """A picture that the start was fitted on stays with the fold that has never seen it."""
        _require_enough(len({picture for picture, _ in self._examples.windows}))
        views = self._examples.signatures()
        before = earlier or Known(views[:0, 0], np.empty(0, np.int32))
        signatures = np.concatenate([before.signatures, views[:, 0, : before.signatures.shape[1]]])
        everyone = assign_folds(views, signatures, np.asarray(before.held_out))
        self._held_out = everyone[-len(views) :]
        if np.bincount(self._held_out).max() > 0.7 * len(views):
            raise FixjaxError(
                "most of the pictures are copies of one, so too few are left to learn from while it is held out"
            )
        return Known(signatures, everyone)

    def _train(self, earlier: Readout | None) -> tuple[Head, Saccades | None]:
        self._task = heads.task(self._examples, self._held_out)
        self.recipe = heads.from_a_fit(len(self._task.held_out)) if earlier else heads.FROM_SCRATCH
        initial = earlier.heads if earlier else heads.new_heads(self.design, self._task, self.seed)
        self._heads, curve = train(self.run, self._task, initial, self.recipe, self.seed)
        self.curve = curve / np.log(2)
        if not all(map(scanpaths.is_ordered, self._examples.pictures)):
            return self._heads, None
        windows = heads.held_out_windows(self._heads, self._examples, self._held_out)
        task = scanpaths.task(self._examples, windows, self._held_out)
        if earlier and earlier.saccades:
            start, recipe = earlier.saccades, scanpaths.from_a_fit(len(windows))
        else:
            start, recipe = heads.new_folds(Saccades, self.seed), scanpaths.FROM_SCRATCH
        return self._heads, train(self.run, task, start, recipe, self.seed)[0]

    @property
    def folds(self) -> pd.DataFrame:
        """`image, fold`: the fold that held out each picture."""
        names = [picture.name for picture in self._examples.pictures]
        return pd.DataFrame({"image": names, "fold": self._held_out}).sort_values("image")

    def layers(self) -> pd.Series:
        """Returns the bits that each layer contributes on held-out pictures."""
        names = [f"{layer.backbone}/{layer.name}" for layer in self.design.layers]
        return pd.Series(heads.contributions(self._heads, self.design, self._task), names)
