"""The tests between groups, as sentences and as a table."""

import pandas as pd

from fixjax.citations import Citation
from fixjax.report.labels import SIGNIFICANT, counted, listed, p_phrase
from fixjax.report.methods import Methods
from fixjax.studies.groups import WITHIN, Contrast, Groups
from fixjax.studies.permutation_tests import MAP_DIFFERENCE, WHOLE_STUDY, WHOLE_TRIAL

MAX_ROWS = 300
_MAX_NAMED_MEASURES = 3
_KERNEL_TEST = Citation(
    "Gretton, A. and Borgwardt, K. M. and Rasch, M. J. and Schölkopf, B. and Smola, A.",
    2012,
    "A kernel two-sample test",
    "Journal of Machine Learning Research",
    "13",
    "723–773",
)
_MAX_T = Citation(
    "Westfall, P. H. and Young, S. S.",
    1993,
    "Resampling-based multiple testing: examples and methods for p-value adjustment",
    "Wiley",
    is_book=True,
)


def get_study_tests(tests: pd.DataFrame) -> pd.DataFrame:
    """Returns the rows of `tests` that are over the whole study."""
    return tests[tests["image"] == WHOLE_STUDY]


def get_image_map_tests(tests: pd.DataFrame) -> pd.DataFrame:
    """Returns the tests of each image's heat maps, in ascending order of p-value."""
    rows = tests[(tests["image"] != WHOLE_STUDY) & (tests["metric"] == MAP_DIFFERENCE)].dropna(subset="p_value")
    return rows.sort_values(["p_value", "value"], ascending=[True, False])


def make_table(tests: pd.DataFrame) -> pd.DataFrame | None:
    """Returns the whole study's tests for display, or None if there are none."""
    rows = get_study_tests(tests)
    if rows.empty:
        return None
    if len(rows) > MAX_ROWS:
        rows = rows.sort_values("corrected_p_value", kind="stable")[:MAX_ROWS].sort_index()
    has_one_pair = len(rows[["first", "second"]].drop_duplicates()) == 1
    first, second = rows[["first", "second"]].iloc[0] if has_one_pair else ("first", "second")
    titles = {
        "first_mean": f"{first}, mean",
        "second_mean": f"{second}, mean",
        "value": "difference",
        "p_value": "p_value",
        "corrected_p_value": "corrected_p_value",
        "image_count": "images",
    }
    index = ["metric"] if has_one_pair else ["metric", "first", "second"]
    return rows.set_index(index)[list(titles)].rename(columns=titles)


def describe_design(groups: Groups) -> list[str]:
    """Returns sentences that name the design, the group sizes, and the trials that no test uses."""
    noun = "viewer" if groups.has_viewer_ids else "trial"
    sizes = listed(f"{counted(count, noun)} in {name}" for name, count in groups.viewer_counts.items())
    if not groups.has_viewer_ids:
        sentences = [f"The files do not identify the viewers, so the design is between trials: {sizes}."]
    elif groups.design == WITHIN:
        sentences = [
            f"The design is within viewers: {sizes}, with {groups.repeated_viewer_count:,} in more than one group."
        ]
    else:
        sentences = [f"The design is between viewers: {sizes}."]
    sentences += filter(None, map(_describe_contrast, groups.contrasts))
    if groups.unlabeled_trial_count:
        sentences.append(
            f"The groups leave out {counted(groups.unlabeled_trial_count, 'trial')} with no {groups.column}."
        )
    return sentences


def _describe_contrast(contrast: Contrast) -> str:
    pair = listed(contrast.pair)
    if contrast.is_by_image_kind:
        exception = f", apart from {len(contrast.shared_images):,}" if contrast.shared_images else ""
        return f"The groups {pair} have different images{exception}, and are compared as kinds of image."
    if contrast.excluded_trial_count:
        trials = counted(contrast.excluded_trial_count, "trial")
        return f"The comparison of {pair} leaves out {trials} on images that only one of them saw."
    return ""


def describe_results(groups: Groups, tests: pd.DataFrame, *, measure_noun: str) -> list[str]:
    """Returns the answer about the groups. `measure_noun` is the word for the measures other than heat maps."""
    rows = get_study_tests(tests)
    tested = rows.dropna(subset="corrected_p_value")
    is_map = tested["metric"] == MAP_DIFFERENCE
    if len(tested):
        sentences = _describe_map_tests(tested[is_map])
        sentences += _describe_mean_tests(
            groups, tested[~is_map], f"other {measure_noun}" if sentences else measure_noun
        )
        if tested["tied_fraction"].min() >= SIGNIFICANT:
            sentences.append(f"With so few viewers, no difference could reach p < {SIGNIFICANT}.")
    elif groups.has_viewer_ids:
        sentences = [f"The groups by {groups.column} cannot be compared: no {measure_noun} has values in two of them."]
    else:
        sentences = [
            f"The groups by {groups.column} have no test over the whole study, because it is unknown which trials are "
            "one viewer's: name the viewers in a column, or with {viewer} in the name pattern."
        ]
    if (rows["metric"] == MAP_DIFFERENCE).any() and rows.loc[rows["metric"] == MAP_DIFFERENCE, "value"].isna().all():
        sentences.append("Their heat maps cannot be compared, which takes two viewers of an image in each group.")
    return [*sentences, *_describe_image_tests(tests), *describe_design(groups)]


def _filter_significant(rows: pd.DataFrame) -> pd.DataFrame:
    significant = rows[rows["corrected_p_value"] < SIGNIFICANT]
    return significant.sort_values(["corrected_p_value", "p_value"], kind="stable")


def _describe_map_tests(rows: pd.DataFrame) -> list[str]:
    if rows.empty:
        return []

    def describe_evidence(row: pd.Series) -> str:
        return f"{MAP_DIFFERENCE} {row['value']:z.3f}, corrected {p_phrase(row['corrected_p_value'])}"

    if len(significant := _filter_significant(rows)):
        return [
            f"{row['first']} and {row['second']} looked at different places ({describe_evidence(row)})."
            for _, row in significant.iterrows()
        ]
    best = rows.loc[rows["corrected_p_value"].idxmin()]
    names = listed(pd.unique(rows[["first", "second"]].to_numpy().ravel()))
    pair = f"the smallest p is for {best['first']} and {best['second']}: " if len(rows) > 1 else ""
    return [f"Where {names} looked can't be told apart ({pair}{describe_evidence(best)})."]


def _describe_mean_tests(groups: Groups, rows: pd.DataFrame, measure_noun: str) -> list[str]:
    if rows.empty:
        return []
    if (significant := _filter_significant(rows)).empty:
        return [f"The groups by {groups.column} differ clearly in no {measure_noun}."]
    phrases = [
        f"{row.metric} ({row.first} {_format_mean(row.first_mean)}, {row.second} {_format_mean(row.second_mean)}, "
        f"corrected {p_phrase(row.corrected_p_value)})"
        for row in significant[:_MAX_NAMED_MEASURES].itertuples()
    ]
    if len(significant) > len(phrases):
        phrases.append(f"{len(significant) - len(phrases):,} more")
    return [f"The groups by {groups.column} differ in {listed(phrases)}."]


def _describe_image_tests(tests: pd.DataFrame) -> list[str]:
    rows = get_image_map_tests(tests)
    if rows["image"].nunique() < 2 or rows["tied_fraction"].min() >= SIGNIFICANT:
        return []
    import scipy.stats  # slow to import

    significant_count = (rows["p_value"] < SIGNIFICANT).sum()
    discovery_count = (scipy.stats.false_discovery_control(rows["p_value"]) < SIGNIFICANT).sum()
    return [
        f"Image by image, {significant_count:,} of {counted(len(rows), 'test')} of heat maps have p < {SIGNIFICANT}, "
        f"where chance would give {SIGNIFICANT * len(rows):,.1f}; {discovery_count:,} remain at a false discovery rate "
        "of 5%."
    ]


def _format_mean(mean: float) -> str:
    return f"{mean:,.0f}" if abs(mean) >= 100 else f"{mean:z.3g}"


def add_methods(methods: Methods, groups: Groups, tests: pd.DataFrame) -> None:
    """Appends the design, the statistics and the correction to `methods`."""
    add = methods.sentences.append
    add(f"Trials were grouped by “{groups.column}” into {listed(groups.names)}.")
    methods.sentences.extend(describe_design(groups))
    if not groups.has_viewer_ids:
        scheme = "The trials on an image exchanged labels"
    elif groups.design == WITHIN:
        scheme = (
            "A viewer with both labels on an image, or on two kinds of image, had them swapped or not; any others "
            "exchanged their labels on all images at once"
        )
    else:
        scheme = "Whole viewers exchanged labels"
    add(
        f"Every two groups were compared by {groups.permutations:,} random permutations (seed {groups.seed}). "
        f"{scheme}, which kept the group sizes. Each measure was averaged within a viewer, and the difference of the "
        "groups' means, divided by its standard error over viewers, was tested two-sided."
    )
    if (tests["metric"] == MAP_DIFFERENCE).any():
        add(
            "Heat maps were compared, one-sided, by how much more two viewers' maps covaried within a group than "
            "between the groups, over their mean variance: an unbiased maximum mean discrepancy"
            f"{methods.cite(_KERNEL_TEST)}."
        )
    tested = get_study_tests(tests).dropna(subset="corrected_p_value")
    if tested.empty:
        add("There was no test over the whole study, and the p-values of single images were not corrected.")
        return
    if not all(contrast.is_by_image_kind for contrast in groups.contrasts):
        add("The whole study's difference was the mean over the images that both groups saw.")
    if any(contrast.is_by_image_kind for contrast in groups.contrasts):
        add("For kinds of image, each viewer's values were averaged over all images of a kind.")
    family_sizes = (tested["area"] == WHOLE_TRIAL).value_counts()
    families = listed(
        f"the {counted(family_sizes[is_whole_trial], 'test')} of {subject}"
        for is_whole_trial, subject in ((True, "whole trials"), (False, "areas"))
        if is_whole_trial in family_sizes
    )
    add(
        f"The whole study's p-values were corrected by the step-down max-T method{methods.cite(_MAX_T)}, which held "
        f"the familywise error rate at 5% for {families}{' separately' if len(family_sizes) > 1 else ''}."
    )
