import re

import numpy as np
import pandas as pd
import pytest

import fixjax
from fixjax.report import fitting, verdicts

MEANS = {"good": 1.0, "close": 0.99, "poor": -0.5, "center": -0.2, "center_bias": 0, "other_viewers": 1.25}


@pytest.fixture
def values():
    noise = pd.DataFrame(np.random.default_rng(0).normal(0, 0.2, (30, len(MEANS))), columns=list(MEANS))
    return (noise - noise.mean() + pd.Series(MEANS)).assign(center_bias=0)


def make_scores(**tables):
    rows = pd.concat({metric: table.stack() for metric, table in tables.items()}, names=["metric", "image", "source"])
    return rows.rename("value").reset_index().assign(reference="human")


def get_sentences(densities=MEANS, sequences=(), **tables):
    scores = make_scores(**tables)
    summary, tests = fixjax.summarize(scores), fixjax.paired_tests(scores)
    return verdicts.evaluation_verdict(scores, summary, tests, densities, sequences).sentences


def test_evaluation_verdict_names_the_subject_of_each_sentence(values):
    sentences = get_sentences(info_gain=values, kl=values)
    assert [re.sub(r" \(.*\)", "", sentence) for sentence in sentences] == [
        "good has the highest mean, with an information gain of 1.000 bits over 30 images, but does not clearly beat "
        "every rival.",
        "good can't be told apart from the runner-up, close.",
        "good beats the centre bias.",
        "Among the other scores, poor has the best mean on KL.",
        "good gains 1.00 bits a fixation over the centre bias, where the other viewers gain 1.25, so good has 80% of "
        "the explainable information.",
    ]


def test_evaluation_verdict_ranks_plain_maps_by_auc(values):
    sentences = get_sentences(densities=["good"], info_gain=values, auc=-values)
    assert sentences[0] == "poor predicts these viewers best, with an AUC of 0.500 over 30 images."
    assert sentences[-2].endswith("poor has none of the explainable information.")
    assert sentences[-1].startswith("poor is a plain map")


def test_evaluation_verdict_claims_best_only_if_every_rival_is_beaten(values):
    values = values.assign(close=values["good"] - 0.01, poor=values["good"] - 0.02 + np.resize([1, -1], 30))
    sentences = get_sentences(info_gain=values)
    assert sentences[1].startswith("good beats the runner-up, close")
    assert sentences[0].endswith("does not clearly beat every rival.")


def test_evaluation_verdict_reports_ties(values):
    tied = values.assign(close=values["good"])
    assert get_sentences(info_gain=tied)[0].startswith("good and close tie for the highest mean")
    assert "Among the other scores, good and close tie for the best mean on NSS." in get_sentences(
        info_gain=values, nss=tied
    )


@pytest.mark.parametrize(("offset", "expected"), [(0, True), (np.nan, False)])
def test_evaluation_verdict_claims_other_scores_only_if_they_exist(values, offset, expected):
    sentences = get_sentences(info_gain=values, nss=values + offset)
    assert ("good also has the best mean on every other deciding score." in sentences) == expected


def test_evaluation_verdict_gives_no_fraction_above_the_ceiling(values):
    sentence = get_sentences(info_gain=values.assign(other_viewers=0.5))[-1]
    assert sentence.endswith("where the other viewers gain 0.50, so the other viewers are no ceiling on these data.")


def test_evaluation_verdict_counts_the_images_with_a_ceiling(values):
    values.loc[10:, "other_viewers"] = np.nan
    assert "on the 10 images with two or more viewers" in get_sentences(info_gain=values)[-1]


def test_evaluation_verdict_describes_baselines_and_unscored_models():
    auc = pd.DataFrame({"mine": np.nan, "center": [0.7, 0.9], "center_bias": 0.75})
    assert get_sentences(auc=auc) == [
        "Only baselines have a score: center has an AUC of 0.800 over 2 images; center_bias has an AUC of 0.750 over "
        "2 images.",
        "mine has no score on any image.",
    ]


def test_evaluation_verdict_reports_no_test_on_one_image(values):
    sentences = get_sentences(sequences=["poor"], info_gain=values[:1])
    assert "poor can't be tested against" in sentences[-1]
    assert "nan" not in " ".join(sentences)


def test_comparison_verdict_reports_tied_pairs():
    scores = pd.DataFrame({"source": [*"aab"], "reference": [*"bcc"], "value": [0.5, 0.5, 0.25]})
    scores = scores.assign(image="cat", metric="bray_curtis")
    assert verdicts.comparison_verdict(fixjax.summarize(scores), fixjax.paired_tests(scores)).sentences == [
        "a and b (tied with 1 other pair) are the most alike, with a Bray-Curtis similarity of 0.500 over 1 image.",
        "The least alike are b and c, with 0.250 over 1 image.",
    ]


def test_fit_verdict_claims_no_change_without_a_start():
    scores = make_scores(info_gain=pd.DataFrame({"readout": [-0.5, -0.6, -0.4], "center_bias": 0.0}))
    assert fitting.verdict(fixjax.paired_tests(scores)).startswith("Fitting gave a model below the baseline")
