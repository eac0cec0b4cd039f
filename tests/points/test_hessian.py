import functools

import jax
import numpy as np
import pytest
from PIL import Image
from scipy.spatial import KDTree

from fixjax.points import hessian, surf
from tests.points.listing import found

SHAPE = (187, 250)
BLOBS = [(60.3, 50.8, 3.5, -120), (160.6, 95.4, 11, 100), (70.9, 130.2, 6.5, 80)]  # x, y, σ and contrast
detect = jax.jit(functools.partial(surf, capacity=512))


def blobs():
    rows, columns = np.indices(SHAPE) + 0.5
    bumps = [peak * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * sigma**2)) for x, y, sigma, peak in BLOBS]
    return np.round(128 + sum(bumps)).astype(np.uint8)


def mosaic(shape):
    tiles = np.random.default_rng(0).integers(0, 256, (40, 40), np.uint8)
    return np.asarray(Image.fromarray(tiles).resize((400, 400), Image.Resampling.BICUBIC))[: shape[0], : shape[1]]


@pytest.mark.parametrize("stem", ["i1075466100", "i2134841990", "i281369959"])
def test_points_are_opencvs_in_the_same_order(shared, stem):
    grey = np.asarray(Image.open(shared(f"oracles/surf/{stem}.png")))
    expected = np.loadtxt(shared(f"oracles/surf/{stem}.csv"), delimiter=",", skiprows=1)
    padded = np.pad(grey, [(0, 1024 - side) for side in grey.shape])
    xy = found(jax.jit(surf, static_argnames="capacity")(padded, capacity=4096, size=np.array(grey.shape)))

    distances, nearest = KDTree(expected[:, :2] + 0.5).query(xy)
    assert len(xy) == len(set(nearest)) == len(expected)
    assert distances.max() < 0.01
    np.testing.assert_allclose(expected[nearest, 3], np.sort(expected[:, 3])[::-1], rtol=1e-5)


def test_dark_and_bright_blobs_of_each_octave_are_found_strongest_first():
    distances, nearest = KDTree(np.array(BLOBS)[:, :2]).query(found(detect(blobs())))
    assert distances.max() < 0.5
    assert list(dict.fromkeys(nearest)) == [0, 1, 2]


def test_a_batch_of_padded_images_gives_the_points_of_each_alone():
    images = np.stack([mosaic((256, 256))] * 3)
    images[1, : SHAPE[0], : SHAPE[1]] = blobs()
    sizes = np.array([SHAPE, SHAPE, (9, 200)])
    batch = jax.jit(jax.vmap(lambda image, size: detect(image, size=size)))(images, sizes)
    assert batch.valid[0].sum() > 100
    for index, image in enumerate([mosaic(SHAPE), blobs()]):
        np.testing.assert_allclose(np.asarray(batch.xy[index])[batch.valid[index]], found(detect(image)), atol=1e-3)
    assert not batch.valid[2].any()


def test_overflow_fills_every_row_with_the_strongest():
    points = jax.jit(functools.partial(surf, capacity=20))(mosaic(SHAPE))
    np.testing.assert_allclose(found(points), found(detect(mosaic(SHAPE)))[:20], atol=1e-3)


def test_flat_and_tiny_images_have_no_points():
    assert not detect(np.full(SHAPE, 255, np.uint8)).valid.any()
    assert not detect(mosaic((1, 2))).valid.any()


def test_filters_are_exact_where_the_integral_image_wraps_round():
    integral = jax.jit(hessian._integral)(mosaic((40, 40)))
    rows, columns = np.indices(integral.shape)
    # What a large white area above and to the left would add.
    wrapped = (np.asarray(integral, np.int64) + 2**31 - 10**6 + 10**6 * (rows + columns)).astype(np.int32)
    determinants = jax.jit(lambda integral: hessian._determinants(hessian._planes(integral, 1)))
    np.testing.assert_array_equal(determinants(wrapped), determinants(integral))
