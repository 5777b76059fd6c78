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
from .onnx._evaluators import installed_library


def main() -> NoReturn:
    # The command has its own way with Ctrl-C: it saves first.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The engine looks for ONNX Runtime only in environments that are active, and this one may not be.
    os.environ["ORT_DYLIB_PATH"] = os.fspath(installed_library() or "")
    sys.exit(_native.run_command(["sinnet", *sys.argv[1:]], _load))


def _load(files: list[Path]) -> list[Function]:
    _bridge.command_models = {}
    if not files:
        return wrappers()
    import catalogue

    from .config import registry

    with running_code_files():
        for file in files:
            _run_file(Path(file))
    tables = {kind: table for kind, table in vars(registry).items() if isinstance(table, catalogue.Registry)}
    return wrappers() + [
        describe(kind, name, function)
        for kind, table in tables.items()
        for name, function in table.get_all().items()
        if BUILT_IN.get((kind, name)) is not function
    ]


def _run_file(path: Path) -> None:
    spec = importlib.util.spec_from_file_location(f"sinnet_code_{len(sys.modules)}", path)
    if spec is None or spec.loader is None or not path.is_file():
        raise FileNotFoundError(f"--code {path} is no Python file")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
