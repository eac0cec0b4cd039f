"""One picture on each core, with freed memory kept: the fastest way found to run the peer."""

import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import threadpoolctl

from fixjax.machine import core_count, keep_freed_memory


def single_threaded() -> None:
    """Holds the libraries that are loaded by now to one thread each."""
    keep_freed_memory()
    cv2.setNumThreads(1)
    threadpoolctl.threadpool_limits(1)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)


def on_every_core(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(core_count()) as pool:
        return list(pool.map(function, items))
