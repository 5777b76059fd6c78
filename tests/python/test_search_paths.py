"""Nothing is imported or loaded from the working folder, or from a folder that was only guessed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import sinnet

PACKAGE_FOLDER = Path(sinnet.__file__).parents[1]
MAKE_MARKER = "open('marker', 'w').close()"


def python(*arguments, folder, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def write_runtime(site):
    """A wheel whose library cannot be loaded, so that an error shows that it was tried."""
    write(site / "onnxruntime/__init__.py")
    return write(site / "onnxruntime/capi/libonnxruntime.so.1", "not a library" * 10)


@pytest.mark.parametrize("start", [["-m", "sinnet"], ["-umsinnet"]])
def test_the_command_imports_nothing_from_the_working_folder(start, root, tmp_path):
    for name in ["typing", "json", "numpy", "catalogue", "random"]:
        write(tmp_path / f"{name}.py", MAKE_MARKER)
    code = write(tmp_path / "own.py")
    result = python(*start, "inspect", root / "examples/digits.cfg", "--code", code, folder=tmp_path)
    assert not (tmp_path / "marker").exists()
    assert result.returncode == 0, result.stderr


def test_another_program_keeps_its_working_folder(tmp_path):
    write(tmp_path / "own/__init__.py", "import sinnet")
    write(tmp_path / "own/__main__.py", "import neighbour")
    write(tmp_path / "neighbour.py")
    assert python("-m", "own", "-m", "sinnet", folder=tmp_path).returncode == 0


def test_a_runtime_in_the_working_folder_is_not_chosen(tmp_path):
    write_runtime(tmp_path)
    source = """
from sinnet import _native
from sinnet.onnx._evaluators import choose
choose("onnxruntime", None, None)
_native.OnnxEvaluator.onnx_runtime(None, "off")
"""
    write(tmp_path / "own.py", source)
    result = python("-m", "own", folder=tmp_path)
    assert result.returncode == 0, result.stderr


def load_runtime(folder, **environment):
    """The error from looking for ONNX Runtime where no Python environment is active."""
    source = "from sinnet import _native; _native.OnnxEvaluator.onnx_runtime(None, 'off')"
    unset = dict.fromkeys(["VIRTUAL_ENV", "CONDA_PREFIX", "ORT_DYLIB_PATH", "PATH"], "")
    # The package alone, in case it is installed beside a real runtime.
    (folder / "only").mkdir()
    (folder / "only/sinnet").symlink_to(PACKAGE_FOLDER / "sinnet")
    environment = unset | {"HOME": str(folder), "PYTHONPATH": str(folder / "only")} | environment
    return python("-S", "-c", source, folder=folder, **environment).stderr


@pytest.mark.parametrize(
    "files, is_searched",
    [
        ([], False),
        (["lib/python3.11/os.py", "pyvenv.cfg"], False),
        (["lib/python3.11/os.py", "link"], False),
        (["lib/python3.11/os.py", "bin/python3.11"], True),
        (["pyvenv.cfg", "bin/python"], True),
        (["bin/nvcc"], True),
    ],
)
def test_the_parent_of_a_folder_on_the_path_counts_only_if_it_is_an_installation(
    files, is_searched, tmp_path
):
    prefix = tmp_path / "shared"
    library = write_runtime(prefix / "lib/python3.11/site-packages")
    (prefix / "bin").mkdir()
    for name in files:
        if name == "link":
            (prefix / "bin/python3.11").symlink_to(sys.executable)
        else:
            write(prefix / name)
    message = load_runtime(tmp_path, PATH=str(prefix / "bin"))
    assert (str(library) if is_searched else "ONNX Runtime is missing") in message


@pytest.mark.parametrize(
    "name, message",
    [("libown_runtime.so", "No such file"), ("./libown_runtime.so", "expected the absolute path")],
)
def test_the_environment_cannot_name_a_library_in_the_working_folder(name, message, tmp_path):
    write(tmp_path / name, "not a library" * 10)
    assert message in load_runtime(tmp_path, ORT_DYLIB_PATH=name)


# The part of `sinnet-shims` that is written in Python.


def start_embedded(root, folder, **environment):
    source = f"""
import runpy, sys
runpy.run_path({str(root / "crates/sinnet-shims/src/start.py")!r})["start"]({{}}, sys)
print(sys.executable)
"""
    return python("-I", "-c", source, folder=folder, **environment)


def test_an_embedded_python_takes_nothing_from_the_working_folder(root, tmp_path):
    write(tmp_path / "json.py", MAKE_MARKER)
    write(tmp_path / "python3", "#!/bin/sh\n: > marker\n").chmod(0o755)
    path = os.pathsep.join([".", os.path.dirname(sys.executable)])
    for named in [sys.executable, "python3", ""]:
        result = start_embedded(root, tmp_path, SINNET_PYTHON=named, PATH=path)
        assert not (tmp_path / "marker").exists()
        assert Path(result.stdout.strip()).parent == Path(sys.executable).parent, result.stderr
    assert "an absolute path" in start_embedded(root, tmp_path, SINNET_PYTHON="./python3").stderr
    assert not (tmp_path / "marker").exists()
