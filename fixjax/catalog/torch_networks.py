"""A PyTorch module as a source of points. PyTorch is imported only once there is one."""

import contextlib
import dataclasses
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fixjax.backbones import Backbone
from fixjax.catalog.detectors import OWN_SIZE
from fixjax.errors import FixjaxError, unknown_name

Shape = tuple[int, int]

_MOST_PREFIX_TOKENS = 16


@dataclasses.dataclass(frozen=True, eq=False)
class TorchNetwork:
    """A PyTorch module and some of its layers, as a source for `compare`.

    The module runs in evaluation mode, on its own device, as far as the last of the layers. It is left as it was.

    Args:
        module: takes a `[1, 3, H, W]` picture.
        layers: names from `module.named_modules()`. Each gives a map, with its channels first or last, or a grid's
            tokens in row order after any class and register tokens. Of a layer that runs twice, the first run counts.
        mean: taken from the pixels, which are RGB in 0–1. ImageNet's by default.
        std: then divides them.
        size: the `(height, width)` to resize every picture to, for a module that takes no other.
        step: without a `size`, each side is resized to the nearest multiple of this. If the module fails with it, 14
            and 32 are tried.
    """

    module: Any
    layers: Sequence[str]
    _: dataclasses.KW_ONLY
    mean: Sequence[float] = Backbone.mean
    std: Sequence[float] = Backbone.std
    size: Shape | None = None
    step: int = 1
    # Told once, on the first picture: the sides of some later one may look like a number of channels.
    _channels_last: dict[str, bool] = dataclasses.field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.layers, str):
            object.__setattr__(self, "layers", self.layers.split(","))
        known = [name for name, _ in self.module.named_modules(remove_duplicate=False) if name]
        if not self.layers:
            raise FixjaxError("`layers` names none")
        if unknown := [name for name in self.layers if name not in known]:
            raise unknown_name("layer", unknown[0], known, otherwise="the module's named_modules() gives their names")

    @property
    def levelled(self) -> bool:
        """Layer norms hide a token's norm from the rest of a network, which may then let it grow without bound."""
        return self._has("(layer|rms)norm")

    @property
    def attends_to_every_pixel(self) -> bool:
        return not self.size and self._has("attention")

    def _has(self, layer: str) -> bool:
        return any(re.search(layer, type(one).__name__, re.IGNORECASE) for one in self.module.modules())

    @property
    def entry(self) -> str:
        """How a picture enters, in words."""
        if self.size:
            return f"resized to {self.size[1]} × {self.size[0]} pixels"
        return f"resized to the nearest multiples of {self.step} pixels" if self.step > 1 else OWN_SIZE

    def grids(self, rgb: np.ndarray) -> dict[str, np.ndarray]:
        """Returns each layer's float32 `[h, w, channels]` on a uint8 picture, in the order in which they ran."""
        import torch

        pixels = torch.tensor(rgb).permute(2, 0, 1)[None] / 255
        size = self.size or tuple(max(round(side / self.step), 1) * self.step for side in rgb.shape[:2])
        if size != rgb.shape[:2]:
            pixels = torch.nn.functional.interpolate(pixels, size, mode="bilinear", antialias=True)
        mean, std = (torch.tensor(one).reshape(-1, 1, 1) for one in (self.mean, self.std))
        like = next((one for one in self.module.parameters() if one.is_floating_point()), pixels)
        try:
            with torch.no_grad(), _evaluating(self.module):
                return self._run(((pixels - mean) / std).to(like))
        except (RuntimeError, ValueError, AssertionError) as error:
            height, width = pixels.shape[2:]
            raise FixjaxError(
                f"the network fails on {width}×{height} pixels ({gist(error)}): if it takes only one size, give "
                "`size=(H, W)`"
            ) from error

    def _run(self, pixels: Any) -> dict[str, np.ndarray]:
        import torch

        grids: dict[str, np.ndarray] = {}
        seen = [tuple(pixels.shape[2:])]

        def keep(name: str, output: Any) -> None:
            tensor = output[0] if isinstance(output, tuple | list) else output
            if not isinstance(tensor, torch.Tensor):
                raise FixjaxError(f"the layer {name} gives a {type(tensor).__name__}, not a tensor")
            if name not in grids:
                grids[name] = self._as_grid(name, to_numpy(tensor), list(_likely_grids(seen)))
            if grids.keys() >= set(self.layers):
                raise _Finished  # a classifier further on may take only one size

        with contextlib.ExitStack() as hooks, contextlib.suppress(_Finished):
            for name, layer in self.module.named_modules(remove_duplicate=False):
                if isinstance(layer, torch.nn.Conv2d):
                    hooks.enter_context(layer.register_forward_hook(lambda *call: seen.append(call[2].shape[-2:])))
                if name in self.layers:
                    hooks.enter_context(layer.register_forward_hook(lambda *call, name=name: keep(name, call[2])))
            self.module(pixels)
            raise FixjaxError(f"the layer {min({*self.layers} - {*grids})} never runs: name one inside it")
        return grids

    def _as_grid(self, name: str, values: np.ndarray, likely: Sequence[Shape]) -> np.ndarray:
        if values.ndim == 4 and len(values) == 1:
            last = values.shape[1:3] in likely and values.shape[2:] not in likely
            return values[0] if self._channels_last.setdefault(name, last) else values[0].transpose(1, 2, 0)
        if values.ndim == 3 and 1 in values.shape[:2]:
            tokens = values.reshape(-1, values.shape[2])
            for height, width in likely:
                if 0 <= len(tokens) - height * width <= min(_MOST_PREFIX_TOKENS, height * width):
                    return tokens[-height * width :].reshape(height, width, -1)
        raise FixjaxError(f"the layer {name} gives {list(values.shape)}, which is neither a map nor a grid's tokens")


class _Finished(BaseException):
    """Ends a pass early. A module that catches its own errors won't catch this."""


@contextlib.contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    modes = {one: one.training for one in module.modules()}
    try:
        module.eval()
        yield
    finally:
        for one, mode in modes.items():
            one.training = mode


def gist(error: Exception) -> str:
    """Returns the start of one of PyTorch's messages, which can run to pages."""
    return textwrap.shorten(str(error) or type(error).__name__, 160)


def to_numpy(tensor: Any) -> np.ndarray:
    """Copies it, because the next layer may work in place."""
    return tensor.float().cpu().numpy().copy(order="K")


def _likely_grids(seen: Sequence[Sequence[int]]) -> Iterator[Shape]:
    """Yields the grids of the convolutions so far, latest first, each with what merging its cells would make of it."""
    for height, width in reversed(seen):
        for step in (1, 2, 4, 8, 16, 32):
            yield -(-height // step), -(-width // step)
            yield height // step, width // step
