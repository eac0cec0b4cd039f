import contextlib
import dataclasses
import functools
import sqlite3
import threading

import jax
import numpy as np
import pytest

import fixjax
from fixjax.engine import buckets, devices, store
from fixjax.engine.run import Run
from fixjax.ops.compiling import brief, on_cpu


def test_a_bucket_holds_its_picture_and_wastes_little():
    for side in range(1, 9000, 7):
        assert side <= buckets.bucket((side, 1))[0] < max(side + 256, 1.25 * side)


@pytest.mark.parametrize("seed", range(5))
def test_planned_shapes_hold_their_pictures_and_are_fewer_where_compiling_costs_more(seed):
    sizes = [tuple(size) for size in np.random.default_rng(seed).integers(1, 2500, (300, 2)).tolist()]
    plans = [buckets.plan(sizes, spare) for spare in (0, 1e6, 1e8)]
    for plan in plans:
        assert (np.array([plan[size] for size in sizes]) >= sizes).all()
    assert [len({*plan.values()}) for plan in plans] == sorted({len({*plan.values()}) for plan in plans})[::-1]
    assert buckets.plan(sizes[::-1], 1e6) == plans[1]


def test_one_picture_gets_the_usual_shape_and_many_of_one_size_a_snug_one():
    assert buckets.plan([(600, 800)], 2e6) == {(600, 800): (768, 1024)}
    assert buckets.plan([(600, 800)] * 100, 2e6) == {(600, 800): (608, 800)}


def test_a_size_does_not_follow_its_shape_when_that_outgrows_a_smaller_one():
    sizes = [(768, 1024)] * 100 + [(704, 1024)] * 20 + [(1024, 704)] * 15
    assert buckets.plan(sizes, 12e6)[704, 1024] == (768, 1024)


def test_a_page_and_a_panorama_never_share_a_square():
    assert buckets.plan([(256, 8192), (8192, 256)], 1e12) == {(256, 8192): (256, 8192), (8192, 256): (8192, 256)}


def test_mit1003_needs_few_compilations_and_little_padding(shared):
    sizes = [picture.size for picture in fixjax.load_dataset("mit1003", shared("mit1003")).pictures]
    plan = buckets.plan(sizes, 3e9 / devices.BACKBONE_BYTES_PER_PIXEL)
    assert len({*plan.values()}) <= 12
    assert np.prod([plan[size] for size in sizes], axis=1).sum() < 1.05 * np.prod(sizes, axis=1).sum()


def test_a_resumed_study_keeps_the_shapes_and_kernels_of_the_whole(study):
    pictures, seen = fixjax.load_images(*study).pictures, []
    pictures = [dataclasses.replace(one, size=(600, 800)) for one in pictures]

    def work(batch):
        seen.append((batch.shape, brief.value))
        return []

    for whole in (pictures, pictures[:1]):
        with Run(progress=False) as run:
            run.share(lambda _, run=run: run.each("test", pictures[:1], work, devices.Footprint(2000)), whole)
    assert seen == ([((608, 800), False), ((768, 1024), True)] if on_cpu() else [((768, 1024), False)] * 2)


def test_several_pictures_a_device_score_as_one_does(study, monkeypatch):
    data = fixjax.load_images(*study)
    studies = [lambda: fixjax.compare(data, "harris,sift", pairs=True), lambda: fixjax.evaluate(data, "bms")]
    expected = [run()["value"] for run in studies]
    monkeypatch.setattr(devices, "batch_size", lambda each: 3)
    for run, values in zip(studies, expected, strict=True):
        np.testing.assert_allclose(run()["value"], values, atol=2e-5, equal_nan=False)


def test_batches_overlap_on_a_device_and_those_in_flight_fit_it(monkeypatch):
    monkeypatch.setattr(devices, "_device_memory", lambda: 60 * 10**9)
    monkeypatch.setattr(devices, "core_count", lambda: 64)
    for shape in [(128, 128), (768, 1024), (3072, 4096)]:
        for footprint in devices.Footprint(devices.BACKBONE_BYTES_PER_PIXEL), devices.Footprint(80, 448):
            each = footprint.at(shape)
            length, in_flight = devices.Pace.of(each)
            assert in_flight >= 2
            assert each * length * in_flight <= 60 * 10**9
            assert each * length * in_flight > 20 * 10**9 or (length, in_flight) == (devices._MOST_PER_DEVICE, 64)


@pytest.mark.parametrize("error", [MemoryError(), jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")])
def test_batches_are_halved_until_they_fit_and_no_further(study, monkeypatch, error):
    pictures, lengths = fixjax.load_images(*study).pictures, []
    monkeypatch.setattr(devices, "batch_size", lambda each: 4)
    monkeypatch.setattr(devices, "batches_in_flight", lambda each, length: 1)

    def work(fits, batch):
        lengths.append(batch.length)
        if batch.length > fits and len(lengths) > 1:
            raise error
        return [(one.name.encode(), store.Result(np.empty(0))) for one in batch.pictures]

    with Run(progress=False) as run:
        run.each("test", pictures, functools.partial(work, 2), devices.Footprint(1))
        assert all(one.name.encode() in run.store for one in pictures)
        assert lengths == [4, 4, 2]
        with pytest.raises(type(error)):
            run.each("test", pictures, functools.partial(work, 0), devices.Footprint(1))
        assert lengths[3:] == [4, 2, 1]


def test_shapes_overlap_within_memory_and_the_largest_goes_first(study, monkeypatch):
    (picture, *_), running, seen = fixjax.load_images(*study).pictures, [], []
    sides = [100] * 4 + [1000] * 2 + [500] * 4
    pictures = [dataclasses.replace(picture, name=str(n), size=(side, side)) for n, side in enumerate(sides)]
    monkeypatch.setattr(devices, "batch_size", lambda each: 1)
    monkeypatch.setattr(devices, "batches_in_flight", lambda each, length: 1 if each > 10**6 else 2)
    pair = threading.Barrier(2, timeout=60)

    def work(batch):
        running.append(batch.shape[0])
        seen.append(list(running))
        if batch.shape[0] < 1024:
            pair.wait()
        running.remove(batch.shape[0])
        return [(batch.pictures[0].name.encode(), store.Result(np.empty(0)))]

    with Run(progress=False) as run:
        run.each("test", pictures, work, devices.Footprint(1), shape=buckets.bucket)
        assert all(one.name.encode() in run.store for one in pictures)
    assert seen[0] == [1024]
    assert all(len(together) <= (1 if 1024 in together else 2) for together in seen)
    assert {128, 512} in map(set, seen)


def test_a_folder_serves_one_run_at_a_time(tmp_path):
    first = store.Store(tmp_path)
    first.add([(b"key", store.Result(np.arange(3.0), "note"))])
    with pytest.raises(fixjax.FixjaxError, match="another run"):
        store.Store(tmp_path)
    first.close()
    with contextlib.closing(store.Store(tmp_path)) as second:
        values, note = second[b"key"]
    assert (values.tolist(), note) == ([0, 1, 2], "note")


def test_format_1_keeps_opening_and_a_newer_one_is_refused(tmp_path):
    def execute(script):
        database = sqlite3.connect(tmp_path / "results.sqlite")
        database.executescript(script)
        database.close()

    execute("""
        CREATE TABLE results (key BLOB PRIMARY KEY, dtype TEXT, data BLOB, note TEXT);
        INSERT INTO results VALUES (x'01', '<f4', x'0000803f', 'kept');
        PRAGMA user_version = 1;
    """)
    opened = store.Store(tmp_path)
    assert (opened[b"\1"].values.tolist(), opened[b"\1"].note) == ([1], "kept")
    opened.close()
    execute("PRAGMA user_version = 2;")
    with pytest.raises(fixjax.FixjaxError, match="newer fixjax"):
        store.Store(tmp_path)
