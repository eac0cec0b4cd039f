import functools
import os
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fixjax.cli.process import tune_process
from fixjax.files import cache_dir

# The tests, and the commands that they start, share compilations.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_dir() / "compiled"))
tune_process()

SHARED = Path(os.environ.get("FIXJAX_TEST_DATA", Path(__file__).parents[2] / "shared")).resolve()


def _reject_nan(assertion):
    """Wraps an assertion of NumPy or pandas so that NaN equals NaN only with `equal_nan=True`."""

    @functools.wraps(assertion)
    def assert_without_nan(actual, desired, *arguments, equal_nan=False, **options):
        __tracebackhide__ = True
        assertion(actual, desired, *arguments, **options)
        assert equal_nan or not _contains_nan(desired), "both sides hold NaN: pass equal_nan=True if that is expected"

    return assert_without_nan


def _contains_nan(values):
    if isinstance(values, dict | list | tuple):
        return any(map(_contains_nan, values.values() if isinstance(values, dict) else values))
    values = np.asarray(values)
    return bool(np.any(values != values))


for _name in ("allclose", "almost_equal", "approx_equal", "array_almost_equal", "array_equal", "equal"):
    setattr(np.testing, f"assert_{_name}", _reject_nan(getattr(np.testing, f"assert_{_name}")))
for _name in ("frame_equal", "series_equal"):
    setattr(pd.testing, f"assert_{_name}", _reject_nan(getattr(pd.testing, f"assert_{_name}")))


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would skip")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("no_skips"):
        report.outcome, report.longrepr = "failed", report.longrepr[2]
    return report


@pytest.fixture(scope="session")
def shared():
    """Returns a function that locates third-party test data, or skips the test where it is absent."""

    def locate(relative):
        if not (SHARED / relative).exists():
            pytest.skip(f"third-party data {relative!r} is absent: set FIXJAX_TEST_DATA to the folder that holds it")
        return SHARED / relative

    return locate


@pytest.fixture(scope="session")
def real_weights():
    """Returns a function that fetches a backbone's published weights, or skips the test without them."""
    from fixjax.catalog.backbones import Networks
    from fixjax.errors import DownloadError

    def fetch(name):
        try:
            return Networks()[name].fetch()
        except DownloadError as error:
            pytest.skip(str(error))

    return fetch


@pytest.fixture(scope="session")
def resnet50(real_weights):
    from fixjax import load_backbone

    return load_backbone("resnet50", weights=real_weights("resnet50"))


@pytest.fixture(scope="session")
def shipped(real_weights):
    from fixjax import load_readout

    return load_readout(weights={name: real_weights(name) for name in ("dinov2_small", "dinov2_base")})


@pytest.fixture(scope="session")
def photograph():
    from matplotlib.cbook import get_sample_data

    return np.asarray(Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)))


@pytest.fixture(scope="session")
def make_study():
    """Returns a function that writes pictures with one busy patch each, and a table of fixations on the patches."""

    def make(folder, count=5, viewers=4):
        draw, rows = np.random.default_rng(0), ["image,viewer,x,y"]
        (folder / "pictures").mkdir(parents=True)
        for number in range(count):
            height, width = 96 + number % 5 * 7, 128 - number % 5 * 5
            top, left = draw.integers(8, 48, 2)
            pixels = np.full((height, width, 3), 128, np.uint8)
            pixels[top : top + 40, left : left + 40] = draw.integers(256, size=(8, 8, 3)).repeat(5, 0).repeat(5, 1)
            Image.fromarray(pixels).save(folder / "pictures" / f"p{number}.png")
            for index, (x, y) in enumerate(draw.uniform(0, 40, (5 * viewers, 2)) + np.array([left, top])):
                rows.append(f"p{number},v{index % viewers},{x:.1f},{y:.1f}")
        (folder / "fixations.csv").write_text("\n".join(rows) + "\n")
        return folder / "pictures", folder / "fixations.csv"

    return make


@pytest.fixture
def study(tmp_path, make_study):
    return make_study(tmp_path)


@pytest.fixture
def first_release(tmp_path):
    """A small study, and what release 0.1.0 wrote: result folders, a fit with its densities, and converted weights."""
    with tarfile.open(Path(__file__).with_name("stored") / "0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path / "0.1.0", filter="data")
    return tmp_path / "0.1.0"
