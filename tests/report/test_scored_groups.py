import contextlib
import functools
import sqlite3

import pytest

from fixjax import PointSet, evaluate, metrics, saliency, similarity
from fixjax.catalog.models import find_models
from fixjax.catalog.sources import find_sources
from fixjax.report.pages import EvaluationReport
from fixjax.studies.compare import Comparison
from fixjax.studies.evaluate import Evaluation
from fixjax.studies.groups import assign_groups


@pytest.fixture(scope="module")
def plain(data):
    """One picture, on which two viewers are a group each."""
    return data.where("image=plain", "viewer=0,3")


def difference(picture, score):
    first, second = (PointSet.from_xy(picture.fixations[picture.viewers == one], picture.size) for one in (0, 1))
    return float(score(first) - score(second))


def test_evaluate_compares_the_groups_scores(run, plain):
    models = {"mine": find_models("center")["center"]}
    plain, groups = assign_groups(plain, "viewer", permutations=100)
    study = Evaluation(run, plain, models, seed=0, grouping=groups)
    study.finish()
    (picture,), values = plain.pictures, study.groups.set_index(["image", "metric"])["value"]
    for name in ("auc", "nss"):
        expected = difference(picture, functools.partial(getattr(metrics, name), saliency.center(picture.size)))
        assert values["", f"{name}:mine"] == pytest.approx(expected, abs=1e-3)
    answer = " ".join(EvaluationReport(study, {}).answer())
    assert "differ clearly in no score. With so few viewers" in answer
    assert "The design is between viewers" in answer


def test_compare_compares_the_groups_scores(run, plain):
    plain, groups = assign_groups(plain, "viewer", permutations=100)
    study = Comparison(run, plain, find_sources("sift"), pairs=False, seed=0, grouping=groups)
    study.pairs = study.pairs[:1]
    study.finish()
    (picture,), values = plain.pictures, study.groups.set_index(["image", "metric"])["value"]
    expected = difference(picture, functools.partial(similarity.auc, study.density(picture, "sift")))
    assert values["plain", "auc:sift"] == pytest.approx(expected, abs=2e-3)


def test_groups_can_be_added_to_finished_scores_and_left_out_again(plain, tmp_path):
    def stored(**options):
        result = evaluate(plain, "bms", out=tmp_path, **options)
        with contextlib.closing(sqlite3.connect(tmp_path / "results.sqlite")) as database:
            return result, database.execute("SELECT count(*) FROM results").fetchone()[0]

    (_, before), (groups, after) = stored(), stored(by="viewer", permutations=100)
    assert {"auc:bms", "nss:center_bias"} <= {*groups["metric"]}
    assert after == before + 2 == stored()[1]  # each fixation's scores, for the model and the centre bias
