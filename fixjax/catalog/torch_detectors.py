"""Finds the points of a PyTorch network: PyTorch runs it, and the peaks are found as for any backbone."""

import bisect
import dataclasses
import hashlib
import sys
import threading
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from fixjax.backbones import Features
from fixjax.catalog.detectors import MAX_ATTENDED_PIXELS, MAX_PIXELS, Detector
from fixjax.catalog.torch_networks import Shape, TorchNetwork
from fixjax.engine import buckets
from fixjax.engine.batch import Batch
from fixjax.errors import FixjaxError
from fixjax.points import PointSet
from fixjax.points.responses import peaks

_TRIAL_SIZE = (227, 263)  # no stride divides these, and their halves are unlike any number of channels
_STEPS = (14, 32)  # between them, a multiple of every usual patch and stride


def _takes(network: TorchNetwork, rgb: np.ndarray) -> bool:
    try:
        return all(grid.size for grid in network.grids(rgb).values())
    except FixjaxError:
        return False


def _working(
    name: str, network: TorchNetwork, picture: np.ndarray, last_resort: Shape | None
) -> tuple[TorchNetwork, dict[str, np.ndarray]]:
    """Returns the network with the least resizing that it needs, and its grids."""
    changes: list[dict[str, Any]] = [{}, *({"step": step} for step in _STEPS), {"size": last_resort or network.size}]
    failures = []
    for change in changes:
        try:
            changed = dataclasses.replace(network, **change)
            return changed, changed.grids(picture)
        except FixjaxError as error:
            failures.append(error)
    raise FixjaxError(f"{name}: {failures[-1]}") from failures[-1]


def _digest(network: TorchNetwork, trial: Mapping[str, np.ndarray]) -> str:
    """Hashes the weights. The code can't be hashed, so its outline and its peaks on the trial picture stand for it."""
    import torch

    module = network.module
    digest = hashlib.sha256(repr((module, network.mean, network.std, network.entry)).encode())
    for tensor in (*module.parameters(), *module.buffers()):
        digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy())
    for grid in trial.values():
        digest.update(grid.reshape(-1, grid.shape[2]).argmax(0))
    return digest.hexdigest()


def _describe_libraries(network: TorchNetwork) -> str:
    """Returns the versions of PyTorch and of each library that defines one of the network's layers, such as timm."""
    names = {"torch", *(type(layer).__module__.partition(".")[0] for layer in network.module.modules())}
    return " ".join(f"{name}=={getattr(sys.modules.get(name), '__version__', '')}" for name in sorted(names))


@jax.jit(static_argnames="levelled")
def _padded_peaks(values: jax.Array, cells: jax.Array, size: jax.Array, *, levelled: bool) -> PointSet:
    grid = Features(values, cells)
    return peaks(grid.standardized() if levelled else grid, size)


def _points(grid: np.ndarray, size: tuple[int, int], *, levelled: bool) -> np.ndarray:
    cells = np.array(grid.shape[:2])
    shape = [side // 8 for side in buckets.bucket((8 * cells).tolist())]  # a grid is much smaller than a picture
    found = _padded_peaks(buckets.pad(grid, shape), cells, np.array(size), levelled=levelled)
    return np.asarray(found.xy)[np.asarray(found.valid)]


def torch_detector(name: str, network: TorchNetwork, title: str = "", last_resort: Shape | None = None) -> Detector:
    """Tries the network at once, but leaves JAX alone, which may yet have to join other hosts."""
    picture = np.random.default_rng(0).integers(256, size=(*_TRIAL_SIZE, 3), dtype=np.uint8)
    network, trial = _working(name, network, picture, last_resort)
    levelled, turn = network.levelled, threading.Lock()
    min_side = bisect.bisect(range(len(picture)), False, lo=1, key=lambda side: _takes(network, picture[:side, :side]))

    def detect(taps: tuple[str, ...], batch: Batch) -> dict[str, list[np.ndarray]]:
        found: dict[str, list[np.ndarray]] = {tap: [] for tap in taps}
        for rgb in batch.pixels:
            with turn:  # the hooks belong to the module, and PyTorch has threads of its own
                grids = network.grids(rgb)
            for tap in taps:
                found[tap].append(_points(grids[tap], rgb.shape[:2], levelled=levelled))
        return found

    return Detector(
        name,
        tuple(trial),
        lambda taps: lambda batch: detect(taps, batch),
        min_side=min_side,
        salt=_describe_libraries(network),
        max_pixels=MAX_ATTENDED_PIXELS if network.attends_to_every_pixel else MAX_PIXELS,
        digest=_digest(network, trial),
        title=title,
        levelled=levelled,
        entry=network.entry,
    )
