import jax
import numpy as np
import pytest
import scipy.stats

from fixjax import permutation


def compute_t(values, images, viewers, sides):
    """Returns the t statistic that `compare_means` transforms."""
    counts = {"image_count": int(images.max()) + 1, "viewer_count": int(viewers.max()) + 1}
    statistic = np.asarray(permutation.compare_means(values, images, viewers, sides, **counts).statistic, float)
    return statistic / np.sqrt(1 - statistic**2 / counts["viewer_count"])


@pytest.mark.parametrize("seed", range(3))
def test_compare_means_between_viewers_matches_welch(seed):
    rng = np.random.default_rng(seed)
    images, viewers = np.indices((3, 11)).reshape(2, -1)
    sides = np.where(viewers < 4, 1, -1)
    values = 5000 + 100 * images[:, None] + rng.normal(size=(33, 2)) * np.where(sides > 0, 30, 5)[:, None]
    means = values.reshape(3, 11, 2).mean(0)
    expected = scipy.stats.ttest_ind(means[:4], means[4:], equal_var=False).statistic
    np.testing.assert_allclose(compute_t(values, images, viewers, sides), expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_compare_means_within_viewers_matches_paired_t(seed):
    rng = np.random.default_rng(seed)
    conditions, images, viewers = np.indices((2, 3, 7)).reshape(3, -1)
    values = rng.normal(size=(42, 2)) + 20 * viewers[:, None]
    expected = scipy.stats.ttest_rel(*values.reshape(2, 3, 7, 2).mean(1)).statistic
    np.testing.assert_allclose(compute_t(values, images, viewers, 1 - 2 * conditions), expected, atol=1e-3)


def test_compare_means_single_case_uses_pooled_variance():
    values, viewers = np.random.default_rng(0).normal(size=(9, 1)), np.arange(9)
    expected = scipy.stats.ttest_ind(values[:1], values[1:]).statistic
    np.testing.assert_allclose(compute_t(values, 0 * viewers, viewers, np.where(viewers, -1, 1)), expected, rtol=1e-4)


def test_compare_means_ignores_padding_nan_and_images_of_one_group():
    values = np.array(
        [[1, 0.1, np.nan], [3, 0.1, 1], [7, 0.1, np.nan], [np.nan, 0.1, np.nan], [50, 0.1, 2], [99, 9, 9]]
    )
    images, sides = np.array([0, 0, 0, 0, 1, 0]), np.array([1, 1, -1, -1, 1, 0])
    actual = permutation.compare_means(values, images, np.arange(6), sides, image_count=2, viewer_count=6)
    np.testing.assert_allclose(actual.means[:, 0], [2, 7], rtol=1e-5)
    assert actual.image_count.tolist() == [1, 1, 0]
    assert actual.statistic[1] == 0
    assert np.isnan(actual.statistic[2])
    padded = permutation.compare_means(values[:5], images[:5], np.arange(5), sides[:5], image_count=2, viewer_count=6)
    np.testing.assert_allclose(actual.statistic[:2], padded.statistic[:2], rtol=1e-5)


def test_compare_means_statistic_is_bounded_under_perfect_separation():
    values, viewers = np.array([[0.0], [0], [1], [1]]), np.arange(4)
    sides = np.array([[1, 1, -1, -1], [1, -1, 1, -1]])
    compare = jax.vmap(
        lambda row: permutation.compare_means(values, 0 * viewers, viewers, row, image_count=1, viewer_count=4)
    )
    assert compare(sides).statistic[:, 0].tolist() == [-2, 0]


@pytest.mark.parametrize("seed", range(3))
def test_step_down_max_t_matches_definition(seed):
    statistics = np.random.default_rng(seed).integers(400, size=(12, 200)) / 100
    statistics[:6, 0] += 1
    expected, remaining, floor = np.empty(12), list(np.argsort(-statistics[:, 0])), 0
    while remaining:
        floor = max(floor, np.mean(statistics[remaining].max(0) >= statistics[remaining[0], 0] - 1e-9))
        expected[remaining.pop(0)] = floor
    np.testing.assert_allclose(permutation.step_down_max_t(statistics), expected, rtol=1e-6)


def test_step_down_max_t_reaches_smallest_p_value_and_skips_undefined_tests():
    statistics = abs(np.random.default_rng(0).normal(size=(3000, 100)))
    statistics[0, 0], statistics[1] = 9, [np.nan, *[99] * 99]
    p_values = permutation.step_down_max_t(statistics)
    assert p_values[0] == pytest.approx(1 / 100)
    assert np.isnan(p_values[1])
