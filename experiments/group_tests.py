"""Measure the error rates and the power of the tests of `fixjax gaze --by` on simulated studies.

usage: python -m experiments.group_tests [--studies=1000] [--designs=NAME,NAME] --out=DIR

Each viewer has their own preferences among five objects, mean duration and number of fixations, the same on every
image, so their trials are not independent. Each object is an area. docs/groups.md has the table.
"""

import dataclasses
import sys
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from absl.flags import FlagValues
from tqdm.auto import trange

import fixjax
from experiments.tables import write_table
from fixjax.cli import options, run_command
from fixjax.engine.run import Run
from fixjax.errors import unknown_name
from fixjax.report.labels import SIGNIFICANT
from fixjax.studies.gaze import GazeStudy
from fixjax.studies.groups import assign_groups
from fixjax.studies.permutation_tests import MAP_DIFFERENCE, WHOLE_STUDY

PLANTED_EFFECT = 0.4
"""The fraction of group a's fixations that an effect moves to the first object."""

_SIDE_LENGTH, _FIXATION_SD, _DURATION_SD = 256, 6, 20
_OBJECTS = np.array([(64, 64), (192, 64), (128, 128), (64, 192), (192, 192)])
_AREAS = pd.DataFrame(
    [("*", f"object{index}", x - 32, y - 32, 64, 64) for index, (x, y) in enumerate(_OBJECTS)],
    columns=["image", "area", "x", "y", "width", "height"],
)


@dataclasses.dataclass(frozen=True)
class Design:
    """How a simulated study assigns and records its groups."""

    get_labels: Callable[[int, int], Sequence[str]]
    """Takes the indices of a viewer and an image, and returns the group label of each of their trials."""
    viewer_count: int = 15
    image_count: int = 4
    get_viewer_id: Callable[[int], str] | None = "v{}".format
    """None writes no viewer column."""
    get_duration_sd: Callable[[int], float] = lambda viewer: _DURATION_SD
    """The standard deviation of the population from which a viewer's mean duration is drawn, in ms."""
    option: str | None = None
    """The value of `design`."""


def _split_3_and_12(viewer: int, image: int) -> str:
    return "a" if viewer < 3 else "b"


def _split_7_and_8(viewer: int, image: int) -> str:
    return "ab"[viewer % 2]


DESIGNS = {
    "unequal": Design(_split_3_and_12),
    "unequal_variance": Design(
        lambda viewer, image: "a" if viewer < 10 else "b",
        viewer_count=30,
        get_duration_sd=lambda viewer: _DURATION_SD * (2.5 if viewer < 10 else 1),
    ),
    "missing_trials": Design(lambda viewer, image: "" if viewer % 4 == image else _split_3_and_12(viewer, image)),
    "within": Design(lambda viewer, image: "ab", option="within"),
    "counterbalanced": Design(lambda viewer, image: "ab"[(viewer < 3) ^ image % 2]),
    "three_groups": Design(lambda viewer, image: "abc"[viewer % 3], viewer_count=24),
    "restarting_ids": Design(_split_7_and_8, get_viewer_id=lambda viewer: str(viewer // 2), option="between"),
    "untidy_labels": Design(lambda viewer, image: [("a", "b", "A", "b ", "NA")[viewer % 5]]),
    "shared_filler": Design(lambda viewer, image: "ab" if image == 6 else "ab"[image % 2], image_count=7),
    "mislabeled_trial": Design(lambda viewer, image: "ab"[image % 2 ^ (viewer == image == 0)], image_count=8),
    "no_viewer_ids": Design(_split_7_and_8, get_viewer_id=None),
}


def simulate_fixations(design: Design, effect: float, seed: int) -> pd.DataFrame:
    """Returns the fixation table of one study, in which all images are equally attractive."""
    rng, rows = np.random.default_rng(seed), []
    for viewer in range(design.viewer_count):
        preferences = rng.dirichlet(np.full(len(_OBJECTS), 3))
        mean_duration = rng.normal(260, design.get_duration_sd(viewer))
        mean_count = rng.uniform(5, 9)
        viewer_id = design.get_viewer_id(viewer) if design.get_viewer_id else ""
        for image in range(design.image_count):
            for label in design.get_labels(viewer, image):
                count = 1 + rng.poisson(mean_count)
                objects = rng.choice(len(_OBJECTS), count, p=preferences)
                if label.lower() == "a":
                    objects[rng.random(count) < effect] = 0
                xy, durations = rng.normal(_OBJECTS[objects], _FIXATION_SD), rng.gamma(8, mean_duration / 8, count)
                onsets = np.cumsum(durations) - durations
                trial = f"scene{image}", viewer_id, label
                rows += [(*trial, *values) for values in zip(range(count), *xy.T, onsets, durations, strict=True)]
    table = pd.DataFrame(rows, columns=["image", "viewer", "group", "fix_index", "x", "y", "onset", "duration"])
    return table if design.get_viewer_id else table.drop(columns="viewer")


def simulate_tests(design: Design, effect: float, seed: int) -> pd.DataFrame:
    """Returns `groups.csv` for one simulated study."""
    fixations = simulate_fixations(design, effect, seed)
    images = {name: np.zeros((_SIDE_LENGTH, _SIDE_LENGTH, 3), np.uint8) for name in fixations["image"].unique()}
    data = fixjax.load_images(images, fixations, sigma=2 * _FIXATION_SD)
    data, groups = assign_groups(data, "group", design=design.option, seed=seed)
    return GazeStudy(Run(), data, fixjax.load_areas(_AREAS, data), groups, {}).groups


def measure_rates(design: Design, effect: float, study_count: int) -> dict[str, float]:
    """Returns the fraction of studies with a significant result in each family, and of single images' tests.

    A rate is NaN if the design has no such test.
    """
    rates = []
    for seed in trange(study_count, disable=None, leave=False):
        tests = simulate_tests(design, effect, seed)
        is_study, is_area = tests["image"] == WHOLE_STUDY, tests["metric"].str.contains(":")
        is_significant = (tests["corrected_p_value"].where(is_study, tests["p_value"]).dropna() < SIGNIFICANT) * 1.0
        rates.append({
            "whole trials": is_significant[is_study & ~is_area].max(),
            "areas": is_significant[is_study & is_area].max(),
            "heat maps, one image": is_significant[~is_study & (tests["metric"] == MAP_DIFFERENCE)].mean(),
            "dwell, one image": is_significant[~is_study & (tests["metric"] == "dwell:object0")].mean(),
        })  # fmt: skip
    return pd.DataFrame(rates).mean().to_dict()


def define(flags: FlagValues) -> None:
    options.define_out(flags)
    description = "How many null studies of each design. A twentieth as many have an effect."
    options.add(flags, "integer", "studies", 1000, description, lower_bound=20)
    options.add(flags, "list", "designs", list(DESIGNS), "The designs to simulate.")


def run(flags: FlagValues, arguments: list[str]) -> int:
    for name in set(flags.designs) - set(DESIGNS):
        raise unknown_name("design", name, DESIGNS)
    conditions = ("none", 0, flags.studies), ("planted", PLANTED_EFFECT, flags.studies // 20)
    rows = [
        {"effect": label, "design": name, "studies": count, **measure_rates(DESIGNS[name], effect, count)}
        for label, effect, count in conditions
        for name in flags.designs
    ]
    table = pd.DataFrame(rows).set_index(["effect", "design"])
    write_table(table, "The fraction with p < 0.05", options.path(flags.out) / "rates")
    return 0


if __name__ == "__main__":
    sys.exit(run_command(sys.modules[__name__], sys.argv[1:]))
