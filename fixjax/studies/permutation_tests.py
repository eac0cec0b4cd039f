"""Permutation tests between every two groups: on each image, and over the whole study."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np
import pandas as pd

from fixjax import permutation
from fixjax.data.runs import factorize_keys
from fixjax.engine import buckets
from fixjax.engine.run import random_generator
from fixjax.studies.groups import Contrast, Groups
from fixjax.studies.label_permutations import LabelPermutations

COLUMNS = ["image", "first", "second", "metric", "value", "p_value", "corrected_p_value"]
MAP_DIFFERENCE = "map_difference"
WHOLE_STUDY = ""
"""The `image` of a test over all images."""
WHOLE_TRIAL = ""
"""The `area` of a measure that concerns no area."""
_DETAIL_COLUMNS = ["area", "first_mean", "second_mean", "image_count", "tied_fraction"]
_MAX_BATCH_ELEMENTS = 1 << 21  # permutations × units × measures in one compiled call

Likeness = Callable[[str, Sequence[tuple[str, str]], int], np.ndarray]
"""Takes an image, each unit's viewer identifier and group, and a padded length. Returns their `heat.likeness`."""

_compute_map_differences = jax.jit(jax.vmap(permutation.map_difference, (None, None, 0)))


@functools.partial(jax.jit, static_argnames=("image_count", "viewer_count"))
def _compare_permuted_means(
    values: np.ndarray, images: np.ndarray, viewers: np.ndarray, signs: np.ndarray, image_count: int, viewer_count: int
) -> permutation.MeanDifference:
    compare = functools.partial(permutation.compare_means, image_count=image_count, viewer_count=viewer_count)
    return jax.vmap(compare, (None, None, None, 0))(values, images, viewers, signs)


@dataclasses.dataclass(frozen=True)
class _Test:
    """One measure's observed difference and its permutation distribution."""

    metric: str
    area: str
    value: float
    means: tuple[float, float]
    image_count: int
    statistics: np.ndarray
    """`[P]`, with the observed one first. They have about unit variance, and larger is more extreme."""

    def to_row(self, image: str, contrast: Contrast) -> dict[str, object]:
        excess = self.statistics - self.statistics[0]
        excess = excess[~np.isnan(excess)]
        return {
            "image": image,
            "first": contrast.first,
            "second": contrast.second,
            "metric": self.metric,
            "value": self.value,
            "p_value": (excess >= -permutation.TIE_TOLERANCE).mean() if len(excess) else np.nan,
            "area": self.area,
            "first_mean": self.means[0],
            "second_mean": self.means[1],
            "image_count": self.image_count,
            "tied_fraction": (abs(excess) <= permutation.TIE_TOLERANCE).mean() if len(excess) else np.nan,
        }


def compare_groups(groups: Groups, measures: pd.DataFrame, likeness: Likeness | None = None) -> pd.DataFrame:
    """Tests every two groups for a difference in each measure and, given `likeness`, in their heat maps.

    Args:
        groups: from `assign_groups`.
        measures: `image, viewer, group, area, metric, value`. A viewer's values on an image are averaged first.
        likeness: compares the viewers' heat maps.

    Returns:
        `COLUMNS`, with the whole study's rows first. Only those have a `corrected_p_value`, within one of two families:
        the whole-trial measures, and the measures of all areas. The further columns are the `area`, the `first_mean`
        and `second_mean`, the `image_count`, and the `tied_fraction` of permutations.
    """
    measures = measures.assign(viewer=measures["viewer"].map(groups.viewer_ids))
    measures = _average_values(measures, ["image", "viewer", "group"])
    study_rows, study_tests, image_rows = [], [], []
    for contrast in groups.contrasts:
        comparison = _Comparison(groups, contrast, measures, likeness)
        image_rows += [test.to_row(image, contrast) for image, test in comparison.test_images()]
        for test in comparison.test_study():
            study_rows.append(test.to_row(WHOLE_STUDY, contrast))
            study_tests.append(test)
    table = pd.DataFrame([*study_rows, *image_rows], columns=[*COLUMNS, *_DETAIL_COLUMNS])
    return table.assign(corrected_p_value=pd.Series(_correct_p_values(study_tests)).clip(lower=table["p_value"]))


def _average_values(measures: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    return measures.groupby([*keys, "area", "metric"], sort=False, as_index=False)["value"].mean()


def _correct_p_values(tests: Sequence[_Test]) -> np.ndarray:
    p_values = np.full(len(tests), np.nan)
    is_whole_trial = np.array([test.area == WHOLE_TRIAL for test in tests], bool)
    for family in map(np.flatnonzero, (is_whole_trial, ~is_whole_trial)):
        if len(family):
            statistics = np.stack([tests[index].statistics for index in family.tolist()])
            padded = buckets.pad(statistics, (buckets.power_of_two(len(family), 16),), np.nan)
            corrected = np.asarray(permutation.step_down_max_t(padded), float)[: len(family)]
            p_values[family] = np.rint(corrected * padded.shape[1]) / padded.shape[1]  # exact fractions in float64
    return p_values


class _Comparison:
    """The tests of one contrast. A unit is one viewer in one group on one image."""

    def __init__(self, groups: Groups, contrast: Contrast, measures: pd.DataFrame, likeness: Likeness | None) -> None:
        self._groups, self._contrast = groups, contrast
        measures = measures[measures["group"].isin(contrast.pair)]
        if contrast.is_by_image_kind:
            measures = _average_values(measures, ["viewer", "group"]).assign(image=WHOLE_STUDY)
            likeness = None
        else:
            measures = measures[measures["image"].isin(contrast.shared_images)]
        keys = ["image", "viewer", "group"]
        self._units = measures[keys].drop_duplicates(ignore_index=True)
        self._measures = measures.assign(unit=measures.groupby(keys, sort=False).ngroup())
        self._signs = np.where(self._units["group"] == contrast.first, 1, -1).astype(np.int8)
        self._units_by_image = self._units.groupby("image", sort=False).indices
        self._likeness = likeness and {
            image: likeness(
                image,
                list(self._units.loc[units, ["viewer", "group"]].itertuples(index=False)),
                buckets.power_of_two(len(units), 16),
            )
            for image, units in self._units_by_image.items()
        }

    def test_images(self) -> Iterator[tuple[str, _Test]]:
        """Yields each image's tests, whose permutations involve only the viewers of that image."""
        if self._contrast.is_by_image_kind:
            return
        for image, measures in self._measures.groupby("image", sort=False):
            units = self._units_by_image[image]
            permutations = self._draw_permutations(units)
            if self._likeness:
                differences = self._get_map_differences(str(image), permutations.get_signs(np.arange(len(units))))
                yield str(image), _make_map_test(differences[None])
            unit_indices = np.searchsorted(units, measures["unit"])
            for test in _test_means(measures.assign(unit=unit_indices), permutations):
                yield str(image), test

    def test_study(self) -> Iterator[_Test]:
        """Yields the tests over all images. Without viewer identifiers, several images give values but no p-values."""
        if self._units.empty:
            return
        is_testable = self._groups.has_viewer_ids or (
            len(self._units_by_image) == 1 and not self._contrast.is_by_image_kind
        )
        undefined = np.full(self._groups.permutations + 1, np.nan, np.float32)
        for test in self._test_all_units(self._groups.permutations if is_testable else 0):
            yield test if is_testable else dataclasses.replace(test, statistics=undefined)

    def _test_all_units(self, permutation_count: int) -> Iterator[_Test]:
        permutations = self._draw_permutations(self._units.index.to_numpy(), permutation_count)
        if self._likeness:
            differences = [
                self._get_map_differences(image, permutations.get_signs(units))
                for image, units in self._units_by_image.items()
            ]
            yield _make_map_test(np.stack(differences))
        for _, measures in self._measures.groupby("area", sort=False):
            yield from _test_means(measures, permutations)

    def _draw_permutations(self, units: np.ndarray, count: int | None = None) -> LabelPermutations:
        images, viewers = self._units.loc[units, ["image", "viewer"]].to_numpy().T
        # One image's test and a study of only that image draw the same permutations.
        name = images[0] if (images == images[0]).all() else WHOLE_STUDY
        rng = random_generator(self._groups.seed, name, f"groups/{self._groups.contrasts.index(self._contrast)}")
        count = self._groups.permutations if count is None else count
        return LabelPermutations(factorize_keys(images), factorize_keys(viewers), self._signs[units], count, rng)

    def _get_map_differences(self, image: str, signs: np.ndarray) -> np.ndarray:
        assert self._likeness
        likeness = self._likeness[image]
        viewers = factorize_keys(self._units["viewer"].iloc[self._units_by_image[image]].to_numpy())
        viewers, signs = buckets.pad(viewers, (len(likeness),)), buckets.pad(signs, (len(signs), len(likeness)))
        return np.asarray(_compute_map_differences(likeness, viewers, signs))


def _make_map_test(differences: np.ndarray) -> _Test:
    """Returns the one-sided test of the mean over images of `[I, P]` values of `permutation.map_difference`."""
    is_defined = np.isfinite(differences)
    image_counts = is_defined.sum(0)
    means = np.where(is_defined, differences, 0).sum(0, dtype=float) / np.where(image_counts, image_counts, np.nan)
    # Its null mean is 0, so the root mean square is its standard error. The floor keeps rounding errors tied.
    standard_error = np.sqrt(np.nanmean(means**2) + 1e-6) if image_counts.any() else np.nan
    statistics = (means / standard_error).astype(np.float32)
    return _Test(MAP_DIFFERENCE, WHOLE_TRIAL, means[0], (np.nan, np.nan), image_counts[0], statistics)


def _test_means(measures: pd.DataFrame, permutations: LabelPermutations) -> Iterator[_Test]:
    """Yields a two-sided test for each metric of `measures`, whose `unit` indexes those of `permutations`."""
    units, rows = np.unique(measures["unit"], return_inverse=True)
    columns, metrics = pd.factorize(measures["metric"])
    shape = buckets.power_of_two(len(units), 16), buckets.power_of_two(len(metrics), 2)
    values = np.full(shape, np.nan, np.float32)
    values[rows, columns] = measures["value"]
    images, viewers = (
        buckets.pad(factorize_keys(ids[units]), shape[:1]) for ids in (permutations.images, permutations.viewers)
    )
    image_count = buckets.power_of_two(int(images.max()) + 1, 1)
    viewer_count = buckets.power_of_two(int(viewers.max()) + 1, 16)

    batch_size = min(max(_MAX_BATCH_ELEMENTS // values.size, 1), permutations.count)
    results = []
    for start in range(0, permutations.count, batch_size):
        signs = buckets.pad(permutations.get_signs(units, slice(start, start + batch_size)), (batch_size, len(values)))
        results.append(_compare_permuted_means(values, images, viewers, signs, image_count, viewer_count))
    statistics = abs(np.concatenate([result.statistic for result in results])[: permutations.count]).T
    means, image_counts = np.asarray(results[0].means, float)[0].T, np.asarray(results[0].image_count)[0]
    areas = measures["area"].iloc[np.unique(columns, return_index=True)[1]]
    for index, (metric, area) in enumerate(zip(metrics, areas, strict=True)):
        first_mean, second_mean = means[index]
        difference = first_mean - second_mean
        yield _Test(metric, area, difference, (first_mean, second_mean), image_counts[index], statistics[index])
