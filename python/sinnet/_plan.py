"""Compiled plans."""

import json
from dataclasses import dataclass, field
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
    fold_tables: bool = True


@dataclass(frozen=True)
class QuantizedLayer:
    """A dense layer of a quantized plan."""

    path: str
    weight_count: int
    # "int8", "int16" or "float32".
    precision: str
    # Why its precision is no narrower. A layer in 8 bits needs no reason.
    reason: str | None


@dataclass(frozen=True)
class Quantization:
    """The precisions of a quantized plan, and its error on the sample. Print it for a summary."""

    # The smallest cosine between an output row and the full model's, and the smallest that was allowed.
    cosine: float
    min_cosine: float
    # The largest absolute difference from an output of the full model.
    largest_error: float
    # The number of output rows that were compared.
    rows: int
    layers: tuple[QuantizedLayer, ...]
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def quantization_of(native: "_native.Plan | _native.Pretrained") -> Quantization | None:
    text = native.quantization_json()
    if text is None:
        return None
    report = json.loads(text)
    layers = tuple(
        QuantizedLayer(layer["path"], layer["weight_count"], layer["precision"], layer["reason"])
        for layer in report["layers"]
    )
    return Quantization(
        cosine=report["cosine"],
        min_cosine=report["min_cosine"],
        largest_error=report["largest_error"],
        rows=report["rows"],
        layers=layers,
        _text=native.quantization_text(),
    )


class Plan(Generic[InT, OutT]):
    """What `Model.compile` returns. Threads may share it.

    Its results are the model's up to rounding, unless it is quantized.
    """

    def __init__(
        self,
        model: Any,
        *,
        quantize: InT | None = None,
        min_cosine: float | None = None,
        fuse: bool = True,
        skip_padding: bool = True,
        cache_rows: bool = True,
        cache_windows: bool = True,
        winograd: bool = True,
        fold_tables: bool = True,
        cache_bytes: int | None = None,
    ) -> None:
        if isinstance(quantize, bool):
            raise TypeError(f"quantize takes a sample of the model's input, or None, and not {quantize}")
        if quantize is None and min_cosine is not None:
            raise ValueError("min_cosine is the tolerance of a quantized plan: also pass quantize=X")

        # The plan takes this model over. It is kept here, since Python's layers need their `Model`.
        self._model = model
        self._passes = Passes(fuse, skip_padding, cache_rows, cache_windows, winograd, fold_tables)
        self._cache_bytes = cache_bytes
        if quantize is None:
            self._native = _native.Plan(model._node, self._passes, cache_bytes, None)
        else:
            self._native = _native.Plan.quantized(
                model._node, self._passes, cache_bytes, quantize, min_cosine
            )

    def __getstate__(self) -> tuple[Any, ...]:
        state = (self._model, (tuple(self._passes), self._cache_bytes))
        # A quantized plan adds its precisions and ranges, so that it needs no sample again.
        quantization = self._native.quantization_json()
        return state if quantization is None else (*state, quantization)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._model = state[0]
        passes, self._cache_bytes = state[1]
        self._passes = Passes(*passes)
        quantization = state[2] if len(state) > 2 else None
        self._native = _native.Plan(self._model._node, self._passes, self._cache_bytes, quantization)

    @property
    def quantization(self) -> Quantization | None:
        """The precision of each layer and the error on the sample, if the plan is quantized."""
        return quantization_of(self._native)

    def predict(self, X: InT) -> OutT:
        """The output for `X`. The first call with each kind of input packs the weights for it."""
        Y: OutT = self._native.predict(X)
        return Y

    def describe(self, X: InT) -> str:
        """Predict for `X`, and list the steps of every part that has run so far."""
        return self._native.describe(X)
