"""A study's answer, as sentences. Each names its subject, so it stays true whichever sentence precedes it."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from fixjax.catalog.levels import CENTER, CENTER_BIAS, OTHER_VIEWERS, RANDOM
from fixjax.catalog.metrics import METRICS
from fixjax.catalog.sources import HUMAN
from fixjax.report import selection
from fixjax.report.labels import SIGNIFICANT, counted, listed, p_phrase
from fixjax.studies.summary import by_image

COMPARISON_METRIC, PAIR_METRIC = "auc_reference_in_source", "bray_curtis"
_SCORE_FORMATS = {
    COMPARISON_METRIC: "an AUC of {:.3f} on the fixations",
    "auc": "an AUC of {:.3f}",
    "info_gain": "an information gain of {:z.3f} bits",
}
_MIN_CEILING_BITS = 0.01  # a ratio to a smaller information gain is noise


class Verdict(NamedTuple):
    metric: str
    """The metric that ranks the models or sources."""
    leader: str | None
    sentences: list[str]


def difference(tests: pd.DataFrame, first: str, second: str, metric: str) -> pd.Series:
    """Returns the row of `paired_tests` for `first` minus `second` on `metric`."""
    return selection.led_by(tests, first).set_index(["second", "metric"]).loc[second, metric]


def evidence(test: pd.Series) -> str:
    """Formats a row of `paired_tests`. Only the p-value is corrected, so it can disagree with the interval."""
    interval = f"95% interval {test['low']:z.3f} to {test['high']:z.3f}"
    return f"{test['difference']:+z.3f}, {interval}, corrected {p_phrase(test['p_value'])}"


def _is_significant_lead(test: pd.Series) -> bool:
    return bool(test["difference"] > 0 and test["p_value"] < SIGNIFICANT)


def _describe_test(test: pd.Series, subject: str, rival: str) -> str:
    """Returns a sentence on the paired `test` of `subject` minus `rival`, for a metric on which higher is better."""
    if np.isnan(test["p_value"]):
        return f"{subject} can't be tested against {rival}: fewer than two images have a score for both."
    if test["p_value"] >= SIGNIFICANT:
        return f"{subject} can't be told apart from {rival} ({evidence(test)})."
    return f"{subject} {'beats' if test['difference'] > 0 else 'is worse than'} {rival} ({evidence(test)})."


def _describe_score(row: pd.Series) -> str:
    return f"{_SCORE_FORMATS[row['metric']].format(row['mean'])} over {counted(row['n'], 'image')}"


def _select_tied(ranking: pd.DataFrame, index: int = 0) -> pd.DataFrame:
    """Returns the rows of `ranking` whose mean equals that of the row at `index`."""
    return ranking[ranking["mean"] == ranking["mean"].iloc[index]]


def _describe_leader(ranking: pd.DataFrame, tests: pd.DataFrame, claim: str) -> str:
    """Returns the opening sentence. It makes the `claim` only if the leader significantly beats every rival."""
    best_row = ranking.iloc[0]
    leader, *rivals = ranking["source"]
    score = _describe_score(best_row)
    if not rivals:
        return f"{leader} has {score}."
    tied_names = _select_tied(ranking)["source"]
    if len(tied_names) > 1:
        return f"{listed(tied_names)} tie for the highest mean, with {score}."
    if all(_is_significant_lead(difference(tests, leader, rival, best_row["metric"])) for rival in rivals):
        return f"{leader} {claim}, with {score}."
    return f"{leader} has the highest mean, with {score}, but does not clearly beat every rival."


def _describe_other_metrics(contenders: pd.DataFrame, leader: str, ranking_metric: str) -> list[str]:
    """Returns a sentence on the best means of the other deciding metrics, or none if no other metric has a mean."""
    titles_by_leaders: dict[tuple[str, ...], list[str]] = {}
    for metric in selection.deciding(contenders)["metric"].unique():
        ranking = selection.ranking(contenders, metric)
        if metric != ranking_metric and len(ranking) > 1:
            leaders = tuple(_select_tied(ranking)["source"])
            titles_by_leaders.setdefault(leaders, []).append(METRICS[metric].title)
    if list(titles_by_leaders) == [(leader,)]:
        return [f"{leader} also has the best mean on every other deciding score."]
    clauses = [
        f"{listed(leaders)} {'has' if len(leaders) == 1 else 'tie for'} the best mean on {listed(titles)}"
        for leaders, titles in titles_by_leaders.items()
        if leaders != (leader,)
    ]
    return [f"Among the other scores, {'; '.join(clauses)}."] if clauses else []


def _describe_baselines(summary: pd.DataFrame, metric: str) -> str:
    """Returns the opening sentence of a study in which no model or source has a mean on `metric`."""
    ranking = selection.ranking(summary[summary["source"].isin([CENTER, CENTER_BIAS, RANDOM])], metric)
    if ranking.empty:
        return "No image has a score."
    clauses = (f"{row['source']} has {_describe_score(row)}" for _, row in ranking.iterrows())
    return f"Only baselines have a score: {'; '.join(clauses)}."


def _make_verdict(summary: pd.DataFrame, tests: pd.DataFrame, metric: str, claim: str) -> Verdict:
    """Ranks the rows of `summary` that are not baselines by `metric`, and describes the leader's tests."""
    summary = selection.against_people(summary)
    contenders = selection.without_baselines(summary)
    ranking = selection.ranking(contenders, metric)
    if ranking.empty:
        return Verdict(metric, None, [_describe_baselines(summary, metric)])
    leader = ranking["source"].iloc[0]
    sentences = [_describe_leader(ranking, tests, claim)]
    for rival in ranking["source"].iloc[len(_select_tied(ranking)) :].head(1):
        sentences.append(_describe_test(difference(tests, leader, rival, metric), leader, f"the runner-up, {rival}"))
    sentences.append(_describe_test(difference(tests, leader, CENTER_BIAS, metric), leader, "the centre bias"))
    return Verdict(metric, leader, sentences + _describe_other_metrics(contenders, leader, metric))


def _describe_unscored(summary: pd.DataFrame) -> list[str]:
    """Returns a sentence that names the models or sources with no score against the fixations, if there are any."""
    contenders = selection.without_baselines(selection.against_people(summary))
    score_counts = contenders.groupby("source", sort=False)["mean"].count()
    names = list(score_counts.index[score_counts == 0])
    return [f"{listed(names)} {'has' if len(names) == 1 else 'have'} no score on any image."] if names else []


def _describe_information_gain(scores: pd.DataFrame, model: str, *, is_density: bool) -> list[str]:
    """Returns sentences that relate the information gain of `model` to that of the other viewers."""
    gains = by_image(scores).xs((HUMAN, "info_gain"), axis=1, level=("reference", "metric"))
    paired_gains = gains[[model, OTHER_VIEWERS]].dropna()
    if paired_gains.empty:
        return ["The explainable information is unknown, as no scored image has two viewers."]
    gain, ceiling = paired_gains.mean()
    comparison = f"{gain:z.2f} bits a fixation over the centre bias, where the other viewers gain {ceiling:z.2f}"
    if len(paired_gains) < gains[model].count():
        comparison += f", on the {counted(len(paired_gains), 'image')} with two or more viewers"
    if ceiling < _MIN_CEILING_BITS:
        conclusion = "the viewers agree too little to estimate the explainable information"
    elif gain > ceiling:
        conclusion = "the other viewers are no ceiling on these data"
    else:
        fraction = f"{gain / ceiling:.0%}" if gain > 0 else "none"
        conclusion = f"{model} has {fraction} of the explainable information"
    sentences = [f"{model} gains {comparison}, so {conclusion}."]
    if not is_density:
        sentences.append(f"{model} is a plain map, not a density, so that gain depends on the map's contrast.")
    return sentences


def evaluation_verdict(
    scores: pd.DataFrame,
    summary: pd.DataFrame,
    tests: pd.DataFrame,
    densities: Collection[str],
    sequences: Collection[str] = (),
) -> Verdict:
    """Ranks by information gain if every model is in `densities`, and else by AUC, which ignores a map's contrast.

    Models in `sequences` also take the earlier fixations. They are not ranked with the other models, and the other
    viewers are not their ceiling.
    """
    models = set(selection.without_baselines(summary.dropna(subset="mean"))["source"])
    unranked = [name for name in sequences if name in models] if models - set(sequences) else []
    metric = "info_gain" if models and models <= set(densities) else "auc"
    verdict = _make_verdict(summary[~summary["source"].isin(unranked)], tests, metric, "predicts these viewers best")
    leader, sentences = verdict.leader, verdict.sentences
    if leader and leader not in sequences:
        sentences += _describe_information_gain(scores, leader, is_density=leader in densities)
        for name in unranked:
            test = difference(tests, name, leader, "info_gain")
            subject = f"Given each viewer's earlier fixations, {name}"
            sentences.append(_describe_test(test, subject, f"{leader} in information gain"))
    return verdict._replace(sentences=sentences + _describe_unscored(summary))


def _describe_pair(ranking: pd.DataFrame, index: int) -> str:
    """Names the pair at `index` of `ranking`, and counts the other pairs with the same mean."""
    row = ranking.iloc[index]
    tie_count = len(_select_tied(ranking, index)) - 1
    ties = f" (tied with {counted(tie_count, 'other pair')})" if tie_count else ""
    return f"{row['source']} and {row['reference']}{ties}"


def _make_pair_verdict(summary: pd.DataFrame) -> Verdict:
    """Names the pairs of sources with the highest and the lowest mean similarity."""
    ranking = selection.ranking(summary, PAIR_METRIC)
    if ranking.empty:
        return Verdict(PAIR_METRIC, None, ["No pair of sources has a score."])
    first, last = ranking.iloc[0], ranking.iloc[-1]
    score = f"a {METRICS[PAIR_METRIC].title} similarity of {first['mean']:.3f} over {counted(first['n'], 'image')}"
    if first["mean"] == last["mean"]:
        return Verdict(PAIR_METRIC, None, [f"{_describe_pair(ranking, 0)} have {score}."])
    sentences = [
        f"{_describe_pair(ranking, 0)} are the most alike, with {score}.",
        f"The least alike are {_describe_pair(ranking, -1)}, with {last['mean']:.3f} over "
        f"{counted(last['n'], 'image')}.",
    ]
    return Verdict(PAIR_METRIC, None, sentences)


def comparison_verdict(summary: pd.DataFrame, tests: pd.DataFrame) -> Verdict:
    """Ranks the sources against the fixations or, without fixations, ranks the pairs of sources."""
    if (summary["reference"] == HUMAN).any():
        verdict = _make_verdict(summary, tests, COMPARISON_METRIC, "agrees best with these viewers")
        return verdict._replace(sentences=verdict.sentences + _describe_unscored(summary))
    owners = selection.networks([*summary["source"], *summary["reference"]])
    nested = summary["reference"] == summary["source"].map(lambda name: f"{owners.get(name)}/all")
    if nested.all() or not nested.any():
        return _make_pair_verdict(summary)
    verdict = _make_pair_verdict(summary[~nested])
    verdict.sentences.append("A tap is not counted against its own network's union, which contains it.")
    return verdict
