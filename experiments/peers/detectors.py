"""The detectors as a researcher would assemble them from OpenCV, NumPy and PyTorch.

Each takes a uint8 RGB array and returns `[N, 2]` points `(x, y)`, with pixel centres at halves.
"""

import itertools
from typing import Any

import cv2
import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch.nn import functional

from experiments.peers.tensors import DEVICE

_SURF_SIDES = (9, 15, 21, 27)


def harris(image: np.ndarray) -> np.ndarray:
    """Returns the 3×3 maxima of `det − 0.04·trace²` above 1% of the greatest."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    grey = cv2.copyMakeBorder(grey, 2, 2, 2, 2, cv2.BORDER_REPLICATE)
    dx = cv2.Sobel(grey, cv2.CV_32F, 1, 0, ksize=1, borderType=cv2.BORDER_REPLICATE)
    dy = cv2.Sobel(grey, cv2.CV_32F, 0, 1, ksize=1, borderType=cv2.BORDER_REPLICATE)
    xx, yy, xy = (cv2.GaussianBlur(product, (5, 5), 5 / 3) for product in (dx * dx, dy * dy, dx * dy))
    response = (xx * yy - xy**2 - 0.04 * (xx + yy) ** 2)[2:-2, 2:-2]
    corner = (response >= cv2.dilate(response, np.ones((3, 3), np.uint8))) & (response > 0.01 * max(response.max(), 0))
    rows, columns = np.divmod(np.flatnonzero(corner), corner.shape[1])
    return np.stack([columns, rows], axis=-1) + 0.5


def _hessian_layer(integral: np.ndarray, side: int, step: int, out: np.ndarray) -> None:
    """Writes the determinant wherever a filter `side` samples wide fits."""
    edges = [round(ninth * side * step / 9) for ninth in range(10)]
    height, width = (max(length - side + 1, 0) for length in out.shape)

    def rows(ninth: int) -> np.ndarray:
        return integral[edges[ninth] :: step][:height]

    def columns(values: np.ndarray, ninth: int) -> np.ndarray:
        return values[:, edges[ninth] :: step][:, :width]

    band, curve = rows(7) - rows(2), rows(9) - rows(0) - 3 * (rows(6) - rows(3))
    slope = rows(4) - rows(1) - rows(8) + rows(5)
    xx = (columns(band, 9) - columns(band, 0) - 3 * (columns(band, 6) - columns(band, 3))).astype(np.float32)
    yy = (columns(curve, 7) - columns(curve, 2)).astype(np.float32)
    xy = (columns(slope, 4) - columns(slope, 1) - columns(slope, 8) + columns(slope, 5)).astype(np.float32)
    determinant = xx * yy * (edges[3] * (edges[7] - edges[2])) ** -2 - xy * xy * (0.81 / edges[3] ** 4)
    out[side // 2 :, side // 2 :][:height, :width] = determinant


def _refine(cubes: np.ndarray) -> np.ndarray:
    """Returns the step to the top of the quadratic through each `[3, 3, 3]` neighbourhood."""
    moves = np.eye(3, dtype=int)

    def at(move: np.ndarray) -> np.ndarray:
        return cubes[:, move[0] + 1, move[1] + 1, move[2] + 1]

    gradient = np.stack([at(move) - at(-move) for move in moves], axis=-1) / 2
    hessian = np.empty((len(cubes), 3, 3))
    for (i, u), (j, v) in itertools.product(enumerate(moves), repeat=2):
        hessian[:, i, j] = (
            at(u) + at(-u) - 2 * at(0 * u) if i == j else (at(u + v) - at(u - v) - at(v - u) + at(-u - v)) / 4
        )
    return -np.linalg.solve(hessian, gradient[..., None])[..., 0]


def surf(image: np.ndarray) -> np.ndarray:
    """Returns the Fast-Hessian detector's points: threshold 1000, three octaves of two layers."""
    integral = cv2.integral(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), sdepth=cv2.CV_32S)
    found = [np.empty((0, 2))]
    for step in (1, 2, 4):
        layers = np.zeros((4, image.shape[0] // step, image.shape[1] // step), np.float32)
        for side, layer in zip(_SURF_SIDES, layers, strict=True):
            _hessian_layer(integral, side, step, layer)
        for middle in (1, 2):
            margin = _SURF_SIDES[middle + 1] // 2 + 1
            inner = layers[middle, margin:-margin, margin:-margin]
            if not inner.size:
                continue
            peak = (inner > 1000) & (inner >= cv2.dilate(inner, np.ones((3, 3), np.uint8)))
            rows, columns = np.add(np.divmod(np.flatnonzero(peak), peak.shape[1]), margin)
            cubes = np.lib.stride_tricks.sliding_window_view(layers, (3, 3, 3))[middle - 1, rows - 1, columns - 1]
            strict = (cubes >= cubes[:, 1:2, 1:2, 1:2]).sum((1, 2, 3)) == 1
            shift = _refine(cubes[strict])
            xy = step * (np.stack([columns, rows], axis=-1)[strict] + 0.5 + shift[:, :0:-1])
            found.append(xy[(np.abs(shift) < 1).all(-1)])
    return np.concatenate(found)


def _ten_crops(image: np.ndarray) -> tuple[torch.Tensor, np.ndarray, np.ndarray]:
    """Returns the crops in 0–1, the origins of the unmirrored ones, and the size that they were cut from."""
    resized = np.array(image.shape[:2]) * 256 // min(image.shape[:2])
    pixels = torch.tensor(image, device=DEVICE).permute(2, 0, 1)[None] / 255
    pixels = functional.interpolate(pixels, resized.tolist(), mode="bilinear", antialias=True)
    origins = (resized - 224) * np.array([[0, 0], [0, 2], [2, 0], [2, 2], [1, 1]]) // 2
    crops = torch.cat([pixels[..., top : top + 224, left : left + 224] for top, left in origins])
    return torch.cat([crops, crops.flip(-1)]), origins, resized


def _trace(model: Any, inputs: list[torch.Tensor], units: torch.Tensor) -> np.ndarray:
    """Follows flat indices of one crop's last pool back to rows and columns of the crop."""
    row, column, channel = torch.unravel_index(units, (7, 7, 512))
    layers = list(zip(model.features, inputs, strict=True))
    for layer, x in reversed(layers[4:]):  # the first pool is the fifth layer
        if isinstance(layer, torch.nn.MaxPool2d):
            cell = x.unfold(1, 2, 2).unfold(2, 2, 2)[channel, row, column].flatten(1).argmax(1)
            row, column = 2 * row + cell // 2, 2 * column + cell % 2
        elif isinstance(layer, torch.nn.Conv2d):
            patches = functional.pad(x, (1, 1, 1, 1)).unfold(1, 3, 1).unfold(2, 3, 1).permute(1, 2, 0, 3, 4)
            channel = (patches[row, column] * layer.weight[channel]).sum((2, 3)).argmax(1)
    return torch.stack([row, column], dim=-1).numpy(force=True)


def cnn_fixations(model: Any, image: np.ndarray) -> np.ndarray:
    """Returns Mopuri's fixations of a timm VGG-16, which should be in evaluation mode and channels-last."""
    with torch.inference_mode():
        crops, origins, resized = _ten_crops(image)
        mean, std = (crops.new_tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
        x, inputs = ((crops - mean) / std).contiguous(memory_format=torch.channels_last), []
        for layer in model.features:
            inputs.append(x)
            x = layer(x)
        # timm keeps the dense layers as convolutions. Flattened in their stored order, they are products with no copy.
        fc6, fc7, head = model.pre_logits.fc1, model.pre_logits.fc2, model.head.fc
        features, fc6_kernel = x.permute(0, 2, 3, 1).flatten(1), fc6.weight.permute(0, 2, 3, 1).flatten(1)
        hidden = functional.linear(features, fc6_kernel, fc6.bias).relu()
        top = functional.linear(hidden, fc7.weight.flatten(1), fc7.bias).relu()
        probabilities = head(top).softmax(-1)
        votes, chosen = probabilities[:5].argmax(-1), probabilities.mean(0).argmax()
        chosen = chosen if chosen in votes else votes[4]

        cells = []
        for crop in (votes == chosen).nonzero().flatten().tolist():
            kept = top[crop] * head.weight[chosen] > 0
            kept = (hidden[crop] > 0) & (fc7.weight.flatten(1)[kept].amax(0) > 0)
            evidence = fc6_kernel[kept].mul_(features[crop])
            winners = evidence.argmax(1) if evidence.is_cuda else torch.from_numpy(evidence.numpy().argmax(1))
            units = winners.unique()
            cells.append(origins[crop] + _trace(model, [x[crop] for x in inputs], units))

    xy = ((2 * np.concatenate(cells) + 1) * image.shape[:2] / (2 * resized))[:, ::-1]
    xy = xy[np.unique(xy.astype(int), axis=0, return_index=True)[1]]
    return xy[20 * (cdist(xy, xy) < np.hypot(*image.shape[:2]) / 10).sum(1) > len(xy)]
