"""Finished results, each under a hash of everything that decided it."""

import contextlib
import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgpack
import numpy as np

from fixjax.errors import FixjaxError
from fixjax.versions import get_fingerprint

FORMAT_VERSION = 1
_ROWS_PER_MESSAGE = 256
_TABLE = "results (key BLOB PRIMARY KEY, dtype TEXT, data BLOB, note TEXT)"


class Result(NamedTuple):
    values: np.ndarray
    """Stored flat."""
    note: str = ""


def make_unversioned_key(*parts: Any) -> bytes:
    """Returns a hash of `parts` that is the same in every release. Use `key` for anything that was computed."""
    return hashlib.blake2b(json.dumps([1, parts]).encode(), digest_size=16).digest()  # the 1 is stored data


def key(*parts: Any) -> bytes:
    """Returns the cache key of a result: a hash of `parts`, of fixjax's code and of the libraries' versions."""
    return make_unversioned_key(get_fingerprint(), *parts)


class Store:
    """An SQLite table in `folder`, or a temporary one for None. While it is open, no other run can open it."""

    def __init__(self, folder: Path | None, host: int = 0) -> None:
        name = f"results-host{host}.sqlite" if host else "results.sqlite"
        self._path, self._lock = folder / name if folder else "", threading.Lock()
        self._refusal: FixjaxError | None = None
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        with self._access():
            self._database = sqlite3.connect(self._path, timeout=1, check_same_thread=False)
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise FixjaxError(f"{self._path} was written by a newer fixjax: upgrade, or choose another `out`")
            tables = self._database.execute("SELECT sql FROM sqlite_master WHERE type = 'table'").fetchall()
            if tables and (f"CREATE TABLE {_TABLE}",) not in tables:
                raise FixjaxError(f"{self._path} was not written by fixjax: move it away, or choose another `out`")
            # An exclusive log needs no shared memory, so it also works on a network file system.
            self._database.executescript(f"""
                PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS {_TABLE};
                PRAGMA user_version = {FORMAT_VERSION};
            """)

    @contextlib.contextmanager
    def _access(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                raise FixjaxError(f"another run is using {self._path}: wait for it, or choose another `out`") from error
            raise FixjaxError(f"cannot keep results in {self._path or 'a temporary file'}: {error}") from error

    def __contains__(self, key: bytes) -> bool:
        with self._access():
            return self._database.execute("SELECT 1 FROM results WHERE key = ?", (key,)).fetchone() is not None

    def get(self, key: bytes) -> Result | None:
        with self._access():
            row = self._database.execute("SELECT data, dtype, note FROM results WHERE key = ?", (key,)).fetchone()
        return row and Result(np.frombuffer(row[0], row[1]), row[2])

    def __getitem__(self, key: bytes) -> Result:
        if (result := self.get(key)) is None:
            raise KeyError(key)
        return result

    def add(self, results: Iterable[tuple[bytes, Result]]) -> None:
        """Stores all of the results or, if interrupted, none."""
        self._insert([(key, values.dtype.str, values.tobytes(), note) for key, (values, note) in results])

    @contextlib.contextmanager
    def adding_nothing(self, refusal: FixjaxError | None) -> Iterator[None]:
        """Raises `refusal`, if there is one, at the first result that was not stored already."""
        self._refusal = refusal
        try:
            yield
        finally:
            self._refusal = None

    def messages(self) -> Iterator[bytes]:
        """Yields everything stored, in pieces that another store can `absorb`."""
        with self._access():
            cursor = self._database.execute("SELECT * FROM results")
            while rows := cursor.fetchmany(_ROWS_PER_MESSAGE):
                yield msgpack.packb(rows)

    def absorb(self, message: bytes) -> None:
        self._insert(msgpack.unpackb(message))

    def _insert(self, rows: list[tuple[bytes, str, bytes, str]]) -> None:
        if rows and self._refusal:
            raise self._refusal
        with self._access(), self._database:
            self._database.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?)", rows)

    def close(self) -> None:
        with self._access():
            self._database.close()
