"""These tests run on the double in `scripts/test`, and on a real GPU in `scripts/gpu-check`."""

import importlib.util
import sys

import cupy
import pytest
import torch

from sinnet import api

# TF32 would round the inputs of an RNN's matmuls to ten bits.
torch.backends.cudnn.allow_tf32 = False


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*packages): on a real GPU's machine, skip without them")


def pytest_runtest_setup(item):
    # With the double, all packages are installed and no test may be skipped.
    if "gpu_double" in sys.modules:
        return
    for mark in item.iter_markers("needs"):
        if not all(importlib.util.find_spec(package) for package in mark.args):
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
    assert cupy.cuda.Device().id == 0
    assert torch.cuda.current_device() == 0
