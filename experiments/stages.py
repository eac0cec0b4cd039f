"""One side of one stage of the benchmark, in a process of its own.

    python -m experiments.stages SIDE STAGE DATA_DIR PICTURES RESULT.npz WEIGHTS_DIR

A stage is a function from a picture to an array. Both sides work on one picture on each core.
"""

import collections
import functools
import itertools
import sys
import time
import timeit
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from experiments.peers import scores
from experiments.peers.checkpoints import random_weights
from experiments.peers.threads import on_every_core, single_threaded
from fixjax.cli.process import tune_process
from fixjax.data import Dataset, Picture, load_dataset
from fixjax.engine.buckets import bucket
from fixjax.machine import core_count

Stage = Callable[[Picture], Any]
_LEAST_SECONDS, _LEAST_PASSES = 1.5, 2
_PAIRED_SOURCES = 50


@functools.cache
def _point_sets(picture: Picture, count: int) -> list[np.ndarray]:
    """The fixations, then stand-ins for sources: a few hundred points scattered about them."""
    draw, extent = np.random.default_rng(0), np.array(picture.size[::-1])
    scattered = (draw.choice(picture.fixations, 500) + draw.normal(0, 40 + n, (500, 2)) for n in range(count - 1))
    return [picture.fixations, *(np.unique(np.abs(xy).astype(int) % extent, axis=0) + 0.5 for xy in scattered)]


@functools.cache
def _scored_map(picture: Picture) -> tuple[np.ndarray, np.ndarray]:
    """A stand-in for a model's map, and the fixation map."""
    guess = scores.center(picture.size) * (1 + picture.read().mean(-1))
    return guess.astype(np.float32), scores.fixation_map(picture.fixations, picture.size).astype(np.float32)


def _stacked(sets: dict[str, np.ndarray]) -> np.ndarray:
    return np.concatenate([np.c_[np.full(len(xy), number), xy] for number, (_, xy) in enumerate(sorted(sets.items()))])


def _ours(stage: str, data: Dataset, weights: Mapping[str, Path]) -> Stage:
    from fixjax.catalog.backbones import Networks
    from fixjax.catalog.models import find_models
    from fixjax.catalog.predictor import Kind
    from fixjax.catalog.predictors import Settings
    from fixjax.catalog.sources import find_sources
    from fixjax.engine.batch import Batch
    from fixjax.studies import compare, scoring
    from fixjax.studies.negatives import Negatives

    def batch(picture: Picture) -> Batch:
        return Batch([picture], bucket(picture.size), 1)

    def all_pairs(picture: Picture, count: int) -> np.ndarray:
        profiles = [compare.profile_batch(batch(picture), [xy])[0] for xy in _point_sets(picture, count)]
        return compare.score_batch(batch(picture), profiles, list(itertools.combinations(range(count), 2)))[:, 0]

    if stage in ("density", "pairs"):
        return functools.partial(all_pairs, count=2 if stage == "density" else _PAIRED_SOURCES)
    if stage == "scores":
        negatives = Negatives(data.all_pictures)

        def score(picture: Picture) -> np.ndarray:
            one, (guess, truth) = batch(picture), _scored_map(picture)
            others, xy = negatives.of(one), one.stack_points([picture.fixations])
            known = scoring.Truth(xy, scoring.measured(one.stack_maps([truth]), one.sizes), others)
            views = scoring.best_views(one, one.stack_maps([guess]), [Kind.MAP], known.fixation_map.values)
            return np.asarray(scoring.score_batch(views, known, names=scores.NAMES))[0, : len(scores.NAMES)]

        return score
    networks = Networks(weights, bfloat16=stage == "bfloat16")
    if stage in ("deepfeat", "readout"):
        model = find_models(stage, Settings(networks))[stage]
        predict = model.prepare()
        return lambda one: np.asarray(predict(batch(one))[model.output].values)[0, : one.size[0], : one.size[1]]
    detector = find_sources("resnet50" if stage == "bfloat16" else stage, networks)[0].detector
    assert detector
    detect = detector.prepare(detector.outputs)
    return lambda picture: _stacked({name: found[0] for name, found in detect(batch(picture)).items()})


def _theirs(stage: str, data: Dataset, weights: Mapping[str, Path]) -> Stage:
    from experiments.peers import densities

    def all_pairs(picture: Picture, count: int) -> list[list[float]]:
        ranked = [densities.ranked_density(xy, picture.size) for xy in _point_sets(picture, count)]
        return [densities.similarities(*pair) for pair in itertools.combinations(ranked, 2)]

    if stage in ("density", "pairs"):
        return functools.partial(all_pairs, count=2 if stage == "density" else _PAIRED_SOURCES)
    if stage == "scores":
        others = scores.other_fixations(data)
        return lambda one: scores.all_scores(_scored_map(one)[0], one.fixations, _scored_map(one)[1], others(one))

    from experiments.peers import detectors, networks
    from fixjax.opencv import sift

    if stage == "deepfeat":
        predict = networks.deepfeat(networks.load("resnet50", weights))
        return lambda picture: predict(picture.read())[stage].numpy(force=True)
    handcrafted = {"sift": sift, "harris": detectors.harris, "surf": detectors.surf}
    if stage == "vgg16/fixations":
        handcrafted[stage] = functools.partial(detectors.cnn_fixations, networks.load("vgg16", weights).model)
    if stage in handcrafted:
        return lambda picture: _stacked({"": handcrafted[stage](picture.read())})
    respond = networks.max_response(networks.load(stage, weights))
    return lambda picture: _stacked(respond(picture.read()))


def _peak_rate() -> float:
    """Measures the operations a second of float32 matrix products, one on each core."""
    import jax

    square, product = jax.numpy.ones((1536, 1536)), jax.jit(lambda x: jax.numpy.matmul(x, x, precision="highest"))
    cores = range(core_count())
    seconds = timeit.repeat(
        lambda: on_every_core(lambda _: product(square).block_until_ready(), cores), number=1, repeat=12
    )
    return len(cores) * 2 * len(square) ** 3 / min(seconds)


def _share_of_peak(stage: str, weights: Mapping[str, Path], pictures: list[Picture], seconds: float) -> float:
    """Counts the operations of a backbone's convolutions done directly, so Winograd's savings can take it past 1."""
    import jax

    from fixjax.catalog.backbones import BACKBONES, load_backbone
    from fixjax.ops.compiling import on_cpu

    if stage not in BACKBONES or not on_cpu():  # only there does JAX count operations without compiling
        return np.nan
    net, image = load_backbone(stage, weights=weights.get(stage)), np.zeros((*pictures[0].size, 3), np.uint8)
    taps = jax.jit(lambda net, image: [tap.values for tap in net(image).taps.values()])
    operations = taps.trace(net, image).lower(lowering_platforms=("tpu",)).cost_analysis()["flops"]
    pixels = sum(picture.size[0] * picture.size[1] for picture in pictures)
    return operations * pixels / image[..., 0].size / seconds / _peak_rate()


def main(side: str, stage: str, data_dir: str, count: str, result: str, weights_dir: str) -> None:
    weights = random_weights(weights_dir)
    data = load_dataset("mit1003", data_dir)
    commonest, _ = collections.Counter(bucket(picture.size) for picture in data.pictures).most_common(1)[0]
    alike = [picture for picture in data.pictures if bucket(picture.size) == commonest]
    pictures = alike[:: len(alike) // int(count)][: int(count)]
    if side == "fixjax":
        tune_process()
        function = _ours(stage, data, weights)
    else:
        function = _theirs(stage, data, weights)
        single_threaded()

    passes: list[float] = []
    while len(passes) <= _LEAST_PASSES or sum(passes[1:]) < _LEAST_SECONDS:
        start = time.perf_counter()
        outputs = on_every_core(function, pictures)
        passes.append(time.perf_counter() - start)
    share = _share_of_peak(stage, weights, pictures, min(passes[1:])) if side == "fixjax" else np.nan
    np.savez(result, *outputs, cold=passes[0], warm=min(passes[1:]), share=share)


if __name__ == "__main__":
    main(*sys.argv[1:])
