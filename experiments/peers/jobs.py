"""The peer's `saliency`, `evaluate` and `compare`.

    python -m experiments.peers.jobs JOB INPUT EVERY OUT WEIGHTS_DIR [SOURCES, MODEL or MAPS]

They do the same work as fixjax's, less the report and the stored results, one picture on each core. The exception is
`maps`, which is pysaliency as it comes: on one core, and without the other viewers and the split half.
"""

import csv
import functools
import itertools
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from experiments.peers import mit_benchmark, scores
from experiments.peers.checkpoints import random_weights
from experiments.peers.threads import on_every_core, single_threaded
from fixjax import opencv
from fixjax.data import Dataset, Picture, load_dataset, read_image
from fixjax.machine import keep_freed_memory
from fixjax.studies.levels import GRID, Levels, blurred, cells, fixation_map

Row = tuple[str, str, list[float]]


def _halves(picture: Picture) -> tuple[np.ndarray, np.ndarray]:
    return picture.fixations[picture.viewers % 2 == 1], picture.fixations[picture.viewers % 2 == 0]


def _other_viewers(levels: Levels, picture: Picture, others: np.ndarray) -> list[float]:
    center_bias, xy, rows = levels.center_bias(picture), cells(picture)[::-1].T, []
    on_grid, audience = (others * GRID / picture.size[::-1]).astype(int), levels.audience(picture)
    for viewer in np.unique(picture.viewers):
        own = picture.viewers == viewer
        rest = np.maximum(audience.total - audience.down[xy[own, 1]].T @ audience.across[xy[own, 0]], 0)
        values = audience.kernel.mixed(rest / rest.mean(), center_bias)
        rows += [scores.of_fixations(values, values / center_bias, xy[own], on_grid, np.sort(values, None))] * own.sum()
    return np.mean(rows, axis=0).tolist()


def evaluate(data: Dataset, weights: Mapping[str, Path]) -> Callable[[Picture], Iterator[Row]]:
    """The levels' fits are fixjax's, which are NumPy and OpenCV already."""
    from experiments.peers import networks

    predict, others_of = networks.deepfeat(networks.load("resnet50", weights)), scores.other_fixations(data)
    levels = Levels(data.all_pictures)

    def score(picture: Picture) -> Iterator[Row]:
        truth, others = np.asarray(Image.open(str(picture.fixation_map))), others_of(picture)
        baselines = {"center": scores.center(picture.size), "random": np.random.default_rng(0).random(picture.size)}
        maps = {name: values.numpy(force=True) for name, values in predict(picture.read()).items()}
        for name, values in (maps | baselines).items():
            yield name, "human", scores.all_scores(values, picture.fixations, truth, others)
        grid = levels.center_bias(picture)
        center_bias, smooth = (cv2.resize(one, picture.size[::-1]) for one in (grid, blurred(picture, grid)))
        yield (
            "center_bias",
            "human",
            scores.all_scores(center_bias, picture.fixations, truth, others, (center_bias, smooth)),
        )
        half = levels.from_viewers(picture, known := picture.viewers % 2 == 1, grid)
        xy, rest = cells(picture)[::-1, ~known].T, fixation_map(picture, ~known)
        yield "split_half", "human", scores.all_scores(half, xy, rest, xy, (grid, blurred(picture, half)))
        yield "other_viewers", "human", _other_viewers(levels, picture, others)

    return score


def compare(data: Dataset, sources: list[str], weights: Mapping[str, Path]) -> Callable[[Picture], Iterator[Row]]:
    from experiments.peers import densities, detectors, networks

    handcrafted = {"sift": opencv.sift, "harris": detectors.harris}
    respond = {name: networks.max_response(networks.load(name, weights)) for name in sources if name not in handcrafted}

    def detect(name: str, image: np.ndarray) -> dict[str, np.ndarray]:
        if name in handcrafted:
            return {name: handcrafted[name](image)}
        taps = {f"{name}/{tap}": xy for tap, xy in respond[name](image).items()}
        return taps | {f"{name}/all": np.concatenate(list(taps.values()))}

    # One centre bias serves every picture, which spares the peer some of fixjax's work.
    central = Levels(data.all_pictures).center_bias(data.all_pictures[0]).cumsum(dtype=float)

    @functools.lru_cache(400)  # by draw, so that the threads share the work on a count
    def drawn_density(name: str, count: int, draw: int) -> densities.Ranked:
        xy = np.random.default_rng([count, draw]).random((count, 2))
        if name == "center_bias":
            xy = (
                np.transpose(np.divmod(np.searchsorted(central, xy[:, 0] * central[-1]), GRID))[:, ::-1] + xy[:, 1:]
            ) / GRID
        return densities.ranked_density(xy * 2**15, (2**15, 2**15))

    def score(picture: Picture) -> Iterator[Row]:
        image = picture.read()
        sets = {name: xy for source in sources for name, xy in detect(source, image).items()}
        ranked = {name: densities.ranked_density(densities.distinct(xy), picture.size) for name, xy in sets.items()}
        ranked["human"] = densities.ranked_density(picture.fixations, picture.size)
        for source, reference in itertools.combinations(ranked, 2):
            yield source, reference, densities.similarities(ranked[source], ranked[reference])
        for name in ("random", "center_bias"):
            draws = (drawn_density(name, len(picture.fixations), draw) for draw in np.random.permutation(100).tolist())
            yield name, "human", np.mean([densities.similarities(draw, ranked["human"]) for draw in draws], 0).tolist()
        halves = (densities.ranked_density(half, picture.size) for half in _halves(picture))
        yield "split_half", "human", densities.similarities(*halves)

    return score


def maps(data: Dataset, folder: Path) -> Callable[[Picture], Iterator[Row]]:
    scorer, levels = mit_benchmark.scorer(data), Levels(data.all_pictures)

    def score_all(picture: Picture) -> Iterator[Row]:
        score = scorer(picture)
        yield "own", "human", score(np.asarray(Image.open(folder / f"{picture.name}.png")))
        yield "center", "human", score(scores.center(picture.size))
        yield "random", "human", score(np.random.default_rng(0).random(picture.size))
        center_bias = cv2.resize(levels.center_bias(picture), picture.size[::-1]).astype(float)
        yield "center_bias", "human", score(np.log(center_bias), center_bias)

    return score_all


def saliency(model: str, weights: Mapping[str, Path]) -> Callable[[np.ndarray], Any]:
    if model == "readout":
        from experiments.peers.readout import readout

        return readout()
    from experiments.peers import networks

    predict = networks.deepfeat(networks.load("resnet50", weights))
    return lambda image: predict(image)[model]


def main(job: str, source: str, every: str, folder: str, weights_dir: str, choice: str = "") -> None:
    """Each job imports only the libraries that it needs, since that is timed too."""
    keep_freed_memory()
    out, weights = Path(folder), random_weights(weights_dir)
    out.mkdir(parents=True)
    if job == "saliency":
        predict, files = saliency(choice, weights), sorted(Path(source).iterdir())
        if len(files) > 1:
            single_threaded()
        on_every_core(lambda file: np.save(out / f"{file.stem}.npy", predict(read_image(file)).cpu()), files)
        return
    data = load_dataset("mit1003", source).every(int(every))
    pictures = sorted(data.pictures, key=lambda picture: len(picture.fixations))
    results: Iterable[Iterable[Row]]
    if job == "maps":
        warnings.simplefilter("ignore", RuntimeWarning)  # pysaliency takes log(0)
        results = map(maps(data, Path(choice)), pictures)
    else:
        score = evaluate(data, weights) if job == "evaluate" else compare(data, choice.split(","), weights)
        single_threaded()
        results = on_every_core(lambda one: list(score(one)), pictures)
    with (out / "scores.csv").open("w", newline="") as file:
        for picture, rows in zip(pictures, results, strict=True):
            csv.writer(file).writerows((picture.name, source, reference, *values) for source, reference, values in rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
