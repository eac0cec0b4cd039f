"""Pictures of one bucket, as padded arrays."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from fixjax.data import Picture
from fixjax.engine import buckets


@dataclasses.dataclass(frozen=True)
class Batch:
    pictures: Sequence[Picture]
    shape: buckets.Shape
    length: int
    """The length of every array. The last picture repeats to fill it, so a short batch compiles nothing new."""

    def stack(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Stacks one array for each picture."""
        return arrays[0][None] if self.length == 1 else np.stack([*arrays, *[arrays[-1]] * (self.length - len(arrays))])

    def stack_maps(self, maps: Sequence[np.ndarray]) -> np.ndarray:
        """Stacks arrays of each picture's size."""
        return self.stack([buckets.pad(values, self.shape) for values in maps])

    def stack_points(self, sets: Sequence[np.ndarray], least: int = 0) -> np.ndarray:
        """Stacks `[N, 2]` coordinates. The filler lies outside the picture, where `PointSet.from_xy` drops it."""
        capacity = buckets.capacity(max(least, *map(len, sets)))
        return self.stack([buckets.pad(xy.astype(np.float32), (capacity,), -1) for xy in sets])

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        return self.stack([np.array(picture.size, np.int32) for picture in self.pictures])

    @functools.cached_property
    def pixels(self) -> list[np.ndarray]:
        """The decoded pictures, unpadded."""
        return [picture.read() for picture in self.pictures]

    def images(self) -> np.ndarray:
        return self.stack_maps(self.pixels)

    def flat(self) -> list[bool]:
        """Returns which pictures are all one colour."""
        return [bool((rgb[0] == rgb[0, 0]).all() and (rgb == rgb[0]).all()) for rgb in self.pixels]
