"""A fitted readout on disk: one safetensors file for each fold, with its design and its weights."""

import contextlib
import dataclasses
import functools
import json
import logging
import os
import shutil
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import safetensors
from flax import nnx

from fixjax.backbones import Backbone
from fixjax.errors import FixjaxError
from fixjax.files import array_digest, file_digest, replacing
from fixjax.saliency.design import Design, Group, Layer
from fixjax.saliency.fitted import FOLDS, Known, Readout
from fixjax.saliency.head import Head
from fixjax.saliency.saccades import Saccades
from fixjax.unledgered import run_record
from fixjax.versions import get_fingerprint
from fixjax.weights.conversion import named_parameters, read_safetensors, verify, write_safetensors
from fixjax.weights.networks import is_rounded

FORMAT_VERSION = 2
SHIPPED = Path(__file__).with_name("mit1003")
_SCANPATH = "scanpath."

# Format 1 stored no design, as it had only this one.
_FINE = {"b2": 512, "convolution 30": 256, "convolution 36": 256, "convolution 39": 256}
_COARSE = [*((448, f"convolution {number}", 512) for number in (42, 45, 48)), (224, "b3", 1024)]
_FIRST_DESIGN = Design(
    (
        Group("fine", 28, tuple(Layer("resnet50", 448, *layer) for layer in _FINE.items())),
        Group("coarse", 14, tuple(Layer("resnet50", *layer) for layer in _COARSE)),
    ),
    width=32,
    last_width=8,
    attention_heads=0,
    framed=False,
)
_PUBLISHED_RESNET = "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888", "47b8365f"


class _Fold(NamedTuple):
    weights: dict[str, np.ndarray]
    held_out: np.ndarray
    metadata: dict[str, str]


def fold_files(folder: Path) -> list[Path]:
    return [folder / f"fold{index}.safetensors" for index in range(FOLDS)]


def _checksum(net: Backbone) -> str:
    """Covers every parameter, rounded so that it is the same with `bfloat16` as without."""
    value = 0
    for name, layer, parameter in sorted(named_parameters(net), key=lambda entry: entry[0]):
        values = np.asarray(parameter.get_value())
        values = values.astype(jax.numpy.bfloat16, copy=False) if is_rounded(net, layer, name) else values
        value = zlib.crc32(values.ravel().view(np.uint8).data, value)
    return f"{value:08x}"


def _parameters(heads: Head, saccades: Saccades | None) -> dict[str, nnx.Param]:
    named = [*named_parameters(heads), *(named_parameters(saccades, _SCANPATH) if saccades else ())]
    return {name: parameter for name, _, parameter in named}


def _find_outdated_folds(directory: Path) -> dict[Path, _Fold]:
    """Returns the intact folds in `directory` that another version of fixjax or of its libraries wrote."""
    folds = {}
    for path in fold_files(directory):
        with contextlib.suppress(FixjaxError, OSError):
            folds[path] = _read_fold(path)
    return {path: fold for path, fold in folds.items() if fold.metadata.get("software") != get_fingerprint()}


def _list_protected_files(directory: Path, outdated_folds: Mapping[Path, _Fold]) -> list[Path]:
    """Returns the files with a fold's name that only an identical fold may replace: all but the outdated folds."""
    return [path for path in fold_files(directory) if os.path.lexists(path) and path not in outdated_folds]


def _make_overwrite_error(directory: Path) -> FixjaxError:
    return FixjaxError(
        f"{directory} holds folds that this fit would replace with others: move them away, or choose another `out`"
    )


def get_overwrite_error(directory: Path) -> FixjaxError | None:
    """Returns the error for writing different folds into `directory`, or None if that loses nothing."""
    protected_files = _list_protected_files(directory, _find_outdated_folds(directory))
    return _make_overwrite_error(directory) if protected_files else None


def warn_of_outdated_folds(directory: Path) -> None:
    """Logs that a fit in `directory` is being repeated, if other software wrote its folds."""
    outdated_folds = _find_outdated_folds(directory)
    if outdated_folds and not _list_protected_files(directory, outdated_folds):
        logging.getLogger(__name__).warning(
            "The folds in %s are from another version of fixjax or of its libraries: fitting again. "
            "If the result differs, they will be kept in a subdirectory.",
            directory,
        )


def _back_up_fold(path: Path, fold: _Fold) -> Path:
    """Copies a fold, and the `run.json` and `folds.csv` beside it, to a subdirectory for its fit, which it returns."""
    backup_directory = path.parent / f"previous-{fold.metadata.get('fit', file_digest(path))[:12]}"
    for source in (path, path.with_name("run.json"), path.with_name("folds.csv")):
        if source.is_file() and not (backup_directory / source.name).exists():
            with replacing(backup_directory / source.name) as partial:
                shutil.copyfile(source, partial)
    return backup_directory


def _holds(path: Path, tensors: dict[str, np.ndarray]) -> bool:
    try:
        stored, _ = read_safetensors(path)
    except OSError, safetensors.SafetensorError, TypeError:
        return False
    return stored.keys() == tensors.keys() and all(stored[name].tobytes() == tensors[name].tobytes() for name in stored)


def write_readout(model: Readout, folder: Path) -> None:
    """Stores the weights as float16. Different folds that other software wrote are backed up first.

    Raises:
        FixjaxError: if `folder` holds any other file with a fold's name and different contents.
    """
    folds = {name: np.asarray(one[...], np.float16) for name, one in _parameters(model.heads, model.saccades).items()}
    signatures, held_out = map(np.asarray, model.known)
    metadata = {
        "fixjax_readout_format": str(FORMAT_VERSION),
        "fit": array_digest(*folds.values(), signatures, held_out),
        "design": json.dumps(vars(model.design)),
        "backbones": json.dumps({name: _checksum(net) for name, net in model.nets.items()}),
        "software": get_fingerprint(),
    }
    files = {
        path: {name: values[index] for name, values in folds.items()} | {"held_out": signatures[held_out == index]}
        for index, path in enumerate(fold_files(folder))
    }
    outdated_folds = _find_outdated_folds(folder)
    if not all(_holds(path, files[path]) for path in _list_protected_files(folder, outdated_folds)):
        raise _make_overwrite_error(folder)
    if not all(_holds(path, files[path]) for path in outdated_folds):
        for backup_directory in {_back_up_fold(path, fold) for path, fold in outdated_folds.items()}:
            logging.getLogger(__name__).warning("The new folds differ. The earlier ones are in %s.", backup_directory)
    for path, tensors in files.items():
        write_safetensors(tensors, metadata, path)


def _read_fold(path: Path) -> _Fold:
    if not path.is_file():
        raise FixjaxError(f"there is no {path}: name a folder that a fit wrote")
    try:
        weights, metadata = read_safetensors(path)
        if int(metadata["fixjax_readout_format"]) > FORMAT_VERSION:
            raise FixjaxError(f"{path} was written by a newer fixjax: upgrade")
        verify(weights, metadata)
        return _Fold(weights, weights.pop("held_out"), metadata)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise FixjaxError(f"{path} is not a fold of a readout: {cause}") from error


@dataclasses.dataclass(frozen=True, eq=False)
class StoredReadout:
    """Nothing is read until it is asked for."""

    folder: Path

    def __str__(self) -> str:
        return "the shipped readout" if self.folder == SHIPPED else f"the readout in {self.folder}"

    @functools.cached_property
    def _folds(self) -> list[_Fold]:
        folds = list(map(_read_fold, fold_files(self.folder)))
        if len({fold.metadata.get("fit") for fold in folds}) > 1:
            raise FixjaxError(f"the folds in {self.folder} come from different fits: fit again")
        return folds

    @functools.cached_property
    def design(self) -> Design:
        stored = self._folds[0].metadata.get("design")
        return Design.from_json(json.loads(stored)) if stored else _FIRST_DESIGN

    @functools.cached_property
    def digest(self) -> str:
        return array_digest(*(array for fold in self._folds for array in (*fold.weights.values(), fold.held_out)))

    @property
    def has_scanpaths(self) -> bool:
        return any(name.startswith(_SCANPATH) for name in self._folds[0].weights)

    def _was_fitted_on(self, name: str, net: Backbone) -> bool:
        if "backbones" in (metadata := self._folds[0].metadata):
            return json.loads(metadata["backbones"])[name] == _checksum(net)
        # Format 1 has a hash of the first kernel. Only the record beside it can tell if it had the published weights.
        first = array_digest(np.asarray(next(named_parameters(net))[2][...]).astype(jax.numpy.bfloat16))
        recorded, (digest, checksum) = run_record(self.folder, "fit").get("weights", {}).get(name), _PUBLISHED_RESNET
        return first == metadata.get("backbone") and (
            not recorded or (recorded == digest) == (_checksum(net) == checksum)
        )

    def load(self, nets: Mapping[str, Backbone]) -> Readout:
        for name, net in nets.items():
            if not self._was_fitted_on(name, net):
                raise FixjaxError(
                    f'{self} was fitted on other {name} weights: use those, or fit with `start="scratch"`'
                )
        heads, saccades = jax.eval_shape(lambda: (Head(self.design, rngs := nnx.Rngs(0)), Saccades(rngs)))
        saccades = saccades if self.has_scanpaths else None
        parameters = _parameters(heads, saccades)
        shapes = {name: parameter.shape for name, parameter in parameters.items()}
        if any({name: values.shape for name, values in fold.weights.items()} != shapes for fold in self._folds):
            raise FixjaxError(f"the tensors of {self} do not fit its design")
        for name, parameter in parameters.items():
            parameter.set_value(
                jax.device_put(np.stack([fold.weights[name] for fold in self._folds], dtype=np.float32))
            )
        held_out = np.repeat(np.arange(FOLDS, dtype=np.int32), [len(fold.held_out) for fold in self._folds])
        known = Known(*jax.device_put((np.concatenate([fold.held_out for fold in self._folds]), held_out)))
        return Readout(self.design, dict(nets), heads, saccades, known)
