"""A new backbone, model or metric is its code and one row, as docs/contributing.md says."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from fixjax import metrics
from fixjax.backbones import Backbone
from fixjax.backbones.keymaps import KeyMap
from fixjax.backbones.layers import Conv, relu
from fixjax.catalog.backbones import BACKBONES
from fixjax.catalog.metrics import METRICS, Metric, Takes
from fixjax.catalog.models import MODELS, Model
from fixjax.catalog.predictor import on_host
from fixjax.citations import Citation

CITATION = Citation("Nobody, A.", 2000, "A made-up paper", "A made-up meeting")


@pytest.fixture(autouse=True)
def _no_kept_programs(monkeypatch):
    monkeypatch.setattr("fixjax.LOADED_AT", 0)


class Edges(Backbone):
    taps = ("only",)

    def __init__(self):
        self.filters = Conv(3, 32, 3)

    def blocks(self, x):
        yield relu(self.filters(x))


def assert_known(fixjax, name, source, metric):
    assert name in fixjax("list")[1]
    assert "A made-up paper" in Path("out/report.html").read_text("utf-8")
    mean = pd.read_csv("out/summary.csv").set_index(["source", "metric"])["mean"][source, metric]
    assert np.isfinite(mean)
    return mean


def test_a_backbone(fixjax, monkeypatch):
    row = {"name": "edges", "architecture": Edges, "keys": KeyMap([("^conv$", "filters")]), "citation": CITATION}
    monkeypatch.setitem(BACKBONES, "edges", dataclasses.replace(BACKBONES["resnet50"], **row))
    safetensors.numpy.save_file({"conv.weight": np.random.default_rng(0).normal(size=(32, 3, 3, 3))}, "w.safetensors")
    assert fixjax("compare DATA --sources=edges --weights=edges=w.safetensors --out=out")[0] == 0
    assert assert_known(fixjax, "edges", "edges/only", "auc_reference_in_source") > 0.7


def test_a_model_and_a_metric(fixjax, monkeypatch):
    monkeypatch.setitem(MODELS, "colour", Model("colour", on_host(lambda rgb: rgb.std(-1, dtype="f4")), CITATION))
    miss = Metric("Miss", "1 − AUC", lambda *both: 1 - metrics.auc(*both), Takes.FIXATIONS, lower_is_better=True)
    monkeypatch.setitem(METRICS, "miss", miss)
    status, printed, _ = fixjax("evaluate DATA --models=colour --out=out")
    assert (status, "miss" in printed) == (0, True)
    assert assert_known(fixjax, "colour", "colour", "miss") < 0.1
