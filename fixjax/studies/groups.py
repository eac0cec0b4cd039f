"""Assigns trials to groups, and determines the design under which every two groups are compared."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import pandas as pd

from fixjax.data import Dataset
from fixjax.data.conditions import find_column, get_labels, normalize_label, split_viewers
from fixjax.data.gaze import AFTER_FIRST, some_of
from fixjax.errors import FixjaxError

WITHIN, BETWEEN = "within", "between"
MAX_GROUP_COUNT = 6
MIN_PERMUTATIONS, MAX_PERMUTATIONS = 100, 20_000
MIN_SHARED_FRACTION = 0.9
"""Two groups are compared image by image if at least this fraction of their trials is on images that both saw."""
MAX_FILLER_FRACTION = 1 / 3
"""They are compared as kinds of image if at most this fraction of each group's trials is on such images."""


@dataclasses.dataclass(frozen=True)
class Contrast:
    """Two groups, and how their trials divide among the images."""

    first: str
    second: str
    shared_images: frozenset[str]
    """The images that both groups saw."""
    is_by_image_kind: bool
    """Whether the groups saw different images, so that each viewer's mean over a group's images is compared."""
    excluded_trial_count: int
    """The trials that an image-by-image comparison omits, because only one group saw their image."""

    @property
    def pair(self) -> tuple[str, str]:
        return self.first, self.second


@dataclasses.dataclass(frozen=True)
class Groups:
    """The groups of a study, and the settings of the tests between them."""

    column: str
    names: Sequence[str]
    contrasts: Sequence[Contrast]
    viewer_ids: Mapping[str, str]
    """For each `viewer` of the tables, the key of the unit that a test permutes."""
    has_viewer_ids: bool
    """Whether the files identify the viewers. Otherwise there is no test across images."""
    viewer_counts: Mapping[str, int]
    """By group. Without identifiers, these count trials."""
    repeated_viewer_count: int
    """How many viewers are in more than one group."""
    unlabeled_trial_count: int
    permutations: int
    seed: int

    @property
    def design(self) -> str:
        return WITHIN if self.repeated_viewer_count else BETWEEN

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [contrast.pair for contrast in self.contrasts]

    def get_labels(self, table: pd.DataFrame) -> pd.Series:
        """Returns the group of each row of a table of trials or fixations. It is empty where the label is missing."""
        names = {normalize_label(name, self.column): name for name in self.names}
        labels = get_labels(table[self.column])
        return labels.map({label: names.get(normalize_label(label, self.column), "") for label in labels.unique()})


def assign_groups(
    data: Dataset, by: str | None, *, design: str | None = None, permutations: int = 1000, seed: int = 0
) -> tuple[Dataset, Groups | None]:
    """Assigns the trials of `data` to groups by the column `by`.

    Returns:
        The data set, in which a between-viewer design has split any identifier that is in several groups, and the
        groups. They are None if `by` is.

    Raises:
        FixjaxError: if the design is ambiguous, or allows no valid test.
    """
    if by is None:
        if design is not None:
            raise FixjaxError(f'`design="{design}"` applies to a comparison of groups: add `by`')
        return data, None
    _validate_options(data, design, permutations)
    column = find_column(data.trials, by, "by")
    names = _get_group_names(data.trials[column])
    trials = _get_labeled_trials(data, column)
    contrasts = [_make_contrast(trials, *pair) for pair in itertools.combinations(names, 2)]
    _validate_first(data, trials)
    if design == WITHIN:
        _validate_within_design(data, trials)
    elif design == BETWEEN or not data.has_viewer_ids:
        data = split_viewers(data, column)
        trials = _get_labeled_trials(data, column)
    else:
        for contrast in contrasts:
            _validate_unambiguous_design(trials, contrast)
    if trials["viewer_id"].nunique() < 2:
        raise FixjaxError('`by` tests groups over their viewers, and there is one: add `columns={"viewer": NAME}`')

    units = trials.drop_duplicates(["viewer_id", "group"]) if data.has_viewer_ids else trials
    groups = Groups(
        column=column,
        names=names,
        contrasts=contrasts,
        viewer_ids={viewer: viewer_id or viewer for viewer, viewer_id in data.viewer_ids.items()},
        has_viewer_ids=data.has_viewer_ids,
        viewer_counts=units["group"].value_counts()[names].to_dict(),
        repeated_viewer_count=int((trials.groupby("viewer_id")["group"].nunique() > 1).sum()),
        unlabeled_trial_count=len(data.trials) - len(trials),
        permutations=permutations,
        seed=seed,
    )
    return data, groups


def _validate_options(data: Dataset, design: str | None, permutations: int) -> None:
    if design not in (None, WITHIN, BETWEEN):
        raise FixjaxError(f"`design` must be {WITHIN} or {BETWEEN}, not {design!r}")
    if not MIN_PERMUTATIONS <= permutations <= MAX_PERMUTATIONS:
        raise FixjaxError(f"`permutations` must be from {MIN_PERMUTATIONS} to {MAX_PERMUTATIONS:,}, not {permutations}")
    if data.trials.empty:
        raise FixjaxError("`by` sorts fixations into groups, and there are none: give `fixations`")


def _get_group_names(column: pd.Series) -> list[str]:
    labels = get_labels(column)
    is_numeric = pd.api.types.is_numeric_dtype(column)
    names = [name for name in labels[(column if is_numeric else labels).sort_values().index].unique() if name]
    if not 2 <= len(names) <= MAX_GROUP_COUNT:
        examples = f": {some_of(names)}" if names else ""
        hint = "; choose some with `where`" if len(names) > MAX_GROUP_COUNT else ""
        raise FixjaxError(
            f"`by` compares 2 to {MAX_GROUP_COUNT} groups, and the column {column.name!r} has {len(names):,}"
            f"{examples}{hint}"
        )
    return names


def _get_labeled_trials(data: Dataset, column: str) -> pd.DataFrame:
    """Returns `image, viewer, viewer_id, group` for the trials that have a label in `column`."""
    viewers = data.trials["viewer"]
    viewer_ids = viewers.map(data.viewer_ids)
    trials = data.trials[["image", "viewer"]].assign(
        viewer_id=viewer_ids.mask(viewer_ids == "", viewers), group=get_labels(data.trials[column])
    )
    return trials[trials["group"] != ""]


def _make_contrast(trials: pd.DataFrame, first: str, second: str) -> Contrast:
    trials = trials[trials["group"].isin([first, second])]
    is_shared = trials.groupby("image")["group"].transform("nunique") == 2
    shared_images = frozenset(trials["image"][is_shared])
    if is_shared.mean() >= MIN_SHARED_FRACTION:
        return Contrast(first, second, shared_images, False, int((~is_shared).sum()))
    if is_shared.groupby(trials["group"]).mean().max() <= MAX_FILLER_FRACTION:
        return Contrast(first, second, shared_images, True, 0)

    def describe_images(rows: pd.Series) -> str:
        images = trials["image"][rows].unique()
        return f"{len(images):,} ({some_of(images)})" if len(images) else "none"

    only_first, only_second = (describe_images(~is_shared & (trials["group"] == name)) for name in (first, second))
    raise FixjaxError(
        f"groups {first!r} and {second!r} saw partly different images: both saw {describe_images(is_shared)}, only "
        f"{first!r} saw {only_first}, and only {second!r} saw {only_second}. The shared images hold "
        f"{is_shared.sum():,} of {len(trials):,} trials, and a test needs {MIN_SHARED_FRACTION:.0%}: select either the "
        'shared images or the others, with `where="image=NAME,NAME"`'
    )


def _validate_first(data: Dataset, trials: pd.DataFrame) -> None:
    is_truncated = any(count for reason, count in data.dropped.items() if reason.startswith(AFTER_FIRST))
    if is_truncated and trials.groupby(["image", "viewer"])["group"].nunique().max() > 1:
        raise FixjaxError(
            "`first` counts over all of an identifier's trials on an image, which would leave the later group with "
            "fewer fixations: use `window` instead"
        )


def _validate_within_design(data: Dataset, trials: pd.DataFrame) -> None:
    if not data.has_viewer_ids:
        raise FixjaxError(
            '`design="within"` pairs each viewer\'s trials, but the files do not identify the viewers: add '
            '`columns={"viewer": NAME}`, or {viewer} to `name_pattern`'
        )
    if trials.groupby("viewer_id")["group"].nunique().max() < 2:
        raise FixjaxError(
            f'`design="within"` needs viewers who are in two groups, but each of the {trials["viewer_id"].nunique():,} '
            'identifiers is in one: use `design="between"`, or name their column with `columns={"viewer": NAME}`'
        )


def _validate_unambiguous_design(trials: pd.DataFrame, contrast: Contrast) -> None:
    if contrast.is_by_image_kind:
        return
    units = trials.loc[trials["group"].isin(contrast.pair), ["image", "viewer_id", "group"]].drop_duplicates()
    repeated = units[units.duplicated(["image", "viewer_id"])]
    if len(repeated):
        image, viewer_id, _ = repeated.iloc[0]
        raise FixjaxError(
            f"viewer {viewer_id!r} appears in both {contrast.first!r} and {contrast.second!r} on image {image!r} "
            f"({repeated['viewer_id'].nunique():,} of {units['viewer_id'].nunique():,} identifiers do so): "
            'add `design="within"` if that is one viewer in two conditions, or `design="between"` if the identifiers '
            "restart in each group"
        )
