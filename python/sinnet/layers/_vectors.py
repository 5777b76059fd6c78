"""Other layers that compute on vectors."""

from typing import Any

from .._lazy import registered
from ..model import Model
from ..types import Floats1d, Floats2d
from ._build import build


@registered("layers", "LayerNorm.v1")
def LayerNorm(nI: int | None = None) -> Model[Floats2d, Floats2d]:
    """Normalize each row, then apply the gain `G` and the bias `b`."""
    return build("LayerNorm.v1", locals())


@registered("layers", "sinnet.LayerNorm.v1")
def LayerNormWithEpsilon(nI: int | None = None, *, epsilon: float = 1e-5) -> Model[Floats2d, Floats2d]:
    """`LayerNorm` that adds `epsilon` to the variance, in place of 1e-8."""
    return build("sinnet.LayerNorm.v1", locals())


@registered("layers", "Dropout.v1")
def Dropout(rate: float = 0.0) -> Model[Any, Any]:
    """In training, zero each value at this rate and scale up the rest."""
    return build("Dropout.v1", locals())


@registered("layers", "Logistic.v1")
def Logistic() -> Model[Floats2d, Floats2d]:
    """The sigmoid of each value."""
    return build("Logistic.v1")


@registered("layers", "sigmoid_activation.v1")
def sigmoid_activation() -> Model[Any, Any]:
    """The sigmoid of each value."""
    return build("sigmoid_activation.v1")


@registered("layers", "softmax_activation.v1")
def softmax_activation() -> Model[Floats2d, Floats2d]:
    """The softmax of each row. Its callback takes the gradient of the probabilities."""
    return build("softmax_activation.v1")


@registered("layers", "sinnet.Probabilities.v1")
def Probabilities(exclusive: bool = True) -> Model[Floats2d, Floats2d]:
    """A softmax of each row, or a sigmoid of each value. Its callback takes the gradient at the logits."""
    return build("sinnet.Probabilities.v1", locals())


@registered("layers", "CauchySimilarity.v1")
def CauchySimilarity(nI: int | None = None) -> Model[tuple[Floats2d, Floats2d], Floats1d]:
    """`1 / (1 + Σ W (a - b)²)` for each pair of rows."""
    return build("CauchySimilarity.v1", locals())


def array_getitem(index: Any) -> Model[Any, Any]:
    """`X[index]`, for whole numbers, slices and lists."""
    return build("array-getitem", locals())


def floats_getitem(index: Any) -> Model[Any, Any]:
    """`array_getitem` under another name."""
    return build("floats-getitem", locals())


def ints_getitem(index: Any) -> Model[Any, Any]:
    """`array_getitem` under another name."""
    return build("ints-getitem", locals())
