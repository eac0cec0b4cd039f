"""The settings of a whole process that a study needs to be fast, taken for as long as it runs."""

import contextlib
import gc
import glob
import os
import re
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fixjax.files import cache_dir
from fixjax.machine import keep_freed_memory, stop_keeping_freed_memory

_UNREADABLE = "Error reading persistent compilation cache entry for '(.+?)': "
_MOST_COMPILED_BYTES = 2**30
_in_force = threading.Lock()


def _trim(folder: Path, most_bytes: int) -> None:
    """Deletes the files that were read longest ago, until the rest fit.

    JAX's own bound reads every entry at each write, and stores nothing more once a killed run leaves half an entry.
    """
    stamp = folder.with_suffix(".trimmed")
    with contextlib.suppress(OSError):  # the cache is read-only, or another process is at it
        if stamp.exists() and stamp.stat().st_mtime > folder.stat().st_mtime:
            return
        paths = (f"{root}/{name}" for root, _, names in os.walk(folder) for name in names)
        files = {path: os.stat(path) for path in paths}  # noqa: PTH116 - twice as quick, and there are thousands
        for path, stat in sorted(files.items(), key=lambda entry: entry[1].st_atime, reverse=True):
            if (most_bytes := most_bytes - stat.st_size) < 0:
                Path(path).unlink()
        stamp.touch()


@contextlib.contextmanager
def _replacing_damaged_entries(folder: Path) -> Iterator[None]:
    """JAX warns of a damaged entry and compiles again, but stores the result only if the entry is gone by then."""
    show = warnings.showwarning

    def drop_or_show(message: Warning | str, *details: Any, **options: Any) -> None:
        if not (match := re.match(_UNREADABLE, str(message))):
            show(message, *details, **options)
            return
        # The warning names the function and not the entry, so its other shapes are compiled again too.
        for entry in folder.glob(f"{glob.escape(match[1])}-*-cache"):
            with contextlib.suppress(OSError):
                entry.unlink()

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Error writing persistent compilation cache")
        warnings.filterwarnings("always", _UNREADABLE)
        warnings.showwarning = drop_or_show
        yield


def _keep_compiled_code(undo: contextlib.ExitStack) -> None:
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    def change(option: str, value: Any) -> None:
        undo.callback(jax.config.update, option, getattr(jax.config, option))
        jax.config.update(option, value)

    if (folder := jax.config.jax_compilation_cache_dir) is None:
        _trim(folder := cache_dir() / "compiled", _MOST_COMPILED_BYTES)
        compilation_cache.reset_cache()
        undo.callback(compilation_cache.reset_cache)
        change("jax_compilation_cache_dir", str(folder))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        change("jax_persistent_cache_min_compile_time_secs", 0)
    undo.enter_context(_replacing_damaged_entries(Path(folder)))


def tune() -> contextlib.ExitStack:
    """Keeps freed memory and compiled code until the result is closed. It does nothing while an earlier one is open."""
    undo = contextlib.ExitStack()
    if _in_force.acquire(blocking=False):
        undo.callback(_in_force.release)
        keep_freed_memory()
        undo.callback(stop_keeping_freed_memory)
        undo.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(20_000)  # importing JAX and tracing make many objects, which it would keep going over
        _keep_compiled_code(undo)
    return undo
