"""Points on an image, in an array of fixed length so that `jit` and `vmap` can carry them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fixjax.ops.arrays import Size, as_float
from fixjax.ops.checks import nan_unless, require, traced
from fixjax.ops.compiling import compiled


class PointSet(NamedTuple):
    """Points `(x, y)` in continuous pixels from the top left corner. Pixel `(0, 0)` has its centre at `(½, ½)`."""

    xy: Array
    """`[N, 2]` coordinates."""
    valid: Array
    """`[N]` flags; the other rows are filler."""
    size: Array
    """The image's `(height, width)`."""

    @classmethod
    def from_xy(cls, xy: Any, size: Size, *, capacity: int | None = None) -> PointSet:
        """Makes a set of `capacity` rows from `[N, 2]` coordinates. Points outside the image are not valid.

        Raises:
            ValueError: if there are more points than `capacity`.
        """
        xy = as_float(xy)
        xy = xy if xy.size else xy.reshape(0, 2)
        if xy.ndim != 2 or xy.shape[1] != 2:
            raise ValueError(f"expected [N, 2] coordinates, not {xy.shape}")
        capacity = max(len(xy), 1) if capacity is None else capacity
        if capacity < len(xy):
            raise ValueError(f"{len(xy)} points do not fit a capacity of {capacity}")
        xy = jnp.nan_to_num(xy, nan=-1)  # a set of nothing but NaN is the mark of a refused image
        xy = jnp.pad(xy, ((0, capacity - len(xy)), (0, 0)), constant_values=-1)
        points = cls(xy, jnp.ones(capacity, bool), jnp.asarray(size, jnp.int32))
        return points._replace(valid=points.on_image())

    def on_image(self) -> Array:
        """Returns which rows are valid and inside the image."""
        return self.valid & ((self.xy >= 0) & (self.xy < self.size[::-1])).all(-1)

    def pixels(self) -> tuple[Array, Array]:
        """Returns each point's row and column; filler is at `(0, 0)`."""
        columns, rows = jnp.where(self.on_image()[:, None], self.xy, 0).astype(jnp.int32).T
        return rows, columns

    def distinct(self) -> PointSet:
        """Keeps the first point of each pixel, in place."""
        rows, columns = self.pixels()
        valid = self.on_image()
        # Two keys, because row × width + column overflows 32 bits on a very large image.
        keys = jnp.where(valid, rows, -1), columns, jnp.arange(len(valid))
        rows, columns, order = lax.sort(keys, num_keys=2, is_stable=True)
        first = (jnp.diff(rows, prepend=-2) != 0) | (jnp.diff(columns, prepend=-2) != 0)
        return self._replace(valid=valid & jnp.zeros_like(valid).at[order].set(first, unique_indices=True))

    def rescaled(self, size: Size) -> PointSet:
        """Moves the points to the same places on an image of another size."""
        size = jnp.asarray(size, jnp.int32)
        limit = size[::-1].astype(self.xy.dtype)
        xy = jnp.minimum(self.xy * (limit / self.size[::-1]), jnp.nextafter(limit, 0))
        return PointSet(xy, self.on_image(), size)


def require_points(*sets: object) -> None:
    """Refuses bare coordinates, which do not say how large their image is."""
    for points in sets:
        if not isinstance(points, PointSet):
            raise TypeError(
                f"expected a PointSet, not {'a list' if isinstance(points, list) else 'an array'}: make one with "
                "PointSet.from_xy(xy, size=(height, width))"
            )


@compiled()
def _joined(*sets: PointSet) -> PointSet:
    xy, valid = jnp.concatenate([part.xy for part in sets]), jnp.concatenate([part.valid for part in sets])
    refused = jnp.array([jnp.isnan(part.xy).all() & (part.xy.size > 0) for part in sets])
    return nan_unless(~refused.any(), PointSet(xy, valid, sets[0].size).distinct())


def union(*sets: PointSet) -> PointSet:
    """Returns the points of several sets on one image, each pixel once. If one set is NaN, so is the union."""
    require_points(*sets)
    sizes: Any = [part.size for part in sets]
    sizes = jnp.array(sizes) if traced(sizes) else np.array(sizes)
    alike = require(
        (sizes == sizes[0]).all(),
        lambda: f"the sets lie on images of different sizes, {sizes.tolist()}: move them with PointSet.rescaled(size)",
    )
    return nan_unless(alike, _joined(*sets))


def strongest(strength: Array, capacity: int) -> tuple[Array, Array]:
    """Returns the flat indices of the `capacity` greatest values, and which of those are above zero."""
    flat = strength.ravel()
    values, indices = lax.top_k(jnp.pad(flat, (0, max(capacity - flat.size, 0))), capacity)
    return jnp.minimum(indices, flat.size - 1), values > 0
