import functools

import jax
import numpy as np
import pytest
from scipy import ndimage

from fixjax.points import harris
from tests.points.listing import found

detect = jax.jit(functools.partial(harris, capacity=512))


def texture(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def scipy_corners(grey):
    wide = np.pad(grey.astype(float), 3, mode="edge")
    dy, dx = (ndimage.correlate1d(wide, [-1, 0, 1], axis) for axis in (0, 1))
    xx, yy, xy = (ndimage.gaussian_filter(p, 5 / 3, radius=2)[3:-3, 3:-3] for p in (dx * dx, dy * dy, dx * dy))
    response = xx * yy - xy**2 - 0.04 * (xx + yy) ** 2
    corner = (response == ndimage.maximum_filter(response, 3)) & (response > 0.01 * response.max())
    return np.argwhere(corner)[np.argsort(-response[corner]), ::-1] + 0.5


@pytest.mark.parametrize("shape", [(61, 83), (3, 40)])
def test_corners_match_scipy_strongest_first(shape):
    expected = scipy_corners(texture(shape))
    assert len(expected) > 3
    np.testing.assert_array_equal(found(detect(texture(shape))), expected)


def test_a_batch_of_padded_images_gives_the_corners_of_each_alone():
    images, sizes = texture((3, 64, 96)), np.array([[61, 83], [64, 96], [20, 33]])
    batch = jax.jit(jax.vmap(lambda image, size: detect(image, size=size)))(images, sizes)
    for image, (height, width), xy, valid in zip(images, sizes, batch.xy, batch.valid, strict=True):
        np.testing.assert_array_equal(np.asarray(xy)[valid], scipy_corners(image[:height, :width]))


def test_overflow_fills_every_row_with_the_strongest():
    points = jax.jit(functools.partial(harris, capacity=10))(texture((61, 83)))
    np.testing.assert_array_equal(found(points), scipy_corners(texture((61, 83)))[:10])


def test_flat_images_and_straight_edges_have_no_corners():
    image = np.full((61, 83), 90, np.uint8)
    assert not detect(image).valid.any()
    image[:, 40:] = 200
    assert not detect(image).valid.any()
