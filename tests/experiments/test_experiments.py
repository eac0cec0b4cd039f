import dataclasses

import numpy as np
import pandas as pd
import pytest

import fixjax
from experiments import deepfeat, deepfeat_gaps, interest_points
from fixjax.catalog.backbones import BACKBONES
from fixjax.cli import run_command
from fixjax.errors import DownloadError


class Unreachable:
    revision = "unreachable"

    def fetch(self, remedy):
        raise DownloadError(remedy)


def run(experiment, study, out, *flags):
    return run_command(experiment, [f"--images={study[0]}", f"--fixations={study[1]}", f"--out={out}", *flags])


def test_the_study_leaves_out_a_backbone_that_cannot_be_had(study, tmp_path, monkeypatch, capsys, real_weights):
    real_weights("resnet50")
    monkeypatch.setitem(BACKBONES, "alexnet", dataclasses.replace(BACKBONES["alexnet"], source=Unreachable()))
    out = tmp_path / "out"
    assert run(interest_points, study, out, "--sources=resnet50,alexnet,surf,sift") == 0
    assert "Left out alexnet" in capsys.readouterr().out

    pairs = pd.read_csv(out / "table5.csv").set_index(["source", "reference"])["bray_curtis"]
    assert len(pairs) == 7  # all pairs among people, two detectors and one deepest tap, and the random baseline
    assert pairs.is_monotonic_decreasing
    published = pd.read_csv(out / "published.csv").set_index(["source", "metric"])["fixjax"]
    assert float(published["sift", "bray_curtis"]) == pytest.approx(pairs["surf", "sift"])
    assert published["vgg_f/C5", "bray_curtis"] == "left out"
    means = pd.read_csv(out / "table2.csv").set_index("source")["auc_reference_in_source"]
    best, taps = pd.read_csv(out / "best_taps.csv").iloc[0], means.filter(regex=r"resnet50/.\d")
    assert (best["source"], best["AUC"]) == (taps.idxmax(), taps.max())
    assert best["less the centre bias"] == pytest.approx(taps.max() - means["center_bias"], abs=1e-5)
    assert all((out / f"table{number}.{suffix}").exists() for number in range(1, 6) for suffix in ("csv", "md", "tex"))
    assert all((out / f"{name}.png").exists() for name in ("points", "diffusion", "grid_effect", "extremes/sift_worst"))


def test_deepfeats_tables_mark_published_scores_and_take_supplied_maps(study, tmp_path, real_weights):
    real_weights("resnet50")
    real_weights("vgg16")
    maps, out = tmp_path / "maps", tmp_path / "out"
    maps.mkdir()
    for picture in fixjax.load_images(*study).pictures:
        np.save(maps / picture.name, fixjax.saliency.center(picture.size))
    assert run(deepfeat, study, out, "--every=5", f"--maps=mine={maps}") == 0

    first, second = (pd.read_csv(out / f"table{number}.csv").set_index(["model", "scores"])["cc"] for number in (1, 2))
    assert first.notna().sum() == 4 * 3
    assert first["deepfeat/td", "fixjax"] != first["deepfeat/td", "fixjax, authors' setting"]
    assert second["mine"].to_dict() == pytest.approx({"fixjax": second["center", "fixjax"]}, abs=1e-5)
    assert second["edn", "published"] == 0.410
    assert all(second[name].notna().sum() == 2 for name in deepfeat.TABLE_II)
    assert all((out / f"{name}.png").exists() for name in ("layers", "roc", "roc_deepfeat", "ranking", "gallery_best"))


def test_eight_bits_hardly_move_covsals_cc_and_every_variant_is_scored(study, tmp_path):
    assert run(deepfeat_gaps, study, tmp_path / "out", "--every=5") == 0
    cc = pd.read_csv(tmp_path / "out" / "gaps.csv").set_index("source")["cc"]
    assert cc["covsal/8_bits"] == pytest.approx(cc["covsal"], abs=0.005)
    assert cc.nunique() == len(deepfeat_gaps.VARIANTS)
