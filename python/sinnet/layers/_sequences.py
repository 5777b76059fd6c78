"""Layers that read whole sequences, or change how a batch of them is stored."""

from typing import Any

from .._lazy import registered
from ..initializers import Initializer
from ..model import Model
from ..types import Floats2d, Padded, Ragged
from ._build import build, register_thincs_form

KEY_TRANSFORM_REF = "key_transform"


@registered("layers", "expand_window.v1")
def expand_window(window_size: int = 1) -> Model[Any, Any]:
    """Put each row between its neighbours, with zeros beyond the ends. An array is one sequence."""
    return build("expand_window.v1", locals())


@registered("layers", "LSTM.v2")
def LSTM(
    nO: int | None = None,
    nI: int | None = None,
    *,
    bi: bool = False,
    depth: int = 1,
    dropout: float = 0.0,
    init_W: Initializer | None = None,
    init_b: Initializer | None = None,
) -> Model[Padded, Padded]:
    """A stack of LSTM layers. With `bi`, each direction gives half of `nO`, which must be even."""
    return build("LSTM.v2", locals())


register_thincs_form(LSTM, "LSTM.v1")


@registered("layers", "ParametricAttention.v1")
def ParametricAttention(nO: int | None = None) -> Model[Ragged, Ragged]:
    """Weigh each row by the softmax, over its sequence, of its dot product with a learnt query."""
    return build("ParametricAttention.v1", locals())


@registered("layers", "ParametricAttention.v2")
def ParametricAttention_v2(
    *, key_transform: Model[Floats2d, Floats2d] | None = None, nO: int | None = None
) -> Model[Ragged, Ragged]:
    """`ParametricAttention` that passes the rows through `key_transform` before comparing with the query."""
    return build("ParametricAttention.v2", locals())


@registered("layers", "reduce_sum.v1")
def reduce_sum() -> Model[Ragged, Floats2d]:
    """The sum of each sequence's rows."""
    return build("reduce_sum.v1")


@registered("layers", "reduce_mean.v1")
def reduce_mean() -> Model[Ragged, Floats2d]:
    """The mean of each sequence's rows."""
    return build("reduce_mean.v1")


@registered("layers", "reduce_max.v1")
def reduce_max() -> Model[Ragged, Floats2d]:
    """The largest value in each column of each sequence."""
    return build("reduce_max.v1")


@registered("layers", "reduce_first.v1")
def reduce_first() -> Model[Ragged, Floats2d]:
    """The first row of each sequence."""
    return build("reduce_first.v1")


@registered("layers", "reduce_last.v1")
def reduce_last() -> Model[Ragged, Floats2d]:
    """The last row of each sequence."""
    return build("reduce_last.v1")


@registered("layers", "list2array.v1")
def list2array() -> Model[list[Any], Any]:
    """Join the rows of a list of arrays."""
    return build("list2array.v1")


@registered("layers", "list2ragged.v1")
def list2ragged() -> Model[list[Any], Ragged]:
    """Join a list of arrays, and keep their lengths."""
    return build("list2ragged.v1")


@registered("layers", "ragged2list.v1")
def ragged2list() -> Model[Ragged, list[Any]]:
    """Cut joined rows into a list of arrays."""
    return build("ragged2list.v1")


@registered("layers", "list2padded.v1")
def list2padded() -> Model[list[Any], Padded]:
    """Pad a list of arrays to one length."""
    return build("list2padded.v1")


@registered("layers", "padded2list.v1")
def padded2list() -> Model[Padded, list[Any]]:
    """Strip the padding, and restore the original order."""
    return build("padded2list.v1")
