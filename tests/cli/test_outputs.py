"""Nothing in `--out` is lost."""

import contextlib
import os
import shutil
import sqlite3
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from fixjax.files import replacing
from fixjax.ledger import Ledger
from fixjax.report.publishing import Report

MAPS, TABLES = "saliency pictures --model=center --out=out", "evaluate DATA --models=center --out=out"
POINTS = "points DATA --sources=human --out=out"


def contents():
    return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file() and path.suffix != ".sqlite"}


def assert_refused(fixjax, line, cause):
    def visible():
        return {path: data for path, data in contents().items() if ".fixjax" not in path.parts}

    before = visible()
    status, _, error = fixjax(line)
    assert (status, len(error.splitlines())) == (1, 1)
    assert cause in error
    assert visible() == before


def forget_times():
    """As copying the folder does."""
    for path in contents():
        os.utime(path, (1, 1))


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (MAPS, "p3.npy"),
        (MAPS, "run.json"),
        (POINTS, "p0.points.overlay.png"),
        (TABLES, "summary.csv"),
        ("compare DATA --sources=sift --out=out", "report.html"),
        ("fit DATA --out=out", "folds.csv"),
        (TABLES, "references.bib"),
        ("demo --out=out", "demo.png"),
    ],
)
def test_a_file_of_the_users_is_refused_before_any_work(fixjax, line, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    assert_refused(fixjax, line, f"{name} was not written by fixjax")
    assert list(Path("out").iterdir()) == [Path("out", name)]


def test_a_database_of_the_users_is_left_alone(fixjax):
    Path("out").mkdir()
    with contextlib.closing(sqlite3.connect("out/results.sqlite")) as database:
        database.execute("CREATE TABLE results (viewer, score)")
    before = Path("out/results.sqlite").read_bytes()
    assert_refused(fixjax, TABLES, "results.sqlite was not written by fixjax")
    assert Path("out/results.sqlite").read_bytes() == before


def test_own_tables_are_replaced_even_in_a_copy_until_they_are_edited(fixjax):
    assert fixjax(POINTS)[0] == 0
    forget_times()
    assert fixjax(POINTS.replace("human", "sift"))[0] == 0
    Path("out/points.csv").write_text(Path("out/points.csv").read_text().replace("p0", "q0"))
    assert_refused(fixjax, POINTS, "points.csv has changed since")


@pytest.mark.parametrize("ledger", [True, False], ids=["", "from 0.1.0"])
def test_maps_are_replaced_only_by_the_same_model(fixjax, ledger):
    fixjax(MAPS)
    if not ledger:
        shutil.rmtree("out/.fixjax")
    assert_refused(fixjax, MAPS.replace("center", "random"), "a map of center" if ledger else "not this model's map")
    shutil.copy("pictures/p1.png", "pictures/p0.png")
    assert fixjax(MAPS)[0] == 0
    np.testing.assert_array_equal(np.load("out/p0.npy"), np.load("out/p1.npy"))


def test_other_settings_are_another_model(fixjax, real_weights):
    real_weights("resnet50")
    line = "saliency pictures/p0.png --model=deepfeat --resolution=96 --out=out"
    assert fixjax(line)[0] == 0
    assert_refused(fixjax, f"{line} --beta=0", "deepfeat with other settings")


def test_a_copied_folder_without_a_ledger_resumes_but_vouches_for_nothing_else(fixjax, monkeypatch):
    lines = (TABLES, POINTS, MAPS)
    assert [fixjax(line)[0] for line in lines] == [0] * 3
    shutil.rmtree("out/.fixjax")
    forget_times()
    # As 0.1.0 wrote them, they would be recognised or absent.
    for pattern in ("summary.csv", "tests.csv", "methods.tex", "references.bib", "figures/*", "tables/*"):
        for path in Path("out").glob(pattern):
            path.unlink()
    Path("out/notes.csv").write_text("mine")
    assert [fixjax(line)[0] for line in lines] == [0] * 3
    monkeypatch.setattr(Report, "files", lambda _: ["notes.csv"])
    assert_refused(fixjax, TABLES, "notes.csv was not written by fixjax")


def write(path, text):
    with Ledger(path.parent).claim({path: ""}), replacing(path) as partial:
        partial.write_text(text)


def test_a_kill_between_the_entry_and_the_file_loses_neither_version(tmp_path, monkeypatch):
    write(tmp_path / "table.csv", "first")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", mock.Mock(side_effect=KeyboardInterrupt))
        write(tmp_path / "table.csv", "second")
    (log,) = tmp_path.glob(".fixjax/*.jsonl")
    log.write_bytes(log.read_bytes()[:-9])
    write(tmp_path / "table.csv", "third")
    write(tmp_path / "table.csv", "fourth")
    assert (tmp_path / "table.csv").read_text() == "fourth"


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    path = tmp_path / "table.csv"
    with Ledger(tmp_path).claim({path: ""}), pytest.raises(FileExistsError), replacing(path) as partial:
        path.write_text("mine")
        partial.write_text("fixjax's")
    assert path.read_text() == "mine"


def test_an_out_among_the_pictures_hides_only_what_fixjax_wrote(fixjax):
    Path("pictures/more").mkdir()
    Path("pictures/p1.png").rename("pictures/more/p1.png")
    figure = Path("pictures/more/figure.png")
    with Ledger(figure.parent).claim({figure: ""}), replacing(figure) as partial:
        shutil.copy("pictures/p0.png", partial)
    for _ in range(2):
        assert "5 center maps" in fixjax("saliency pictures --model=center --out=pictures/more")[1]
