"""Where will people look, where did they look, and does this network, or detector, look there too?

Names load on first use, so that the command line can print its help without importing JAX.
"""

import importlib
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fixjax import classical, data, density, heat, metrics, opencv, permutation, points, saliency, similarity
    from fixjax.catalog.backbones import load_backbone
    from fixjax.catalog.readouts import load_readout
    from fixjax.catalog.torch_networks import TorchNetwork
    from fixjax.data import load_dataset, load_images, read_image
    from fixjax.data.areas import load_areas
    from fixjax.errors import FixjaxError
    from fixjax.library import compare, evaluate, fit, gaze, inspect
    from fixjax.points import PointSet
    from fixjax.studies.summary import paired_tests, summarize

__version__ = "0.2.0"

LOADED_AT = time.time()  # a file that changed since then may not be the code that is running

__all__ = [
    "FixjaxError",
    "PointSet",
    "TorchNetwork",
    "classical",
    "compare",
    "data",
    "density",
    "evaluate",
    "fit",
    "gaze",
    "heat",
    "inspect",
    "load_areas",
    "load_backbone",
    "load_dataset",
    "load_images",
    "load_readout",
    "metrics",
    "opencv",
    "paired_tests",
    "permutation",
    "points",
    "read_image",
    "saliency",
    "similarity",
    "summarize",
]

_HOMES = {
    "FixjaxError": "errors",
    "PointSet": "points",
    "TorchNetwork": "catalog.torch_networks",
    "compare": "library",
    "evaluate": "library",
    "fit": "library",
    "gaze": "library",
    "inspect": "library",
    "load_areas": "data.areas",
    "load_backbone": "catalog.backbones",
    "load_dataset": "data",
    "load_images": "data",
    "load_readout": "catalog.readouts",
    "paired_tests": "studies.summary",
    "read_image": "data",
    "summarize": "studies.summary",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"fixjax.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"fixjax.{name}")
    raise AttributeError(f"module 'fixjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
