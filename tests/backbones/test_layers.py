"""Each layer against plain NumPy or SciPy, both on a whole array and on one padded with NaN."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
from numpy.lib.stride_tricks import sliding_window_view

from fixjax.backbones import layers, winograd
from fixjax.backbones.layers import Conv, Features
from fixjax.backbones.vgg_f import ResponseNorm


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_layer(layer, values, expected):
    @jax.jit
    def both(whole, padded, size):
        masked = layer(Features(padded, size))
        return layer(Features(whole)).values, masked.values, masked.size

    padded = np.pad(values, ((0, 3), (0, 4), (0, 0)), constant_values=np.nan)
    whole, masked, size = jax.device_get(both(values, padded, np.array(values.shape[:2])))
    for actual in (whole, masked if size is None else masked[: size[0], : size[1]]):
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def patches(values, window, stride, padding, fill=0.0):
    padded = np.pad(values.astype(np.float64), (*padding, (0, 0)), constant_values=fill)
    return sliding_window_view(padded, window, (0, 1))[::stride, ::stride]


def correlate(values, kernel, stride, padding):
    formula = "hwiab,abio->hwo" if kernel.shape[2] == values.shape[2] else "hwoab,abio->hwo"
    return np.einsum(formula, patches(values, kernel.shape[:2], stride, padding), kernel, optimize=True)


def filled(conv):
    for parameter in (conv.kernel, conv.bias):
        if parameter is not None:
            parameter.set_value(jnp.asarray(noise(*parameter.shape)))
    return conv, np.asarray(conv.kernel[...])


@pytest.mark.parametrize(
    ("window", "options", "padding"),
    [
        (1, {}, ((0, 0), (0, 0))),
        (1, {"stride": 2}, ((0, 0), (0, 0))),
        (3, {}, ((1, 1), (1, 1))),
        (3, {"stride": 2, "pad": 0}, ((0, 0), (0, 0))),
        (7, {"stride": 2}, ((3, 3), (3, 3))),
        (11, {"stride": 4, "pad": 2}, ((2, 2), (2, 2))),
        ((1, 7), {}, ((0, 0), (3, 3))),
        (3, {"pad": [[0, 1], [2, 0]]}, ((0, 1), (2, 0))),
        (5, {"depthwise": True, "pad": "same"}, ((2, 2), (2, 2))),
    ],
)
def test_convolution(window, options, padding):
    values, (conv, kernel) = noise(13, 18, 4), filled(Conv(4, 4, window, bias=True, **options))
    assert_layer(conv, values, correlate(values, kernel, conv.stride, padding) + np.asarray(conv.bias[...]))


def test_a_bfloat16_kernel_rounds_the_factors_and_not_the_sums():
    values, (conv, kernel) = noise(5, 6, 64), filled(Conv(64, 4, 1))
    conv.kernel.set_value(jnp.asarray(kernel, jnp.bfloat16))
    rounded = (one.astype(jnp.bfloat16).astype(np.float32) for one in (values, kernel))
    assert_layer(conv, values, correlate(*rounded, 1, conv.padding))


@pytest.mark.parametrize(("window", "depthwise"), [(3, False), (5, True)])
@pytest.mark.parametrize("size", [(9, 12), (10, 7), (1, 2)])
def test_tensorflow_same_puts_the_odd_pixel_behind(window, depthwise, size):
    conv, kernel = filled(Conv(4, 4, window, stride=2, pad="same", depthwise=depthwise))
    totals = [(-(-side // 2) - 1) * 2 + window - side for side in size]
    values = noise(*size, 4)
    assert_layer(conv, values, correlate(values, kernel, 2, [(total // 2, total - total // 2) for total in totals]))


@pytest.mark.parametrize(
    ("size", "window", "padding"),
    [
        ((1, 1), (3, 3), ((1, 1), (1, 1))),
        ((8, 12), (3, 3), ((0, 1), (2, 0))),
        ((13, 7), (3, 3), ((0, 0), (0, 0))),
        ((75, 102), (3, 3), ((1, 1), (1, 1))),
        ((37, 41), (5, 5), ((2, 2), (2, 2))),
        ((37, 41), (1, 3), ((0, 0), (1, 1))),
        ((37, 41), (3, 1), ((1, 1), (0, 0))),
        ((37, 41), (1, 7), ((0, 0), (3, 3))),
        ((37, 41), (7, 1), ((3, 3), (0, 0))),
    ],
)
def test_winograd_equals_scipy(size, window, padding):
    values, kernel = noise(*size, 3), noise(*window, 3, 2)
    padded = np.pad(values.astype(float), (*padding, (0, 0)))
    expected = np.dstack([scipy.signal.correlate(padded, kernel[..., out], "valid", "direct") for out in range(2)])
    actual = jax.jit(winograd.convolve, static_argnums=2)(values, kernel, padding)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def test_convolution_wide_enough_for_winograd():
    assert winograd.pays_off(45 * 50, (3, 3, 256, 256))
    values, (conv, kernel) = noise(45, 50, 256), filled(Conv(256, 256, 3))
    assert_layer(conv, values, correlate(values, kernel, 1, ((1, 1), (1, 1))))


@pytest.mark.parametrize(("window", "padding"), [(2, ((0, 0), (0, 0))), (3, ((1, 1), (1, 1))), (3, ((0, 1), (0, 1)))])
def test_max_pool_ignores_its_border(window, padding):
    values = noise(9, 12, 3) - 10
    expected = patches(values, (window, window), 2, padding, -np.inf).max((-2, -1))
    assert_layer(lambda x: layers.max_pool(x, window, stride=2, pad=padding), values, expected)


@pytest.mark.parametrize(("window", "stride", "pad"), [(2, 2, 0), (3, 1, 1)])
def test_mean_pool_counts_its_border(window, stride, pad):
    values = noise(9, 12, 3)
    expected = patches(values, (window, window), stride, [(pad, pad)] * 2).mean((-2, -1))
    assert_layer(lambda x: layers.mean_pool(x, window, stride=stride, pad=pad), values, expected)


def test_global_mean():
    values = noise(9, 12, 3)
    assert_layer(lambda x: Features(layers.global_mean(x)[None, None]), values, values.mean((0, 1), keepdims=True))


def test_adaptive_mean_has_overlapping_bins():
    values = noise(5, 2, 3)
    rows, columns = [slice(0, 2), slice(1, 4), slice(3, 5)], [slice(0, 1), slice(0, 2), slice(1, 2)]
    expected = np.array([[values[row, column].mean((0, 1)) for column in columns] for row in rows])
    assert_layer(lambda x: layers.adaptive_mean(x, (3, 3)), values, expected)


def test_windows_stretch_only_the_short_side():
    values = noise(1, 5, 2)
    expected = patches(values.repeat(3, 0), (3, 3), 1, [(0, 0)] * 2).transpose(0, 1, 3, 4, 2).reshape(1, 3, 18)
    assert_layer(lambda x: layers.windows(x, 3), values, expected)


def test_response_norm():
    values = 50 * noise(3, 4, 8)
    energy = scipy.ndimage.correlate1d(values.astype(float) ** 2, np.ones(5), axis=2, mode="constant")
    assert_layer(ResponseNorm(5, 2, 1e-4, 0.75), values, values * (2 + 1e-4 * energy) ** -0.75)
