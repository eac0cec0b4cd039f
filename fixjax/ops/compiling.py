"""How pure functions are compiled: under any mesh, and in the form that a CPU runs best."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import PartitionSpec

from fixjax.ops.arrays import ArrayLike


def auto_sharded[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Leaves the sharding inside a function of one picture to the compiler. A mapped batch stays sharded as it came.

    Explicit axes would have each reshape and gather state its sharding, which depends on the caller's batch.
    """

    @functools.wraps(function)
    def call(*positional: Arguments.args, **named: Arguments.kwargs) -> Result:
        leaves, structure = jax.tree.flatten((positional, named))
        arrays = {index: leaf for index, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}
        meshes = (jax.sharding.get_abstract_mesh(), *(jax.typeof(array).sharding.mesh for array in arrays.values()))
        mesh = next((one for one in meshes if not one.empty), meshes[0])  # without `set_mesh`, only arrays name it
        if not mesh.explicit_axes:
            return function(*positional, **named)

        def of_arrays(arrays: dict[int, jax.Array]) -> Result:
            merged = [arrays.get(index, leaf) for index, leaf in enumerate(leaves)]
            positional, named = jax.tree.unflatten(structure, merged)
            return function(*positional, **named)

        with jax.sharding.use_abstract_mesh(mesh):
            return jax.sharding.auto_axes(of_arrays, axes=mesh.explicit_axes, out_sharding=PartitionSpec())(arrays)

    return call


def compiled[**Arguments, Result](*static: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """`jax.jit`, with the arguments named `static`. Without it, each plain call would compile its loops again."""
    return lambda function: jax.jit(auto_sharded(function), static_argnames=static)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


brief = jax.make_user_context(False)
"""Under `with brief(True)`, plain products stand in for the kernels that run faster but take seconds to compile."""


def unfused(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `function` so that a CPU stores its arguments and results, instead of recomputing them for every reader.

    `lax.optimization_barrier` alone does not stop fusion there, but it hides that this branch is always taken.
    """
    taken = lax.optimization_barrier(True)
    # Nothing fuses outside `jit`, and an accelerator would wait for the host at every branch.
    if not isinstance(taken, jax.core.Tracer) or not on_cpu():
        return function(*arguments)
    traced = jax.jit(function)
    results = traced.eval_shape(*arguments)
    # The other branch reads something too, or XLA would not merge two equal calls.
    return lax.cond(taken, traced, lambda *_: jax.tree.map(lambda one: jnp.full_like(one, taken), results), *arguments)


def map_rows(function: Callable[..., Any], *rows: ArrayLike) -> Any:
    """`jax.vmap`, except that a CPU takes one row at a time, so that what `function` makes of it stays in cache."""
    return lax.map(lambda row: function(*row), rows) if on_cpu() else jax.vmap(function)(*rows)


@jax.custom_batching.custom_vmap
def _anywhere(flag: ArrayLike) -> jax.Array:
    """Under `vmap`, one flag for the whole batch, so that a branch on it stays a branch."""
    return jnp.any(flag)


_anywhere.def_vmap(lambda _, batched, flag: (_anywhere(flag), False))


def repeat(count: ArrayLike, most: int, step: Callable[[Any, Any], Any], state: Any) -> Any:
    """`lax.fori_loop(0, count, …)`, but with a gradient. A batch takes as many steps as its longest, up to `most`."""
    if not isinstance(count, jax.core.Tracer):
        return functools.reduce(lambda state, index: step(np.int32(index), state), range(int(count.max())), state)

    def maybe(state: Any, index: jax.Array) -> tuple[Any, None]:
        return lax.cond(_anywhere(index < count), jax.checkpoint(step), lambda _, state: state, index, state), None

    return lax.scan(maybe, state, jnp.arange(most, dtype=jnp.int32))[0]
