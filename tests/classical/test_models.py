"""What the models have in common. The slow ones are tried on fewer pictures."""

from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

from fixjax.classical import aws, bms, covsal, edn, gbvs, judd, rare, uhf

FAST, SLOW = [bms, gbvs, covsal], [aws, edn, judd, rare, uhf]


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("model", FAST)
@pytest.mark.parametrize("size", [(1, 1), (3, 7), (32, 32), (32, 30_000), (30_000, 32)])
def test_any_size_gives_a_map_of_that_size_in_the_unit_range(model, size):
    saliency = model(noise(*size, 3) // 8)
    assert (saliency.shape, saliency.dtype) == (size, np.float32)
    assert saliency.min() == 0
    assert saliency.max() == 1 or (min(size) < 32 and saliency.max() == 0)


@pytest.mark.parametrize("model", FAST)
@pytest.mark.parametrize("seed", range(3))
def test_a_lone_odd_patch_is_the_most_salient_place(model, seed):
    random = np.random.default_rng(seed)
    image = random.integers(110, 120, (240, 320, 3), np.uint8)
    top, left = random.integers((40, 50), (160, 230))
    image[top : top + 40, left : left + 40] = random.integers((200, 0, 0), (256, 90, 90), (40, 40, 3))
    row, column = np.unravel_index(model(image).argmax(), image.shape[:2])
    assert top <= row < top + 40
    assert left <= column < left + 40


@pytest.mark.parametrize("model", SLOW)
@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 5000), (3000, 9, 3)])
@pytest.mark.filterwarnings("error")
def test_a_tiny_long_or_grey_picture_gets_a_map_of_its_size(model, shape):
    saliency = model(noise(*shape))
    assert (saliency.shape, saliency.dtype) == (shape[:2], np.float32)
    assert (saliency.min(), saliency.max()) == (0, shape[0] > 1)


@pytest.mark.parametrize("model", SLOW)
def test_an_odd_patch_stands_out_from_its_mirror_image(model):
    random = np.random.default_rng(1)
    image = random.integers(110, 120, (240, 400, 3), np.uint8)
    image[60:110, 90:140] = random.integers((200, 0, 0), (256, 90, 90), (10, 10, 3)).repeat(5, 0).repeat(5, 1)
    saliency = model(image)
    patch, *mirrored = (one[60:110, 90:140].mean() for one in (saliency, saliency[::-1], saliency[:, ::-1]))
    assert patch > max(mirrored) + 0.1


@pytest.mark.parametrize("model", [bms, gbvs, aws, rare, uhf])
@pytest.mark.parametrize("colour", [0, 255, (201, 77, 13)])
def test_nothing_stands_out_in_a_flat_picture(model, colour):
    assert not model(np.full((333, 701, 3), colour, np.uint8)).any()


@pytest.mark.parametrize("colour", [0, 255])
def test_covsal_leaves_its_centre_bias_on_a_flat_picture(colour):
    saliency = covsal(np.full((90, 90, 3), colour, np.uint8))
    assert saliency[30:60, 30:60].min() > saliency[:10].max()


def test_bms_ignores_a_region_that_reaches_the_border():
    image = np.full((100, 200, 3), 40, np.uint8)
    image[:40, 20:60] = image[30:70, 130:170] = 220
    saliency = bms(image)
    assert saliency[50, 150] == 1
    assert not saliency[:, :100].any()


@pytest.mark.parametrize("model", FAST)
def test_a_grey_picture_scores_as_its_three_equal_channels(model):
    grey = noise(40, 90)
    np.testing.assert_array_equal(model(grey), model(np.dstack([grey] * 3)))


@pytest.mark.parametrize("model", FAST)
def test_threads_and_read_only_views_change_nothing(model):
    images = [noise(40 + 10 * index, 200, 3)[::-1, ::2] for index in range(3)]
    expected = [model(image.copy()) for image in images]
    for image in images:
        image.flags.writeable = False
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_equal(list(pool.map(model, images)), expected)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("model", FAST)
def test_a_new_size_compiles_nothing(model, caplog):
    model(noise(40, 90, 3))
    with jax.log_compiles():
        model(noise(47, 123, 3))
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(0)
        assert "Compiling" in caplog.text


@pytest.mark.parametrize("model", FAST + SLOW)
@pytest.mark.parametrize("image", [np.zeros((8, 8, 4)), noise(8, 8, 4), noise(2, 8, 8, 3), noise(0, 8, 3), noise(8)])
def test_anything_but_one_picture_is_refused(model, image):
    with pytest.raises(ValueError, match="expected one image"):
        model(image)
