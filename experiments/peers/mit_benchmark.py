"""The MIT/Tübingen benchmark's scores, by its own program, pysaliency."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from experiments.peers.scores import EPSILON
from fixjax.data import Dataset, Picture

NAMES = ("auc", "auc_shuffled", "nss", "log_likelihood", "cc", "sim", "kl")


Score = Callable[..., list[float]]
"""Gives the scores of a map in the order of `NAMES`, or of a log-density if it is also given the centre bias."""


def scorer(data: Dataset) -> Callable[[Picture], Score]:
    vars(np).setdefault("trapz", np.trapezoid)  # pysaliency 0.2.22 still calls it
    import pysaliency
    from pysaliency import metrics

    class Given(pysaliency.SaliencyMapModel):
        def __init__(self, values: np.ndarray) -> None:
            super().__init__(caching=False)
            self.values = values.astype(float)

        def _saliency_map(self, stimulus: Any) -> np.ndarray:
            return self.values

    everyone = data.all_pictures
    # Only their sizes matter, but pysaliency tells pictures apart by their pixels.
    stimuli = pysaliency.Stimuli([np.broadcast_to(np.uint16(index), one.size) for index, one in enumerate(everyone)])
    owners = np.repeat(np.arange(len(everyone)), [len(one.fixations) for one in everyone])
    x, y = np.concatenate([one.fixations for one in everyone], dtype=float).T
    fixations = pysaliency.Fixations.create_without_history(x, y, owners)
    shuffled = pysaliency.saliency_map_models.FullShuffledNonfixationProvider(stimuli, fixations)

    def on_one_picture(xs: np.ndarray, ys: np.ndarray) -> Any:
        return pysaliency.Fixations.create_without_history(xs, ys, np.zeros(len(xs), int))

    def of_picture(picture: Picture) -> Score:
        stimulus = pysaliency.Stimuli([stimuli.stimuli[index := everyone.index(picture)]])
        own, others = on_one_picture(*picture.fixations.T), on_one_picture(*shuffled.nonfixations_for_image(index))
        truth: Any = pysaliency.FixationMap(stimulus, own, kernel_size=picture.blur)
        if picture.fixation_map:
            truth = Given(np.asarray(Image.open(picture.fixation_map)))

        def score(values: np.ndarray, center_bias: np.ndarray | None = None) -> list[float]:
            itself = ranked = blurred = relative = Given(values)
            if center_bias is not None:
                itself, relative = Given(np.exp(values)), Given(values - np.log(center_bias))
                blurred = pysaliency.BluringSaliencyMapModel(itself, picture.blur, mode="constant")
            p = metrics.convert_saliency_map_to_density(itself.values.copy())
            return [
                ranked.AUC(stimulus, own),
                relative.AUC(stimulus, own, nonfixations=others),
                itself.NSS(stimulus, own),
                np.log2((EPSILON + p[own.y_int, own.x_int]) * p.size).mean(),
                blurred.CC(stimulus, truth),
                blurred.SIM(stimulus, truth),
                metrics.MIT_KLDiv(*(one.saliency_map(stimulus[0]) for one in (blurred, truth))),
            ]

        return score

    return of_picture
