"""These tests run on the double in `scripts/test`, and on a real GPU in `scripts/gpu-check`."""

import importlib.util
import sys

import cupy
import pytest
import torch

from sinnet import api

# It would round the products of an RNN to ten bits.
torch.backends.cudnn.allow_tf32 = False


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*packages): on a real GPU's machine, skip without them")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        if "gpu_double" not in sys.modules and not all(map(importlib.util.find_spec, mark.args)):
            pytest.skip(f"it needs {mark.args}")


def pytest_collectstart():
    api.fix_random_seed(0)


@pytest.fixture(autouse=True)
def on_the_cpu_at_first():
    api.fix_random_seed(0)
    api.require_cpu()
    api.set_active_gpu(0)


@pytest.fixture
def other_gpu():
    """The operations of the last GPU, while CuPy and PyTorch stay on the first."""
    yield api.CupyOps(device_id=cupy.cuda.runtime.getDeviceCount() - 1)
    assert (cupy.cuda.Device().id, torch.cuda.current_device()) == (0, 0)
