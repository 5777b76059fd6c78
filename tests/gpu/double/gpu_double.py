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
    for symbol in [name, f"{name}_v2", name.removesuffix("_v2")]:
        if hasattr(LIBRARY, symbol):
            return getattr(LIBRARY, symbol)
    return ctypes.CFUNCTYPE(ctypes.c_int)(lambda: LIBRARY.double_lacks(name.encode()))


def _redirect(module):
    """CuPy calls NVIDIA's libraries through the function pointers that such a module exports."""
    set_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
        ("PyCapsule_SetPointer", ctypes.pythonapi)
    )
    for name, capsule in importlib.import_module(module).__pyx_capi__.items():
        function = _function(name)
        set_pointer(capsule, ctypes.cast(function, ctypes.c_void_p))


for module in ["cyruntime", "cydriver", "cynvrtc"]:
    _redirect(f"cuda.bindings.{module}")
_redirect("nvmath.bindings.cycublas")
os.environ.update(CUPY_ACCELERATORS="", CUPY_CACHE_IN_MEMORY="1")
# For commands that the tests start.
os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(
    filter(None, [str(FOLDER), os.environ.get("LD_LIBRARY_PATH")])
)

import torch_kernels  # noqa: E402

torch_kernels.CpuKernels(LIBRARY).__enter__()


@pytest.fixture(autouse=True)
def no_faults():
    yield
    if faults := LIBRARY.double_take_faults():
        pytest.fail(faults.decode())
