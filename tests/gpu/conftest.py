"""These tests run on the double in `scripts/test`, and on a real GPU in `scripts/gpu-check`."""

import cupy
import pytest
import torch

from sinnet import api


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
