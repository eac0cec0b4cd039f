"""Maximum responses and DeepFeat on timm's models, in inference mode, on a GPU if there is one."""

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage
import torch
from torch.nn import functional

from checkpoints_convert.reference import Reference, load_reference
from experiments.peers.tensors import DEVICE, resized


def load(name: str, weights: Mapping[str, Path]) -> Reference:
    """Returns a model with its file in `weights`, or else with the published ones."""
    torch.backends.cudnn.allow_tf32 = False  # with it, the points would not be the same
    reference = load_reference(name, weights=weights.get(name))
    reference.model.to(DEVICE)
    return reference


def _reducing(reference: Reference, modules: Sequence[str], reduce: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Returns a pass through the trunk that reduces each module's output at once. Threads may share it."""
    local = threading.local()
    for name in modules:
        hook = reference.model.get_submodule(name).register_forward_hook
        hook(lambda _module, _inputs, output: local.reduced.append(reduce(output)))
    trunk = getattr(reference.model, "forward_features", None) or reference.model.features

    def run(pixels: torch.Tensor) -> tuple[torch.Tensor, list[Any]]:
        local.reduced = []
        return trunk(pixels), local.reduced

    return run


def _peaks(tap: torch.Tensor) -> tuple[torch.Tensor, tuple[int, int]]:
    """Returns the cell of each channel's peak, or -1 for a constant channel, without waiting for the device."""
    cells = tap[0].permute(1, 2, 0).flatten(0, 1)
    # Pooling is much the faster on a CPU, and much the slower on a GPU.
    high, where = cells.max(0) if tap.is_cuda else functional.adaptive_max_pool2d(tap, 1, return_indices=True)
    return where.flatten().where(high.flatten() > cells.amin(0), -1), tap.shape[2:]


def _centres(peaks: torch.Tensor, shape: tuple[int, int], size: tuple[int, ...]) -> np.ndarray:
    rows, columns = np.divmod(np.setdiff1d(peaks.numpy(force=True), -1), shape[1])
    return (np.stack([columns, rows], axis=-1) + 0.5) * size[::-1] / shape[::-1]


def max_response(reference: Reference) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    run = _reducing(reference, list(reference.tap_modules.values()), _peaks)
    layout = torch.channels_last if DEVICE == "cpu" else torch.contiguous_format  # each one's faster in float32
    reference.model.to(memory_format=layout)

    @torch.inference_mode()
    def detect(image: np.ndarray) -> dict[str, np.ndarray]:
        _, reduced = run(reference.prepare(image).contiguous(memory_format=layout))
        peaks = zip(reference.tap_modules, reduced, strict=True)
        return {tap: _centres(cells, shape, image.shape[:2]) for tap, (cells, shape) in peaks}

    return detect


@functools.cache
def _pyramid(length: int) -> tuple[torch.Tensor, torch.Tensor]:
    taps = np.array([1, 4, 6, 4, 1]) / 16
    reduce = scipy.ndimage.correlate1d(np.eye(length), taps, axis=0, mode="nearest")[::2]
    expand = scipy.ndimage.correlate1d(np.eye(length), taps, axis=0, mode="constant")[:, ::2]
    expand /= expand.sum(1, keepdims=True)
    return torch.tensor(reduce).float().to(DEVICE), torch.tensor(expand).float().to(DEVICE)


def _unit(values: torch.Tensor) -> torch.Tensor:
    low, high = torch.aminmax(values)
    return (values - low) / (high - low)


def _unit_at(values: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    return _unit(resized(values[None], *size)[0])


def _contrast(output: torch.Tensor) -> torch.Tensor:
    cells = output[0].permute(1, 2, 0)
    reduce, expand = _pyramid(len(cells))
    coarse = reduce @ (reduce @ cells.flatten(1)).unflatten(1, cells.shape[1:])
    blurred = (expand @ (expand @ coarse).flatten(1)).view(cells.shape)
    return _unit_at(blurred.sub_(cells).abs_().sum(-1), (224, 224))


def deepfeat(reference: Reference) -> Callable[[np.ndarray], dict[str, torch.Tensor]]:
    """The maps stay on the device, so that only those which are wanted are fetched."""
    run, head = _reducing(reference, reference.convolution_modules(), _contrast), reference.model.fc

    @torch.inference_mode()
    def predict(image: np.ndarray) -> dict[str, torch.Tensor]:
        size = image.shape[:2]
        last, responses = run(functional.interpolate(reference.prepare(image), 448, mode="bilinear", antialias=True))
        weights = head(last.mean((2, 3)))[0].softmax(0) @ head.weight
        bu = _unit_at(torch.stack(responses).sum(0), size)
        td = _unit_at(last[0].permute(1, 2, 0) @ weights, size)
        ncb = _unit((td + bu) / 2)
        down, across = (2 ** -(torch.linspace(-0.5, 0.5, side, device=DEVICE) ** 2) for side in size)
        wcb = _unit(torch.exp(ncb + _unit(down[:, None] * across)))
        return {"deepfeat": wcb, "deepfeat/ncb": ncb, "deepfeat/td": td, "deepfeat/bu": bu}

    return predict
