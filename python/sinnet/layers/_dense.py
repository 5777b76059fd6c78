"""Layers from `(rows, nI)` to `(rows, nO)` with params `W` and `b`, where `y` is `X @ W.T + b`.

`initialize` infers a width that is `None`. `normalize` adds `LayerNorm`, and `dropout` adds `Dropout`.
"""

from collections.abc import Sequence

from .._lazy import registered
from ..initializers import Initializer
from ..model import Model
from ..types import Floats2d
from ._build import build, register_thincs_form


@registered("layers", "Linear.v1")
def Linear(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Initializer | None = None,
    init_b: Initializer | None = None,
) -> Model[Floats2d, Floats2d]:
    """`y` itself."""
    return build("Linear.v1", locals())


@registered("layers", "Relu.v1")
def Relu(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Initializer | None = None,
    init_b: Initializer | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[Floats2d, Floats2d]:
    """`max(y, 0)`."""
    return build("Relu.v1", locals())


@registered("layers", "Mish.v1")
def Mish(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Initializer | None = None,
    init_b: Initializer | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[Floats2d, Floats2d]:
    """`y * tanh(log(1 + exp(y)))`."""
    return build("Mish.v1", locals())


@registered("layers", "Gelu.v1")
def Gelu(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Initializer | None = None,
    init_b: Initializer | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[Floats2d, Floats2d]:
    """`y / 2 * (1 + erf(y / sqrt(2)))`."""
    return build("Gelu.v1", locals())


@registered("layers", "Swish.v1")
def Swish(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Initializer | None = None,
    init_b: Initializer | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[Floats2d, Floats2d]:
    """`y * sigmoid(y)`."""
    return build("Swish.v1", locals())


@registered("layers", "Dish.v1")
def Dish(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Initializer | None = None,
    init_b: Initializer | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[Floats2d, Floats2d]:
    """`y / 2 * (1 + y / sqrt(1 + y²))`."""
    return build("Dish.v1", locals())


@registered("layers", "HardSwish.v1")
def HardSwish(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Initializer | None = None,
    init_b: Initializer | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[Floats2d, Floats2d]:
    """`y * clip(0.2 y + 0.5, 0, 1)`."""
    return build("HardSwish.v1", locals())


@registered("layers", "HardSwishMobilenet.v1")
def HardSwishMobilenet(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Initializer | None = None,
    init_b: Initializer | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[Floats2d, Floats2d]:
    """`y * clip(y / 6 + 0.5, 0, 1)`."""
    return build("HardSwishMobilenet.v1", locals())


@registered("layers", "HardSigmoid.v1")
def HardSigmoid(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Initializer | None = None,
    init_b: Initializer | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[Floats2d, Floats2d]:
    """`clip(0.2 y + 0.5, 0, 1)`."""
    return build("HardSigmoid.v1", locals())


@registered("layers", "HardTanh.v1")
def HardTanh(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Initializer | None = None,
    init_b: Initializer | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[Floats2d, Floats2d]:
    """`clip(y, -1, 1)`."""
    return build("HardTanh.v1", locals())


@registered("layers", "ReluK.v1")
def ReluK(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Initializer | None = None,
    init_b: Initializer | None = None,
    dropout: float | None = None,
    normalize: bool = False,
    k: float = 6.0,
) -> Model[Floats2d, Floats2d]:
    """`clip(y, 0, k)`."""
    return build("ReluK.v1", locals())


@registered("layers", "ClippedLinear.v1")
def ClippedLinear(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Initializer | None = None,
    init_b: Initializer | None = None,
    dropout: float | None = None,
    normalize: bool = False,
    slope: float = 1.0,
    offset: float = 0.0,
    min_val: float = 0.0,
    max_val: float = 1.0,
) -> Model[Floats2d, Floats2d]:
    """`clip(slope * y + offset, min_val, max_val)`."""
    return build("ClippedLinear.v1", locals())


@registered("layers", "Maxout.v1")
def Maxout(
    nO: int | None = None,
    nI: int | None = None,
    nP: int | None = 3,
    *,
    init_W: Initializer | None = None,
    init_b: Initializer | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[Floats2d, Floats2d]:
    """The largest of `nP` pieces for each output. `W` is `(nO, nP, nI)`."""
    return build("Maxout.v1", locals())


@registered("layers", "Sigmoid.v1")
def Sigmoid(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Initializer | None = None,
    init_b: Initializer | None = None,
) -> Model[Floats2d, Floats2d]:
    """`sigmoid(y)`."""
    return build("Sigmoid.v1", locals())


@registered("layers", "Softmax.v1")
def Softmax(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Initializer | None = None,
    init_b: Initializer | None = None,
) -> Model[Floats2d, Floats2d]:
    """`softmax(y)`. Its callback takes the gradient at `y`, which is what cross-entropy gives."""
    return build("Softmax.v1", locals())


@registered("layers", "Softmax.v2")
def Softmax_v2(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Initializer | None = None,
    init_b: Initializer | None = None,
    normalize_outputs: bool = True,
    temperature: float = 1.0,
) -> Model[Floats2d, Floats2d]:
    """`Softmax` of `y / temperature`. Without `normalize_outputs` it gives `y` outside training."""
    return build("Softmax.v2", locals())


@registered("layers", "MultiSoftmax.v2")
def MultiSoftmax(nOs: Sequence[int], nI: int | None = None) -> Model[Floats2d, Floats2d]:
    """The softmax of each group of `nOs` columns of `y`. Its callback takes the gradient at `y`."""
    return build("MultiSoftmax.v2", locals())


register_thincs_form(MultiSoftmax, "MultiSoftmax.v1")
