"""The shipped readout in PyTorch, on the whole of a picture that it was not fitted on."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

import fixjax
from experiments.peers.tensors import DEVICE, resized
from fixjax.files import cache_dir

_GROUPS = {"fine": ("dinov2_small", 392, (4, 8, 10, 12)), "coarse": ("dinov2_base", 224, (6, 8, 10, 12))}
_SIDE = 28
Weights = dict[str, Tensor]


def _dinov2(name: str, side: int, taps: tuple[int, ...]) -> Callable[[Tensor], Tensor]:
    """From fixjax's converted weights, with fused attention. It returns the taps as `[channels, h, w]`."""
    w = load_file(next((cache_dir() / "weights").glob(f"{name}-*")), DEVICE)
    places, cells, stem = w["position_embeddings"][0], side // 14, w["patches.kernel"].permute(3, 2, 0, 1).contiguous()
    grid = functional.interpolate(places[1:].T.reshape(1, -1, 37, 37), cells, mode="bicubic")[0]
    mean, std = torch.tensor([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)], device=DEVICE)[..., None, None]

    def dense(layer: str, x: Tensor) -> Tensor:
        return torch.addmm(w[f"{layer}.bias"], x, w[f"{layer}.kernel"])

    def norm(layer: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[1:], w[f"{layer}.weight"], w[f"{layer}.bias"], 1e-6)

    def tapped(square: Tensor) -> Iterator[Tensor]:
        patches = functional.conv2d((resized(square, side, side) - mean) / std, stem, w["patches.bias"], 14) + grid
        x = torch.cat([w["cls_token"][0] + places[0], patches.flatten(1).T])
        for block in range(taps[-1]):
            normed = norm(f"{(at := f'layers.{block}')}.norm1", x)
            parts = (dense(f"{at}.{part}", normed).view(1, len(x), -1, 64) for part in ("query", "key", "value"))
            attended = functional.scaled_dot_product_attention(*(part.transpose(1, 2) for part in parts))
            x.addcmul_(dense(f"{at}.out", attended[0].transpose(0, 1).flatten(1)), w[f"{at}.layer_scale1.lambda1"])
            hidden = functional.gelu(dense(f"{at}.fc1", norm(f"{at}.norm2", x)))
            x.addcmul_(dense(f"{at}.fc2", hidden), w[f"{at}.layer_scale2.lambda1"])
            if block + 1 in taps:
                yield functional.layer_norm(x[1:], x.shape[1:]).T.reshape(-1, cells, cells)

    return lambda square: torch.cat(list(tapped(square)))


def _gaussian(side: int, sigma: float | Tensor) -> Tensor:
    lines = torch.arange(side, device=DEVICE)
    return (-0.5 * ((lines[:, None] - lines) / sigma) ** 2).softmax(1)


def _places(side: int) -> tuple[Tensor, ...]:
    return torch.meshgrid(*[(torch.arange(side, device=DEVICE) + 0.5) / side - 0.5] * 2, indexing="ij")


def _head(w: Weights, features: Weights, size: tuple[int, ...]) -> Tensor:
    def linear(layer: str, *parts: Tensor) -> Tensor:
        return torch.tensordot(w[f"{layer}.kernel"], torch.cat(parts), 1) + w[f"{layer}.bias"][:, None, None]

    def projected(name: str) -> Tensor:
        kernel = w[f"{name}.kernel"] / w[f"{name}.deviation"]
        return torch.tensordot(kernel, features[name], 1) - (kernel @ w[f"{name}.mean"])[:, None, None]

    def activate(x: Tensor) -> Tensor:
        return (x + (x**2 + 1).sqrt()) / 2

    x = projected("fine") + resized(projected("coarse"), _SIDE, _SIDE)
    x = activate(functional.layer_norm(x, x.shape) * w["sum.scale"][:, None, None] + w["sum.bias"][:, None, None])
    (down, across), wide, padded = _places(_SIDE), _gaussian(_SIDE, 3), functional.pad(x, (1, 1, 1, 1))
    place = torch.stack([8 * down**2, 8 * across**2, 2 * down])
    near = [padded[:, row : row + _SIDE, column : column + _SIDE] for row in range(3) for column in range(3)]
    x = x + activate(linear("context", *near, wide @ x @ wide.T, x.mean((1, 2), keepdim=True).expand_as(x), place))
    queries, *rivals = linear(
        "attention.inputs", functional.layer_norm(x.movedim(0, 2), x.shape[:1]).movedim(2, 0), place
    ).chunk(3)
    keys, values = (functional.avg_pool2d(one, 2).reshape(2, 16, -1).mT for one in rivals)
    attended = functional.scaled_dot_product_attention(queries.reshape(2, 16, -1).mT, keys, values, scale=0.5)
    x = x + linear("attention.out", attended.mT.reshape(queries.shape))
    logits = torch.tensordot(w["last"], activate(resized(linear("narrow", x), 2 * _SIDE, 2 * _SIDE)), 1)
    (down, across), (tall, broad) = _places(2 * _SIDE), (side / max(size) for side in size)
    rows, columns = (_gaussian(2 * _SIDE, w["log_blur"].exp() / share) for share in (tall, broad))
    terms = torch.stack([down**2, across**2, (down * tall) ** 2, (across * broad) ** 2, down / 4])
    return (rows @ logits @ columns.T + 10 * torch.tensordot(w["prior"], terms, 1)).flatten().log_softmax(0)


def readout() -> Callable[[np.ndarray], Tensor]:
    nets = {name: _dinov2(*settings) for name, settings in _GROUPS.items()}
    stored = (load_file(f"{fixjax.__path__[0]}/weights/mit1003/fold{fold}.safetensors", DEVICE) for fold in range(5))
    folds = [{name: values.float() for name, values in fold.items()} for fold in stored]

    @torch.inference_mode()
    def predict(image: np.ndarray) -> Tensor:
        square = resized(torch.from_numpy(image).to(DEVICE).permute(2, 0, 1) / 255, 392, 392)
        features, size = {name: net(square) for name, net in nets.items()}, image.shape[:2]
        logs = torch.stack([_head(fold, features, size) for fold in folds]).logsumexp(0)
        return resized(logs.view(1, 2 * _SIDE, -1), *size).flatten().softmax(0).view(size)

    return predict
