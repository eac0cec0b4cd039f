"""Inference layers on one image, which may be padded.

Layers pass `Features`, values with the size that counts. Those that read a pixel's neighbours first overwrite the
padding with what an unpadded run would see there, so the valid part never depends on it.

Parameters start as shapes without values; `fixjax.load_backbone` fills them.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array, lax

from fixjax.backbones import winograd
from fixjax.ops.arrays import einsum, matmul, rounded_product
from fixjax.ops.compiling import brief, unfused
from fixjax.ops.masks import inside, valid_size

Pair = tuple[int, int]
Padding = tuple[Pair, Pair]  # (top, bottom), (left, right)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)  # by identity, which is how `after` knows a shared convolution
class Features:
    """A `[h, w, channels]` activation. A pytree."""

    values: Array
    size: Array | None = None
    """The part that is not padding; None for all of it."""
    convolutions: tuple[Features, ...] = dataclasses.field(default=(), repr=False)
    """Inside a network, the outputs of the convolutions that led here."""

    def having(self, values: Array) -> Features:
        return dataclasses.replace(self, values=values)

    def masked(self, fill: float) -> Array:
        """Returns the values, with `fill` in the padding."""
        if self.size is None:
            return self.values
        return jnp.where(inside(self.values.shape, self.size)[..., None], self.values, fill)

    def standardized(self) -> Features:
        """Gives each cell a mean of 0 and a variance of 1 over its channels."""
        return self.having(jax.nn.standardize(self.values))

    def recorded(self) -> Features:
        """Counts these features among the network's convolution outputs."""
        return dataclasses.replace(self, convolutions=(*self.convolutions, self.alone()))

    def after(self, *branches: Features) -> Features:
        """Adds the convolutions that only `branches` went through."""
        merged = dict.fromkeys(output for branch in (self, *branches) for output in branch.convolutions)
        return dataclasses.replace(self, convolutions=tuple(merged))

    def alone(self) -> Features:
        """Leaves out the convolutions that led here."""
        return Features(self.values, self.size)

    def __add__(self, other: Features) -> Features:
        return self.having(self.values + other.values).after(other)


def placeholder(*shape: int) -> nnx.Param:
    return nnx.Param(jax.ShapeDtypeStruct(shape, jnp.float32))


def _pair(value: int | Sequence[int]) -> Pair:
    return (value, value) if isinstance(value, int) else (value[0], value[1])


def _padding(pad: int | Sequence[Any]) -> Padding:
    rows, columns = (pad, pad) if isinstance(pad, int) else pad
    return _pair(rows), _pair(columns)


def _slid(x: Features, values: Array, window: Sequence[int], stride: int, padding: Padding) -> Features:
    """Wraps the result of sliding a window over `x`."""
    if x.size is None:
        return x.having(values)
    growth = jnp.array([sum(pad) - side for pad, side in zip(padding, window, strict=True)])
    return dataclasses.replace(x, values=values, size=(x.size + growth) // stride + 1)


def _shifts(values: Array, window: Sequence[int], stride: int) -> list[Array]:
    """Returns what each cell of a sliding window sees, in row order."""
    height, width = values.shape[0] - window[0] + 1, values.shape[1] - window[1] + 1
    return [
        lax.slice(values, (row, column, 0), (row + height, column + width, values.shape[2]), (stride, stride, 1))
        for row in range(window[0])
        for column in range(window[1])
    ]


def _pad_like_tensorflow(x: Features, window: int, stride: int) -> Features:
    """Pads as SAME does: at stride 2, how much goes in front depends on whether the valid size is even."""
    size = valid_size(x.values.shape, x.size)
    total = jnp.maximum(window - 1 - (size - 1) % stride, 0)
    shape = [(side - 1) // stride * stride + window for side in x.values.shape[:2]]
    room = lax.full((shape[0] + window, shape[1] + window, x.values.shape[2]), 0, x.values.dtype)
    values = lax.dynamic_update_slice(room, x.masked(0), (*(total // 2), jnp.int32(0)))[: shape[0], : shape[1]]
    return dataclasses.replace(x, values=values, size=None if x.size is None else size + total)


@functools.partial(jax.jit, static_argnames=("stride", "padding"))  # traced once for all the layers of one shape
def _convolve(values: Array, kernel: Array, stride: int, padding: Padding) -> Array:
    window, groups = kernel.shape[:2], values.shape[2] // kernel.shape[2]

    def direct(values: Array, kernel: Array, padding: Padding = padding) -> Array:
        return lax.conv_general_dilated(
            values[None].astype(kernel.dtype), kernel, (stride, stride), padding,
            dimension_numbers=("NHWC", "HWIO", "NHWC"), feature_group_count=groups, precision=lax.Precision.HIGHEST,
            preferred_element_type=values.dtype,
        )[0]  # fmt: skip

    def on_cpu(values: Array, kernel: Array) -> Array:
        if window == (1, 1):
            (pixels,) = _shifts(values, window, stride)
            rows = pixels.reshape(-1, pixels.shape[2])
            if rows.dtype != kernel.dtype:  # on its own, or XLA computes a residual sum again for each rounding
                rows = unfused(lambda rows: rows.astype(kernel.dtype), rows)
            return matmul(rows, kernel[0, 0], preferred_element_type=values.dtype).reshape(*pixels.shape[:2], -1)
        kernel = kernel.astype(values.dtype)  # no other kind gains from bfloat16 here
        if groups > 1:
            shifts = _shifts(jnp.pad(values, (*padding, (0, 0))), window, stride)
            products = [shift * weights for shift, weights in zip(shifts, kernel.reshape(-1, groups), strict=True)]
            return functools.reduce(jnp.add, products)
        if stride == 1 and not brief.value and winograd.pays_off(values.shape[0] * values.shape[1], kernel.shape):
            return winograd.convolve(values, kernel, padding)
        if padding == ((0, 0), (0, 0)):  # XLA's kernel for a padded convolution is up to twice as fast
            return direct(values, kernel, ((0, 1), (0, 0)))[: (len(values) - window[0]) // stride + 1]
        return direct(values, kernel)

    return lax.platform_dependent(values, kernel, cpu=on_cpu, default=direct)


class Conv(nnx.Module):
    """A convolution. `pad` defaults to half the window on every side; "same" is TensorFlow's rule."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        window: int | Pair,
        *,
        stride: int = 1,
        pad: int | Sequence[Any] | Literal["same"] | None = None,
        bias: bool = False,
        depthwise: bool = False,
    ) -> None:
        window = _pair(window)
        self.kernel = placeholder(*window, 1 if depthwise else inputs, outputs)
        self.bias = placeholder(outputs) if bias else None
        self.stride = stride
        self.uneven = pad == "same" and stride > 1
        centred = [side // 2 for side in window]
        self.padding = _padding(0 if self.uneven else centred if pad is None or pad == "same" else pad)

    def __call__(self, x: Features, *, record: bool = True) -> Features:
        window = self.kernel.shape[:2]
        if self.uneven:
            x = _pad_like_tensorflow(x, window[0], self.stride)
        values = x.values if window == (1, 1) else x.masked(0)
        values = _convolve(values, self.kernel[...], self.stride, self.padding)
        x = _slid(x, values if self.bias is None else values + self.bias[...], window, self.stride, self.padding)
        return x.recorded() if record else x


class Norm(nnx.Module):
    """Batch normalisation with fixed statistics, as the scale and shift that they amount to."""

    def __init__(self, channels: int, *, epsilon: float = 1e-5) -> None:
        self.scale, self.shift = placeholder(channels), placeholder(channels)
        self.epsilon = epsilon

    def __call__(self, x: Features) -> Features:
        return x.having(x.values * self.scale[...] + self.shift[...])


class Dense(nnx.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        self.kernel, self.bias = placeholder(inputs, outputs), placeholder(outputs)

    def __call__(self, values: Array) -> Array:
        return rounded_product(values, self.kernel[...]) + self.bias[...]


def relu(x: Features) -> Features:
    return x.having(jnp.maximum(x.values, 0))


def silu(x: Features) -> Features:
    half = x.values / 2
    return x.having(half + half * jnp.tanh(half))  # a CPU would store the sigmoid


def residual(total: Callable[[], Features], like: Features) -> Features:
    """Returns `total()`, a block's sum, and stores it: XLA would add up all the blocks so far for each reader."""
    return like.having(unfused(lambda: total().values))


def concatenate(*branches: Features) -> Features:
    return branches[0].having(jnp.concatenate([branch.values for branch in branches], axis=-1)).after(*branches)


def _pool(x: Features, combine: Callable[..., Array], fill: float, window: int, stride: int, pad: Any) -> Features:
    padding = _padding(pad)
    shifts = _shifts(jnp.pad(x.masked(fill), (*padding, (0, 0)), constant_values=fill), (window, window), stride)
    return _slid(x, functools.reduce(combine, shifts), (window, window), stride, padding)


def max_pool(x: Features, window: int, *, stride: int, pad: int | Sequence[Any] = 0) -> Features:
    return _pool(x, jnp.maximum, -jnp.inf, window, stride, pad)


def mean_pool(x: Features, window: int, *, stride: int, pad: int = 0) -> Features:
    """Averages over windows, counting the zeros of `pad` as PyTorch does."""
    total = _pool(x, jnp.add, 0, window, stride, pad)
    return total.having(total.values / window**2)


def global_mean(x: Features) -> Array:
    return x.masked(0).sum((0, 1)) / valid_size(x.values.shape, x.size).prod()


def adaptive_mean(x: Features, shape: Sequence[int], size: Array | None = None) -> Features:
    """Averages into `size` bins (by default `shape`), which overlap as in PyTorch's adaptive pooling."""

    def bins(axis: int) -> Array:
        cells, count = valid_size(x.values.shape, x.size)[axis], valid_size(shape, size)[axis]
        index, cell = jnp.arange(shape[axis])[:, None], jnp.arange(x.values.shape[axis])
        start, stop = index * cells // count, -(-(index + 1) * cells // count)
        return ((cell >= start) & (cell < stop)) / (stop - start).astype(jnp.float32)

    return dataclasses.replace(x, values=einsum("ai,bj,ijc->abc", bins(0), bins(1), x.masked(0)), size=size)


def windows(x: Features, side: int) -> Features:
    """Returns every `side × side` window, flattened; a smaller map is first stretched to hold one."""
    shape = [max(length, side) for length in x.values.shape[:2]]
    x = adaptive_mean(x, shape, None if x.size is None else jnp.maximum(x.size, side))
    return _slid(x, jnp.concatenate(_shifts(x.values, (side, side), 1), axis=-1), (side, side), 1, _padding(0))
