"""Saving and loading a tree of layers."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from . import _native
from ._files import as_path, is_local, read_file, write_file

_Self = TypeVar("_Self", bound="Saving")


class Saving:
    """A file holds the state of a tree but not its structure, so it loads into one that is built alike.

    A load that fails changes nothing.
    """

    _node: _native.Node
    walk: Callable[..., Iterable[Any]]
    _changing: Callable[..., contextlib.AbstractContextManager[None]]

    def to_dict(self) -> dict[str, Any]:
        """A snapshot of the tree's state, laid out as Thinc's."""
        state = self._node.to_dict()
        state["shims"] = [[shim.to_bytes() for shim in node.shims] for node in self.walk()]
        return state

    def to_bytes(self) -> bytes:
        return _native.encode_model(self.to_dict())

    def to_disk(self, path: Any) -> None:
        # As in Thinc, a subclass's own `to_bytes` decides what the file holds.
        if is_local(path) and type(self).to_bytes is Saving.to_bytes:
            _native.save_model(self.to_dict(), as_path(path))
        else:
            write_file(path, self.to_bytes())

    def from_dict(self: _Self, msg: Mapping[str, Any]) -> _Self:
        with self._changing():
            self._node.load_dict(msg, lambda: self._load_shims(msg["shims"]))
        return self

    def _load_shims(self, states: Iterable[Iterable[bytes]]) -> None:
        """Load the shims of each layer. If one fails, those before it get their old state back."""
        with contextlib.ExitStack() as undo:
            for layer, layer_states in zip(self.walk(), states, strict=True):
                for shim, state in zip(layer.shims, layer_states, strict=True):
                    # A shim that has no state to save yet has none to lose.
                    with contextlib.suppress(Exception):
                        undo.callback(shim.from_bytes, shim.to_bytes())
                    shim.from_bytes(state)
            # All have loaded, so there is nothing to undo.
            undo.pop_all()

    def from_bytes(self: _Self, bytes_data: bytes) -> _Self:
        return self.from_dict(_native.decode_model(bytes_data))

    def from_disk(self: _Self, path: Any) -> _Self:
        return self.from_bytes(read_file(path))

    def can_from_dict(self, msg: Mapping[str, Any], *, strict: bool = True) -> bool:
        """Whether a saved state fits. With `strict`, names and the attrs that both have must agree too."""
        return self._node.can_load_dict(msg, strict)

    def can_from_bytes(self, bytes_data: bytes, *, strict: bool = True) -> bool:
        try:
            return self.can_from_dict(_native.decode_model(bytes_data), strict=strict)
        except ValueError:
            return False

    def can_from_disk(self, path: Any, *, strict: bool = True) -> bool:
        return as_path(path).is_file() and self.can_from_bytes(read_file(path), strict=strict)
