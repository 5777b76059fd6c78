"""What `sinnet.load` gives for a Hugging Face encoder.

The first vector should come quickly, so the modules for layers are imported only when they are needed.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy

from . import _native
from ._records import is_frame, is_missing, to_list

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._plan import Quantization
    from .model import Model
    from .types import Floats2d, Ragged

# Each item is a text, or two texts that the model reads together.
Texts = Iterable[str | Sequence[str]]

_Result = TypeVar("_Result")


class TruncationWarning(UserWarning):
    """Some texts were longer than a model's limit, and only their start was read."""


class Entity(NamedTuple):
    """Whole words with a label. They are `source[start:end]`, if `source` is the text that was given."""

    text: str
    label: str
    start: int
    end: int
    # The mean probability of its words' tags.
    score: float


def load_pretrained(name_or_folder: str, quantize: Texts | None) -> Pretrained:
    pretrained = Pretrained(_native.Pretrained(name_or_folder))
    return pretrained if quantize is None else pretrained.quantize(quantize)


class Pretrained:
    """A pretrained encoder with its pooling or its classifier, from `sinnet.load`. It runs on the CPU.

    It never changes, and threads may share it. It pickles with its weights.
    """

    def __init__(self, native: _native.Pretrained) -> None:
        self._native = native

    @property
    def kind(self) -> str:
        """One of "embedder", "classifier", "multi_label_classifier", "scorer" and "token_classifier"."""
        return self._native.kind

    @property
    def labels(self) -> list[Any]:
        """The labels, in the order of the columns of `predict_proba`. An embedder has none."""
        return self._native.labels

    @property
    def width(self) -> int:
        """The width of an embedder's vectors, or else the number of labels."""
        return self._native.width

    @property
    def max_length(self) -> int:
        """The most subwords that the model reads at once, with its special tokens."""
        return self._native.max_length

    def embed(self, inputs: Texts) -> NDArray[numpy.float32]:
        """A vector for each text: `(texts, width)`."""
        return self._warn_if_cut(*self._native.embed(self._to_texts(inputs)))

    def predict(self, inputs: Texts) -> list[Any]:
        """For each text or pair: a label, a multi-label classifier's list of them, or a scorer's number."""
        return self._warn_if_cut(*self._native.predict(self._to_texts(inputs)))

    def predict_proba(self, inputs: Texts) -> NDArray[numpy.float32]:
        """A row for each text or pair, with the probability of each of `labels`."""
        return self._warn_if_cut(*self._native.predict_proba(self._to_texts(inputs)))

    def scores(self, inputs: Texts) -> NDArray[numpy.float32]:
        """Like `predict_proba`, before the softmax or the sigmoid. transformers calls these the logits."""
        return self._warn_if_cut(*self._native.scores(self._to_texts(inputs)))

    def entities(self, inputs: Iterable[str]) -> list[list[Entity]]:
        """A token classifier's entities in each text, however long it is."""
        found = self._native.entities(self._to_texts(inputs, allows_pairs=False))
        return [[Entity(*fields) for fields in entities] for entities in found]

    def tokenize(self, inputs: Texts) -> list[list[int]]:
        """The ids that the model reads for each text or pair, with the special tokens."""
        return self._warn_if_cut(*self._native.tokenize(self._to_texts(inputs)))

    def quantize(self, sample: Texts, *, min_cosine: float | None = None) -> Pretrained:
        """The same model with layers that multiply integers, which is faster and less exact.

        `sample` is a hundred or so typical texts. Each of its outputs keeps a cosine of `min_cosine`,
        0.995 by default, with the full model's.
        """
        return Pretrained(self._native.quantize(self._to_texts(sample), min_cosine))

    @property
    def quantization(self) -> Quantization | None:
        """The precision of each layer and the error on the sample, if the model is quantized."""
        from ._plan import quantization_of

        return quantization_of(self._native)

    def to_model(self) -> Model[Ragged, Floats2d]:
        """A copy of all layers on the current device, to train or to export. It takes `to_input(texts)`.

        It gives what `embed` or `scores` would, and for a token classifier the scores of each subword.
        """
        from .backends import get_current_ops
        from .model import model_of

        model = model_of(self._native.model())
        model._to_ops(get_current_ops())
        return model

    def to_input(self, inputs: Texts) -> Ragged:
        """A sequence for each text or pair, with a row of id, position and type for each subword."""
        from .backends import get_current_ops
        from .types import Ragged

        ragged = self._warn_if_cut(*self._native.input(self._to_texts(inputs)))
        ops = get_current_ops()
        return Ragged(ops.asarray(ragged.data), ops.asarray(ragged.lengths))

    def with_model(self, model: Model[Any, Any]) -> Pretrained:
        """A new `Pretrained` with the present weights of `model`, which came from `to_model`."""
        from ._views import expect_layers

        expect_layers([model])
        return Pretrained(self._native.with_model(model._node))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a folder that Sinnet, transformers and sentence-transformers load, in full precision.

        The folder must be new or empty.
        """
        self._native.save(os.fsdecode(folder))

    def _to_texts(self, inputs: Any, allows_pairs: bool = True) -> list[str | tuple[str, str]]:
        if is_frame(inputs):
            raise TypeError("<inputs>: expected texts, got a pandas frame: pass one of its columns")
        # sentence-transformers would take this for one pair.
        is_two_texts = isinstance(inputs, tuple) and [type(item) for item in inputs] == [str, str]
        if is_two_texts and self.kind == "scorer":
            raise TypeError("<inputs>: expected a list of pairs, got one pair: pass [pair]")
        if isinstance(inputs, numpy.ndarray) and inputs.shape[1:] == (2,):
            inputs = inputs.tolist()

        texts: list[str | tuple[str, str]] = []
        for number, item in enumerate(to_list(inputs, "<inputs>"), 1):
            if allows_pairs and isinstance(item, tuple | list) and len(item) == 2:
                texts.append((_to_text(item[0], number), _to_text(item[1], number)))
            else:
                texts.append(_to_text(item, number))
        return texts

    def _warn_if_cut(self, result: _Result, cut_count: int) -> _Result:
        message = self._native.cut_warning(cut_count)
        if message is not None:
            warnings.warn(message, TruncationWarning, stacklevel=3)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_parts, self._native.to_parts()

    def __repr__(self) -> str:
        size = f"width {self.width}" if self.kind == "embedder" else f"labels {self.width}"
        return f"<Pretrained {self.kind!r}, {size}, max_length {self.max_length}>"


def _to_text(item: Any, number: int) -> str:
    """A missing value is an empty text, as it is for a `Predictor`."""
    if isinstance(item, str):
        return item
    if is_missing(item):
        return ""
    raise TypeError(f"<inputs>:{number}: expected a string, got {type(item).__name__}")


def _from_parts(files: dict[str, bytes], weights: list[bytes], quantization: str | None) -> Pretrained:
    """Pickles name this function, so it must stay here."""
    return Pretrained(_native.Pretrained.from_parts(files, weights, quantization))
