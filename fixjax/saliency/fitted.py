"""The readout and the scanpath model: small networks on frozen backbones, fitted to fixations. They are fixjax's own.

A prediction is three steps, of which only the first and last depend on the image's size.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from fixjax.backbones import Backbone, Features
from fixjax.backbones.layers import mean_pool
from fixjax.ops.arrays import ArrayLike, Size
from fixjax.ops.compiling import auto_sharded, compiled, repeat
from fixjax.ops.masks import inside, valid_size
from fixjax.ops.pixels import checks_image
from fixjax.ops.resizing import resize
from fixjax.points.pointset import PointSet, require_points
from fixjax.saliency import frames, saccades, signatures
from fixjax.saliency.design import Design
from fixjax.saliency.frames import MOST_WINDOWS, Frames
from fixjax.saliency.head import Head
from fixjax.saliency.saccades import History, Saccades

FOLDS = 5
NO_SCANPATHS = "this readout was fitted without the order of fixations: fit it again for scanpaths"


class Known(NamedTuple):
    """The pictures that a model was fitted on."""

    signatures: ArrayLike
    held_out: ArrayLike
    """For each, the fold that never saw it."""


class Readout(NamedTuple):
    """Five cross-validation folds, with the networks that they read. A pytree; `fixjax.load_readout` returns one."""

    design: Design
    nets: dict[str, Backbone]
    heads: Head
    """Each of its arrays has a leading axis of folds, and so have those of `saccades`."""
    saccades: Saccades | None
    known: Known


def _shrunk(values: Array, side: int) -> Array:
    factor, rest = divmod(len(values), side)
    return resize(values, (side, side)) if rest else mean_pool(Features(values), factor, stride=factor).values


def features(design: Design, nets: Mapping[str, Backbone], square: Array) -> dict[str, Array]:
    """Returns each group's `[channels, places]`."""
    passes = {
        (name, side): nets[name].forward(_shrunk(square, side)).grids()
        for name, side in dict.fromkeys(layer[:2] for layer in design.layers)
    }
    found = {}
    for group in design.groups:
        grids = (nets[one.backbone].levelled(passes[one[:2]][one.name]).values for one in group.layers)
        found[group.name] = jnp.concatenate([_shrunk(grid, group.side).reshape(group.side**2, -1).T for grid in grids])
    return found


@compiled()
def look(design: Design, image: ArrayLike, size: Size | None) -> tuple[Frames, Array]:
    """Returns a picture's frames, and its signatures: of its content first, and then framed otherwise."""
    found, whole = frames.find_frames(image, size), frames.whole(image.shape, size)
    used = found if design.framed else frames.unframed(image.shape, size)
    other = jnp.where((used.content == whole).all(), found.trimmed, whole)
    boxes, views = jnp.stack([used.content, other]), jnp.zeros((2, 2 * signatures.PART), jnp.int8)

    def fill_from(index: Array, views: Array) -> Array:
        return jnp.where(jnp.arange(2)[:, None] >= index, signatures.signature(image, boxes[index]), views)

    return used, repeat(1 + (other != used.content).any(), 2, fill_from, views)  # mostly, the boxes are the same


@compiled()
def unseen_folds(known: Known, views: ArrayLike) -> Array:
    """Returns which folds may predict a picture: the one that held it out or, for a new picture, all."""
    apart, alike = signatures.distances(views, known.signatures)
    return ~alike.any() | (jnp.arange(FOLDS) == jnp.asarray(known.held_out)[jnp.where(alike, apart, jnp.inf).argmin()])


@compiled()
def coarse_density(model: Readout, square: Array, box: Array, folds: Array) -> Array:
    """Returns the log of some folds' mean density in one window, up to a constant."""
    inputs = features(model.design, model.nets, square)
    each = jax.vmap(lambda head: head(inputs, box[2:]))(model.heads)
    return jax.nn.logsumexp(each, axis=0, where=folds[:, None, None])


def one_fold(stacked: Saccades | None, folds: Array) -> Saccades:
    """They differ too little for a mean to be worth five times the work."""
    if stacked is None:
        raise ValueError(NO_SCANPATHS)
    return jax.tree.map(lambda values: values[folds.argmax()], stacked)


def _predict(model: Readout, image: ArrayLike, size: Size | None) -> tuple[Array, Array]:
    found, views = look(model.design, image, size)
    folds, side = unseen_folds(model.known, views), 2 * model.design.side

    def add(index: Array, coarse: Array) -> Array:
        box = found.windows[index]
        return coarse.at[index].set(
            coarse_density(model, frames.square(image, box, model.design.resolution), box, folds)
        )

    coarse = repeat(found.used, MOST_WINDOWS, add, jnp.zeros((MOST_WINDOWS, side, side), jnp.float32))
    return frames.to_density(coarse, found, image.shape[:2], size), folds


@checks_image
@auto_sharded
def readout(model: Readout, image: ArrayLike, *, size: Size | None = None) -> Array:
    """Predicts where people will look, as the probability of each pixel.

    A picture that the model was fitted on is recognised, and predicted only by the fold that never saw it.

    Args:
        model: from `fixjax.load_readout`.
        image: one image, at its own size.
        size: the part of a padded image that counts.
    """
    return _predict(model, image, size)[0]


@compiled()
def _follow(stacked: Saccades | None, folds: Array, density: Array, earlier: PointSet, size: Array) -> Array:
    valid = earlier.on_image()
    path = (earlier.xy / earlier.size[::-1])[jnp.argsort(~valid, stable=True)].astype(jnp.float32)
    history = jax.tree.map(lambda values: jnp.asarray(values)[valid.sum()], History.before_each(path))
    grid = saccades.next_density(one_fold(stacked, folds), saccades.log_grid(density, size), history, size)
    values = jnp.where(inside(density.shape, size), resize(grid, density.shape, to_size=size), 0)
    return values / values.sum()


@checks_image
@auto_sharded
def scanpath(model: Readout, image: ArrayLike, earlier: PointSet, *, size: Size | None = None) -> Array:
    """Predicts a viewer's next fixation, as the probability of each pixel.

    Args:
        model: from `fixjax.load_readout`.
        image: one image, at its own size.
        earlier: the viewer's fixations so far, in order. The one at the centre that starts a trial is implied.
        size: the part of a padded image that counts.
    """
    require_points(earlier)
    density, folds = _predict(model, image, size)
    return _follow(model.saccades, folds, density, earlier, valid_size(image.shape, size))


@checks_image
@auto_sharded
def simulate(
    model: Readout, image: ArrayLike, key: Array, *, viewers: int = 1, length: int = 7, size: Size | None = None
) -> Array:
    """Draws `[viewers, length, 2]` fixations from `scanpath`, as `(x, y)`. Seven are about three seconds of viewing."""
    density, folds = _predict(model, image, size)
    fold, size = one_fold(model.saccades, folds), valid_size(image.shape, size)
    return saccades.walks(fold, density, size, key, viewers=viewers, length=length)
