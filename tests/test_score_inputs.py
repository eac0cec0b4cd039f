"""Padded maps, log-densities and invalid arguments give the right score, an error, or NaN with a NaN gradient."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage
import scipy.special
import scipy.stats
from scipy.spatial import distance

from fixjax import PointSet, density, metrics, similarity

SIZE, PADDED_SHAPE, SIGMA = (48, 60), (64, 64), 3
_generator = np.random.default_rng(0)
XY = _generator.beta(6, 6, (20, 2)) * SIZE[::-1]
POINTS = PointSet.from_xy(XY, SIZE)
PIXELS = tuple(XY.astype(int).T[::-1])
COUNTS = _generator.poisson(0.3, SIZE)
TRUTH = scipy.ndimage.gaussian_filter(np.histogram2d(*XY.T[::-1], SIZE, [(0, side) for side in SIZE])[0], SIGMA)
LOG_DENSITY = scipy.special.log_softmax(3 * TRUTH / TRUTH.max() + _generator.random(SIZE))
DENSITY = np.exp(LOG_DENSITY)
NOISE = _generator.normal(0, 50, PADDED_SHAPE)
POINT_SCORES = ["auc", "auc_borji", "nss", "log_likelihood"]
MAP_SCORES = ["cc", "sim", "kl", "auc_density"]


def compute_auc(positives, negatives):
    return scipy.stats.mannwhitneyu(positives, negatives).statistic / len(positives) / len(negatives)


def compute_borji_rates(values):
    scaled = (values - values.min()) / np.ptp(values)
    thresholds = np.arange(10, -1, -1) / 10
    return [[(sample >= threshold).mean() for threshold in thresholds] for sample in (scaled, scaled[PIXELS])]


def compute_expected(name, values=DENSITY):
    p, q = values / values.sum(), TRUTH / TRUTH.sum()
    false_positive_rates, true_positive_rates = compute_borji_rates(values)
    expected = {
        "auc": compute_auc(values[PIXELS], values.ravel()),
        "auc_borji": np.trapezoid([0, *true_positive_rates], [0, *false_positive_rates]),
        "nss": scipy.stats.zscore(values, axis=None)[PIXELS].mean(),
        "log_likelihood": np.log2((metrics.EPSILON + p[PIXELS]) * p.size).mean(),
        "cc": np.corrcoef(values.ravel(), TRUTH.ravel())[0, 1],
        "sim": np.minimum(p, q).sum(),
        "kl": (q * np.log(metrics.EPSILON + q / (p + metrics.EPSILON))).sum(),
        "auc_density": (scipy.stats.rankdata(values) - 0.5) @ q.ravel() / values.size,
    }
    return pytest.approx(expected[name], abs=1e-4)


def pad_map(values, fill=0.0):
    padded = np.array(np.broadcast_to(fill, PADDED_SHAPE), float)
    padded[: values.shape[0], : values.shape[1]] = values
    return padded


def compute_score(name, values, points=POINTS, **options):
    target = points if name in POINT_SCORES else metrics.fixation_map(points, values.shape, sigma=SIGMA)
    return getattr(metrics, name)(values, target, **options)


def assert_rejected(function, values, message):
    with pytest.raises(ValueError, match=message):
        function(values)
    assert np.isnan(jax.jit(function)(values)).all()


@pytest.mark.parametrize("name", POINT_SCORES + MAP_SCORES)
def test_score_infers_the_size_of_a_map_with_constant_padding(name):
    score = functools.partial(compute_score, name)
    maps = np.stack([pad_map(DENSITY), pad_map(DENSITY, 7), pad_map(LOG_DENSITY), pad_map(LOG_DENSITY, -np.inf)])
    assert score(maps[0]) == compute_expected(name)
    assert list(jax.jit(jax.vmap(score, (0, None)))(maps, POINTS)) == [compute_expected(name)] * len(maps)


@pytest.mark.parametrize("name", POINT_SCORES + MAP_SCORES)
def test_score_ignores_any_padding_unless_the_map_seems_upsampled(name):
    score = functools.partial(compute_score, name)
    assert score(pad_map(DENSITY, NOISE)) == compute_expected(name)
    assert jax.jit(score)(pad_map(DENSITY, NOISE)) == compute_expected(name)
    upsampled = np.kron(DENSITY, np.ones((2, 2)))
    assert_rejected(score, upsampled, r"pass `size=\(48, 60\)`")
    upsampled[: SIZE[0], : SIZE[1]] = DENSITY
    assert score(upsampled, size=SIZE) == compute_expected(name)


@pytest.mark.parametrize("name", ["nss", "log_likelihood", "cc", "sim", "kl"])
def test_gradient_is_that_of_the_unpadded_map_or_nan(name):
    score = functools.partial(compute_score, name)
    gradient = jax.jit(jax.grad(lambda values, size: score(values, size=size)))
    expected = pad_map(gradient(DENSITY, None))
    assert np.abs(expected).max() > 0
    np.testing.assert_allclose(gradient(pad_map(DENSITY, 1e3 * NOISE), SIZE), expected, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(gradient(pad_map(DENSITY, NOISE), None), expected, rtol=1e-3, atol=1e-4)
    assert np.isnan(gradient(np.kron(DENSITY, np.ones((2, 2))), None)[PIXELS]).all()


def test_log_likelihood_has_the_gradient_of_cross_entropy_for_a_log_density():
    gradient = jax.grad(lambda logits: metrics.log_likelihood(jax.nn.log_softmax(logits, (0, 1)), POINTS))
    frequencies = np.zeros(SIZE)
    np.add.at(frequencies, PIXELS, 1 / len(XY))
    np.testing.assert_allclose(gradient(LOG_DENSITY + 5), (frequencies - DENSITY) / np.log(2), atol=1e-6)


def test_nss_without_fixations_leaves_the_gradient_of_a_batch_finite():
    batch = jax.tree.map(lambda *leaves: jnp.stack(leaves), POINTS, POINTS._replace(valid=POINTS.valid & False))
    gradient = jax.grad(lambda values: jnp.nanmean(jax.vmap(metrics.nss, (None, 0))(values, batch)))
    np.testing.assert_allclose(gradient(DENSITY), jax.grad(metrics.nss)(DENSITY, POINTS), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", POINT_SCORES + MAP_SCORES)
def test_score_reads_a_log_density_with_zero_probabilities(name):
    values = np.where(np.quantile(DENSITY, 0.02) < DENSITY, DENSITY, 0)
    with np.errstate(divide="ignore"):
        assert compute_score(name, np.log(values / values.sum())) == compute_expected(name, values)


def test_info_gain_reads_log_densities_and_size():
    uniform = np.full(SIZE, -np.log(DENSITY.size))
    actual = metrics.info_gain(pad_map(LOG_DENSITY, NOISE), POINTS, pad_map(uniform, NOISE), size=SIZE)
    assert actual == compute_expected("log_likelihood")


@pytest.mark.parametrize("name", ["log_likelihood", "sim", "kl"])
def test_score_rejects_an_unnormalized_log_density(name):
    for values in (LOG_DENSITY / np.log(2), LOG_DENSITY + np.log(4)):
        assert_rejected(functools.partial(compute_score, name), values, "does not sum to 1")


def test_nss_rescales_a_float64_map_that_underflows_float32():
    assert metrics.nss(DENSITY * 1e-60, POINTS) == compute_expected("nss")


@pytest.mark.parametrize("name", MAP_SCORES)
def test_score_rejects_maps_that_were_padded_by_hand_without_size(name):
    score = getattr(metrics, name)
    assert_rejected(lambda values: score(values, pad_map(TRUTH)), pad_map(DENSITY), "look like padding")
    assert_rejected(lambda values: score(values, pad_map(DENSITY)), NOISE, "look like padding")
    assert score(pad_map(DENSITY), pad_map(TRUTH), size=SIZE) == compute_expected(name)


UNPADDED_MAPS = {
    "fixation map": TRUTH,
    "negated": -TRUTH,
    "thresholded": TRUTH.max() / 4 < TRUTH,
    "border": np.pad(DENSITY[3:-3, 3:-3], 3),
    "ramp": np.linspace(1, 0, SIZE[0])[:, None] * np.ones(SIZE),
    "window": np.outer(*map(np.hanning, SIZE)),
}


@pytest.mark.parametrize("kind", UNPADDED_MAPS)
def test_cc_does_not_mistake_zero_tails_for_padding(kind):
    truth = np.where(TRUTH.max() / 20 < TRUTH, TRUTH, 0)
    assert not truth[-1].any() and not truth[:, -1].any()
    values = UNPADDED_MAPS[kind]
    assert metrics.cc(values, truth) == pytest.approx(np.corrcoef(values.ravel(), truth.ravel())[0, 1], abs=1e-5)


def test_size_must_be_the_points_size_and_fit_the_map():
    assert_rejected(lambda values: metrics.nss(values, POINTS, size=PADDED_SHAPE), NOISE, "differs from `points.size`")
    for size in (PADDED_SHAPE, (0, 5), (-4, -4)):
        assert_rejected(functools.partial(metrics.cc, fixation_map=TRUTH, size=size), DENSITY, "resize the map")


def test_auc_shuffled_ignores_the_padding_of_counts_and_rejects_weights():
    expected = compute_auc(DENSITY[PIXELS], DENSITY.ravel().repeat(COUNTS.ravel()))
    assert metrics.auc_shuffled(pad_map(LOG_DENSITY), POINTS, pad_map(COUNTS, 3)) == pytest.approx(expected, abs=1e-6)
    for weights in (DENSITY, -COUNTS):
        assert_rejected(functools.partial(metrics.auc_shuffled, DENSITY, POINTS), weights, "integer counts")


def test_curves_have_the_checks_of_their_scores():
    np.testing.assert_allclose(
        metrics.borji_curve(pad_map(LOG_DENSITY), POINTS), compute_borji_rates(DENSITY), atol=1e-6
    )
    curve = metrics.density_curve(
        pad_map(LOG_DENSITY), metrics.fixation_map(POINTS, PADDED_SHAPE, sigma=SIGMA), steps=500
    )
    assert np.trapezoid(curve, dx=1 / 500) == compute_expected("auc_density")
    assert_rejected(lambda values: metrics.borji_curve(values, POINTS), DENSITY[:20], "resize the map")
    assert_rejected(lambda values: metrics.density_curve(values, TRUTH, size=PADDED_SHAPE), DENSITY, "resize the map")
    not_finite = np.where(TRUTH.max() == TRUTH, np.inf, DENSITY)
    assert np.isnan(metrics.borji_curve(not_finite, POINTS)).all()
    assert np.isnan(metrics.density_curve(not_finite, TRUTH)).all()


def test_fixation_map_has_zero_padding_and_rejects_a_negative_sigma():
    actual = metrics.fixation_map(POINTS, PADDED_SHAPE, sigma=SIGMA)
    np.testing.assert_allclose(actual, pad_map(TRUTH / TRUTH.max()), atol=1e-5)
    assert_rejected(lambda sigma: metrics.fixation_map(POINTS, SIZE, sigma=sigma), -3.0, "`sigma` must be positive")


SIMILARITIES = {
    similarity.bray_curtis: lambda p, q: 1 - distance.braycurtis(p, q),
    similarity.jensen_shannon: lambda p, q: 1 - distance.jensenshannon(p, q, base=2) ** 2,
    similarity.spearman: lambda p, q: scipy.stats.spearmanr(p, np.maximum(q, 1e-6 * q.max())).statistic,
}


@pytest.mark.parametrize("score", SIMILARITIES)
def test_similarity_reads_a_log_density_and_rejects_other_arrays(score):
    q = TRUTH / TRUTH.sum()
    assert score(LOG_DENSITY, q) == pytest.approx(SIMILARITIES[score](DENSITY.ravel(), q.ravel()), abs=1e-4)
    assert_rejected(functools.partial(score, q), DENSITY - DENSITY.mean(), "negative values")
    assert np.isnan(score(np.zeros(SIZE), q))
    with pytest.raises(ValueError, match=r"jax\.vmap"):
        score(np.stack([DENSITY, q]), np.stack([q, q]))


def test_bray_curtis_has_a_nan_gradient_for_negative_values():
    assert np.isnan(jax.jit(jax.grad(similarity.bray_curtis))(DENSITY - DENSITY.mean(), TRUTH)).all()


def test_similarity_rejects_padding_where_it_changes_the_score():
    assert_rejected(functools.partial(similarity.spearman, pad_map(TRUTH)), pad_map(DENSITY), "look like padding")
    assert_rejected(lambda values: similarity.auc(values, POINTS), pad_map(DENSITY), "look like padding")
    expected = 1 - distance.braycurtis(DENSITY.ravel(), TRUTH.ravel())
    assert similarity.bray_curtis(pad_map(DENSITY), pad_map(TRUTH)) == pytest.approx(expected, abs=1e-5)


def test_spearman_ranks_values_that_crowd_into_a_narrow_range():
    crowded = np.float32(1 + DENSITY)
    crowded[0, :2] = 1e-5, 2e-5
    expected = scipy.stats.spearmanr(crowded.ravel(), DENSITY.ravel()).statistic
    assert similarity.spearman(crowded, DENSITY) == pytest.approx(expected, abs=1e-3)


def test_scores_rejects_an_unnormalized_profile_and_an_index_out_of_range():
    def score_pairs(values, pairs=((0, 0),)):
        profiles = jax.tree.map(lambda leaf: leaf[None], similarity.profile(values, pixels))
        return similarity.scores(profiles, profiles, jnp.asarray(pairs))

    pixels = density.histogram(POINTS, grid=8).pixels
    uniform = np.full((8, 8), 1 / 64)
    np.testing.assert_allclose(score_pairs(uniform), [[1, 1, 0, 0.5, 0.5]], atol=1e-6)
    assert_rejected(score_pairs, 2 * uniform, "sum to 1")
    assert_rejected(functools.partial(score_pairs, uniform), np.array([[0, 1]]), "`pairs` must index")
