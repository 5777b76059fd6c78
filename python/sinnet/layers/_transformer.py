"""The layers of a transformer encoder such as BERT. They take a `Ragged` batch, so nothing is padded."""

from .._lazy import registered
from ..model import Model
from ..types import Ragged
from ._build import build


@registered("layers", "sinnet.MultiHeadAttention.v1")
def MultiHeadAttention(
    nO: int, nH: int, *, dropout: float = 0.0, position_buckets: int | None = None
) -> Model[Ragged, Ragged]:
    """Let each row attend to all rows of its sequence, with `nH` heads: `(rows, nO)` to `(rows, nO)`."""
    return build("sinnet.MultiHeadAttention.v1", locals())


@registered("layers", "sinnet.TransformerEmbed.v1")
def TransformerEmbed(
    nO: int,
    nV: int,
    position_count: int,
    *,
    type_count: int = 2,
    epsilon: float = 1e-12,
    dropout: float = 0.0,
) -> Model[Ragged, Ragged]:
    """Embed each row's id, position and type, and normalize their sum: `(rows, 3)` to `(rows, nO)`."""
    return build("sinnet.TransformerEmbed.v1", locals())


@registered("layers", "sinnet.TransformerEncoder.v1")
def TransformerEncoder(
    nO: int,
    depth: int,
    nH: int,
    *,
    hidden_width: int | None = None,
    activation: str = "gelu",
    epsilon: float = 1e-12,
    dropout: float = 0.0,
    attention_dropout: float = 0.0,
    position_buckets: int | None = None,
) -> Model[Ragged, Ragged]:
    """A stack of `depth` blocks of attention and two dense layers: `(rows, nO)` to `(rows, nO)`."""
    return build("sinnet.TransformerEncoder.v1", locals())
