"""What finds interest points on a batch of pictures."""

import dataclasses
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from fixjax import opencv, points
from fixjax.backbones import Backbone
from fixjax.backbones.vit import Transformer
from fixjax.engine import buckets
from fixjax.engine.batch import Batch
from fixjax.engine.devices import BACKBONE_BYTES_PER_PIXEL, Replicated, batched
from fixjax.ops.crops import ten_crops
from fixjax.points import PointSet
from fixjax.points.corners import corner_strength
from fixjax.weights.networks import Network

Detect = Callable[[Batch], Mapping[str, list[np.ndarray]]]
OwnNetwork = Callable[[jax.Array], Mapping[str, Any]]

OWN_SIZE = "at its own size"
MAX_PIXELS = 16_000_000
MAX_ATTENDED_PIXELS = 2048**2  # attention's memory grows with their square


@dataclasses.dataclass(frozen=True, eq=False)
class Detector:
    """One computation that gives one or more sets of points."""

    name: str
    outputs: tuple[str, ...]
    prepare: Callable[[tuple[str, ...]], Detect]
    """Loads what it takes to compute some of the outputs."""
    network: Network | None = None
    min_side: int = 1
    shape: Callable[[tuple[int, int]], buckets.Shape] | None = None
    """What a size is padded to, if the run may not choose."""
    salt: str = ""
    """Identifies any code outside fixjax and its dependencies that computes the points."""
    bytes_per_pixel: int = BACKBONE_BYTES_PER_PIXEL
    max_pixels: int = MAX_PIXELS
    digest: str = ""
    """Of the weights of a network that is not a backbone."""
    title: str = ""
    """Of such a network, for the Methods."""
    levelled: bool = False
    """Whether each cell is standardised over its channels first."""
    entry: str = OWN_SIZE
    """How a picture enters a network, for the Methods."""

    @property
    def recipe(self) -> list[str]:
        return [self.name, self.network.digest if self.network else self.digest, self.salt]


def _coordinates(sets: PointSet) -> list[np.ndarray]:
    return [xy[valid] for xy, valid in zip(np.asarray(sets.xy), np.asarray(sets.valid), strict=True)]


@batched
def _max_response(net: Backbone, image: jax.Array, size: jax.Array, *, taps: tuple[str, ...]) -> dict[str, PointSet]:
    found = points.max_response(net, image, size=size)
    return {tap: found[tap] for tap in taps}  # XLA drops the layers past the deepest


def max_responses(network: Network) -> Detector:
    def prepare(taps: tuple[str, ...]) -> Detect:
        net = Replicated(network.backbone())
        return lambda batch: {
            tap: _coordinates(found)
            for tap, found in _max_response(net, batch.images(), batch.sizes, taps=taps).items()
        }

    architecture = network.record.architecture
    detector = Detector(network.name, architecture.taps, prepare, network, architecture.min_side)
    if issubclass(architecture, Transformer):
        return dataclasses.replace(detector, levelled=True, max_pixels=MAX_ATTENDED_PIXELS)
    return detector


def own_network(name: str, function: OwnNetwork) -> Detector:
    """It can't mask padding, so it compiles for each size; nor can it be hashed, so its results are never reused."""
    respond = batched(lambda image: points.max_response(function, image))
    taps = tuple(jax.eval_shape(lambda image: points.max_response(function, image), np.zeros((448, 448, 3), np.uint8)))

    def detect(batch: Batch) -> dict[str, list[np.ndarray]]:
        return {tap: _coordinates(found) for tap, found in respond(batch.images()).items()}

    return Detector(name, taps, lambda _: detect, shape=lambda size: size, salt=uuid.uuid4().hex)


crop_batch = batched(lambda image, size: ten_crops(image, size=size))
_trace_evidence = batched(points.trace_evidence)


def cnn_fixations(name: str, network: Network) -> Detector:
    def prepare(_: tuple[str, ...]) -> Detect:
        net = Replicated(network.backbone())
        return lambda batch: {"": _coordinates(_trace_evidence(net, crop_batch(batch.images(), batch.sizes)))}

    return Detector(name, ("",), prepare, network)


_corner_mask = batched(lambda image, size: corner_strength(image, size) > 0)
_surf = batched(lambda image, size, *, capacity: points.surf(image, capacity=capacity, size=size))


def find_sift(batch: Batch) -> dict[str, list[np.ndarray]]:
    return {"": [opencv.sift(rgb) for rgb in batch.pixels]}


def find_harris(batch: Batch) -> dict[str, list[np.ndarray]]:
    """The host lists the corners: that needs no capacity, and so no sort."""
    masks = np.asarray(_corner_mask(batch.images(), batch.sizes))
    places = (np.divmod(np.flatnonzero(mask), mask.shape[1]) for mask in masks)
    return {"": [np.stack([columns, rows], axis=-1, dtype=np.float32) + 0.5 for rows, columns in places]}


def find_surf(batch: Batch) -> dict[str, list[np.ndarray]]:
    """Raises the capacity until every point fits."""
    images, capacity = batch.images(), buckets.capacity(batch.shape[0] * batch.shape[1] // 128)
    while np.asarray((found := _surf(images, batch.sizes, capacity=capacity)).valid).all(axis=1).any():
        capacity *= 4
    return {"": _coordinates(found)}


def handcrafted(detect: Detect, bytes_per_pixel: int) -> Callable[..., Detector]:
    return lambda name, _: Detector(name, ("",), lambda _: detect, bytes_per_pixel=bytes_per_pixel)
