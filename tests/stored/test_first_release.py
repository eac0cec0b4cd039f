"""What release 0.1.0 wrote gives the same answers."""

import contextlib
import dataclasses
import hashlib
import json
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import fixjax
from fixjax import opencv
from fixjax.catalog.models import MODELS
from fixjax.catalog.predictor import on_host
from fixjax.cli import main
from fixjax.engine.store import Result, Store
from fixjax.files import file_digest


@pytest.fixture(autouse=True)
def inside(first_release, monkeypatch, real_weights):
    real_weights("resnet50")
    monkeypatch.chdir(first_release)


def test_compare_recomputes_its_output_directory_to_the_same_scores(monkeypatch):
    def read_scores():
        return pd.read_csv("compare/scores.csv", index_col=[0, 1, 2, 3])["value"]

    expected = read_scores()
    monkeypatch.setattr(opencv, "sift", mock.Mock(wraps=opencv.sift))
    flags = ["--images=pictures", "--fixations=fixations.csv", "--sources=sift,harris,resnet50/C1", "--out=compare"]
    assert main(["compare", *flags]) == 0
    assert opencv.sift.call_count == 3
    np.testing.assert_allclose(read_scores()[expected.index], expected, atol=1e-3)


def test_saliency_replaces_its_map_when_the_model_has_changed(monkeypatch):
    changed_map = np.ones_like(np.load("maps/p0.npy"))
    changed_model = dataclasses.replace(MODELS["bms"], build=on_host(lambda image: changed_map))
    monkeypatch.setitem(MODELS, "bms", changed_model)
    # The receipt holds the modification time in nanoseconds, which the archive rounds.
    stat = Path("maps/p0.npy").stat()
    parts = ["file", file_digest(Path("pictures/p0.png")), "bms", None, "p0.npy", [stat.st_size, stat.st_mtime_ns]]
    with contextlib.closing(Store(Path("maps"))) as store:
        store.add([(hashlib.blake2b(json.dumps([1, parts]).encode(), digest_size=16).digest(), Result(np.empty(0)))])
    assert main(["saliency", "pictures/p0.png", "--model=bms", "--out=maps"]) == 0
    np.testing.assert_array_equal(np.load("maps/p0.npy"), changed_map)


def test_its_maps_are_known_for_their_models():
    before = np.load("maps/p0.npy")
    assert main(["saliency", "pictures/p0.png", "--model=gbvs", "--out=maps"]) == 1
    assert main(["saliency", "pictures/p0.png", "--model=bms", "--out=maps"]) == 0
    np.testing.assert_allclose(np.load("maps/p0.npy"), before, atol=1e-5)


def test_a_fit_predicts_a_picture_that_it_held_out_and_a_new_one():
    model = fixjax.load_readout("fit")
    found = [fixjax.saliency.readout(model, fixjax.read_image(f"pictures/p{n}.png"))[::4, ::4] for n in (0, 1)]
    np.testing.assert_allclose(found, np.load("densities.npy"), rtol=1e-3)
