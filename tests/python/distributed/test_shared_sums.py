"""Sums through shared memory, with threads as the workers."""

import mmap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

from sinnet import _shared_memory

pytestmark = pytest.mark.skipif(not _shared_memory.PARENT_FOLDER.is_dir(), reason="needs Linux")


@pytest.fixture(autouse=True)
def small_slots(tmp_path, monkeypatch):
    monkeypatch.setattr(_shared_memory, "PARENT_FOLDER", tmp_path)
    monkeypatch.setattr(_shared_memory, "FILE_BYTES", 16 * mmap.PAGESIZE)


def on_workers(count, body):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(body, range(count)))


def connect(count, timeout_seconds=60):
    barrier = threading.Barrier(count, timeout=60)
    parts = [None] * count

    def connect_one(rank):
        def sum_over_workers(values):
            parts[rank] = values.copy()
            barrier.wait()
            values[:] = sum(parts)
            barrier.wait()

        return _shared_memory.connect(rank, count, sum_over_workers, timeout_seconds)

    return on_workers(count, connect_one)


@pytest.mark.parametrize("count", [2, 3, 8])
def test_all_get_the_same_sums_and_no_file_stays(count, tmp_path):
    links = connect(count)
    assert not list(tmp_path.iterdir())
    random = numpy.random.default_rng(0)
    cases = [
        random.uniform(0, 30, (count, length)).astype(dtype)
        for dtype in ["uint8", "int64", "float32", "float64"]
        for length in [1, 1024, 100_001]
    ]
    expected = [sum(parts) for parts in cases]
    on_workers(count, lambda rank: [links[rank].sum(parts[rank]) for parts in cases])
    for parts, total in zip(cases, expected, strict=True):
        assert (parts == total).all()


def test_a_worker_that_has_gone_is_an_error():
    links = connect(2)
    del links[1]
    with pytest.raises(ConnectionError, match="worker 1 has gone"):
        links[0].sum(numpy.ones(3))


def test_a_silent_worker_is_an_error():
    links = connect(2, timeout_seconds=0)
    with pytest.raises(TimeoutError, match="worker 1 has not answered"):
        links[0].sum(numpy.ones(3))


def test_arrays_that_differ_are_an_error():
    links = connect(2)
    with pytest.raises(ValueError, match="worker 1 sums 4 of float64, and this one 3 of float64"):
        on_workers(2, lambda rank: links[rank].sum(numpy.ones(3 + rank)))


def test_none_shares_memory_unless_all_can(tmp_path, monkeypatch):
    open_for_reading = _shared_memory.SharedMemory.open_for_reading

    def open_on_two_machines(link, folder):
        open_for_reading(link, folder if link._rank < 2 else tmp_path / "elsewhere")

    monkeypatch.setattr(_shared_memory.SharedMemory, "open_for_reading", open_on_two_machines)
    assert connect(3) == [None] * 3
    monkeypatch.setenv("SINNET_SHARED_MEMORY", "0")
    assert connect(2) == [None] * 2
    assert not list(tmp_path.iterdir())
