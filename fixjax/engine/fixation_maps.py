"""People's fixations as a map of the picture's size."""

import cv2
import jax
import numpy as np

from fixjax import metrics
from fixjax.data import Picture
from fixjax.data.pictures.maps import read_map
from fixjax.engine import buckets
from fixjax.engine.batch import Batch
from fixjax.engine.devices import batched
from fixjax.files import array_digest, file_digest
from fixjax.ops.arrays import ArrayLike
from fixjax.ops.resizing import resize
from fixjax.points import PointSet

_resize = jax.jit(resize, static_argnames="shape")


def to_picture_size(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resizes a map on the host, as `resize` does."""
    values = values.astype(np.float32, copy=False)
    if values.shape == size:
        return values
    if values.shape[0] <= size[0] and values.shape[1] <= size[1]:  # OpenCV enlarges alike, with nothing to compile
        resized = cv2.resize(values - values[0, 0], size[::-1]) + values[0, 0]
    else:
        padded = buckets.pad(values, buckets.bucket(values.shape))
        shrunk = _resize(padded, buckets.bucket(size), size=np.array(values.shape), to_size=np.array(size))
        resized = np.asarray(shrunk)[: size[0], : size[1]]
    return np.clip(resized, values.min(), values.max())  # not rounded below zero


def fixations_digest(picture: Picture) -> str:
    return array_digest(np.array(picture.size), picture.fixations, picture.viewers)


@batched
def _blur(xy: jax.Array, size: jax.Array, sigma: jax.Array, *, shape: buckets.Shape) -> jax.Array:
    return metrics.fixation_map(PointSet.from_xy(xy, size), shape, sigma=sigma)


def sigmas(batch: Batch) -> np.ndarray:
    return batch.stack([np.array(picture.blur, np.float32) for picture in batch.pictures])


def has_official_map(picture: Picture) -> bool:
    return picture.fixation_map is not None


def fixation_maps(batch: Batch) -> ArrayLike:
    """Returns the data set's official maps, or else blurred fixations. Group the batches by `has_official_map`."""
    official = [to_picture_size(read_map(one.fixation_map), one.size) for one in batch.pictures if one.fixation_map]
    if official:
        return batch.stack_maps(official)
    xy = batch.stack_points([one.fixations for one in batch.pictures])
    return _blur(xy, batch.sizes, sigmas(batch), shape=batch.shape)


def gaze_recipe(picture: Picture) -> list:
    """Returns what decides a picture's fixations and their map."""
    source = file_digest(picture.fixation_map) if picture.fixation_map else "mirrored at the border"
    return [fixations_digest(picture), source, float(picture.sigma)]
