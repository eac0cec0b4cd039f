"""The published weights, converted once, and again if the converted file is ever damaged."""

import contextlib
import logging
from pathlib import Path

from fixjax.errors import DownloadError, FixjaxError
from fixjax.files import cache_dir
from fixjax.weights.conversion import FORMAT_VERSION, Weights, header_digest, read_weights, write_weights
from fixjax.weights.sources import Pretrained


def _path(record: Pretrained) -> Path:
    return cache_dir() / "weights" / f"{record.name}-{record.source.revision[:8]}-v{FORMAT_VERSION}.safetensors"


def _convert(record: Pretrained) -> Weights:
    weights = read_weights(record, record.download())
    write_weights(weights, _path(record))
    return weights


def _repair(record: Pretrained) -> Weights:
    try:
        weights = _convert(record)
    except DownloadError as error:
        raise DownloadError(f"{_path(record)} is damaged, and fixjax {error}") from error
    logging.getLogger(__name__).warning("Repaired %s.", _path(record))
    return weights


def converted_file(record: Pretrained) -> Path:
    """Returns the converted file, of which only the header has been checked."""
    if not _path(record).exists():
        _convert(record)
    elif not (digest := header_digest(_path(record))) or not digest.startswith(record.source.sha256):
        _repair(record)
    return _path(record)


def read_converted(record: Pretrained) -> Weights:
    try:
        weights = read_weights(record, _path(record))
    except FixjaxError:
        return _repair(record)
    if not weights.checked and (original := record.source.local()):
        fresh = read_weights(record, original)
        if fresh.digest == weights.digest:
            with contextlib.suppress(FixjaxError):  # a shared cache may be read-only
                write_weights(fresh, _path(record))
            return fresh
    return weights
