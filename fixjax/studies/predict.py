"""Writes a model's saliency maps to files."""

import functools
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from fixjax.catalog.predictor import Maps, Predict, Predictor
from fixjax.data import Dataset, Picture
from fixjax.engine.batch import Batch
from fixjax.engine.devices import Footprint
from fixjax.engine.run import Run
from fixjax.engine.store import Result, make_unversioned_key
from fixjax.files import replacing
from fixjax.studies.skeleton import Study
from fixjax.versions import get_fingerprint
from fixjax.weights.networks import Network

Writer = Callable[[np.ndarray, np.ndarray, Path], None]
"""Takes a picture and its map."""
Results = Iterator[tuple[bytes, Result]]


def _write_values(_: np.ndarray, values: np.ndarray, path: Path) -> None:
    with replacing(path) as partial:
        np.save(partial, values)


def _get_writer_fingerprint(path: Path) -> str:
    """Returns the fingerprint of the software that writes `path`. Overlays are drawn by `report/`."""
    return get_fingerprint() if path.suffix == ".npy" else get_fingerprint(include_presentation=True)


class Prediction(Study):
    """Skips a file that is unmodified since the same software wrote it from the same inputs.

    Each file has a receipt in the store. The key is unversioned, so that the receipt identifies the file as this
    model's after an upgrade too. The note is the fingerprint of the software that wrote the file.
    """

    command = "saliency"

    def __init__(self, run: Run, data: Dataset, name: str, model: Predictor, drawings: Mapping[str, Writer]) -> None:
        """`drawings` has what to write beside each `.npy`, by its suffix."""
        super().__init__(run, data)
        model.require_one_map(name)
        self.name, self._model, self._writers = name, model, {".npy": _write_values, **drawings}

    def networks(self) -> list[Network]:
        return list(self._model.networks)

    def _paths(self, picture: Picture) -> dict[Path, Writer]:
        return {self.run.ledger.folder / f"{picture.name}{suffix}": write for suffix, write in self._writers.items()}

    def _maker(self, picture: Picture) -> str:
        return f"{self.name} {hashlib.sha256(json.dumps(self._model.recipe(picture)).encode()).hexdigest()[:16]}"

    def files(self) -> dict[Path, str]:
        return {path: self._maker(picture) for picture in self.data.pictures for path in self._paths(picture)}

    def _receipt(self, picture: Picture, path: Path, digest: str | None = None) -> bytes:
        stat = path.stat() if path.exists() else None
        state = stat and (stat.st_size, stat.st_mtime_ns)
        model_parts = self.name, self._model.recipe(picture)
        return make_unversioned_key("file", digest or picture.digest, *model_parts, path.name, state)

    def _is_up_to_date(self, picture: Picture, path: Path) -> bool:
        receipt = self.run.store.get(self._receipt(picture, path))
        return receipt is not None and receipt.note == _get_writer_fingerprint(path)

    def _is_done(self, picture: Picture) -> bool:
        return all(self._is_up_to_date(picture, path) for path in self._paths(picture))

    def _work(self, predict: Predict, batch: Batch) -> Results:
        return self._results(batch, predict(batch)[self._model.output])

    def _results(self, batch: Batch, maps: Maps) -> Results:
        for picture, image, padded in zip(batch.pictures, batch.pixels, np.asarray(maps.values), strict=False):
            values = np.ascontiguousarray(padded[: picture.size[0], : picture.size[1]])
            for path, write in self._paths(picture).items():
                write(image, values, path)
                yield self._receipt(picture, path), Result(np.empty(0), _get_writer_fingerprint(path))

    def compute(self, pictures: Sequence[Picture]) -> None:
        ledger, store, undecided = self.run.ledger, self.run.store, set()
        for picture in pictures:  # a receipt also vouches for a map from before the ledger
            for path in filter(ledger.is_undecided, self._paths(picture)):
                digests = None, ledger.earlier_digest(picture.name)
                if any(self._receipt(picture, path, digest) in store for digest in digests):
                    ledger.enter(path, path, self._maker(picture))
                else:
                    undecided.add(picture)
        if pending := [one for one in pictures if not self._is_done(one)]:
            work = functools.partial(self._work, self._model.prepare())
            for first in (True, False):  # those that may yet be refused go first
                part = [one for one in pending if (one in undecided) == first]
                self.run.each(self.name, part, work, Footprint(80, self._model.network_side))
