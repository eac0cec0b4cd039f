"""Picks rows of `scores` and `summary`: rankings, a network's taps, the best and worst pictures."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from fixjax.catalog.backbones import BACKBONES, TIMM
from fixjax.catalog.levels import LEVELS
from fixjax.catalog.metrics import METRICS
from fixjax.catalog.sources import FINDERS, HUMAN
from fixjax.studies.evaluate import Evaluation
from fixjax.studies.scored import Pair
from fixjax.studies.summary import by_image


def against_people(summary: pd.DataFrame) -> pd.DataFrame:
    return summary[summary["reference"] == HUMAN]


def between_sources(summary: pd.DataFrame) -> pd.DataFrame:
    return summary[summary["reference"] != HUMAN]


def deciding(table: pd.DataFrame, decides: bool = True) -> pd.DataFrame:
    """Returns the rows of the metrics that have a say in a verdict, or of the others."""
    return table[table["metric"].isin([name for name, metric in METRICS.items() if metric.decides == decides])]


def without_baselines(summary: pd.DataFrame) -> pd.DataFrame:
    return summary[~summary["source"].isin(LEVELS)]


def ranking(summary: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Returns a metric's rows, best first, without those that have no mean."""
    rows = summary[(summary["metric"] == metric) & summary["mean"].notna()]
    return rows.sort_values("mean", ascending=METRICS[metric].lower_is_better, kind="stable")


def led_by(tests: pd.DataFrame, name: str) -> pd.DataFrame:
    """Returns the rows of `paired_tests` that test `name`, each with it as the first."""
    turned = tests.rename(columns={"first": "second", "second": "first", "low": "high", "high": "low"})
    turned[["difference", "low", "high"]] *= -1
    both = pd.concat([turned, tests])
    return both[both["first"] == name]


def networks(sources: Iterable[str]) -> dict[str, str]:
    """Returns the network of each source that is a tap, or the union of a network's taps."""
    names = [name for name in dict.fromkeys(sources) if name not in FINDERS]
    # A slash tells nothing: the user's own networks and their taps may have any name, but they always have `all`.
    known = [*BACKBONES, *(name.removesuffix("/all") for name in names if name.endswith("/all"))]
    known += [name.partition("/")[0] for name in names if name.startswith(TIMM)]
    return {name: network for name in names for network in known if name.startswith(f"{network}/")}


def depths(sources: list[str]) -> dict[str, dict[str, float]]:
    """Returns, by network, where each tap among `sources` lies: from 0 at its first to 1 at its last."""
    found: dict[str, dict[str, float]] = {}
    owners = networks(sources)
    for network in dict.fromkeys(owners.values()):
        taps = [name for name in owners if owners[name] == network and name != f"{network}/all"]
        if network in BACKBONES:
            taps = [f"{network}/{tap}" for tap in BACKBONES[network].architecture.taps]
        found[network] = {name: index / max(len(taps) - 1, 1) for index, name in enumerate(taps) if name in sources}
    return found


def list_scored_images(scores: pd.DataFrame) -> list[str]:
    """Returns the images that enter the mean of any model or source or, if none has a score, of any baseline."""
    has_score = by_image(scores).notna()
    contenders = has_score.loc[:, ~has_score.columns.get_level_values("source").isin(LEVELS)]
    is_scored = (contenders if contenders.to_numpy().any() else has_score).any(axis=1)
    return list(is_scored.index[is_scored])


def by_picture(scores: pd.DataFrame, pair: Pair, metric: str) -> pd.Series:
    """Returns one pair's score on each picture that has one, best first."""
    rows = scores[scores["source"] == pair[0]]
    rows = rows[(rows["reference"] == pair[1]) & (rows["metric"] == metric)]
    return (
        rows.set_index("image")["value"].dropna().sort_values(ascending=METRICS[metric].lower_is_better, kind="stable")
    )


def mean_curves(study: Evaluation, images: Collection[str], names: Iterable[str]) -> dict[str, np.ndarray]:
    """Returns each model's two ROC curves, `[2, 51]`, averaged over `images`; pass `shared_images(scores)`."""
    wanted = set(images)
    pictures = [picture for picture in study.run.sound(study.data.pictures) if picture.name in wanted]
    means = {}
    for name in names:
        curves = [curve for picture in pictures if np.isfinite(curve := study.curves(picture, name)).all()]
        if curves:
            means[name] = np.mean(curves, axis=0)
    return means
