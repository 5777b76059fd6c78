"""Tests of what Sinnet finds out once and then remembers. Each needs a new process."""

import os

from gpu_double import FOLDER
from helpers import run_python


def test_libraries_are_found_in_a_python_environment_that_is_not_active(tmp_path, monkeypatch):
    driver = tmp_path / "driver"
    driver.mkdir()
    for name in ["libcuda.so", "libcuda.so.1"]:
        (driver / name).symlink_to(FOLDER / name)
    wheel = tmp_path / "site/nvidia/cu13/lib"
    wheel.mkdir(parents=True)
    for name in ["libcublas.so", "libnvrtc.so"]:
        (wheel / f"{name}.13").symlink_to(FOLDER / name)

    for name in ["VIRTUAL_ENV", "CONDA_PREFIX", "SINNET_CUDA_PATH"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver))
    program = f"""
import sys
sys.path.insert(0, {str(tmp_path / "site")!r})
from sinnet.util import gpu_is_available
print(gpu_is_available())
"""
    assert run_python(program) == "True\n"


def test_an_older_output_is_not_freed_while_pytorch_reads_it_on_its_own_stream():
    program = """
import gpu_double, cupy, torch
from sinnet import api
api.require_gpu()
Y = api.Linear(2, 3).initialize().predict(cupy.zeros((4, 3), "f"))
with torch.cuda.stream(torch.cuda.Stream()):
    result = api.xp2torch(Y) + 1
del Y
print(gpu_double.LIBRARY.double_take_faults() or "no faults")
"""
    assert run_python(program) == "no faults\n"
