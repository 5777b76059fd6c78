"""Losses, with Thinc's conventions.

Cross-entropy takes probabilities, and gives the gradient at the softmax's logits. Apart from the
cosine, the reported loss is the sum of the gradient's squares.
"""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy

from . import _native
from ._arrays import as_array, as_floats, as_integers, module_of, on_device_of
from ._lazy import registered

GuessT = TypeVar("GuessT")
TruthT = TypeVar("TruthT")
GradT = TypeVar("GradT")
LossT = TypeVar("LossT")

# Stands for a missing label among names, whatever value the caller marks those with.
_MISSING = "\0missing"


def _divided(array: Any, count: int) -> Any:
    with on_device_of(array):
        return array / count


class Loss(Generic[GuessT, TruthT, GradT, LossT]):
    """The base of all losses. A subclass defines `get_grad` and `get_loss`."""

    def __init__(self, **kwargs: Any) -> None:
        pass

    def __call__(self, guesses: GuessT, truths: TruthT) -> tuple[GradT, LossT]:
        return self.get_grad(guesses, truths), self.get_loss(guesses, truths)

    def get_grad(self, guesses: GuessT, truths: TruthT) -> GradT:
        raise NotImplementedError

    def get_loss(self, guesses: GuessT, truths: TruthT) -> LossT:
        raise NotImplementedError


class _EngineLoss(Loss[Any, Any, Any, float]):
    """The engine computes the gradient and the loss together."""

    def _compute(self, guesses: Any, truths: Any) -> tuple[Any, float]:
        raise NotImplementedError

    def __call__(self, guesses: Any, truths: Any) -> tuple[Any, float]:
        cls = type(self)
        # A subclass's own methods must not be skipped.
        if cls.get_grad is not _EngineLoss.get_grad or cls.get_loss is not _EngineLoss.get_loss:
            return super().__call__(guesses, truths)
        gradient, loss = self._compute(guesses, truths)
        return gradient, numpy.float64(loss)

    def get_grad(self, guesses: Any, truths: Any) -> Any:
        return self._compute(guesses, truths)[0]

    def get_loss(self, guesses: Any, truths: Any) -> float:
        return numpy.float64(self._compute(guesses, truths)[1])


class CategoricalCrossentropy(_EngineLoss):
    """For guesses `(rows, classes)`. Truths are class numbers, `names`, or probabilities.

    A row labelled `missing_value` gets no gradient. A name behind `neg_prefix` means any other class.
    """

    def __init__(
        self,
        *,
        normalize: bool = True,
        names: Sequence[str] | None = None,
        missing_value: str | int | None = None,
        neg_prefix: str | None = None,
        label_smoothing: float = 0.0,
    ) -> None:
        self.normalize = normalize
        self.names = names
        self.missing_value = missing_value
        self.neg_prefix = neg_prefix
        self.label_smoothing = label_smoothing

    def _compute(self, guesses: Any, truths: Any) -> tuple[Any, float]:
        if guesses.ndim == 2:
            return self._run(guesses, [truths], self.normalize)
        # Leading axes count as rows, but only the first as the size of the batch.
        truths = as_array(truths)
        width = guesses.shape[-1] if guesses.ndim > 1 else 1
        if truths.shape not in (guesses.shape, guesses.shape[:-1]):
            raise ValueError(f"expected truths for guesses of shape {guesses.shape}, got {truths.shape}")
        with on_device_of(guesses):
            are_probabilities = truths.shape == guesses.shape
            rows = truths.reshape((-1, width) if are_probabilities else -1)
            gradient, loss = self._run(guesses.reshape((-1, width)), [rows], normalize=False)
        count = max(len(guesses), 1) if self.normalize else 1
        return _divided(gradient.reshape(guesses.shape), count), loss / count**2

    def _run(self, guesses: Any, truths: Sequence[Any], normalize: bool) -> tuple[Any, float]:
        labels = [self._labels(each) for each in truths]
        has_names = any(isinstance(each, list) for each in labels)
        options = {
            "normalize": bool(normalize),
            "names": None if self.names is None else list(self.names),
            "missing_value": _MISSING if has_names else self.missing_value,
            "neg_prefix": self.neg_prefix,
            "label_smoothing": self.label_smoothing,
        }
        return _native.cross_entropy(options, guesses, labels)

    def _labels(self, truths: Any) -> Any:
        """An array of numbers, or a list of names."""
        if module_of(truths) is None or truths.dtype.kind in "UO":
            truths = list(truths)
            if any(label is None or isinstance(label, str) for label in truths):
                return [_MISSING if label == self.missing_value else label for label in truths]
        truths = as_integers(truths)
        return truths if truths.dtype.kind in "iu" else as_floats(truths)[0]


class SequenceCategoricalCrossentropy(_EngineLoss):
    """`CategoricalCrossentropy` for a list of arrays. It normalizes by their number, not by their rows."""

    def __init__(
        self,
        *,
        normalize: bool = True,
        names: Sequence[str] | None = None,
        missing_value: str | int | None = None,
        neg_prefix: str | None = None,
        label_smoothing: float = 0.0,
    ) -> None:
        self.normalize = normalize
        self.cc = CategoricalCrossentropy(
            normalize=False,
            names=names,
            missing_value=missing_value,
            neg_prefix=neg_prefix,
            label_smoothing=label_smoothing,
        )

    def _compute(self, guesses: Any, truths: Any) -> tuple[Any, float]:
        if len(guesses) != len(truths):
            raise ValueError(f"expected labels for {len(guesses)} sequences, got {len(truths)}")
        layouts = {(each.shape[1:], each.dtype) for each in guesses}
        if len(layouts) == 1 and guesses[0].ndim == 2:
            return self.cc._run(list(guesses), truths, self.normalize)
        # The engine takes only matrices of one width and type together, so these go one by one.
        results = [self.cc(*pair) for pair in zip(guesses, truths, strict=True)]
        count = max(len(guesses), 1) if self.normalize else 1
        gradients = [_divided(gradient, count) for gradient, _ in results]
        total = sum(loss for _, loss in results)
        return gradients, total / count**2


class L2Distance(_EngineLoss):
    """Half the squared distance. The gradient is `(guess - truth) / rows`."""

    def __init__(self, *, normalize: bool = True) -> None:
        self.normalize = normalize

    def _compute(self, guesses: Any, truths: Any) -> tuple[Any, float]:
        options = {"normalize": self.normalize}
        return _native.l2_distance(options, as_floats(guesses)[0], as_integers(truths))


class CosineDistance(_EngineLoss):
    """One minus the cosine of each pair of rows. `ignore_zeros` leaves out truths of all zeros."""

    def __init__(self, *, normalize: bool = True, ignore_zeros: bool = False) -> None:
        self.normalize = normalize
        self.ignore_zeros = ignore_zeros

    def _compute(self, guesses: Any, truths: Any) -> tuple[Any, float]:
        options = {"normalize": self.normalize, "ignore_zeros": self.ignore_zeros}
        return _native.cosine_distance(options, as_floats(guesses)[0], as_integers(truths))

    def get_similarity(self, guesses: Any, truths: Any) -> Any:
        """The cosine of each pair of rows, as `(rows, 1)`."""
        return _native.cosine_similarity(as_floats(guesses)[0], as_integers(truths))


@registered("losses", "CategoricalCrossentropy.v1")
def configure_CategoricalCrossentropy_v1(
    *, normalize: bool = True, names: Sequence[str] | None = None, missing_value: str | int | None = None
) -> CategoricalCrossentropy:
    return CategoricalCrossentropy(**locals())


@registered("losses", "CategoricalCrossentropy.v2")
def configure_CategoricalCrossentropy_v2(
    *,
    normalize: bool = True,
    names: Sequence[str] | None = None,
    missing_value: str | int | None = None,
    neg_prefix: str | None = None,
) -> CategoricalCrossentropy:
    return CategoricalCrossentropy(**locals())


@registered("losses", "CategoricalCrossentropy.v3")
def configure_CategoricalCrossentropy_v3(
    *,
    normalize: bool = True,
    names: Sequence[str] | None = None,
    missing_value: str | int | None = None,
    neg_prefix: str | None = None,
    label_smoothing: float = 0.0,
) -> CategoricalCrossentropy:
    return CategoricalCrossentropy(**locals())


@registered("losses", "SequenceCategoricalCrossentropy.v1")
def configure_SequenceCategoricalCrossentropy_v1(
    *, normalize: bool = True, names: Sequence[str] | None = None
) -> SequenceCategoricalCrossentropy:
    return SequenceCategoricalCrossentropy(**locals())


@registered("losses", "SequenceCategoricalCrossentropy.v2")
def configure_SequenceCategoricalCrossentropy_v2(
    *, normalize: bool = True, names: Sequence[str] | None = None, neg_prefix: str | None = None
) -> SequenceCategoricalCrossentropy:
    return SequenceCategoricalCrossentropy(**locals())


@registered("losses", "SequenceCategoricalCrossentropy.v3")
def configure_SequenceCategoricalCrossentropy_v3(
    *,
    normalize: bool = True,
    names: Sequence[str] | None = None,
    missing_value: str | int | None = None,
    neg_prefix: str | None = None,
    label_smoothing: float = 0.0,
) -> SequenceCategoricalCrossentropy:
    return SequenceCategoricalCrossentropy(**locals())


@registered("losses", "L2Distance.v1")
def configure_L2Distance(*, normalize: bool = True) -> L2Distance:
    return L2Distance(**locals())


@registered("losses", "CosineDistance.v1")
def configure_CosineDistance(*, normalize: bool = True, ignore_zeros: bool = False) -> CosineDistance:
    return CosineDistance(**locals())
