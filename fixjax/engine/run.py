"""Works through pictures in batches, several at once, storing each result as it finishes."""

import collections
import contextlib
import dataclasses
import functools
import gc
import itertools
import logging
import math
import operator
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import Self

import jax
import numpy as np
from tqdm.auto import tqdm

from fixjax import process, versions
from fixjax.data import Dataset, Picture
from fixjax.engine import buckets, devices
from fixjax.engine.batch import Batch
from fixjax.engine.hosts import Hosts, receive, send
from fixjax.engine.store import Result, Store
from fixjax.errors import FixjaxError, ShareFinished, StudyError, is_out_of_memory
from fixjax.ledger import Ledger
from fixjax.machine import on_new_thread, release_freed_memory
from fixjax.ops.compiling import brief, on_cpu

Work = Callable[[Batch], Iterable[tuple[bytes, Result]]]
_Group = Callable[[Picture], Hashable]
_Paces = Mapping[buckets.Shape, devices.Pace]


def random_generator(seed: int, name: str, purpose: str) -> np.random.Generator:
    """Returns draws that depend on a picture's name, and not on its order or batch."""
    entropy = operator.index(seed) % 2**64  # a NumPy integer would overflow
    return np.random.default_rng([entropy, zlib.crc32(f"{purpose}/{name}".encode(errors="replace"))])


class Run:
    """One pass over a data set, with its stored results and the pictures that failed. Entering it opens the store."""

    store: Store

    def __init__(self, out: Path | str | None = None, *, progress: bool = True, hosts: Hosts | None = None) -> None:
        self._hosts = hosts or Hosts()
        self.out = None if out is None else Path(out).expanduser()
        self.quiet = None if progress and not self._hosts.index else True
        """For tqdm's `disable`, where None shows a bar on a terminal only."""
        self.failures: dict[Picture, str] = {}
        self._closing = contextlib.ExitStack()
        self._pictures: Sequence[Picture] = ()

    def __enter__(self) -> Self:
        versions.get_fingerprint.cache_clear()  # a notebook may have reloaded an edited module since the last run
        self.store = Store(self.out, self._hosts.index)
        self._closing.callback(self.store.close)
        self._closing.enter_context(process.tune())
        self._closing.enter_context(jax.set_mesh(None))  # the caller's mesh would clash with `devices.mesh`
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    @functools.cached_property
    def ledger(self) -> Ledger:
        if self.out is None:
            raise FixjaxError("name a folder for the files with `out`")
        return Ledger(self.out)

    def sound(self, pictures: Iterable[Picture]) -> list[Picture]:
        """Returns the pictures that have not failed."""
        return [picture for picture in pictures if picture not in self.failures]

    def failures_in(self, data: Dataset) -> dict[str, str]:
        """Returns why each of a data set's pictures that could not be read failed, by name."""
        return dict(data.unreadable) | {picture.name: reason for picture, reason in self.failures.items()}

    def share(self, compute: Callable[[Sequence[Picture]], None], pictures: Sequence[Picture]) -> None:
        """Has each host `compute` the results of its part of the pictures. Host 0 then goes on alone, with them all.

        Raises:
            ShareFinished: on every other host.
        """
        hosts, self._hosts, self._pictures = self._hosts, Hosts(), pictures
        if hosts.count > 1:
            compute(pictures[hosts.index :: hosts.count])
            if hosts.index:
                send(hosts, self.store.messages())
                raise ShareFinished
            for message in receive(hosts):
                self.store.absorb(message)
        compute(pictures)  # after other hosts, this only finds out why a picture failed there

    def each(
        self,
        label: str,
        pictures: Iterable[Picture],
        work: Work,
        memory: devices.Footprint,
        *,
        shape: Callable[[tuple[int, int]], buckets.Shape] | None = None,
        group: _Group = lambda _: 0,
    ) -> None:
        """Calls `work` on batches that share a `shape` and a `group`. A picture that can't be read fails alone.

        By default the shapes are planned for the whole study, so that a resumed or shared one compiles nothing new and
        rounds alike. Whenever memory runs out, the rest go on in batches half as long, and half as many at once.
        """
        if not (pictures := self.sound(pictures)):
            return
        if shape is None:
            sizes = [one.size for one in {*self._pictures, *pictures}]
            cost = devices.compilation_cost() / memory.passes
            shape = buckets.plan(sizes, cost / memory.bytes_per_pixel).__getitem__
            work = functools.partial(_compiling, work, is_brief=on_cpu() and sum(map(memory.at, sizes)) < cost)
        pending = {picture: shape(picture.size) for picture in pictures}
        paces = {one: devices.Pace.of(memory.at(one)) for one in set(pending.values())}
        with tqdm(total=len(pending), desc=label, unit="image", disable=self.quiet) as bar:
            while True:
                try:
                    for done in self._overlap(_in_order(pending, paces, group), work, paces):
                        bar.update(len(done))
                        for picture in done:
                            del pending[picture]
                    break
                except Exception as error:
                    slower = {one: pace.halved() for one, pace in paces.items()}
                    if slower == paces or not is_out_of_memory(error):
                        raise
                    paces = slower
                logging.getLogger(__name__).warning("Out of memory in %s: going on with fewer pictures at once.", label)
                gc.collect()  # the traceback holds the failed batch's arrays
        release_freed_memory()

    def _overlap(self, batches: Iterator[Batch], work: Work, paces: _Paces) -> Iterator[Sequence[Picture]]:
        """Decoding, OpenCV and XLA all release the GIL, so threads keep every core and device busy."""
        running: dict[futures.Future[Sequence[Picture]], int] = {}  # with how many batches of its shape fit in memory
        try:
            for batch in batches:
                room = paces[batch.shape].in_flight
                while len(running) >= min([room, *running.values()]):
                    finished = next(futures.as_completed(running))
                    del running[finished]
                    yield finished.result()
                running[on_new_thread(self._finish, batch, work)] = room
            yield from (finished.result() for finished in futures.as_completed(running))
        finally:
            futures.wait(running)

    def _finish(self, batch: Batch, work: Work) -> Sequence[Picture]:
        try:
            results = list(work(batch))
        except StudyError:
            raise
        except FixjaxError as error:
            if len(batch.pictures) == 1:
                self.failures[batch.pictures[0]] = str(error)
            else:
                for picture in batch.pictures:
                    self._finish(dataclasses.replace(batch, pictures=[picture]), work)
        else:
            self.store.add(results)
        return batch.pictures


def _compiling(work: Work, batch: Batch, *, is_brief: bool) -> list[tuple[bytes, Result]]:
    with brief(is_brief):
        return list(work(batch))


def _in_order(shapes: Mapping[Picture, buckets.Shape], paces: _Paces, group: _Group) -> Iterator[Batch]:
    by_shape = collections.defaultdict(list)
    for picture, shape in shapes.items():
        by_shape[shape].append(picture)
    # Largest first, so that later buffers fit where earlier ones were.
    largest_first = sorted(by_shape, key=math.prod, reverse=True)
    queues = [_batches(by_shape[shape], shape, paces[shape].length, group) for shape in largest_first]
    # One batch of each shape leads, so that the shapes compile side by side.
    return itertools.chain(map(next, queues), *queues)


def _batches(pictures: list[Picture], shape: buckets.Shape, length: int, group: _Group) -> Iterator[Batch]:
    groups = collections.defaultdict(list)
    for picture in sorted(pictures, key=lambda picture: picture.size):
        groups[group(picture)].append(picture)
    for members in groups.values():
        for start in range(0, len(members), length):
            yield Batch(members[start : start + length], shape, length)
