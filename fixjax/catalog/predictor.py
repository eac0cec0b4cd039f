"""What the studies need to know of any saliency model."""

import dataclasses
import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fixjax.data import Picture
from fixjax.engine.batch import Batch
from fixjax.errors import FixjaxError
from fixjax.ops.arrays import ArrayLike
from fixjax.saliency.saccades import Saccades
from fixjax.weights.networks import Network


class Kind(enum.IntEnum):
    """What a map's values mean, which decides how it is scored."""

    MAP = 0
    DENSITY = 1
    LOG_DENSITY = 2
    SEQUENCE = 3
    """A density for each fixation, given the earlier ones."""


@dataclasses.dataclass(frozen=True)
class Maps:
    values: ArrayLike
    """`[batch, H, W]`, padded."""
    kinds: Sequence[Kind] = ()
    """Of each picture's, if only the maps can tell."""
    notes: Sequence[str] = ()
    saccades: Callable[[], Saccades] | None = None
    """For a sequence, what turns each picture's density into that of the next fixation."""


Predict = Callable[[Batch], Mapping[str, Maps]]


@dataclasses.dataclass(frozen=True, eq=False)
class Predictor:
    """A model, ready to be run. Those that share `prepare` are computed together."""

    prepare: Callable[[], Predict]
    recipe: Callable[[Picture], Any] = lambda _: None
    """What decides a map, besides the model's name and the picture's pixels."""
    networks: Sequence[Network] = ()
    network_side: int = 0
    """Of the square that the networks see."""
    sees_picture: bool = True
    output: str = ""
    """Which of the maps that `prepare` predicts is this model's."""
    kind: Kind = Kind.MAP

    def require_one_map(self, name: str) -> None:
        if self.kind == Kind.SEQUENCE:
            raise FixjaxError(f"{name} has no one map of a picture, only simulated `scanpaths`: leave out `model`")


def on_host(model: Callable[[np.ndarray], np.ndarray]) -> Callable[..., Predictor]:
    """Builds a model from a NumPy function of uint8 `[H, W, 3]` that returns float32 `[H, W]`."""
    return lambda _: Predictor(lambda: lambda batch: {"": Maps(batch.stack_maps(list(map(model, batch.pixels))))})
