import dataclasses
import json
import shutil
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fixjax
from fixjax import versions
from fixjax.catalog.backbones import Networks
from fixjax.cli import main
from fixjax.engine.store import Store
from fixjax.fitting import examples, heads, scanpaths, training
from fixjax.report.fitting import verdict
from fixjax.weights.conversion import named_parameters, read_safetensors, write_safetensors
from fixjax.weights.readouts import SHIPPED, StoredReadout, fold_files, write_readout


@pytest.fixture(scope="module")
def lab(tmp_path_factory, make_study, shipped):
    """A fit on ten pictures whose viewers, unlike MIT1003's, all look at the top left corner."""
    folder = tmp_path_factory.mktemp("lab")
    pictures, fixations = make_study(folder, count=10)
    for path in pictures.iterdir():  # a plain ground would be left out as a surround
        pixels = fixjax.read_image(path)
        Image.fromarray(pixels // 2 + np.random.default_rng(0).integers(64, size=pixels.shape, dtype="u1")).save(path)
    table = pd.read_csv(fixations)
    table.assign(x=table["x"] / 3, y=table["y"] / 3).to_csv(fixations, index=False)
    flags = [f"--images={pictures}", f"--fixations={fixations}", "--sigma=4"]
    assert main(["fit", *flags, f"--out={folder / 'fit'}"]) == 0
    return flags, fixjax.load_images(pictures, fixations, sigma=4), folder / "fit"


@pytest.fixture
def briefly(monkeypatch):
    for module in (heads, scanpaths):
        monkeypatch.setattr(module, "FROM_SCRATCH", dataclasses.replace(module.FROM_SCRATCH, epochs=2, batch=4))


def copy_features(out, folder):
    shutil.copytree(out, folder, ignore=shutil.ignore_patterns("*.safetensors"))


def readout_digest(folder):
    return StoredReadout(folder).digest


def test_a_small_study_starts_from_the_shipped_fit_and_says_that_it_helped(lab, shipped):
    _, _, out = lab
    means = pd.read_csv(out / "summary.csv").set_index(["metric", "source"])["mean"]
    assert means["info_gain", "readout"] > means["info_gain", "before fitting"] + 1
    assert all(part in (out / "report.html").read_text("utf-8") for part in ("Fitting helped", "dinov2_base/b12"))
    assert f"--readout={out.name} " in (out / "report.html").read_text("utf-8")
    assert pd.read_csv(out / "folds.csv")["fold"].value_counts().tolist() == [2] * 5
    # It must go on knowing the pictures that its start was fitted on.
    assert len(StoredReadout(out).load(shipped.nets).known.held_out) == len(shipped.known.held_out) + 10


def test_evaluate_gives_the_scores_of_the_fit(lab, tmp_path):
    flags, _, out = lab
    assert main(["evaluate", *flags, "--models=readout,scanpath", f"--readout={out}", f"--out={tmp_path}"]) == 0
    again, first = (
        pd.read_csv(one / "scores.csv", index_col=[1, 3, 0])["value"].sort_index() for one in (tmp_path, out)
    )
    for model in ("readout", "scanpath"):  # the fit's are from features in 8 bits
        np.testing.assert_allclose(again[model], first[model], atol=0.02, equal_nan=False)


def test_an_interrupted_fit_resumes_to_the_same_folds_and_the_seed_decides_them(lab, tmp_path, monkeypatch, briefly):
    _, data, out = lab

    def fit(name, seed=0):
        if not (tmp_path / name).exists():
            copy_features(out, tmp_path / name)
        fixjax.fit(data.every(2), tmp_path / name, start="scratch", seed=seed)
        return readout_digest(tmp_path / name)

    def stop_after_storing(store, results, add=Store.add):
        add(store, results)
        raise KeyboardInterrupt

    monkeypatch.setattr(examples, "_quantised", None)  # the features are there, and must not be computed again
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "add", stop_after_storing)
        fit("interrupted")
    steps, update = [], training._update
    monkeypatch.setattr(training, "_update", lambda *a, **k: steps.append(1) or update(*a, **k))
    resumed = fit("interrupted")
    assert len(steps) == 2 + 4  # the head's second epoch, and both of the scanpath model
    assert resumed == fit("whole") != fit("other", seed=1)


def test_only_the_same_fit_writes_over_its_folds(lab, tmp_path, monkeypatch):
    _, data, out = lab
    folder = shutil.copytree(out, tmp_path / "fit")
    for other, seed in ((data.every(2), 0), (data, 1)):
        with pytest.raises(fixjax.FixjaxError, match="holds folds that this fit would replace"):
            fixjax.fit(other, folder, seed=seed)
    fold_files(folder)[4].unlink()  # as after a kill
    monkeypatch.setenv("HOME", str(tmp_path))
    fixjax.fit(data, "~/fit", seed=np.int64(0))
    assert readout_digest(folder) == readout_digest(out)
    fold_files(folder)[0].write_text("mine")
    with pytest.raises(fixjax.FixjaxError, match="holds folds"):
        fixjax.fit(data, folder)


def test_fit_recomputes_after_an_upgrade_and_backs_up_different_folds(lab, tmp_path, monkeypatch, caplog):
    _, data, out = lab
    directory = shutil.copytree(out, tmp_path / "fit")
    monkeypatch.setattr(versions, "get_versions", lambda: {"jax": "99"})
    monkeypatch.setattr(heads, "from_a_fit", lambda _: training.Recipe(epochs=1, rate=1e-4, decay=1.0, batch=10))
    monkeypatch.setattr(examples, "_quantised", mock.Mock(wraps=examples._quantised))
    fixjax.fit(data, directory)
    (backup_directory,) = directory.glob("previous-*")
    assert examples._quantised.called
    assert readout_digest(backup_directory) == readout_digest(out) != readout_digest(directory)
    assert (backup_directory / "run.json").read_bytes() == (out / "run.json").read_bytes()
    assert str(backup_directory) in caplog.text
    with pytest.raises(fixjax.FixjaxError, match="holds folds"):
        fixjax.fit(data, directory, seed=1)


def test_write_readout_backs_up_outdated_folds_only_if_they_differ(first_release, shipped, tmp_path):
    directory = shutil.copytree(SHIPPED, tmp_path / "shipped")
    write_readout(shipped, directory)
    assert not list(directory.glob("previous-*"))

    directory = first_release / "fit"
    expected = readout_digest(directory)
    write_readout(shipped, directory)
    (backup_directory,) = directory.glob("previous-*")
    shutil.copy(fold_files(backup_directory)[4], directory)  # as after a kill before the last fold
    write_readout(shipped, directory)
    assert list(directory.glob("previous-*")) == [backup_directory]
    assert (readout_digest(backup_directory), readout_digest(directory)) == (expected, readout_digest(SHIPPED))


@pytest.mark.parametrize("fit", ["shipped", "from 0.1.0"])
def test_a_readout_checks_its_whole_backbone(first_release, real_weights, fit):
    stored = StoredReadout(SHIPPED if fit == "shipped" else first_release / "fit")
    name = stored.design.backbones[0]
    record = {"fixjax": "0.1.0", "format_version": 1, "command": "fit", "weights": {name: Networks()[name].digest}}
    (first_release / "fit/run.json").write_text(json.dumps(record))
    net = fixjax.load_backbone(name, weights=real_weights(name), bfloat16=True)
    assert stored.load({name: net}).nets[name] is net
    *_, (_, _, last) = named_parameters(net)
    last.set_value(last[...] + 1)
    with pytest.raises(fixjax.FixjaxError, match=f"other {name} weights"):
        stored.load({name: net})


def test_a_fit_on_another_backbone_and_without_an_order_has_no_scanpaths(make_study, tmp_path, resnet50, briefly):
    pictures, fixations = make_study(tmp_path)
    data = fixjax.load_images(pictures, pd.read_csv(fixations).sort_values("y"))
    scores = fixjax.fit(data, tmp_path / "fit", backbone="resnet50")
    assert np.isfinite(scores.query("source == 'readout'")["value"]).all() and "scanpath" not in set(scores["source"])
    assert StoredReadout(tmp_path / "fit").design.backbones == ["resnet50"]
    with pytest.raises(fixjax.FixjaxError, match="without the order"):
        fixjax.evaluate(data, "scanpath", readout=tmp_path / "fit")


def test_simulated_viewers_are_seeded_and_read_back_as_a_study(lab, tmp_path):
    pictures = lab[0][0].partition("=")[2]

    def simulate(folder, *more):
        assert main(["saliency", f"{pictures}/p0.png", "--scanpaths=3", f"--out={tmp_path / folder}", *more]) == 0
        return (tmp_path / folder / "scanpaths.csv").read_text()

    assert simulate("a", "--seed=1") != simulate("a") == simulate("b", "--nooverlay")
    table = fixjax.load_images(pictures, tmp_path / "a/scanpaths.csv").fixations
    assert table.groupby("viewer")["order"].max().to_dict() == {"sim1": 6, "sim2": 6, "sim3": 6}
    assert fixjax.read_image(tmp_path / "a/p0.scanpaths.overlay.png").shape[1] == 128


def test_a_damaged_fold_is_refused(tmp_path):
    path = fold_files(shutil.copytree(SHIPPED, tmp_path / "fit"))[2]
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    with pytest.raises(fixjax.FixjaxError, match="damaged"):
        readout_digest(path.parent)


def test_a_fold_learns_nothing_from_the_pictures_that_it_holds_out(lab, tmp_path, briefly):
    flags, _, out = lab
    table, folds = pd.read_csv(flags[1].partition("=")[2]), []
    for name, x in (("first", table["x"]), ("second", table["x"].mask(table["image"] == "p0", 100))):
        table.assign(x=x).to_csv(tmp_path / "table.csv", index=False)
        copy_features(out, tmp_path / name)
        line = ["fit", flags[0], f"--fixations={tmp_path / 'table.csv'}", "--sigma=4", "--every=2", "--start=scratch"]
        assert main([*line, f"--out={tmp_path / name}"]) == 0
        folds.append(np.stack([read_safetensors(one)[0]["fine.kernel"] for one in fold_files(tmp_path / name)]))
    holder = pd.read_csv(tmp_path / "first/folds.csv", index_col="image")["fold"]["p0"]
    assert np.flatnonzero((folds[0] == folds[1]).all((1, 2))).tolist() == [holder]


@pytest.mark.parametrize(
    ("changes", "words"),
    [([0.5, 0.6, 0.4], "helped"), ([-0.5, -0.6, -0.4], "made things worse"), ([0.5, -0.4, 0.1], "no clear difference")],
)
def test_the_verdict_follows_the_held_out_scores(changes, words):
    values = {"source": ["readout"] * 3 + ["before fitting"] * 3, "image": [*"abcabc"], "value": [*changes, 0, 0, 0]}
    assert words in verdict(fixjax.paired_tests(pd.DataFrame(values).assign(metric="info_gain", reference="human")))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"fit": "another"}, "different fits"),
        ({"fixjax_readout_format": "3"}, "newer fixjax"),
        ({"backbones": '{"dinov2_small": "0"}'}, "other dinov2_small weights"),
        (None, "not a fold"),
    ],
)
def test_a_readout_that_cannot_be_right_is_refused(shipped, tmp_path, change, cause):
    path = fold_files(shutil.copytree(SHIPPED, tmp_path / "fit"))[0]
    tensors, metadata = read_safetensors(path)
    write_safetensors(tensors, metadata | change, path) if change else path.write_text(json.dumps(metadata))
    with pytest.raises(fixjax.FixjaxError, match=cause):
        StoredReadout(path.parent).load(shipped.nets)


def test_the_shipped_fit_is_under_five_megabytes():
    assert sum(path.stat().st_size for path in fold_files(SHIPPED)) < 5_000_000


def test_fixations_snapped_to_a_line_of_text_have_an_order_and_sorted_ones_have_none():
    table = pd.DataFrame({"image": "line", "x": np.random.default_rng(0).uniform(10, 90, 30), "y": 50.0})
    for rows, expected in ((table, True), (table.sort_values("x"), False)):
        (picture,) = fixjax.load_images({"line": np.zeros((100, 100, 3), np.uint8)}, rows).pictures
        assert scanpaths.is_ordered(picture) == expected
