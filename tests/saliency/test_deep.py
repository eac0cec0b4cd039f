import functools

import jax
import numpy as np
import pytest
from flax import nnx

from fixjax import saliency
from fixjax.backbones import Features
from fixjax.ops.compiling import brief
from fixjax.ops.crops import ten_crops
from fixjax.saliency import deep

deepfeat = jax.jit(functools.partial(saliency.deepfeat, resolution=96))


def unit(values):
    return (values - values.min()) / np.ptp(values)


def test_the_four_maps_follow_the_papers_formulas_padded_or_not(resnet50, photograph):
    image = photograph[::6, ::6]
    maps = jax.tree.map(np.asarray, deepfeat(resnet50, image, alpha=0.3, beta=0.8))
    u, v = np.meshgrid(*(np.linspace(-0.5, 0.5, side) for side in image.shape[1::-1]))
    logits = 2 * (0.2 * maps.ncb + 0.8 * unit(2 ** -(u**2 + v**2)))
    np.testing.assert_allclose(maps.ncb, unit(0.7 * maps.td + 0.3 * maps.bu), atol=1e-5)
    np.testing.assert_allclose(maps.wcb, unit(np.exp(logits) / np.exp(logits).sum()), atol=1e-5)

    padded = np.pad(image, ((0, 28), (0, 42), (0, 0)), constant_values=255)
    found = deepfeat(resnet50, padded, alpha=0.3, beta=0.8, size=image.shape[:2])
    np.testing.assert_allclose(np.array(found)[:, : len(image), : image.shape[1]], maps, atol=1e-4)


def test_the_kernels_of_a_brief_job_give_the_same_maps(resnet50, photograph):
    with brief(True):
        found = deepfeat(resnet50, photograph[::6, ::6], alpha=0.3, beta=0.8)
    np.testing.assert_allclose(found, deepfeat(resnet50, photograph[::6, ::6], alpha=0.3, beta=0.8), atol=1e-4)


def test_resnet_has_49_responses(resnet50):
    shape = jax.eval_shape(lambda image: deep.layer_responses(resnet50(image)), np.zeros((64, 64, 3), np.uint8)).shape
    assert shape == (49, 224, 224)


def test_a_linear_heads_class_map_is_its_weights_under_the_probabilities(resnet50):
    last = np.random.default_rng(0).random((5, 6, 2048), np.float32)
    kernel, bias = np.asarray(resnet50.head.kernel[...]), np.asarray(resnet50.head.bias[...])
    expected = last @ kernel @ np.asarray(jax.nn.softmax(last.mean((0, 1)) @ kernel + bias))
    np.testing.assert_allclose(unit(deep.class_map(resnet50, Features(last))), unit(expected), atol=1e-4)


class Brightness(nnx.Module):
    """A stand-in network whose evidence for its first class is a cell's brightness."""

    def forward(self, pixels):
        cells = Features(pixels.reshape(28, 8, 28, 8, 3).mean((1, 3)))
        return deep.Activations({}, [cells], cells)

    def classify(self, last):
        return last.values.mean() * np.array([1, 0], np.float32)


@pytest.mark.parametrize("place", [(0.1, 0.15), (0.8, 0.5), (0.5, 0.9)])
def test_ten_crops_put_the_evidence_back_where_it_was(place):
    image = np.zeros((200, 300, 3), np.float32)
    row, column = (np.array(place) * (200, 300)).astype(int)
    image[row - 6 : row + 6, column - 6 : column + 6] = 1
    crops = ten_crops(image)
    _, top_down = deep.coarse_maps(Brightness(), deep.network_input(image, 224), crops)
    np.testing.assert_allclose(np.argwhere(top_down > top_down.max() / 2).mean(0) / 224, place, atol=0.02)


def test_center_is_a_gaussian_of_016_of_each_side():
    values = np.asarray(saliency.center((100, 200)))
    assert values[49, 131] / values[49, 99] == pytest.approx(np.exp(-0.5 * (31.5**2 - 0.25) / 32**2), rel=1e-5)
    np.testing.assert_allclose(values, values[::-1, ::-1], atol=1e-6)
