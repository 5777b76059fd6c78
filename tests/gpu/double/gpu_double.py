"""Importing this puts the double under Sinnet, CuPy and PyTorch. Use it as `pytest -p gpu_double`."""

import ctypes
import functools
import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CACHE = os.environ.get("CARGO_TARGET_DIR", HERE.parents[2] / "target")
FOLDER = Path(subprocess.check_output([HERE / "build", Path(CACHE) / "tmp"], text=True).strip())

assert not {"cupy", "torch"} & set(sys.modules), "it is too late to replace NVIDIA's libraries"
# PyTorch finds global symbols before those of the runtime that it is linked with.
LIBRARY = ctypes.CDLL(str(FOLDER / "libcuda.so.1"), ctypes.RTLD_GLOBAL)
LIBRARY.double_take_faults.restype = ctypes.c_char_p
for name in ["libcuda.so", "libcublas.so", "libnvrtc.so"]:
    ctypes.CDLL(str(FOLDER / name))


@functools.cache
def _function(name):
    """The double's function of this name, or one that reports a fault when it is called."""
    for symbol in [name, f"{name}_v2", name.removesuffix("_v2")]:
        if hasattr(LIBRARY, symbol):
            return getattr(LIBRARY, symbol)
    return ctypes.CFUNCTYPE(ctypes.c_int)(lambda: LIBRARY.double_lacks(name.encode()))


def _redirect(module):
    """Points every function that `module` exports at the double. CuPy calls NVIDIA's through these."""
    set_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
        ("PyCapsule_SetPointer", ctypes.pythonapi)
    )
    for name, capsule in importlib.import_module(module).__pyx_capi__.items():
        set_pointer(capsule, ctypes.cast(_function(name), ctypes.c_void_p))


for module in ["cyruntime", "cydriver", "cynvrtc"]:
    _redirect(f"cuda.bindings.{module}")
_redirect("nvmath.bindings.cycublas")
os.environ.update(CUPY_ACCELERATORS="", CUPY_CACHE_IN_MEMORY="1")
# For commands that the tests start.
if library_path := os.environ.get("LD_LIBRARY_PATH"):
    os.environ["LD_LIBRARY_PATH"] = f"{FOLDER}{os.pathsep}{library_path}"
else:
    os.environ["LD_LIBRARY_PATH"] = str(FOLDER)

# This imports PyTorch, so it must come after the libraries are replaced.
import torch_kernels  # noqa: E402

# The mode stays on until the process ends.
torch_kernels.CpuKernels(LIBRARY).__enter__()


@pytest.fixture(autouse=True)
def no_faults():
    """Fails a test in which the double found a fault, even if the caller ignored the error."""
    yield
    if faults := LIBRARY.double_take_faults():
        pytest.fail(faults.decode())
