"""What the peers in PyTorch share. It imports no timm, which the readout's peer would be timed for."""

import torch
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def resized(planes: torch.Tensor, *size: int) -> torch.Tensor:
    shrinks = any(new < old for new, old in zip(size, planes.shape[1:], strict=True))
    return functional.interpolate(planes[None], size, mode="bilinear", antialias=shrinks)[0]
