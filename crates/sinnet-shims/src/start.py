"""Prepares the interpreter inside a Rust program."""

import ast
import importlib.abc
import importlib.util
import os
import shutil
import site
import subprocess
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class Package(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """Imports `sinnet` from the sources that the program holds, so that it need not be installed."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self.sources = sources

    def find_spec(self, fullname: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if not self.get_filename(fullname):
            return None
        spec = importlib.util.spec_from_loader(fullname, self)
        if spec is not None and spec.submodule_search_locations is not None:
            # These would be relative, and so lead into the working folder.
            spec.submodule_search_locations = []
        return spec

    def get_filename(self, fullname: str) -> str:
        """The module's key in `sources`, or an empty string if it is not Sinnet's."""
        stem = fullname.replace(".", "/")
        for name in [f"{stem}.py", f"{stem}/__init__.py"]:
            if name in self.sources:
                return name
        return ""

    def get_data(self, path: str) -> bytes:
        return self.sources[path].encode()


def find_on_path(name: str) -> str | None:
    """A program on `PATH`. Relative entries are skipped, since they lead into the working folder."""
    for folder in os.get_exec_path():
        if os.path.isabs(folder) and (program := shutil.which(os.path.join(folder, name))):
            return program
    return None


def find_python() -> str | None:
    """The Python whose packages are used: `SINNET_PYTHON`, or else `python3` or `python`."""
    named = os.environ.get("SINNET_PYTHON")
    if not named:
        return find_on_path("python3") or find_on_path("python")
    if os.path.isabs(named):
        return named
    if os.path.dirname(named):
        raise ImportError(f"expected SINNET_PYTHON to be an absolute path or a bare name, got {named!r}")
    python = find_on_path(named)
    if python is None:
        raise ImportError(f"SINNET_PYTHON is {named!r}, which is not on PATH")
    return python


def use_packages_of(python: str) -> None:
    """An embedded interpreter knows no virtual environment, so it asks another Python for its path."""
    # With `-c` the working folder comes first on the path, so this imports only what is built in.
    question = "import sys; print(ascii([sys.version_info[:2], sys.path]))"
    answer = subprocess.run([python, "-c", question], stdout=subprocess.PIPE, check=True).stdout
    (major, minor), folders = ast.literal_eval(answer.decode())
    if (major, minor) != sys.version_info[:2]:
        built_for = f"{sys.version_info.major}.{sys.version_info.minor}"
        raise ImportError(
            f"this program was built for Python {built_for}, but {python} is {major}.{minor}: "
            "set SINNET_PYTHON"
        )
    sys.executable = python
    sys.path[:] = [folder for folder in sys.path if folder not in site.getsitepackages()]
    sys.path += [folder for folder in folders if os.path.isabs(folder) and folder not in sys.path]


def start(sources: Mapping[str, str], native: ModuleType) -> None:
    """Make `import sinnet` work, from the program's own sources and native module."""
    python = find_python()
    if python is not None:
        use_packages_of(python)
    if importlib.util.find_spec("numpy") is None:
        raise ImportError(
            f"{python} has no numpy: run `pip install numpy`, or set SINNET_PYTHON to another Python"
        )
    sys.modules["sinnet._native"] = native
    sys.meta_path.insert(0, Package(sources))


def evaluate(source: str) -> Any:
    """Run statements, and return the value of the last, which is an expression."""
    *statements, last = ast.parse(source, "<source>").body or [ast.Pass()]
    if not isinstance(last, ast.Expr):
        raise SyntaxError("the source must end with an expression")
    names: dict[str, Any] = {"__name__": "source"}
    exec(compile(ast.Module(statements, []), "<source>", "exec"), names)
    return eval(compile(ast.Expression(last.value), "<source>", "eval"), names)
