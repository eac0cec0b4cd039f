"""Score smooth, 8-bit, binary and log-density maps with fixjax and with pysaliency, picture by picture.

usage: python -m experiments.pysaliency_check --dataset=mit1003 --first=0 --every=20 --out=DIR
       python -m experiments.pysaliency_check --out=DIR

Without data it makes up a small study, whose pysaliency.csv the tests keep. Expect no difference over 0.003, or else
exit status 1. Where fixjax departs from the benchmark, in a density's maps for SIM and the shuffled AUC, pysaliency is
given fixjax's choice of map. It needs the `peers` extra.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import scipy.special
from absl.flags import FlagValues
from PIL import Image

import fixjax
from experiments.peers import mit_benchmark
from fixjax.cli import data_flags, options, run_command
from fixjax.data import Dataset, Picture
from fixjax.studies.levels import Levels

TOLERANCE = 0.003
KINDS = ("smooth", "signed", "8-bit", "binary", "log-density", "peaked log-density")


def define(flags: FlagValues) -> None:
    options.define_out(flags)
    data_flags.define_data(flags)


def made_up_study(folder: Path) -> Dataset:
    """Six pictures of two shapes, whose viewers look at two spots, also at the border and twice on one pixel."""
    draw, rows = np.random.RandomState(0), []  # the generator whose numbers never change
    (folder / "pictures").mkdir(parents=True)
    for number in range(6):
        extent = np.array([(240, 170), (150, 250)][number % 2])
        Image.fromarray(draw.randint(256, size=extent[::-1]).astype(np.uint8)).save(folder / f"pictures/p{number}.png")
        xy = (draw.uniform(0.05, 0.8, (2, 2))[draw.randint(2, size=30)] + draw.normal(0, 0.06, (30, 2))).clip(0, 0.999)
        rows += [(f"p{number}", index % 5, *point) for index, point in enumerate(np.r_[xy, xy[:4]] * extent)]
    pd.DataFrame(rows, columns=["image", "viewer", "x", "y"]).to_csv(folder / "fixations.csv", index=False)
    return fixjax.load_images(folder / "pictures", folder / "fixations.csv", sigma=8)


def made_up_maps(picture: Picture) -> dict[str, np.ndarray]:
    """Returns a map of each of the `KINDS`, from a guess that knows one fixation in four."""
    rows, columns = np.indices(picture.size)
    squared = np.min([(columns - x) ** 2 + (rows - y) ** 2 for x, y in picture.fixations[::4].astype(float)], axis=0)
    spread = squared / (0.05 * max(picture.size)) ** 2
    smooth = 0.2 + 0.1 * np.sin(columns / 17) * np.cos(rows / 23) + np.exp(-spread / 2)
    levels = np.round(3 + 252 * (smooth - smooth.min()) / np.ptp(smooth)).astype(np.uint8)
    logs = [values - scipy.special.logsumexp(values) for values in (3 * np.log(smooth), -4 * spread)]
    return dict(zip(KINDS, [smooth, smooth - 0.5, levels, 255 * (levels > 128).astype(np.uint8), *logs], strict=True))


def fixjax_scores(data: Dataset, folder: Path) -> pd.Series:
    """Saves the maps as their makers would, and scores the files."""
    for picture in data.pictures:
        for kind, values in made_up_maps(picture).items():
            (folder / kind).mkdir(parents=True, exist_ok=True)
            if values.dtype == np.uint8:
                Image.fromarray(values).save(folder / kind / f"{picture.name}.png")
            else:
                np.save(folder / kind / f"{picture.name}.npy", values)
    scores = fixjax.evaluate(data, [], maps={kind: folder / kind for kind in KINDS})
    return scores.set_index(["image", "source", "metric"])["value"]


def _pysaliency_rows(data: Dataset) -> Iterator[tuple[str, str, str, float]]:
    scorer, levels = mit_benchmark.scorer(data), Levels(data.all_pictures)
    for picture in data.pictures:
        score, center_bias = scorer(picture), cv2.resize(levels.center_bias(picture), picture.size[::-1])
        for kind, values in made_up_maps(picture).items():
            scores = zip(mit_benchmark.NAMES, score(values, center_bias if "log" in kind else None), strict=True)
            yield from ((picture.name, kind, metric, float(value)) for metric, value in scores)


def run(flags: FlagValues, arguments: list[str]) -> int:
    out = options.path(flags.out)
    with tempfile.TemporaryDirectory() as scratch, np.errstate(divide="ignore"):  # pysaliency takes log(0)
        data = data_flags.load_data(flags) if flags.dataset or flags.images else made_up_study(Path(scratch))
        ours = fixjax_scores(data, Path(scratch))
        theirs = pd.DataFrame(_pysaliency_rows(data), columns=["image", "source", "metric", "value"])
    out.mkdir(parents=True, exist_ok=True)
    theirs.to_csv(out / "pysaliency.csv", index=False, float_format="%.6f")
    expected = theirs.set_index(ours.index.names)["value"]
    worst = (ours[expected.index] - expected).abs().groupby(["source", "metric"], sort=False).max(skipna=False)
    print(f"The greatest difference on any of {len(data.pictures)} pictures:")
    print(worst.unstack().to_markdown(floatfmt=".0e"))
    return int(not (worst < TOLERANCE).all())


if __name__ == "__main__":
    sys.exit(run_command(sys.modules[__name__], sys.argv[1:]))
