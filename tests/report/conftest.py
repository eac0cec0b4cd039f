import dataclasses
import functools
import shutil
import types

import cv2
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from fixjax.catalog.detectors import Detector
from fixjax.catalog.models import find_models
from fixjax.catalog.sources import Source, find_sources
from fixjax.catalog.supplied import supplied_models
from fixjax.data import load_images
from fixjax.engine.run import Run
from fixjax.report.pages import ComparisonReport, EvaluationReport
from fixjax.studies.compare import Comparison
from fixjax.studies.evaluate import Evaluation

SIZE = (96, 128)
PICTURES = ("<img src=x onerror=alert(1)>", "=1+1", "cut short", "plain", "猫 и ёж")
HOSTILE = ("<b>x</b>", "</script>", "=1+1", "$a_b$", "$\\nope$", "_模型")


class Written:
    """A finished study's report. The page is made when it is first read."""

    def __init__(self, kind, study, **options):
        study.finish()
        self.study, self.scores, self.summary = study, study.scores, study.summary
        self.report = kind(study, options)
        self.verdict = self.report.verdict

    @functools.cached_property
    def html(self):
        return self.report.page()


def scattering(name, outputs, count):
    """A detector of random points, in place of a network."""

    def detect(batch):
        draws = np.random.default_rng(len(name))
        return {tap: [draws.random((count, 2), np.float32) * 90 for _ in batch.pictures] for tap in outputs}

    detector = Detector(name, outputs, lambda _: detect)
    return [Source(f"{name}/{tap}" if tap else name, detector, (tap,)) for tap in outputs]


@pytest.fixture(scope="session")
def hostile():
    return types.SimpleNamespace(sources=HOSTILE, pictures=PICTURES)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    folder, draws = tmp_path_factory.mktemp("study") / "private notes", np.random.default_rng(0)
    (folder / "pictures").mkdir(parents=True)
    rows = ["image,x,y,viewer"]
    for name in PICTURES:
        blocks = cv2.resize(draws.integers(256, size=(6, 8, 3), dtype=np.uint8), SIZE[::-1], interpolation=0)
        file = cv2.imencode(".jpg", blocks)[1].tobytes()
        (folder / "pictures" / f"{name}.jpg").write_bytes(file[:-300] if name == "cut short" else file)
        places = draws.normal((64, 48), 14, (24, 2)).clip(2, 94)
        rows += [f"{name},{x:.0f},{y:.0f},{index // 6}" for index, (x, y) in enumerate(places)]
    (folder / "gaze.csv").write_text("\n".join(rows), encoding="utf-8")
    return folder


@pytest.fixture(scope="session")
def data(folder):
    return load_images(folder / "pictures", folder / "gaze.csv", sigma=6)


@pytest.fixture(scope="session")
def run():
    with Run(progress=False) as run:
        yield run


@pytest.fixture(scope="session")
def compare(run, data):
    """Returns a function from sources, by name or as the arguments of `scattering`, to a report."""

    def compare(*sources, pictures=data.all_pictures, pairs=False, every=1, **options):
        found = [find_sources(one) if isinstance(one, str) else scattering(*one) for one in sources]
        chosen = dataclasses.replace(data, all_pictures=tuple(pictures)).every(every)
        study = Comparison(run, chosen, [source for some in found for source in some], pairs=pairs, seed=0)
        return Written(ComparisonReport, study, **options)

    return compare


@pytest.fixture(scope="session")
def comparison(compare, folder):
    sources = (
        ("net", ("early", "late", "all"), 30),
        "sift",
        ("empty", ("",), 0),
        *((name, ("",), 20) for name in HOSTILE),
    )
    return compare(*sources, pairs=True, images=str(folder / "pictures"), fixations=str(folder / "gaze.csv"))


@pytest.fixture(scope="session")
def evaluate(run, data):
    def evaluate(models, maps=None, pictures=data.all_pictures):
        chosen = dataclasses.replace(data, all_pictures=tuple(pictures))
        study = Evaluation(run, chosen, find_models(models) | supplied_models(chosen, maps), seed=0)
        return Written(EvaluationReport, study, maps=[f"{name}={path}" for name, path in (maps or {}).items()])

    return evaluate


@pytest.fixture(scope="session")
def evaluation(evaluate, folder):
    """Each model with a hostile name lacks the map of `plain`."""
    (folder / "maps").mkdir()
    for name in set(PICTURES) - {"plain"}:
        np.save(folder / "maps" / f"{name}.npy", np.outer(np.hanning(SIZE[0]), np.arange(SIZE[1])))
    return evaluate("bms", dict.fromkeys(HOSTILE, folder / "maps"))


@pytest.fixture(params=["comparison", "evaluation"])
def report(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def chromium():
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("no Chromium on PATH: install it to test the page in a browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(chromium):
    """A script's error fails the test."""
    page, errors = chromium.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert errors == []
