import jax
import numpy as np
import pytest
import scipy.ndimage
from PIL import Image

from fixjax.engine.fixation_maps import to_picture_size
from fixjax.ops.blur import blur, reach
from fixjax.ops.compiling import brief
from fixjax.ops.masks import unit_range
from fixjax.ops.pixels import as_rgb
from fixjax.ops.pyramid import pyramid_detail
from fixjax.ops.ranking import below_and_tied
from fixjax.ops.resizing import resize


@pytest.mark.parametrize("shape", [(13, 17), (90, 70), (20, 100)])
def test_resize_is_pillows_antialiased_bilinear_padded_or_not(shape):
    values = np.random.default_rng(0).random((41, 53), np.float32)
    expected = np.asarray(Image.fromarray(values).resize(shape[::-1], Image.Resampling.BILINEAR))
    np.testing.assert_allclose(resize(values, shape), expected, atol=2e-6)

    np.testing.assert_allclose(to_picture_size(values, shape), expected, atol=4e-6)

    padded = np.pad(values, ((0, 23), (0, 11)), constant_values=np.nan)
    resized = jax.jit(resize, static_argnums=1)(padded, (128, 128), size=(41, 53), to_size=shape)
    np.testing.assert_allclose(resized[: shape[0], : shape[1]], expected, atol=2e-6)


@pytest.mark.parametrize("size", [(300, 520), (257, 131), (40, 519), (1, 1)])
@pytest.mark.parametrize("shape", [(100, 104), (448, 448), (31, 700)])
def test_a_large_picture_is_resized_in_bands_to_the_same_result(size, shape):
    values = np.random.default_rng(0).random((*size, 2), np.float32)
    planes = [Image.fromarray(values[..., k]).resize(shape[::-1], Image.Resampling.BILINEAR) for k in range(2)]
    padded = np.pad(values, ((0, 300 - size[0]), (0, 520 - size[1]), (0, 0)), constant_values=np.nan)
    resized = jax.jit(resize, static_argnums=1)(padded, shape, size=size)
    np.testing.assert_allclose(resized, np.dstack(planes), atol=2e-6)


def test_a_flat_map_stays_flat_and_scales_to_zero():
    assert not unit_range(resize(np.full((7, 9), 0.37), (50, 60))).any()


def test_unit_range_reaches_exactly_zero_and_one_and_ignores_padding():
    for values in np.random.default_rng(1).normal(size=(20, 6, 6)):
        scaled = unit_range(np.pad(values, (0, 2), constant_values=99), size=(6, 6))
        assert (scaled.min(), scaled.max()) == (0, 1)
        np.testing.assert_allclose(scaled[:6, :6], (values - values.min()) / np.ptp(values), atol=1e-6)


@pytest.mark.parametrize(("backend", "is_brief"), [("cpu", False), ("cpu", True), ("gpu", False)])
@pytest.mark.parametrize("shape", [(14, 14), (7, 10), (1, 3)])
def test_pyramid_detail_is_what_reducing_and_expanding_loses(shape, backend, is_brief, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)  # either form runs on any device

    def smooth(values, mode):
        for axis in (0, 1):
            values = scipy.ndimage.correlate1d(values, np.array([1, 4, 6, 4, 1]) / 16, axis, mode=mode)
        return values

    values, kept = np.random.default_rng(2).random((*shape, 3), np.float32), np.zeros((*shape, 1))
    kept[::2, ::2] = 1
    expected = smooth(smooth(values, "nearest") * kept, "constant") / smooth(kept, "constant")
    with brief(is_brief):
        np.testing.assert_allclose(pyramid_detail(values), values - expected, atol=1e-6)


@pytest.mark.parametrize(("shape", "sigma"), [((30, 200), 3.0), ((1100, 70), 20.0), ((5, 1), 9.0)])
def test_blur_is_scipys_with_zeros_outside(shape, sigma):
    values = np.random.default_rng(0).random(shape, np.float32)
    found, expected = (
        blur(values, sigma, radius=reach(sigma)),
        scipy.ndimage.gaussian_filter(values, sigma, mode="constant"),
    )
    np.testing.assert_allclose(found / found.sum(), expected / expected.sum(), rtol=1e-5)


@pytest.mark.parametrize("count", [1, 32, 33, 200])
def test_few_levels_and_many_count_the_weight_below_and_at_each(count):
    draw = np.random.default_rng(count)
    values, weights = draw.integers(50, size=(20, 30)).astype(np.float32) ** 3, draw.integers(4, size=(20, 30))
    levels = np.sort(draw.choice(values.ravel(), count))
    expected = [[weights[compare(values, level)].sum() for level in levels] for compare in (np.less, np.equal)]
    np.testing.assert_array_equal(jax.jit(below_and_tied)(levels, values, weights), expected)


def test_uint8_and_float_pictures_mean_the_same_and_others_are_refused():
    pixels = np.random.default_rng(3).integers(256, size=(4, 5, 3))
    np.testing.assert_allclose(as_rgb(pixels.astype(np.uint8)), as_rgb(pixels / 255), atol=1e-7)
    with pytest.raises(ValueError, match="uint8"):
        as_rgb(pixels)
    with pytest.raises(ValueError, match="vmap"):
        as_rgb(pixels[None] / 255)
