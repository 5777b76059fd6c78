"""Saving a model to a file."""

import tracemalloc

from sinnet.api import Linear, Model


def test_the_file_is_not_built_in_memory_first(tmp_path):
    model = Linear(1000, 1000).initialize()
    tracemalloc.start()
    try:
        model.to_disk(tmp_path / "model.bin")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (tmp_path / "model.bin").read_bytes() == model.to_bytes()
    assert peak < len(model.to_bytes()) / 4


def test_a_subclass_saves_its_own_bytes(tmp_path):
    class Own(Model):
        def to_bytes(self):
            return b"own"

    Own("own", lambda _, X, is_train: (X, lambda dY: dY)).to_disk(tmp_path / "model.bin")
    assert (tmp_path / "model.bin").read_bytes() == b"own"
