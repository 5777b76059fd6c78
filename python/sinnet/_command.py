"""The `sinnet` command, with the functions that `--code` files register."""

import importlib.util
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import _native
from ._functions import Function
from ._host import Host, Purpose
from ._registered import for_engine, registered_by_user
from ._seeds import running_code_files
from .onnx._evaluators import installed_library


def main() -> NoReturn:
    # The command handles Ctrl-C itself, and saves before it stops.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The engine looks for ONNX Runtime only in environments that are active, and this one may not be.
    os.environ["ORT_DYLIB_PATH"] = os.fspath(installed_library() or "")
    # It is never left, since the command's layers are needed until the process ends.
    Host(Purpose.COMMAND).enter()
    sys.exit(_native.run_command(["sinnet", *sys.argv[1:]], _load))


def _load(files: list[Path]) -> list[Function]:
    """Run the `--code` files, and return the functions that Python adds to the engine's registry."""
    if not files:
        return for_engine({})
    with running_code_files():
        for file in files:
            _run_file(Path(file))
    return for_engine(registered_by_user())


def _run_file(path: Path) -> None:
    spec = importlib.util.spec_from_file_location(f"sinnet_code_{len(sys.modules)}", path)
    if spec is None or spec.loader is None or not path.is_file():
        raise FileNotFoundError(f"--code {path} is no Python file")
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)
