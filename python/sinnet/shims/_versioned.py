"""Noticing that a wrapped model's weights have changed between a forward pass and its callback."""

import contextlib
import weakref
from collections.abc import Callable, Iterator

from .shim import Shim

# By the id of each wrapped model, an object that stands for the present values of its weights.
# Several shims may wrap one model.
_VERSIONS: dict[int, object] = {}


class VersionedShim(Shim):
    """Both frameworks read the live weights in a backward pass, so after a change it would be wrong."""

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
        """Call this after a forward pass. Its callback calls the result, which fails if that is too late."""
        version = self._version(is_train)

        def expect_unchanged() -> None:
            if self._version(is_train) != version:
                raise ValueError(
                    "the wrapped model's weights or statistics have changed since the forward pass: "
                    "call the callback before you update, load or swap them"
                )

        return expect_unchanged

    def _version(self, is_train: bool) -> object:
        """Something that changes whenever the gradient of an earlier pass in this mode would."""
        return self._weights_version

    def _note_new_weights(self) -> None:
        self._weights_version = object()

    @contextlib.contextmanager
    def _swapping_weights(self) -> Iterator[None]:
        """Around a block that has other weights, and puts the present ones back."""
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
