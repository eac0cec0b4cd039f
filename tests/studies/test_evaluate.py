import dataclasses
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.ndimage
import scipy.special
import scipy.stats
from matplotlib.figure import Figure
from PIL import Image

import fixjax
from experiments import pysaliency_check
from fixjax.classical import bms
from fixjax.cli import main
from fixjax.engine.batch import Batch
from fixjax.studies.levels import Levels, cells
from fixjax.studies.negatives import Negatives
from fixjax.studies.people import first_half


@pytest.fixture
def data(study):
    return fixjax.load_images(*study)


@pytest.fixture
def save_maps(data, tmp_path):
    """Saves each picture's 8-bit BMS map, as `save(levels, path without suffix)` sees fit."""

    def save_all(name, save):
        (tmp_path / name).mkdir(exist_ok=True)
        for picture in data.pictures:
            save(np.round(255 * bms(picture.read())).astype(np.uint8), tmp_path / name / picture.name)
        return {name: tmp_path / name}

    return save_all


def save_npy(levels, path):
    np.save(path, levels / 255)


def save_on_its_side(levels, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(levels)).save(f"{path}.png", exif=exif)


def save_letterboxed(levels, path):
    Image.fromarray(np.pad(levels | 16, ((40, 40), (0, 0)))).resize((64, 90)).save(f"{path}.png")


def save_in_alpha(levels, path):
    Image.fromarray(np.dstack([np.zeros((*levels.shape, 3), np.uint8), levels])).save(f"{path}.png")


def save_plot(levels, path):
    figure = Figure()
    figure.subplots().imshow(levels, cmap="gray")
    figure.savefig(f"{path}.png")


def table(scores, column="value"):
    cells = scores.set_index(["source", "image", "metric"])[column]
    # `unstack(sort=False)` mislabels the rows in pandas 3.0.
    return cells.unstack().reindex(cells.index.droplevel("metric").unique(), columns=cells.index.unique("metric"))


def test_it_gives_pysaliencys_scores(tmp_path):
    """The file is what `python -m experiments.pysaliency_check` wrote."""
    scores = pysaliency_check.fixjax_scores(pysaliency_check.made_up_study(tmp_path), tmp_path)
    expected = pd.read_csv(Path(__file__).with_name("pysaliency.csv"), index_col=[0, 1, 2])["value"]
    assert len(expected) == 6 * 6 * 7
    np.testing.assert_allclose(scores[expected.index], expected, atol=1e-4, equal_nan=False)


def test_the_levels_stand_in_order(data):
    means = table(fixjax.evaluate(data, [])).groupby("source").mean()
    assert set(means.index) == {"center", "random", "center_bias", "other_viewers", "split_half"}
    assert means["info_gain"]["other_viewers"] > means["info_gain"]["center_bias"] == 0 > means["info_gain"]["random"]
    assert means["kl"]["split_half"] < means["kl"]["center_bias"] < means["kl"]["random"]
    assert means["auc_shuffled"]["center_bias"] == pytest.approx(0.5)


def test_the_levels_score_on_their_grid_as_their_maps_do_at_full_size(tmp_path):
    data = pysaliency_check.made_up_study(tmp_path)
    picture, levels, scores = data.pictures[1], Levels(data.pictures), table(fixjax.evaluate(data, []))
    center_bias, half = levels.center_bias(picture), first_half(picture, 0)
    sides = {
        "center_bias": (center_bias, ..., 1e-4),
        "split_half": (levels.from_viewers(picture, half, center_bias), ~half, 0.01),
    }
    for name, (grid, scored, tolerance) in sides.items():
        blurred = scipy.ndimage.gaussian_filter(
            Image.fromarray(grid).resize(picture.size[::-1], Image.BILINEAR), 8, mode="constant"
        )
        points = fixjax.PointSet.from_xy(picture.fixations[scored], picture.size)
        truth = fixjax.metrics.fixation_map(points, picture.size, sigma=8)
        for metric in ("cc", "sim", "kl"):
            expected = float(getattr(fixjax.metrics, metric)(blurred, truth))
            assert scores[metric][name, picture.name] == pytest.approx(expected, abs=tolerance)


def test_each_viewer_is_scored_on_an_estimate_from_the_others_alone(tmp_path):
    data = pysaliency_check.made_up_study(tmp_path)
    picture, levels, found = data.pictures[0], Levels(data.pictures), []
    for own in picture.viewers == np.unique(picture.viewers)[:, None]:
        density = levels.from_viewers(picture, ~own, levels.center_bias(picture)).astype(float)
        at = np.ravel_multi_index(cells(picture)[:, own], density.shape)
        ranks = (scipy.stats.rankdata(density) - 0.5) / density.size
        found += zip(ranks[at], scipy.stats.zscore(density.ravel())[at], np.log2(density.flat[at]), strict=True)
    scores = table(fixjax.evaluate(data, [])).loc["other_viewers", picture.name]
    np.testing.assert_allclose(scores[["auc", "nss", "log_likelihood"]], np.mean(found, axis=0), atol=1e-4)


def test_a_selection_keeps_the_whole_studys_negatives_and_levels(data):
    whole, part = fixjax.evaluate(data, "bms"), fixjax.evaluate(data.every(2), "bms")
    pd.testing.assert_frame_equal(whole[whole["image"].isin(part["image"])].reset_index(drop=True), part)


@pytest.mark.parametrize("fixations", [10, 5000])
def test_the_negatives_are_the_other_pictures_fixations_however_many(data, fixations):
    draw = np.random.default_rng(0)
    own, other = (
        dataclasses.replace(one, fixations=draw.uniform(0, 90, (fixations, 2)).astype(np.float32))
        for one in data.pictures[:2]
    )
    values, points = draw.random(own.size, np.float32), fixjax.PointSet.from_xy(own.fixations[:9], own.size)
    negatives = jax.tree.map(lambda leaf: leaf[0], Negatives([other, own]).of(Batch([own], own.size, 1)))
    at = (
        xy.astype(int) for xy in (own.fixations[:9], other.fixations.astype(float) * own.size[::-1] / other.size[::-1])
    )
    expected = scipy.stats.mannwhitneyu(*(values[xy[:, 1], xy[:, 0]] for xy in at)).statistic / 9 / fixations
    assert fixjax.metrics.auc_shuffled(values, points, negatives) == pytest.approx(expected, abs=1e-6)


def test_a_files_resolution_changes_no_score(study, tmp_path):
    def means(scale):
        folder = tmp_path / f"times {scale}"
        folder.mkdir()
        for path in study[0].iterdir():
            Image.fromarray(np.asarray(Image.open(path)).repeat(scale, 0).repeat(scale, 1)).save(folder / path.name)
        pd.read_csv(study[1]).eval(f"x = {scale} * x\ny = {scale} * y").to_csv(folder / "gaze.csv")
        scores = table(fixjax.evaluate(fixjax.load_images(folder, folder / "gaze.csv"), []))
        return (
            scores.drop("random", level="source")
            .groupby("source")[["auc", "nss", "cc", "sim", "kl", "info_gain"]]
            .mean()
        )

    actual, expected = (means(scale).stack().dropna() for scale in (2, 4))
    assert len(expected) == 2 * 6 + 2 * 3  # other_viewers and split_half each have three of the six metrics
    pd.testing.assert_index_equal(actual.index, expected.index)
    np.testing.assert_allclose(actual, expected, atol=0.02)


def test_a_density_scores_the_same_as_probabilities_and_as_logarithms(data, save_maps):
    def save_logs(levels, path):
        np.save(path, scipy.special.log_softmax(levels / 50))

    def save_density(levels, path):
        np.save(path, np.exp(levels / 50))

    maps = save_maps("logs", save_logs) | save_maps("plain", save_density)
    found = table(fixjax.evaluate(data, [], maps=maps, densities=save_maps("density", save_density)))
    np.testing.assert_allclose(found.loc["logs"], found.loc["density"], atol=1e-3, equal_nan=False)
    np.testing.assert_allclose(found.loc["plain", "nss"], found.loc["density", "nss"], atol=1e-4)
    assert (found.loc["plain", "cc"] != found.loc["density", "cc"]).all()


def test_every_format_gives_the_same_scores(data, save_maps):
    formats = {
        "npy": save_npy,
        "png8": lambda levels, path: Image.fromarray(levels).save(f"{path}.PNG"),
        "png16": lambda levels, path: Image.fromarray(levels * np.uint16(257)).save(f"{path}.png"),
        "rgba": lambda levels, path: Image.fromarray(levels).convert("RGBA").save(f"{path}.png"),
        "tiff": lambda levels, path: Image.fromarray(levels / np.float32(7)).save(f"{path}.tif"),
        "mat": lambda levels, path: scipy.io.savemat(f"{path}.mat", {"smap": levels * 1e-60, "seconds": 3}),
        "turned by EXIF": save_on_its_side,
        "prefix": lambda levels, path: save_npy(levels, path.with_name(f"Judd_{path.name}")),
        "suffix": lambda levels, path: Image.fromarray(levels).save(f"{path}_map.png"),
        "both extensions": lambda levels, path: Image.fromarray(levels).save(f"{path}.png.png"),
        "batch": lambda levels, path: np.save(path, levels[None, :, :, None].astype(np.int64)),
    }
    folders = {name: save_maps(name, save)[name] for name, save in formats.items()}
    found = table(fixjax.evaluate(data, [], maps=folders))
    for name in formats:
        np.testing.assert_allclose(found.loc[name], found.loc["npy"], atol=1e-4, equal_nan=False, err_msg=name)


def test_a_map_of_another_size_is_resized_and_says_so(data, save_maps):
    maps = save_maps("small", lambda levels, path: Image.fromarray(levels).resize((50, 40)).save(f"{path}.jpg"))
    scores = fixjax.evaluate(data, "bms", maps=maps)
    np.testing.assert_allclose(table(scores).loc["small", "cc"], table(scores).loc["bms", "cc"], atol=0.02)
    assert set(table(scores, "note").loc["small", "kl"]) == {"resized from 50x40"}


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda levels, path: save_npy(levels.T, path), "transposed"),
        (lambda levels, path: save_npy(levels[20:] + np.arange(levels.shape[1]), path), "cropped"),
        (save_letterboxed, "letterboxed"),
        (save_plot, "saved plot"),
        (save_in_alpha, "alpha channel"),
        (lambda levels, path: Image.fromarray(np.dstack([levels, ~levels, levels])).save(f"{path}.png"), "in colour"),
        (lambda levels, path: save_npy(levels, path.with_name(f"{path.name}7")), "named after a picture"),
        (lambda levels, path: [save_npy(levels, f"{path}_{model}") for model in "ab"], "named in two ways"),
    ],
)
def test_maps_that_cannot_be_meant_stop_the_run(data, save_maps, save, cause):
    with pytest.raises(fixjax.FixjaxError, match=cause):
        fixjax.evaluate(data, [], maps=save_maps("mine", save))


def test_logits_are_no_density(data, save_maps):
    with pytest.raises(fixjax.FixjaxError, match="is no density"):
        fixjax.evaluate(data, [], densities=save_maps("mine", lambda levels, path: np.save(path, levels - 99.0)))


def test_unusable_maps_are_named_and_models_are_ranked_on_the_rest(data, save_maps):
    maps = save_maps("mine", save_npy)
    (maps["mine"] / "p0.npy").unlink()
    np.save(maps["mine"] / "p1.npy", np.full(data.pictures[1].size, np.nan))
    (maps["mine"] / "p3.npy").write_text("damaged")
    scores = fixjax.evaluate(data, [], maps=maps)
    notes = table(scores, "note").loc["mine", "cc"]
    assert notes["p0"] == "missing map"
    assert "not finite" in notes["p1"]
    assert "cannot read" in notes["p3"]
    summary = fixjax.summarize(scores).set_index(["source", "metric"])
    assert set(summary["n"]) == {2}
    assert summary["mean"]["center", "cc"] == pytest.approx(table(scores).loc["center", "cc"][["p2", "p4"]].mean())


def test_a_pickle_is_not_a_map(data, save_maps):
    maps = save_maps("mine", lambda levels, path: np.save(path, levels.astype(object)))
    assert table(fixjax.evaluate(data, [], maps=maps), "note").loc["mine", "cc"].str.startswith("cannot read").all()


def test_a_changed_map_or_option_is_scored_again(data, study, save_maps, tmp_path):
    def cc(data, maps):
        return table(fixjax.evaluate(data, [], maps=maps, out=tmp_path / "out")).loc["mine", "cc"]

    before = cc(data, save_maps("mine", save_npy))
    inverted = save_maps("mine", lambda levels, path: save_npy(255 - levels, path))
    np.testing.assert_allclose(cc(data, inverted), -before, atol=1e-5)
    assert (abs(cc(fixjax.load_images(*study, sigma=6), inverted) + before) > 1e-3).all()


def test_the_library_writes_what_the_command_writes(study, data, tmp_path):
    fixjax.evaluate(data, "bms", out=tmp_path / "library", report=True)
    assert (
        main(
            ["evaluate", f"--images={study[0]}", f"--fixations={study[1]}", "--models=bms", f"--out={tmp_path / 'cli'}"]
        )
        == 0
    )
    for name in ("scores.csv", "summary.csv", "tests.csv"):
        assert (tmp_path / "library" / name).read_text() == (tmp_path / "cli" / name).read_text()
    assert "bms has an AUC" in (tmp_path / "library/report.html").read_text("utf-8")
    with pytest.raises(fixjax.FixjaxError, match="`out`"):
        fixjax.evaluate(data, "bms", report=True)
