import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import fixjax

MEANS = {"good": 1.0, "close": 0.99, "poor": -0.5, "center": -0.2, "center_bias": 0, "other_viewers": 1.25}


@pytest.fixture
def values():
    draw = np.random.default_rng(0)
    noise = pd.DataFrame(draw.normal(0, 0.2, (30, len(MEANS))), columns=list(MEANS))
    return (noise - noise.mean() + pd.Series(MEANS)).assign(center_bias=0)


def as_scores(**metrics):
    rows = pd.concat({name: table.stack() for name, table in metrics.items()}, names=["metric", "image", "source"])
    return rows.rename("value").reset_index().assign(reference="human")


def test_named_pairs_are_tested_and_corrected_by_holm_within_a_metric(values):
    tests = fixjax.paired_tests(as_scores(nss=values, kl=values[::-1])).query("metric == 'nss'")
    pairs = list(itertools.combinations(["good", "close", "poor", "center_bias"], 2))
    assert list(zip(tests["first"], tests["second"], strict=True)) == pairs
    plain = [scipy.stats.ttest_rel(values[first], values[second]) for first, second in pairs]
    np.testing.assert_allclose(tests[["low", "high"]], [one.confidence_interval() for one in plain])
    ascending = sorted(one.pvalue for one in plain)
    holm = [min(max(p * (6 - rank) for rank, p in enumerate(ascending) if p <= one.pvalue), 1) for one in plain]
    np.testing.assert_allclose(tests["p_value"], holm)


def test_means_come_with_an_interval_and_the_test_against_the_centre_bias(values):
    scores = as_scores(nss=values)
    row = fixjax.summarize(scores).set_index("source").loc["poor"]
    assert [row["low"], row["high"]] == pytest.approx(scipy.stats.ttest_1samp(values["poor"], 0).confidence_interval())
    assert row["p_value"] == fixjax.paired_tests(scores)["p_value"].iloc[-1]


def test_the_rows_of_joined_studies_all_count(values):
    summary = fixjax.summarize(pd.concat([as_scores(nss=values), as_scores(nss=values + 1)]))
    assert set(summary["n"]) == {60}
    np.testing.assert_allclose(summary["mean"], np.array(list(MEANS.values())) + 0.5, atol=1e-12)
