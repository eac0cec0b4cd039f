"""Turns a function of one picture into a function of a batch, sharded over this host's devices."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from fixjax.engine.buckets import Shape
from fixjax.engine.programs import call_kept
from fixjax.machine import core_count, memory_bytes
from fixjax.ops.compiling import on_cpu

BACKBONE_BYTES_PER_PIXEL = 1700  # VGG's, the hungriest
_MOST_PER_DEVICE = 4  # the time and memory that a GPU takes to choose its convolutions grow with the batch
_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,  # where the CPU has such vectors; XLA stops at 256 bits
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # other pictures fill the other cores
}


@functools.cache
def mesh() -> Mesh:
    devices = jax.local_devices()
    return jax.make_mesh((len(devices),), ("pictures",), (AxisType.Auto,), devices=devices)


def _by_picture() -> NamedSharding:
    return NamedSharding(mesh(), PartitionSpec("pictures"))


class Footprint(NamedTuple):
    """The memory that work on one picture takes."""

    bytes_per_pixel: int
    network_side: int = 0
    """Of a square that a backbone sees, whatever the picture's size."""
    passes: float = 1
    """How much work that memory stands for, where a backbone's pass through its own is 1."""

    def at(self, shape: Shape) -> int:
        return self.bytes_per_pixel * shape[0] * shape[1] + BACKBONE_BYTES_PER_PIXEL * self.network_side**2


def compilation_cost() -> float:
    """Returns the work that takes as long as compiling a stage, as the sum of its pictures' footprints."""
    return 3e9 if on_cpu() else 3e11


def _device_memory() -> int:
    """Half of what JAX may take, since weights and cuDNN need room too. Zero for a CPU, which has none of its own."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0) // 2


def batch_size(bytes_each: int) -> int:
    """Returns how many pictures go into one call. A CPU device takes one: it gains nothing from more.

    It is the same however few are left, so that a resumed or shared study compiles nothing new and rounds alike.
    """
    return jax.local_device_count() * max(min(_device_memory() // 4 // bytes_each, _MOST_PER_DEVICE), 1)


def batches_in_flight(bytes_each: int, length: int) -> int:
    """Returns how many batches to work on at once: one a core, as far as memory allows."""
    memory = _device_memory() * jax.local_device_count() or memory_bytes() // 4
    return max(min(core_count(), memory // (bytes_each * length)), 1)


class Pace(NamedTuple):
    """How many pictures a batch has, and how many batches are worked on at once."""

    length: int
    in_flight: int

    @classmethod
    def of(cls, bytes_each: int) -> Self:
        return cls(length := batch_size(bytes_each), batches_in_flight(bytes_each, length))

    def halved(self) -> Self:
        """Down to one batch, with one picture for each device."""
        devices = jax.local_device_count()
        return self._replace(length=devices * max(self.length // devices // 2, 1), in_flight=-(-self.in_flight // 2))


class Replicated:
    """A pytree copied to every device, such as a network. It is flattened once, not at every call."""

    def __init__(self, tree: Any) -> None:
        leaves, self.structure = jax.tree.flatten(tree)
        self.leaves = jax.device_put(leaves, NamedSharding(mesh(), PartitionSpec()))


def on_devices(batch: Any) -> Any:
    """Places a batch as `batched` returns one, so that a function compiles once for both, and it is copied once."""
    return jax.device_put(batch, _by_picture())


def batched(function: Callable[..., Any], *, small: bool = False) -> Callable[..., Any]:
    """Compiles `function` for batches.

    Each positional argument then has a leading axis of pictures, unless it is `Replicated`; those come first.
    Keyword arguments are static. If its arrays are `small`, a CPU does not split each loop among its cores.
    """

    def over_batch(structures: tuple[Any, ...], static: tuple[Any, ...], leaves: Any, batch: Any) -> Any:
        def on_device(leaves: Any, batch: Any) -> Any:
            one = functools.partial(
                function, *map(jax.tree.unflatten, structures, leaves, strict=False), **dict(static)
            )
            if len(jax.tree.leaves(batch)[0]) > 1:
                return jax.vmap(one)(*batch)
            # An axis of length 1 costs XLA's CPU backend its fastest kernels.
            return jax.tree.map(lambda leaf: leaf[None], one(*jax.tree.map(lambda leaf: leaf[0], batch)))

        whole, split = PartitionSpec(), PartitionSpec("pictures")
        sharded = jax.shard_map(on_device, mesh=mesh(), in_specs=(whole, split), out_specs=split, check_vma=False)
        return call_kept(sharded, (leaves, batch), made_from=function, context=(structures, static))

    over_batch.__name__ = function.__name__  # for profiles and JAX's log of compilations

    @functools.cache  # at the first call: asking for the backend on import would start it before `jax.distributed`
    def compiled() -> Callable[..., Any]:
        options = _CPU_OPTIONS | ({"xla_disable_hlo_passes": "cpu-parallel-task-assigner"} if small else {})
        split = _by_picture()  # a kept program does not name its devices
        return jax.jit(
            over_batch, static_argnums=(0, 1), out_shardings=split, compiler_options=options if on_cpu() else None
        )

    def call(*arguments: Any, **static: Any) -> Any:
        shared = [argument for argument in arguments if isinstance(argument, Replicated)]
        structures, leaves = tuple(tree.structure for tree in shared), [tree.leaves for tree in shared]
        return compiled()(structures, tuple(static.items()), leaves, arguments[len(shared) :])

    return call
