import jax
import numpy as np
import pytest
import scipy.stats
from scipy.spatial import distance

from fixjax import PointSet, density, similarity

SIZE = (300, 400)
diffusion = jax.jit(density.diffusion)


def blob(seed, spread):
    draw = np.random.default_rng(seed)
    return PointSet.from_xy(draw.normal(draw.uniform(100, 200, 2), spread, (90, 2)), SIZE)


def floored(values):
    values = np.asarray(values, float).ravel()
    return np.maximum(values, 1e-6 * values.max())


def plain_auc(values, points):
    pixels = np.unique(np.asarray(points.xy)[np.asarray(points.valid)].astype(int), axis=0)
    cells = (2 * pixels + 1) * 128 // SIZE[::-1] @ (1, 256)
    return scipy.stats.mannwhitneyu(floored(values)[cells], floored(values)).statistic / len(cells) / values.size


@jax.jit
def separately(p, q, source, reference):
    globally = [score(p, q) for score in (similarity.bray_curtis, similarity.jensen_shannon, similarity.spearman)]
    return [*globally, similarity.auc(p, reference), similarity.auc(q, source)]


@jax.jit
def together(p, q, source, reference):
    profiles = [similarity.profile(d, density.histogram(s).pixels) for d, s in ((q, reference), (p, source))]
    stack = jax.tree.map(lambda *leaves: jax.numpy.stack(leaves), *profiles)
    return similarity.scores(stack, stack, np.array([[0, 0], [1, 0]]))[1]


@pytest.mark.parametrize("spreads", [(10, 10), (15, 60), (80, 200), (300, 300)])
def test_the_scores_are_scipys(spreads):
    source, reference = blob(0, spreads[0]), blob(1, spreads[1])
    p, q = diffusion(source).values, diffusion(reference).values
    flat = [np.asarray(values, float).ravel() for values in (p, q)]
    expected = [
        1 - distance.braycurtis(*flat),
        1 - distance.jensenshannon(*flat, base=2) ** 2,
        scipy.stats.spearmanr(floored(p), floored(q)).statistic,
        plain_auc(p, reference),
        plain_auc(q, source),
    ]
    np.testing.assert_allclose(separately(p, q, source, reference), expected, atol=5e-5)
    np.testing.assert_allclose(together(p, q, source, reference), expected, atol=5e-5)


def test_a_density_is_wholly_like_itself():
    points = blob(0, 30)
    p = diffusion(points).values
    np.testing.assert_allclose(together(p, p, points, points)[:3], 1, atol=1e-5)


def test_a_uniform_density_is_at_chance():
    points = blob(0, 30)
    scores = separately(np.full((256, 256), 256.0**-2, np.float32), diffusion(points).values, points, points)
    assert (scores[2], scores[3]) == (0, 0.5)


def test_a_missing_density_gives_nan():
    points = blob(0, 30)
    p = diffusion(points).values
    for score in (separately, together):
        assert np.isnan(score(p.at[3, 4].set(np.nan), p, points, points)[:4]).all()


def test_the_scores_are_the_same_with_64_bit_types_switched_on():
    source, reference = blob(0, 30), blob(1, 60)
    arguments = diffusion(source).values, diffusion(reference).values, source, reference
    expected = together(*arguments)
    with jax.enable_x64():
        np.testing.assert_allclose(together(*arguments), expected, atol=1e-5)
