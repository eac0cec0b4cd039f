"""Every score against its definition in plain float64."""

from unittest.mock import ANY

import jax
import numpy as np
import pytest
import scipy.ndimage
import scipy.stats

from fixjax import PointSet, metrics

OF_POINTS = ["auc", "auc_judd", "auc_borji", "auc_shuffled", "nss", "log_likelihood", "info_gain"]
NAMES = [*OF_POINTS, "auc_density", "cc", "sim", "kl"]
EPSILON = 2.2204e-16


def unit(values):
    return (values - values.min()) / np.ptp(values)


def outranks(positives, negatives):
    return scipy.stats.mannwhitneyu(positives, negatives).statistic / len(positives) / len(negatives)


def area(negatives, positives, thresholds):
    rates = ([0, *((values >= level).mean() for level in thresholds), 1] for values in (positives, negatives))
    return np.trapezoid(*rates)


def judd(values, pixels):
    return area(
        np.delete(values, np.ravel_multi_index(pixels, values.shape)), values[pixels], np.sort(values[pixels])[::-1]
    )


def definitions(saliency, xy, truth, others, baseline):
    s, fixated = saliency.astype(float), tuple(xy.astype(int).T[::-1])
    p, q = (s - min(s.min(), 0)) / (s - min(s.min(), 0)).sum(), truth / truth.sum()
    return {
        "auc": outranks(s[fixated], s.ravel()),
        "auc_borji": area(unit(s), unit(s)[fixated], np.arange(10, -1, -1) / 10),
        "auc_shuffled": outranks(s[fixated], s[tuple(others.astype(int).T[::-1])]),
        "nss": scipy.stats.zscore(s, axis=None)[fixated].mean(),
        "log_likelihood": np.log2((EPSILON + p[fixated]) * p.size).mean(),
        "info_gain": (np.log2(EPSILON + p) - np.log2(EPSILON + baseline / baseline.sum()))[fixated].mean(),
        "auc_density": (scipy.stats.rankdata(s) - 0.5) @ q.ravel() / s.size,
        "cc": np.corrcoef(s.ravel(), truth.ravel())[0, 1],
        "sim": np.minimum(p, q).sum(),
        "kl": (q * np.log(EPSILON + q / (p + EPSILON))).sum(),
    }


@jax.jit
def all_scores(saliency, points, truth, others, baseline):
    extra = {"auc_shuffled": [others], "info_gain": [baseline]}
    scores = {name: getattr(metrics, name)(saliency, points, *extra.get(name, [])) for name in OF_POINTS}
    return scores | {name: getattr(metrics, name)(saliency, truth, size=points.size) for name in NAMES[-4:]}


class Case:
    def __init__(self, seed=0, size=(90, 120), xy=()):
        draw, extent = np.random.default_rng(seed), np.array(size[::-1])
        self.size, self.xy, self.others = size, draw.beta(4, 4, (60, 2)) * extent, draw.random((500, 2)) * extent
        self.xy[: len(xy)] = np.reshape(xy, (-1, 2))
        self.xy[-5:] = self.xy[:5]
        counts = np.histogram2d(*self.xy.T[::-1], size, [(0, side) for side in size])[0]
        self.truth = scipy.ndimage.gaussian_filter(counts, size[0] / 30, mode="reflect")
        self.smooth = unit(unit(self.truth) + 5 * scipy.ndimage.gaussian_filter(draw.random(size), 3))
        self.baseline = 1 + draw.random(size)

    def scores(self, saliency, pad=0, xy=None):
        points = PointSet.from_xy(self.xy if xy is None else xy, self.size, capacity=64)
        others = PointSet.from_xy(2 * self.others, 2 * np.array(self.size))
        maps = [np.pad(m.astype("f4"), (0, pad), constant_values=np.nan) for m in (saliency, self.truth, self.baseline)]
        return jax.tree.map(float, all_scores(maps[0], points, maps[1], others, maps[2]))

    def expected(self, saliency):
        values = definitions(saliency, self.xy, self.truth, self.others, self.baseline)
        return pytest.approx(values | {"auc_judd": ANY}, abs=1e-4)


KINDS = {
    "smooth": lambda values: values,
    "8-bit": lambda values: np.round(255 * values),
    "8-bit, never black": lambda values: np.round(3 + 252 * values),
    "signed": lambda values: values - 0.5,
    "binary": lambda values: values > 0.4,
    "mostly zero": lambda values: np.maximum(values - 0.5, 0),
    "many octaves": lambda values: np.exp(60 * (values - 1)),
    "tiny": lambda values: values * 1e-25,
    "crowded": lambda values: np.where(values < 0.05, values, 1000 + values),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_scores_match_their_definitions_padded_or_not(kind, seed):
    case = Case(seed)
    saliency = KINDS[kind](case.smooth).astype(np.float32)
    assert case.scores(saliency) == case.expected(saliency)
    assert case.scores(saliency, pad=9) == case.expected(saliency)


def test_float32_is_enough_at_full_size():
    case = Case(size=(768, 1024))
    assert case.scores(case.smooth) == case.expected(case.smooth.astype(np.float32))


@pytest.mark.parametrize("level", [-1, 0, 0.3, 255])
def test_a_constant_map_is_at_chance(level):
    case = Case()
    q = case.truth / case.truth.sum()
    scores = case.scores(np.full(case.size, level))
    assert [scores[name] for name in NAMES if "auc" in name] == pytest.approx([0.5] * 5, abs=1e-6)
    assert [scores[name] for name in ("nss", "cc", "log_likelihood")] == pytest.approx([0] * 3, abs=1e-5)
    assert scores["sim"] == pytest.approx(np.minimum(q, 1 / q.size).sum(), abs=1e-4)
    assert scores["kl"] == pytest.approx(scipy.stats.entropy(q.ravel(), np.ones(q.size)), abs=1e-4)


@pytest.mark.parametrize("flaw", [np.nan, np.inf, -np.inf])
def test_one_value_that_is_not_finite_spoils_every_score(flaw):
    case = Case()
    case.smooth[17, 3] = flaw
    assert np.isnan(list(case.scores(case.smooth).values())).all()


@pytest.mark.parametrize("kind", ["smooth", "8-bit", "binary"])
def test_auc_judd_is_the_expectation_of_the_jitter(kind):
    case, draw = Case(size=(30, 40)), np.random.default_rng(0)
    values, pixels = KINDS[kind](case.smooth).astype(np.float32), tuple(case.xy.astype(int).T[::-1])
    jittered = [judd(values + 1e-9 * draw.random(values.shape), pixels) for _ in range(300)]
    assert case.scores(values)["auc_judd"] == pytest.approx(np.mean(jittered), abs=4 * scipy.stats.sem(jittered) + 1e-5)


@pytest.mark.parametrize("name", ["nss", "log_likelihood", "cc", "sim", "kl"])
def test_a_score_is_a_loss_from_a_constant_map_on(name):
    case = Case()
    target = PointSet.from_xy(case.xy, case.size) if name in OF_POINTS else case.truth.astype(np.float32)
    gain = jax.value_and_grad(lambda values: getattr(metrics, name)(values, target) * (-1 if name == "kl" else 1))
    flat = np.ones(case.size, np.float32)
    before, slope = gain(flat)
    assert 0 < abs(slope).max() < 1
    assert gain(flat + 0.1 * slope / abs(slope).max())[0] > before


def test_fixations_off_the_image_are_no_fixations():
    case = Case()
    scores = case.scores(case.smooth, xy=[[-512, 10], [10, 90]])
    assert [name for name, value in scores.items() if not np.isnan(value)] == sorted(NAMES[-4:])


@pytest.mark.parametrize("shape", [(8, 8), (60, 60), (40, 30)], ids=["smaller", "larger", "transposed"])
def test_a_map_of_another_size_than_its_points_is_refused(shape):
    values, points = np.random.default_rng(0).random(shape), PointSet.from_xy([[5, 5]], (30, 40))
    with pytest.raises(ValueError, match=r"the image is \(30, 40\)"):
        metrics.nss(values, points)
    assert np.isnan(jax.jit(metrics.nss)(values, points))


def test_an_array_is_no_set_of_points():
    with pytest.raises(TypeError, match=r"PointSet\.from_xy"):
        metrics.auc(np.eye(8), np.array([[1.0, 2.0]]))


def test_the_fixation_map_is_a_gaussian_blur_mirrored_at_the_border():
    case = Case(xy=[[0, 0], [119.5, 40], [60, 88]])
    found = metrics.fixation_map(PointSet.from_xy(case.xy, case.size), case.size, sigma=3)
    np.testing.assert_allclose(found, case.truth / case.truth.max(), atol=1e-5)


@pytest.mark.parametrize(("pad", "lines"), [(0, None), (300, None), (300, 60)])
def test_the_density_curve_encloses_its_auc(pad, lines):
    case = Case()
    padded = (np.pad(one, (0, pad), constant_values=np.nan) for one in (case.smooth, case.truth))
    curve = metrics.density_curve(*padded, size=case.size if pad else None, lines=lines)
    assert np.trapezoid(curve, dx=0.02) == pytest.approx(float(metrics.auc_density(case.smooth, case.truth)), abs=1e-3)
