"""Compiled plans."""

from typing import Any, Generic, NamedTuple, TypeVar

from . import _native

InT = TypeVar("InT")
OutT = TypeVar("OutT")


class Passes(NamedTuple):
    """Which optimizations a plan may use."""

    fuse: bool
    skip_padding: bool
    cache_rows: bool
    cache_windows: bool
    winograd: bool


class Plan(Generic[InT, OutT]):
    """What `Model.compile` returns. Its results are the model's up to rounding, and threads may share it."""

    def __init__(
        self,
        model: Any,
        *,
        fuse: bool = True,
        skip_padding: bool = True,
        cache_rows: bool = True,
        cache_windows: bool = True,
        winograd: bool = True,
        cache_bytes: int | None = None,
    ) -> None:
        self._compile(model, Passes(fuse, skip_padding, cache_rows, cache_windows, winograd), cache_bytes)

    def _compile(self, model: Any, passes: Passes, cache_bytes: int | None) -> None:
        # The plan takes this model over. It is kept here, since Python's layers need their `Model`.
        self._model = model
        self._passes = passes
        self._cache_bytes = cache_bytes
        self._native = _native.Plan(model._node, passes, cache_bytes)

    def __getstate__(self) -> tuple[Any, Any]:
        return self._model, (tuple(self._passes), self._cache_bytes)

    def __setstate__(self, state: tuple[Any, Any]) -> None:
        model, (passes, cache_bytes) = state
        self._compile(model, Passes(*passes), cache_bytes)

    def predict(self, X: InT) -> OutT:
        """The output for `X`. The first call with each kind of input packs the weights for it."""
        Y: OutT = self._native.predict(X)
        return Y

    def describe(self, X: InT) -> str:
        """Predict for `X`, and list the steps of every part that has run so far."""
        return self._native.describe(X)
