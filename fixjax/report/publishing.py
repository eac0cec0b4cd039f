"""Runs a study, and writes its tables, its record and its report into the run's folder."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import fixjax
from fixjax.data import Picture
from fixjax.engine.batch import Batch
from fixjax.engine.devices import Footprint
from fixjax.engine.store import FORMAT_VERSION
from fixjax.files import file_digest
from fixjax.report.writing import write_csv, write_text
from fixjax.studies.skeleton import Study
from fixjax.versions import get_versions


class Report[S: Study]:
    """What is written of a study. This one has only its tables, and `run.json`."""

    def __init__(self, study: S, options: Mapping[str, Any]) -> None:
        """`options` are those that the study was asked for with, to be recorded."""
        self.study, self.options = study, options

    def files(self) -> list[str]:
        return ["run.json", *(f"{name}.csv" for name in self.study.tables)]

    @functools.cached_property
    def record(self) -> dict[str, Any]:
        """The contents of `run.json`."""
        return self._make_record()

    def _make_record(self) -> dict[str, Any]:
        run, data = self.study.run, self.study.data
        pictures = {picture.name: picture.digest for picture in run.sound(data.pictures)}
        return {
            "format_version": FORMAT_VERSION,
            "fixjax": fixjax.__version__,
            "versions": get_versions(),
            "command": self.study.command,
            "options": dict(self.options),
            "data": {"name": data.name, "images": len(data.pictures), "notes": list(data.notes)},
            "interpretation": [record.to_dict() for record in data.interpretations],
            "skipped_files": dict(data.skipped_files),
            "weights": self.study.digests(),
            "inputs": {str(path): file_digest(path) for path in data.inputs} | pictures,
            "failures": run.failures_in(data),
        }

    def write(self, out: Path) -> None:
        write_text(json.dumps(self.record, indent=1, default=str), out / "run.json")
        for name in self.study.tables:
            write_csv(getattr(self.study, name), out / f"{name}.csv")
        if absent := {out / f"{name}.csv" for name in self.study.optional_tables if name not in self.study.tables}:
            for path in absent & self.study.run.ledger.written({".csv"}):
                path.unlink()

    def draw_each(
        self, label: str, pictures: Iterable[Picture], draw: Callable[[Picture, np.ndarray], None], memory: Footprint
    ) -> None:
        """Calls `draw` with each picture and its pixels, several at once. One that can't be read fails alone."""

        def work(batch: Batch) -> list:
            for picture, image in zip(batch.pictures, batch.pixels, strict=True):
                draw(picture, image)
            return []

        self.study.run.each(label, pictures, work, memory)

    @contextlib.contextmanager
    def published(self, more: Iterable[str] = ()) -> Iterator[Path]:
        """Does it all, and yields the folder with the run still open, for `more` files to be written there."""
        study, ledger = self.study, self.study.run.ledger
        inputs = [*study.data.inputs, *(picture.path for picture in study.data.all_pictures if picture.path)]
        files = study.files() | {ledger.folder / name: "" for name in (*self.files(), *more)}
        with ledger.claim(files, inputs), study.finished():
            self.write(ledger.folder)
            yield ledger.folder
