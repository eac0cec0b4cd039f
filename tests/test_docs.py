"""Runs the manual's examples as they are written."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from fixjax import __version__
from fixjax.cli import main

ROOT = Path(__file__).parents[1]


@pytest.fixture
def follow(study, photograph, tmp_path, monkeypatch):
    """Returns a function that runs a page's blocks in some languages, and returns the variables that they set."""
    monkeypatch.chdir(tmp_path)
    Image.fromarray(photograph).save("photo.jpg")

    def run(page, languages="python"):
        variables = {}
        for language, code in re.findall(rf"```({languages})\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL):
            if language == "python":
                exec(code, variables)
            else:
                assert main(shlex.split(code)[1:]) == 0
        return variables

    return run


def test_the_readme(follow, real_weights):
    real_weights("resnet50")
    variables = follow("README.md")
    assert 0 < variables["agreement"] < 1
    assert variables["nss"] > 0.5  # its fixations are on the face and the medals


def test_the_library_page(follow, real_weights):
    real_weights("resnet50")
    scores = follow("docs/library.md")["scores"]
    assert scores[scores["source"] == "mine/late"]["value"].notna().sum() == 5 * 5


def test_the_pytorch_page(follow):
    pytest.importorskip("torch")
    scores = follow("docs/pytorch.md")["scores"]
    assert scores[scores["source"] == "mine/3"]["value"].notna().sum() == 5 * 5


def test_the_tutorial(follow):
    means = follow("docs/tutorial.md", "python|sh")["nss"].set_index("source")["mean"]
    assert means["other_viewers"] > means["bms"] > means["center_bias"]
    assert (len(pd.read_csv("gaze/fixations.csv")), len(pd.read_csv("gaze/areas.csv"))) == (6 * 10 * 5, 6 * 10)
    tests = pd.read_csv("gaze/groups.csv").query("image.isna()").set_index("metric")
    assert tests.loc[["map_difference", "dwell:red disc"], "p_value"].max() < 0.05
    assert Image.open("gaze/heat/scene0.jpg").width == 400
    assert Image.open("nss.png").size == (1000, 500)


def test_the_gaze_page(follow):
    variables = follow("docs/gaze.md")
    assert variables["found"].area_summary["share"].between(0, 1).sum() == 5
    assert [bool(axes.images) for axes in variables["figure"].axes] == [True, True, False]


def test_the_reports_page(follow):
    figure = follow("docs/reports.md")["figure"]
    assert [axes.get_title() for axes in figure.axes] == ["NSS", "CC"]
    assert Path("rankings.pdf").read_bytes().startswith(b"%PDF")


def test_the_citation_is_of_this_version():
    assert f"\nversion: {__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")


def test_the_site_lists_every_page():
    listed = re.findall(r"- (\S+\.md)", (ROOT / "mkdocs.yml").read_text("utf-8"))
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


def test_the_demo(tmp_path, capsys, real_weights):
    real_weights("resnet50")
    assert main(["demo", f"--out={tmp_path}"]) == 0
    assert "resnet50/b4" in capsys.readouterr().out
    header, _, rest = (tmp_path / "report.html").read_text("utf-8").partition("</header>")
    assert all(part in header for part in ("the most alike", "fixjax saliency photo.jpg --out=out"))
    assert "DeepFeat" in rest
    assert (tmp_path / "figures/spearman.pdf").exists()
    assert Image.open(tmp_path / "demo.png").width > 1000


@pytest.mark.parametrize("page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
