"""What this process may use of its machine."""

import contextlib
import ctypes
import functools
import math
import os
import platform
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = 1, -1, -3, -4, -8
_HAS_GLIBC = platform.libc_ver()[0] == "glibc"
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _cgroup_limits(controller: str, *files: str) -> Iterator[list[int]]:
    """Yields the numbers in `files`, for each of the process's control groups and their parents that sets a limit.

    In version 2 of control groups the `controller` has no name.
    """
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            for group in (own := Path(path.lstrip("/")), *own.parents):
                with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                    text = " ".join((_CGROUPS / controller / group / file).read_text() for file in files)
                    if min(numbers := list(map(int, text.split()))) > 0:
                        yield numbers


def _slurm(name: str) -> int:
    """Zero where Slurm does not say."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


@functools.cache
def core_count() -> int:
    """Counts the cores that the process may keep busy, which a container or a scheduler may limit."""
    allowed = os.process_cpu_count() or 1
    quotas = *_cgroup_limits("", "cpu.max"), *_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min(_slurm("CPUS_PER_TASK") or allowed, allowed, *(math.ceil(time / period) for time, period in quotas))


@functools.cache
def memory_bytes() -> int:
    """Returns the memory that the process may use. Slurm's tasks share a node's in proportion to their cores."""
    groups = *_cgroup_limits("", "memory.max"), *_cgroup_limits("memory", "memory.limit_in_bytes")
    node_cores = _slurm("CPUS_ON_NODE") or core_count()
    granted = 2**20 * (_slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * node_cores)
    whole = min(filter(None, (psutil.virtual_memory().total, granted, *(limit for (limit,) in groups))))
    return whole * min(core_count(), node_cores) // node_cores


def _set_allocator(options: dict[int, int]) -> None:
    for option, value in options.items() if _HAS_GLIBC else ():
        ctypes.CDLL(None).mallopt(option, value)


def keep_freed_memory() -> None:
    """Stops glibc from returning large buffers to the kernel, whose page faults cost a quarter of a network's time."""
    _set_allocator({_M_MMAP_MAX: 0, _M_ARENA_MAX: 1, _M_TRIM_THRESHOLD: -1, _M_MXFAST: 0})


def stop_keeping_freed_memory() -> None:
    """Goes back to glibc's defaults, as it adjusts them for large buffers. Only its limit on arenas can't be lifted."""
    _set_allocator({_M_MMAP_MAX: 2**16, _M_MMAP_THRESHOLD: 2**25, _M_TRIM_THRESHOLD: 2**26, _M_MXFAST: 128})
    release_freed_memory()


def on_new_thread(function: Callable[..., Any], *arguments: Any) -> Future:
    """Calls `function` on a thread that ends with it.

    glibc trims scraps off an aligned buffer and keeps them for the thread. Until that ends, the buffer's place is a few
    bytes short for the next one, and the heap grows to four times its need.
    """
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, *arguments)
    pool.shutdown(wait=False)
    return future


def release_freed_memory() -> None:
    """Returns what `keep_freed_memory` kept, once buffers of those sizes are no longer wanted."""
    if _HAS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


def has_fast_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself, as far as Linux tells."""
    return Path("/proc/cpuinfo").exists() and "bf16" in Path("/proc/cpuinfo").read_text()
