"""Which files in an output folder fixjax wrote. It replaces no others.

A file is entered just before it takes its place, so a run that is killed never leaves one unaccounted for.
"""

import collections
import contextlib
import errno
import functools
import json
import os
import platform
import threading
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from fixjax import unledgered
from fixjax.errors import FixjaxError
from fixjax.files import file_digest, replacing, watching

MANIFEST_DIRECTORY = ".fixjax"
_START = "start.json"
_ADVICE = "move it away, or choose another `out`"


class _Entry(NamedTuple):
    name: str
    maker: str
    digest: str
    size: int
    modified: int


class Ledger:
    """What has been written into `folder`. Only `claim` and `enter` change anything on disk."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, threading.Lock()
        self._entries: dict[str, list[_Entry]] = collections.defaultdict(list)
        try:
            self._start = json.loads((folder / MANIFEST_DIRECTORY / _START).read_bytes())
        except OSError, ValueError:
            self._start = {
                "format_version": 1,
                "files": [self._describe(path, path, "") for path in unledgered.recognised_files(folder)],
                "pictures": unledgered.mapped_pictures(folder),
            }
        for fields in self._start["files"]:
            self._entries[fields[0]].append(_Entry(*fields))
        for log in (folder / MANIFEST_DIRECTORY).glob("written-*.jsonl"):
            for line in log.read_bytes().splitlines():
                with contextlib.suppress(ValueError, TypeError):  # a kill can cut a line short
                    entry = _Entry(*json.loads(line))
                    self._entries[entry.name].append(entry)

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _describe(self, path: Path, contents: Path, maker: str) -> _Entry:
        stat = contents.stat()
        return _Entry(self._name(path), maker, file_digest(contents), stat.st_size, stat.st_mtime_ns)

    def _makers(self, path: Path) -> set[str]:
        """Returns what wrote the file as it is now: nothing, if that was the user."""
        if not (entries := self._entries.get(self._name(path))) or not path.is_file():
            return set()
        stat, digest = path.stat(), functools.cache(lambda: file_digest(path))
        alike = [entry for entry in entries if entry.size == stat.st_size]
        untouched = {entry.maker for entry in alike if entry.modified == stat.st_mtime_ns}
        return untouched or {entry.maker for entry in alike if entry.digest == digest()}

    def written(self, suffixes: Collection[str]) -> set[Path]:
        """Returns the files with one of the `suffixes` that are as fixjax left them."""
        paths = (self.folder / name for name in self._entries)
        return {path for path in paths if path.suffix in suffixes and self._makers(path)}

    def is_undecided(self, path: Path) -> bool:
        """Whether a file may be a map from before the ledger, of a model that only computing it again can tell."""
        maybe = self._start["pictures"] is not None and path.name.endswith(unledgered.MAP_SUFFIXES)
        return maybe and self._name(path) not in self._entries and path.is_file()

    def earlier_digest(self, picture: str) -> str | None:
        """Returns the digest that a picture had when it was mapped before the ledger."""
        return (self._start["pictures"] or {}).get(picture)

    def _objection(self, path: Path, maker: str) -> str | None:
        if not os.path.lexists(path) or maker in (makers := self._makers(path)):
            return None
        if makers:
            other = min(makers).partition(" ")[0]
            settings = " with other settings or weights" * (other == maker.partition(" ")[0])
            return f"holds a map of {other or 'another model'}{settings}"
        if self.is_undecided(path):
            return "is not this model's map of its picture"
        return "has changed since fixjax wrote it" if self._name(path) in self._entries else "was not written by fixjax"

    def enter(self, path: Path, contents: Path, maker: str) -> None:
        """Notes that the file `contents` is fixjax's own at `path`."""
        entry = self._describe(path, contents, maker)
        # Appending is not safe between machines on a network file system, so each has a log of its own.
        log = self.folder / MANIFEST_DIRECTORY / f"written-{zlib.crc32(os.fsencode(platform.node())):08x}.jsonl"
        with self._lock, log.open("ab") as file:
            file.write(b"\n" + json.dumps(entry).encode())
            self._entries[entry.name].append(entry)

    @contextlib.contextmanager
    def claim(self, makers: Mapping[Path, str], inputs: Iterable[Path] = ()) -> Iterator[None]:
        """Refuses at once if a file could not be replaced without loss, and enters each that `replacing` then writes.

        Args:
            makers: each file that may be written, with what makes it: a model's name and, after a space, its
                settings. Only the same maker may replace a file. Tables and figures all have the maker "".
            inputs: the files that the run reads.
        """
        sources = {path.resolve() for path in inputs}
        for path, maker in makers.items():
            if path.exists() and path.resolve() in sources:
                raise FixjaxError(f"{path} is an input and would be overwritten: choose another `out`")
            if not self.is_undecided(path) and (objection := self._objection(path, maker)):
                raise FixjaxError(f"{path} {objection} and would be replaced: {_ADVICE}")
        self.folder.mkdir(parents=True, exist_ok=True)
        if not (start := self.folder / MANIFEST_DIRECTORY / _START).exists():
            with replacing(start) as partial:
                partial.write_text(json.dumps(self._start))

        def admit(path: Path, contents: Path) -> None:
            objection = self._objection(path, makers[path])  # again: the work may have taken hours
            if objection and not (path.is_file() and file_digest(path) == file_digest(contents)):
                # Not a FixjaxError, which would fail one picture and go on to the next.
                raise FileExistsError(errno.EEXIST, f"it {objection} and would be replaced: {_ADVICE}", str(path))
            self.enter(path, contents, makers[path])

        with watching(makers, admit):
            yield
