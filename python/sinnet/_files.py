"""Reading and writing whole files, by any kind of path."""

import pathlib
from typing import Any

from . import _native


def as_path(path: Any) -> Any:
    return path if hasattr(path, "open") else pathlib.Path(path)


def is_local(path: Any) -> bool:
    """Whether the engine can write to it. Other kinds of path may lead into an archive or a cloud."""
    return type(as_path(path)) in (pathlib.PosixPath, pathlib.WindowsPath)


def read_file(path: Any) -> bytes:
    with as_path(path).open("rb") as file:
        return bytes(file.read())


def write_file(path: Any, data: bytes) -> None:
    """A local file is replaced whole or not at all. Other kinds of path do their own writing."""
    path = as_path(path)
    if is_local(path):
        _native.replace_file(path, data)
    else:
        with path.open("wb") as file:
            file.write(data)
