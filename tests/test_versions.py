"""No cached result survives a change to the code or the libraries, and every one survives a reinstall."""

import os
import platform
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from unittest import mock

import cv2
import jax
import numpy as np
import pandas as pd
import pytest

import fixjax
from fixjax import opencv, versions
from fixjax.cli import main


@pytest.fixture
def package_copy(tmp_path):
    source = Path(fixjax.__file__).parent
    return shutil.copytree(source, tmp_path / "site/fixjax", ignore=shutil.ignore_patterns("__pycache__"))


@pytest.fixture
def compute_fingerprint(monkeypatch):
    """Returns a function that computes a package directory's fingerprint as a new process would."""

    def compute_uncached(directory, loaded_at=float("inf"), **options):
        with monkeypatch.context() as patch:
            patch.setattr(versions, "_PACKAGE_DIRECTORY", directory)
            patch.setattr(fixjax, "LOADED_AT", loaded_at)
            return versions.get_fingerprint.__wrapped__(**options)

    return compute_uncached


def append_comment(path):
    path.write_bytes(path.read_bytes() + b"\n# edited\n")


def test_version_matches_the_metadata_and_the_command_line(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out.split() == ["fixjax", fixjax.__version__]
    assert metadata.version("fixjax") == fixjax.__version__


def test_get_versions_lists_python_and_the_libraries_that_compute():
    actual = versions.get_versions()
    expected = {"python": platform.python_version(), "jax": jax.__version__, "opencv": cv2.__version__}
    expected |= {name: metadata.version(name) for name in ("jaxlib", "scipy", "flax", "optax", "pillow", "ml-dtypes")}
    assert expected.items() <= actual.items()
    assert not {"tqdm", "pytest"} & actual.keys()


def test_get_fingerprint_ignores_paths_times_and_bytecode(package_copy, compute_fingerprint, tmp_path):
    other_copy = shutil.copytree(package_copy, tmp_path / "other/fixjax")
    os.utime(other_copy / "metrics.py", (1, 1))
    (other_copy / "__pycache__").mkdir()
    for name in ("__pycache__/metrics.pyc", ".metrics.py.swp", "metrics.py~"):
        (other_copy / name).write_text("not code")
    assert compute_fingerprint(other_copy) == compute_fingerprint(package_copy)


@pytest.mark.parametrize(
    ("name", "affects_results"),
    [
        ("classical/gbvs.py", True),
        ("data/pictures/decoding.py", True),
        ("classical/weights/edn/svm-slm-cntr", True),
        ("weights/mit1003/fold0.safetensors", True),
        ("report/overlays.py", False),
        ("cli/saliency.py", False),
    ],
)
def test_get_fingerprint_depends_on_file_contents(package_copy, compute_fingerprint, name, affects_results):
    of_results = compute_fingerprint(package_copy)
    of_figures = compute_fingerprint(package_copy, include_presentation=True)
    append_comment(package_copy / name)
    assert (compute_fingerprint(package_copy) != of_results) == affects_results
    assert compute_fingerprint(package_copy, include_presentation=True) != of_figures


def test_get_fingerprint_is_unique_to_a_process_that_is_older_than_its_files(package_copy, compute_fingerprint):
    assert len({compute_fingerprint(package_copy, loaded_at) for loaded_at in (1.0, 2.0, float("inf"))}) == 3


def test_compare_recomputes_after_a_library_upgrade(study, tmp_path, monkeypatch):
    monkeypatch.setattr(opencv, "sift", mock.Mock(wraps=opencv.sift))
    data = fixjax.load_images(*study).every(5)
    call_counts = []
    for version in ("5.1.0", "5.1.0", "5.2.0"):
        monkeypatch.setattr(versions, "get_versions", mock.Mock(return_value={"opencv": version}))
        fixjax.compare(data, "sift", out=tmp_path / "out")
        call_counts.append(opencv.sift.call_count)
    assert call_counts == [1, 1, 2]


def test_commands_recompute_after_an_edit_to_a_model(study, package_copy, tmp_path):
    def run_commands():
        commands = [
            ["saliency", str(study[0] / "p0.png"), "--model=gbvs", f"--out={tmp_path / 'maps'}"],
            ["evaluate", *flags, "--models=gbvs", f"--out={tmp_path / 'scores'}"],
        ]
        program = f"from fixjax.cli import main; assert not any(map(main, {commands!r}))"
        subprocess.run([sys.executable, "-c", program], cwd=package_copy.parent, check=True)
        scores = pd.read_csv(tmp_path / "scores/scores.csv").query("source == 'gbvs' and metric == 'nss'")
        return np.load(tmp_path / "maps/p0.npy"), scores["value"]

    flags = [f"--images={study[0]}", f"--fixations={study[1]}", "--every=5"]
    original_map, original_nss = run_commands()
    with (package_copy / "classical/gbvs.py").open("a") as file:
        file.write("\n_original = gbvs\n\n\ndef gbvs(image):\n    return 1 - _original(image)\n")
    edited_map, edited_nss = run_commands()
    np.testing.assert_allclose(edited_map, 1 - original_map, atol=1e-6)
    np.testing.assert_allclose(edited_nss, -original_nss, atol=1e-4)
