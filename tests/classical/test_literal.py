"""Each fast model against its literal version."""

import numpy as np
import pytest
from scipy import ndimage

from fixjax import classical
from fixjax.classical.bms import _attention, _lab_bytes
from fixjax.classical.covariances import distances
from fixjax.classical.planes import rgb_planes
from tests.classical import literal


def scene(height, width):
    """Returns smooth colours with some grain, under sharp-edged rectangles that include black and white."""
    random = np.random.default_rng(height)
    clouds = ndimage.gaussian_filter(random.normal(size=(height, width, 3)), (6, 6, 0))
    image = 60 + 120 * literal.unit(clouds) + random.normal(0, 3, clouds.shape)
    for colour in [0, 255, *random.integers(0, 256, (6, 3))]:
        top, left = random.integers(0, (height, width))
        image[top : top + height // 4, left : left + width // 6] = colour
    return image.astype(np.uint8)


@pytest.mark.parametrize("size", [(40, 130), (150, 777), (70, 600), (200, 1200)])
def test_bms_colours_differ_only_where_rounding_is_a_toss_up(size):
    expected = literal.bms_channels(scene(*size))
    difference = np.abs(_lab_bytes(rgb_planes(scene(*size)), expected.shape[1:]) - expected)
    assert difference.max() <= 1
    assert difference.mean() < 1e-3


def test_bms_fills_find_the_regions_that_labelling_does():
    channels = literal.planes(scene(90, 120))
    np.testing.assert_allclose(_attention(channels.astype(np.uint8)), literal.bms_attention(channels), rtol=1e-5)


@pytest.mark.parametrize("size", [(50, 130), (200, 777)])
def test_bms_is_within_one_of_its_255_levels(size):
    np.testing.assert_allclose(classical.bms(scene(*size)), literal.bms(scene(*size)), atol=1 / 255)


@pytest.mark.parametrize("size", [(32, 32), (157, 243), (256, 100), (33, 700)])
def test_gbvs(size):
    np.testing.assert_allclose(classical.gbvs(scene(*size)), literal.gbvs(scene(*size)), atol=1e-4)


def test_gbvs_skips_the_constant_maps_of_a_picture_of_even_intensity():
    image = scene(96, 160)
    image[..., 0] = 255
    np.testing.assert_allclose(classical.gbvs(image), literal.gbvs(image), atol=1e-4)


def test_covsal():
    np.testing.assert_allclose(classical.covsal(scene(600, 240)), literal.covsal(scene(600, 240)), atol=1e-3)


def test_covsal_blurs_a_wide_map_at_a_smaller_size_to_within_a_hundredth():
    np.testing.assert_allclose(classical.covsal(scene(200, 2600)), literal.covsal(scene(200, 2600)), atol=1e-2)


@pytest.mark.parametrize("spread", [1.1, 10, 1e3, 1e6])
def test_covariance_distance_matches_an_eigensolver(spread):
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(20, 7, 7))).Q
    covariances = axes * spread ** random.random((20, 1, 7)) @ axes.mT
    pairs = np.argwhere(np.ones((20, 20)))
    expected = [literal.covariance_distance(*covariances[pair]) for pair in pairs]
    np.testing.assert_allclose(distances(covariances, pairs), expected, rtol=1e-4, atol=1e-5)
