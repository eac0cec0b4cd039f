"""The few shapes to which pictures and point sets are padded, so that each function compiles a few times."""

import collections
import math
from collections.abc import Iterable, Sequence

import numpy as np

Shape = tuple[int, int]
_MOST_GROWTH = 1.5  # of the largest picture's area, which decides the memory


def _padded_side(side: int) -> int:
    step = 128 if side <= 256 else max(256, 1 << (side - 1).bit_length() - 3)  # four steps an octave above 1024
    return -(-side // step) * step


def bucket(size: Sequence[int]) -> Shape:
    """Returns the usual shape for a picture, whose compiled code other studies share. MIT1003's 142 sizes have four."""
    return _padded_side(size[0]), _padded_side(size[1])


def _snug_side(side: int) -> int:
    step = max(32, 1 << max((side - 1).bit_length() - 5, 0))
    return max(-(-side // step) * step, 128)


def _merged(shapes: np.ndarray, counts: np.ndarray, spare: float) -> np.ndarray:
    """Each shape, the rarest first, joins the one with which it wastes least, unless it earns its own compilation."""
    largest = _MOST_GROWTH * shapes.prod(1).max()
    for index in np.argsort(counts * shapes.prod(1), kind="stable"):
        joined, areas = np.maximum(shapes, shapes[index]), shapes.prod(1)
        waste = (counts + counts[index]) * joined.prod(1) - counts * areas - counts[index] * areas[index]
        waste = np.where((counts > 0) & (joined.prod(1) <= largest), waste, np.inf)
        waste[index] = np.inf
        if waste[best := waste.argmin()] < spare:
            shapes[best], counts[best], counts[index] = joined[best], counts[best] + counts[index], 0
    return shapes[counts > 0]


def plan(sizes: Iterable[Shape], spare: float) -> dict[Shape, Shape]:
    """Returns a shape for each size of a study, where a compilation costs as much as `spare` pixels of padding."""
    sizes = list(sizes)
    snug = {size: (_snug_side(size[0]), _snug_side(size[1])) for size in sizes}
    tally = dict(sorted(collections.Counter(map(snug.__getitem__, sizes)).items()))
    needed, counts = np.array(list(tally)), np.array(list(tally.values()))
    shapes = np.array(sorted(_merged(needed.copy(), counts.copy(), spare).tolist(), key=math.prod))
    # A shape grows as others join it, so its first members may now fit a smaller one.
    owners = (shapes >= needed[:, None]).all(2).argmax(1)

    def final(owner: int) -> Shape:
        height, width = needed[owners == owner].max(0).tolist()
        usual = bucket((height, width))
        waste = counts[owners == owner].sum() * (math.prod(usual) - height * width)
        return usual if waste < spare / 4 else (height, width)

    padded = dict(zip(tally, map(final, owners.tolist()), strict=True))
    return {size: padded[shape] for size, shape in snug.items()}


def power_of_two(count: int, least: int) -> int:
    return max(least, 1 << (count - 1).bit_length())


def capacity(count: int) -> int:
    """Returns how many rows a set of `count` points is padded to."""
    return power_of_two(count, 128)


def pad(values: np.ndarray, shape: Sequence[int], fill: float = 0) -> np.ndarray:
    """Pads the leading axes at their ends."""
    padded = np.full((*shape, *values.shape[len(shape) :]), fill, values.dtype)
    padded[tuple(slice(length) for length in values.shape)] = values
    return padded
