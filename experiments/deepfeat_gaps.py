"""Score variants of the models whose CC is far from that in DeepFeat's Table II, to see what could account for it.

usage: python -m experiments.deepfeat_gaps --dataset=mit1003 [--every=N] --out=DIR
"""

import sys
from collections.abc import Callable

import numpy as np
from absl.flags import FlagValues

from experiments import fits
from experiments.deepfeat import METRICS
from experiments.tables import means, write_table
from fixjax.catalog.predictor import on_host
from fixjax.classical import covsal, rare
from fixjax.classical.covsal import smoothed, unblurred
from fixjax.classical.planes import BILINEAR, fade, resize, rgb_planes, unit_range
from fixjax.cli import data_flags, options, run_command
from fixjax.engine.run import Run
from fixjax.studies.evaluate import Evaluation

define = fits.define


def _with_noise(noise: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda image: unit_range(smoothed(unblurred(rgb_planes(image), noise), *image.shape[:2]))


VARIANTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "covsal": covsal,
    "covsal/8_bits": lambda image: np.rint(255 * covsal(image)),
    "covsal/unblurred": lambda image: unit_range(resize(unblurred(rgb_planes(image)), image.shape[:2], BILINEAR)),
    "covsal/noise_0.5": _with_noise(0.5),
    "covsal/noise_0.1": _with_noise(0.1),
    "rare": rare,
    "rare/faded": lambda image: fade(rare(image), max(image.shape[:2]) // 10),
}


def run(flags: FlagValues, arguments: list[str]) -> int:
    models = {name: on_host(model)(None) for name, model in VARIANTS.items()}
    with (study := Evaluation(Run(flags.out), data_flags.load_data(flags), models, seed=0)).finished():
        table = means(study.summary, METRICS).loc[list(models)]
    write_table(table, "Variants of DeepFeat's rivals", options.path(flags.out) / "gaps")
    return 0


if __name__ == "__main__":
    sys.exit(run_command(sys.modules[__name__], sys.argv[1:]))
