import itertools

import jax
import numpy as np
import pytest
from flax import nnx
from scipy.special import softmax

from fixjax.backbones.layers import Conv, Dense
from fixjax.backbones.vgg import VGG
from fixjax.ops.crops import ten_crops
from fixjax.points import cnn_fixations, trace_evidence
from tests.points.listing import found

SIZE = (150, 210)
trace, crop = jax.jit(trace_evidence), jax.jit(ten_crops)


class SmallVGG(VGG):
    def __init__(self, seed):
        widths = [(3, 4), (4, 5), (5, 6, 5), (5, 6), (6, 7, 8)]
        self.stages = nnx.List(
            nnx.List(Conv(inputs, outputs, 3, bias=True) for inputs, outputs in itertools.pairwise(stage))
            for stage in widths
        )
        self.fc6, self.fc7, self.head = Dense(7 * 7 * 8, 100), Dense(100, 12), Dense(12, 10)
        random = np.random.default_rng(seed)
        for layer in [*itertools.chain(*self.stages), self.fc6, self.fc7, self.head]:
            kernel = random.normal(size=layer.kernel.shape) * np.sqrt(2 / np.prod(layer.kernel.shape[:-1]))
            # With zero-sum weights, the class depends on the picture and not only on the mean activation.
            kernel -= kernel.mean(tuple(range(kernel.ndim - 1)))
            layer.kernel.set_value(kernel.astype(np.float32))
            layer.bias.set_value(random.normal(0, 0.01, layer.bias.shape).astype(np.float32))


def picture(seed, shape=SIZE):
    return np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8)


def in_order(points):
    return sorted(map(tuple, found(points)))


def weights(layer):
    return np.asarray(layer.kernel[...], float), np.asarray(layer.bias[...], float)


def run(net, pixels):
    """Returns each layer's kernel (None for a pool) and input, and the class probabilities."""
    x, steps = (pixels - np.array(net.mean)) / net.std, []
    for stage in net.stages:
        for kernel, bias in map(weights, stage):
            padded, side = np.pad(x, ((1, 1), (1, 1), (0, 0))), len(x)
            steps.append((kernel, padded))
            x = np.maximum(
                bias + sum(padded[i : i + side, j : j + side] @ kernel[i, j] for i, j in np.ndindex(3, 3)), 0
            )
        steps.append((None, x))
        x = np.max([x[i::2, j::2] for i, j in np.ndindex(2, 2)], axis=0)
    for kernel, bias in map(weights, (net.fc6, net.fc7, net.head)):
        steps.append((kernel, x.ravel()))
        logits = x.ravel() @ kernel + bias
        x = np.maximum(logits, 0)
    return steps, softmax(logits)


def follow(steps, label):
    """Yields the rows and columns of a crop that the evidence for `label` leads to."""
    *spatial, (fc6, features), fc7, head = steps
    units = {label}
    for kernel, x in (head, fc7):
        units = {below for unit in units for below in np.flatnonzero(x * kernel[:, unit] > 0)}
    for unit in sorted({(features * fc6[:, unit]).argmax() for unit in units}):
        row, column, channel = np.unravel_index(unit, (7, 7, 8))
        for kernel, x in spatial[:0:-1]:
            if kernel is None:
                down, across = divmod(x[2 * row : 2 * row + 2, 2 * column : 2 * column + 2, channel].argmax(), 2)
                row, column = 2 * row + down, 2 * column + across
            else:
                channel = (x[row : row + 3, column : column + 3] * kernel[..., channel]).sum((0, 1)).argmax()
        yield row, column


def plain_fixations(net, crops):
    """Returns the points, how many crops agreed with the mean of all ten, and how many points were outliers."""
    steps, probabilities = zip(*(run(net, pixels) for pixels in np.asarray(crops.pixels)), strict=True)
    votes, label = np.argmax(probabilities[:5], axis=1), np.mean(probabilities, axis=0).argmax()
    agreed, by_pixel = (votes == label).sum(), {}
    label = label if agreed else votes[4]
    for index in np.flatnonzero(votes == label):
        for cell in follow(steps[index], label):
            y, x = (np.asarray(crops.origins[index]) + cell + 0.5) * np.asarray(crops.size) / np.asarray(crops.resized)
            by_pixel.setdefault((int(x), int(y)), (x, y))
    xy = np.array(list(by_pixel.values()))
    kept = [tuple(point) for point in xy if np.mean(np.hypot(*(xy - point).T) < np.hypot(*SIZE) / 10) > 0.05]
    return sorted(kept), agreed, len(xy) - len(kept)


@pytest.mark.parametrize(("seed", "crops_that_agree"), [(2, 2), (23, 5), (31, 0)])
def test_the_trace_matches_a_plain_loop(seed, crops_that_agree):
    net, crops = SmallVGG(seed), crop(picture(seed))
    expected, agreed, outliers = plain_fixations(net, crops)
    assert agreed == crops_that_agree
    assert outliers > 0
    assert len(expected) > 10
    np.testing.assert_allclose(in_order(trace(net, crops)), expected, atol=1e-4)


def test_a_batch_of_padded_images_gives_the_points_of_each_alone():
    net, images = SmallVGG(0), np.stack([picture(seed, (192, 256)) for seed in (1, 2)])
    fixations = jax.vmap(lambda net, image, size: cnn_fixations(net, image, size=size), in_axes=(None, 0, 0))
    batch = jax.jit(fixations)(net, images, np.array([SIZE, SIZE]))
    for image, *points in zip(images, *batch, strict=True):
        expected = in_order(trace(net, crop(image[: SIZE[0], : SIZE[1]])))
        assert len(expected) > 10
        np.testing.assert_allclose(in_order(type(batch)(*points)), expected, atol=1e-4)


def test_a_class_with_no_positive_evidence_has_no_points():
    net = SmallVGG(0)
    net.head.kernel.set_value(-abs(net.head.kernel[...]))
    assert not trace(net, crop(picture(0))).valid.any()


def test_other_networks_are_refused():
    with pytest.raises(ValueError, match="defined on a VGG"):
        trace_evidence(Dense(1, 1), crop(picture(0)))
