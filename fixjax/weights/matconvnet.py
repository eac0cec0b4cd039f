"""Reads a MatConvNet SimpleNN model."""

from pathlib import Path
from typing import Any

import numpy as np


def _geometry(layer: Any) -> dict[str, Any]:
    strides, pad = set(np.ravel(layer["stride"]).tolist()), np.ravel(layer["pad"]).astype(int)
    if len(strides) != 1:
        raise ValueError(f"{layer['name']} has different strides down and across")
    # MatConvNet's order is top, bottom, left, right; one number stands for all four.
    return {"stride": int(strides.pop()), "pad": np.broadcast_to(pad, 4).reshape(2, 2).tolist()}


def read_matconvnet(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Returns the tensors, named and laid out as in PyTorch, and each layer's settings."""
    import scipy.io

    model = scipy.io.loadmat(path, simplify_cells=True)
    average = np.asarray(model["meta"]["normalization"]["averageImage"], np.float64)
    tensors, settings = {"average": average.reshape(-1, 3).mean(0)}, {}
    for layer in model["layers"]:
        name = layer["name"]
        if layer["type"] == "conv":
            kernel, bias = layer["weights"]
            kernel = kernel.reshape((1,) * (4 - kernel.ndim) + kernel.shape)  # loadmat drops the axes of a 1×1
            tensors[f"{name}.weight"], tensors[f"{name}.bias"] = kernel.transpose(3, 2, 0, 1), bias.ravel()
        if layer["type"] in ("conv", "pool"):
            settings[name] = _geometry(layer)
        elif layer["type"] in ("lrn", "normalize"):
            settings[name] = dict(zip(("depth", "kappa", "alpha", "beta"), layer["param"].tolist(), strict=True))
    return tensors, settings
