"""Settings for a process that fixjax has to itself. The library leaves them to its caller."""

import atexit
import gc
import os
import threading
import warnings

from tqdm import tqdm

from fixjax import process

_kept: list[object] = []  # so that the settings are never undone


def tune_process() -> None:
    """Must run before JAX is imported. Whatever the user has set is kept."""
    tqdm.set_lock(threading.RLock())  # its own lock starts a second process, which complains if this one is killed
    atexit.register(gc.freeze)  # or the collector would go over everything once more
    warnings.filterwarnings("ignore", module="PIL")  # such as its pixel limit, where fixjax has its own
    # JAX would take three quarters of a GPU at once, and leave too little for another process.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # XLA warns at length of a busy GPU, and of a full one
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    _kept.append(process.tune())
