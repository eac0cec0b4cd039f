"""Reads a PyTorch state dict without PyTorch, and without running code from the file."""

import collections
import io
import pickle
import zipfile
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

_STORAGES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2", "LongStorage": "<i8"}


class _View(NamedTuple):
    """A tensor: a strided view into a storage that is read later."""

    key: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _StateDictUnpickler(pickle.Unpickler):
    """Knows the few names that a state dict uses, and answers each with a harmless stand-in."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda key, offset, shape, strides, *_: _View(key, offset, shape, strides)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda view, *_: view
        if module == "torch" and name in _STORAGES:
            return _STORAGES[name]
        raise ValueError(f"it holds {module}.{name}, which is not part of a plain state dict")

    def persistent_load(self, storage: Any) -> str:
        _, dtype, key, *_ = storage
        self.dtypes[key] = np.dtype(dtype)
        return key


def _read_archive(path: Path) -> tuple[Any, dict[str, np.ndarray]]:
    with zipfile.ZipFile(path) as archive:
        folder = archive.namelist()[0].split("/")[0]
        unpickler = _StateDictUnpickler(io.BytesIO(archive.read(f"{folder}/data.pkl")))
        views = unpickler.load()
        dtypes = unpickler.dtypes.items()
        return views, {key: np.frombuffer(archive.read(f"{folder}/data/{key}"), dtype) for key, dtype in dtypes}


def _read_stream(path: Path) -> tuple[Any, dict[str, np.ndarray]]:
    """The format before PyTorch 1.6: three headers, the dict, the storages' keys, then each with its length."""
    with path.open("rb") as file:
        for _ in range(3):
            _StateDictUnpickler(file).load()
        unpickler = _StateDictUnpickler(file)
        views, storages = unpickler.load(), {}
        for key in _StateDictUnpickler(file).load():
            dtype = unpickler.dtypes[key]
            storages[key] = np.frombuffer(file.read(int.from_bytes(file.read(8), "little") * dtype.itemsize), dtype)
        return views, storages


def read_pth(path: Path) -> dict[str, np.ndarray]:
    views, storages = _read_archive(path) if zipfile.is_zipfile(path) else _read_stream(path)
    tensors = {}
    for name, view in views.items():
        if not isinstance(view, _View):
            raise ValueError(f"its entry {name!r} is not a tensor; save the model's state_dict() alone")
        storage = storages[view.key]
        strides = [stride * storage.itemsize for stride in view.strides]
        # Unlike as_strided, this constructor checks that the view stays inside the storage.
        tensors[name] = np.ndarray(view.shape, storage.dtype, storage, view.offset * storage.itemsize, strides)
    return tensors
