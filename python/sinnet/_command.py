"""The `sinnet` command, with the functions that `--code` files register."""

import importlib.util
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import _bridge, _native
from ._functions import Function, describe, wrappers
from ._lazy import BUILT_IN
from ._seeds import running_code_files
from ._task_adapter import describe_task
from .onnx._evaluators import installed_library


def main() -> NoReturn:
    # The command handles Ctrl-C itself, and saves before it stops.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The engine looks for ONNX Runtime only in environments that are active, and this one may not be.
    os.environ["ORT_DYLIB_PATH"] = os.fspath(installed_library() or "")
    sys.exit(_native.run_command(["sinnet", *sys.argv[1:]], _load))


def _load(files: list[Path]) -> list[Function]:
    """Run the `--code` files, and return the functions that Python adds to the engine's registry."""
    _bridge.command_models = {}
    functions = wrappers()
    if files:
        functions += _functions_of(files)
    return functions


def _functions_of(files: list[Path]) -> list[Function]:
    # These two are slow to import, and most commands need neither.
    import catalogue

    from .config import registry

    with running_code_files():
        for file in files:
            _run_file(Path(file))
    functions = []
    for kind, table in vars(registry).items():
        if isinstance(table, catalogue.Registry):
            for name, function in table.get_all().items():
                if kind == "tasks":
                    functions.append(describe_task(name, function))
                elif function is not BUILT_IN.get((kind, name)):
                    functions.append(describe(kind, name, function))
    return functions


def _run_file(path: Path) -> None:
    spec = importlib.util.spec_from_file_location(f"sinnet_code_{len(sys.modules)}", path)
    if spec is None or spec.loader is None or not path.is_file():
        raise FileNotFoundError(f"--code {path} is no Python file")
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)
