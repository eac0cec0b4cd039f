import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fixjax


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("salience", "unknown command"),
        ("compare DATA --sorces=sift --out=out", "Did you mean: sources"),
        ("compare DATA", "--out=DIR"),
        ("compare pictures --out=out", "unexpected argument"),
        ("compare --out=out", "--dataset=mit1003 or --images"),
        ("compare DATA --sources=resnet5 --out=out", "did you mean resnet50"),
        ("compare --images=pictures --sources=sift --out=out", "nothing to compare"),
        ("compare --images=nowhere --out=out", "nowhere"),
        ("compare DATA --screen=big --out=out", "1920x1080"),
        ("compare DATA --every=0 --out=out", "every"),
        ("compare --dataset=mit1003 --fixations=fixations.csv --out=out", "goes with --images"),
        ("compare DATA --sources=sift --out=fixations.csv", "fixations.csv"),
        ("compare DATA --weights=resnet50=absent.pth --out=out", "absent.pth"),
        ("compare DATA --weights=resnet50=fixations.csv --out=out", "does not hold weights"),
        ("evaluate --images=pictures --models=bms --out=out", "give --fixations"),
        ("evaluate DATA --models=deepgaze --out=out", "unknown model"),
        ("evaluate DATA --maps=pictures --out=out", "NAME=PATH"),
        ("evaluate DATA --maps=mine=nowhere --out=out", "no such folder"),
        ("evaluate DATA --maps=center=pictures --out=out", "built-in"),
        ("evaluate DATA --alpha=2 --out=out", "--alpha"),
        ("evaluate DATA --models=bms --readout=pictures --out=out", "name that model"),
        ("evaluate DATA --models=readout --readout=pictures --out=out", "a fit wrote"),
        ("saliency pictures --backbone=vgg16 --out=out", "name that model"),
        ("fit --images=pictures --out=out", "at least 5"),
        ("fit DATA --every=2 --out=out", "at least 5"),
        ("fit DATA --start=out --out=out", "is an input"),
        ("points --images=pictures --sources=human --out=out", "needs --fixations"),
        ("saliency --out=out", "name a picture"),
        ("saliency absent.jpg --out=out", "absent.jpg"),
        ("saliency fixations.csv --out=out", "fixations.csv"),
    ],
)
def test_bad_input_gets_one_clear_line(fixjax, line, cause):
    status, _, error = fixjax(line)
    assert status != 0
    assert len(error.splitlines()) == 1
    assert cause in error


def test_list_and_help_name_what_there_is(fixjax):
    assert all(name in fixjax("list")[1] for name in ("resnet50", "surf", "vgg16/fixations", "gbvs", "mit1003"))
    assert "--[no]pairs" in fixjax("compare --help")[1]
    assert "saliency" in fixjax("")[1]


def test_compare_writes_its_tables_and_report(fixjax, tmp_path):
    status, printed, _ = fixjax("compare DATA --sources=sift,harris --pairs --out=out")
    scores, summary = (pd.read_csv(tmp_path / "out" / name) for name in ("scores.csv", "summary.csv"))
    assert status == 0
    assert "100 read, 100 kept" in printed
    assert printed.index("with an AUC of") < printed.index(f"{summary['mean'][0]:.3f} ")
    assert list(scores) == ["image", "source", "reference", "metric", "value", "note"]
    assert list(summary) == ["source", "reference", "metric", "mean", "sem", "n", "p_value", "low", "high"]
    assert list(pd.read_csv(tmp_path / "out/tests.csv")) == [
        "first",
        "second",
        "metric",
        "difference",
        "low",
        "high",
        "p_value",
    ]
    assert (len(scores), len(summary)) == (5 * 6 * 5, 6 * 5)
    assert "harris" in (tmp_path / "out/report.html").read_text()
    record = json.loads((tmp_path / "out/run.json").read_text())
    assert (record["format_version"], record["options"]["pairs"], len(record["inputs"])) == (1, True, 6)


@pytest.mark.parametrize("length", [0, 200], ids=["no header", "cut short"])
@pytest.mark.parametrize("command", ["compare DATA --sources=sift", "evaluate DATA --models=bms"])
def test_one_broken_picture_is_reported_and_the_rest_finish(fixjax, tmp_path, command, length):
    broken = tmp_path / "pictures/p1.png"
    broken.write_bytes(broken.read_bytes()[:length])
    status, _, error = fixjax(f"{command} --out=out")
    assert status == 1
    assert ["p1.png" in line for line in error.splitlines()] == [True]
    assert set(pd.read_csv(tmp_path / "out/summary.csv")["n"]) == {4}


@pytest.mark.parametrize(
    ("model", "backbones", "flags", "kind"),
    [
        ("gbvs", [], "", "maps"),
        ("deepfeat", ["resnet50"], "--resolution=96", "maps"),
        ("readout", ["dinov2_small", "dinov2_base"], "", "densities"),
    ],
)
def test_the_saved_maps_score_as_the_model_does(fixjax, tmp_path, real_weights, model, backbones, flags, kind):
    for name in backbones:
        real_weights(name)
    assert fixjax(f"saliency pictures --model={model} {flags} --out=maps")[0] == 0
    assert fixjax(f"evaluate DATA --models={model} {flags} --{kind}=saved=maps --out=out")[0] == 0
    values = pd.read_csv(tmp_path / "out/scores.csv").set_index("source")["value"]
    np.testing.assert_allclose(values["saved"], values[model], atol=1e-6, equal_nan=False)


def test_saliency_keeps_subfolders_and_writes_again_only_what_is_stale(fixjax, tmp_path):
    (tmp_path / "pictures/more").mkdir()
    (tmp_path / "pictures/p1.png").rename(tmp_path / "pictures/more/p0.png")
    fixjax("saliency pictures --model=bms --out=pictures/maps")
    maps = tmp_path / "pictures/maps"
    values, stamp = np.load(maps / "more/p0.npy"), (maps / "p0.npy").stat().st_mtime_ns
    assert (values.dtype, values.shape, Image.open(maps / "more/p0.overlay.png").width) == ("f4", (103, 123), 123)

    (maps / "more/p0.npy").unlink()
    assert "5 bms maps" in fixjax("saliency pictures --model=bms --out=pictures/maps")[1]
    assert (maps / "p0.npy").stat().st_mtime_ns == stamp
    np.testing.assert_array_equal(np.load(maps / "more/p0.npy"), values)


@pytest.mark.parametrize("shrink", ["", "--max_side=64"])
def test_points_shows_the_fixations_in_the_files_own_pixels(fixjax, tmp_path, shrink):
    assert fixjax(f"points DATA --sources=human,sift {shrink} --out=out")[0] == 0
    found, given = pd.read_csv(tmp_path / "out/points.csv"), pd.read_csv(tmp_path / "fixations.csv")
    assert list(found) == ["image", "source", "x", "y"]
    human = found[found["source"] == "human"]
    np.testing.assert_allclose(np.sort(human[["x", "y"]], axis=0), np.sort(given[["x", "y"]], axis=0), atol=1e-3)
    assert len(list((tmp_path / "out").glob("*.points.overlay.png"))) == 5


def test_no_output_overwrites_an_input(fixjax, tmp_path):
    table = (tmp_path / "fixations.csv").rename(tmp_path / "points.csv")
    before = table.read_text()
    status, _, error = fixjax("points --images=pictures --fixations=points.csv --sources=sift --out=.")
    assert (status, table.read_text()) == (1, before)
    assert "is an input" in error


def test_a_name_like_a_formula_stays_text(fixjax, tmp_path):
    (tmp_path / "pictures/p0.png").rename(tmp_path / "pictures/=1+1.png")
    fixjax("compare --images=pictures --sources=sift,harris --out=out")
    fixjax("points --images=pictures --sources=sift --nooverlay --out=out")
    for name in ("scores.csv", "points.csv"):
        assert pd.read_csv(tmp_path / "out" / name)["image"][0] == "'=1+1"


def test_a_folder_of_maps_may_have_a_rivals_name(study, tmp_path):
    data, maps = fixjax.load_images(*study), tmp_path / "maps"
    maps.mkdir()
    for picture in data.pictures:
        np.save(maps / picture.name, fixjax.saliency.center(picture.size))
    scores = fixjax.evaluate(data, "judd", maps={"judd": maps}).query("metric == 'nss'").set_index("source")["value"]
    np.testing.assert_allclose(scores["judd"], scores["center"], atol=1e-4)
