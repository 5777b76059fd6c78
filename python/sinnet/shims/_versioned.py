"""Noticing that a wrapped model's weights have changed between a forward pass and its callback."""

import contextlib
import weakref
from collections.abc import Callable, Iterator

from .shim import Shim

# A version is a plain `object()`, which is replaced whenever the weights change. Versions are kept by
# the id of the wrapped model and not on the shim, because several shims may wrap one model.
_VERSIONS: dict[int, object] = {}


class VersionedShim(Shim):
    """A shim whose callbacks fail once its weights have changed.

    PyTorch and MXNet read the current weights in a backward pass, so the gradient would be wrong.
    """

    @property
    def _weights_version(self) -> object:
        return _VERSIONS.get(id(self._model))

    @_weights_version.setter
    def _weights_version(self, version: object) -> None:
        key = id(self._model)
        if key not in _VERSIONS:
            weakref.finalize(self._model, _VERSIONS.pop, key, None)
        _VERSIONS[key] = version

    def watch_weights(self, is_train: bool) -> Callable[[], None]:
        """Return a function that raises `ValueError` if the weights have changed since now."""
        version = self._version(is_train)

        def expect_unchanged() -> None:
            if self._version(is_train) != version:
                raise ValueError(
                    "the wrapped model's weights or statistics have changed since the forward pass: "
                    "call the callback before you update, load or swap them"
                )

        return expect_unchanged

    def _version(self, is_train: bool) -> object:
        """A value that stays equal for as long as the callbacks of passes in this mode stay valid."""
        return self._weights_version

    def _note_new_weights(self) -> None:
        self._weights_version = object()

    @contextlib.contextmanager
    def _swapping_weights(self) -> Iterator[None]:
        """Use this around code that swaps other weights in and out. Earlier callbacks work again after it."""
        before = self._weights_version
        self._note_new_weights()
        during = self._weights_version
        try:
            yield
        finally:
            if self._weights_version is during:
                self._weights_version = before
            else:
                # An update inside the block may have reached weights that were not swapped.
                self._note_new_weights()
