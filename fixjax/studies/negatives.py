"""The negatives of the shuffled AUC: the fixations on a data set's other pictures, rescaled to each."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fixjax.data import Picture
from fixjax.engine import buckets
from fixjax.engine.batch import Batch
from fixjax.points import PointSet


class Negatives:
    def __init__(self, pictures: Sequence[Picture]) -> None:
        self._xy = np.concatenate([picture.fixations for picture in pictures])
        sizes, counts = [picture.size[::-1] for picture in pictures], [len(picture.fixations) for picture in pictures]
        self._extents = np.repeat(np.array(sizes, np.int32), counts, axis=0)
        ends = np.cumsum(counts)
        self._own = dict(zip(pictures, map(slice, ends - counts, ends, strict=True), strict=True))
        self._pixels, self._counts = map(functools.lru_cache(2), (self._rescaled, self._counted))

    def _rescaled(self, size: tuple[int, int]) -> np.ndarray:
        return (self._xy * np.array(size[::-1], np.float64) / self._extents).astype(np.int32)

    def _counted(self, size: tuple[int, int]) -> np.ndarray:
        columns, rows = self._pixels(size).T
        return np.bincount(rows * size[1] + columns, minlength=size[0] * size[1]).astype(np.int32).reshape(size)

    def _by_pixel(self, picture: Picture) -> np.ndarray:
        counts = self._counts(picture.size).copy()
        np.subtract.at(counts, tuple(self._pixels(picture.size)[self._own[picture]].T[::-1]), 1)
        return counts

    def of(self, batch: Batch) -> np.ndarray | PointSet:
        """Returns the points or, where those are the more, how many of them each pixel holds."""
        if 4 * len(self._xy) > math.prod(batch.shape):
            return batch.stack_maps(list(map(self._by_pixel, batch.pictures)))
        others = (np.delete(self._pixels(one.size), self._own[one], axis=0) + 0.5 for one in batch.pictures)
        rows = buckets.capacity(len(self._xy))
        xy: Any = batch.stack([buckets.pad(points.astype(np.float32), (rows,), -1) for points in others])
        return PointSet(xy, xy[..., 0] >= 0, batch.sizes)  # type: ignore[arg-type]
