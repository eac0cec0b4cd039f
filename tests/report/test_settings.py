"""The effective settings in "What was run" and `run.json`, and the origin of sigma in the Methods."""

import json
import platform

import cv2
import jax
import numpy as np
import pandas as pd
import pytest
import scipy.io
from bs4 import BeautifulSoup

import fixjax
from fixjax.catalog.models import find_models
from fixjax.cli import main
from fixjax.engine.run import Run
from fixjax.report.methods import describe_sigma
from fixjax.report.settings import get_deepfeat_settings, get_effective_settings
from fixjax.studies.evaluate import Evaluation


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Returns a directory of two 128 × 96 images, and a table of six viewers' fixations in two groups."""
    directory, generator = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    (directory / "images").mkdir()
    for name in "ab":
        cv2.imwrite(directory / f"images/{name}.png", generator.integers(256, size=(96, 128, 3), dtype=np.uint8))
    levels = {"image": ["a", "b"], "viewer": range(6), "onset": [0, 300, 600]}
    table = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    x, y = generator.uniform(10, 80, (2, len(table)))
    table = table.assign(x=x, y=y, duration=200, group=np.where(table["viewer"] < 3, "old", "young"))
    table.to_csv(directory / "fixations.csv", index=False)
    return directory / "images", directory / "fixations.csv"


def read_record(output_directory):
    return json.loads((output_directory / "run.json").read_text("utf-8"))


def test_settings_match_between_command_and_library(inputs, tmp_path):
    images, fixations = inputs
    flags = ["--first=2", "--where=viewer!=0", "--window=0-200", "--max_side=4000", "--models=", "--every=2"]
    assert main(["evaluate", f"--images={images}", f"--fixations={fixations}", *flags, f"--out={tmp_path}"]) == 0
    expected = {
        "images": str(images),
        "fixations": str(fixations),
        "first": 2,
        "sigma": "estimated",
        "where": ["viewer!=0"],
        "window": ["0-200"],
        "every": 2,
        "seed": 0,
    }
    record = read_record(tmp_path)
    assert (record["settings"], record["options"]["alpha"]) == (expected, 0.5)

    data = fixjax.load_images(images, fixations, first=2, max_side=4000).where("viewer!=0").window(0, 200).every(2)
    fixjax.evaluate(data, [], out=tmp_path, report=True, progress=False)
    assert read_record(tmp_path)["settings"] == expected

    page = BeautifulSoup((tmp_path / "report.html").read_text("utf-8"), "html.parser")
    assert [term.get_text() for term in page.select("#run dt")] == ["command", "software", *expected, "inputs"]
    versions = {"python": platform.python_version(), "jax": jax.__version__, "opencv": cv2.__version__}
    assert record["fixjax"] == fixjax.__version__
    assert versions.items() <= record["versions"].items()
    assert "Python {python}, JAX {jax}, OpenCV {opencv}".format(**versions) in page.select_one("#run").get_text()


def test_gaze_settings_list_group_options_and_no_unused_model(inputs, tmp_path):
    data = fixjax.load_images(*inputs, sigma=5).filter(fixations=lambda table: table["onset"] > 0, reason="at onset 0")
    fixjax.gaze(data, by="group", permutations=100, out=tmp_path, report=True, progress=False)
    assert read_record(tmp_path)["settings"] == {
        "images": str(inputs[0]),
        "fixations": str(inputs[1]),
        "first": 0,
        "sigma": 5,
        "filter": ["at onset 0"],
        "by": "group",
        "design": "between",
        "permutations": 100,
        "seed": 0,
    }


def test_effective_settings_include_applied_max_side_and_numpy_values(inputs):
    data = fixjax.load_images(*inputs, first=np.int64(2), max_side=64)
    settings = get_effective_settings(Evaluation(Run(), data, find_models("bms"), seed=3), {"alpha": 0.5})
    assert list(settings.items())[2:] == [
        ("first", 2),
        ("sigma", "estimated"),
        ("max_side", 64),
        ("models", ["bms"]),
        ("seed", 3),
    ]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["bms", "deepfeat/mine"], {}),
        (["deepfeat/bu"], {"backbone": "resnet50", "resolution": 448}),
        (["deepfeat/ncb"], {"backbone": "resnet50", "resolution": 448, "alpha": 0.25, "ten_crop": False}),
        (["deepfeat"], {"backbone": "resnet50", "resolution": 448, "alpha": 0.25, "beta": 0.5, "ten_crop": False}),
    ],
)
def test_deepfeat_settings_are_those_that_the_maps_depend_on(names, expected):
    assert get_deepfeat_settings(names, {"alpha": 0.25}) == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"sigma": 35}, "σ = 35 pixels, a value that we chose"),
        ({"sigma": 35, "max_side": 64}, "σ = 35 pixels before shrinking, a value that we chose"),
        ({}, "σ = 3 pixels, estimated from each image's size"),
        ({"screen": (160, 120)}, "σ = 3 pixels, estimated from the screen's size"),
    ],
)
def test_describe_sigma_gives_value_and_origin(inputs, arguments, expected):
    assert describe_sigma(fixjax.load_images(inputs[0], **arguments)).startswith(expected)


def test_mit1003_defaults_are_recorded_and_not_called_a_degree(tmp_path):
    (tmp_path / "ALLSTIMULI").mkdir()
    cv2.imwrite(tmp_path / "ALLSTIMULI/a.jpeg", np.zeros((96, 128, 3), np.uint8))
    viewer = {"fix_x": np.arange(10.0, 18), "fix_y": np.arange(10.0, 18)}
    entry = {"img": "a.jpeg", "subjects": np.array([viewer, viewer], object)}
    scipy.io.savemat(tmp_path / "fixations.mat", {"fixations": np.array([entry], object)})
    data = fixjax.load_dataset("mit1003", tmp_path)
    assert data.settings == {"dataset": "mit1003", "data_dir": str(tmp_path), "first": 5, "sigma": 24}
    assert describe_sigma(data) == "σ = 24 pixels, the MIT/Tübingen benchmark's value for this data set"
    assert describe_sigma(fixjax.load_dataset("mit1003", tmp_path, sigma=35)) == "σ = 35 pixels, a value that we chose"
