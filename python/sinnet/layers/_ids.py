"""Layers that read ids or words. With a `column`, they read that column of a matrix of ids."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from .._lazy import registered
from ..initializers import Initializer
from ..model import Model, serialize_attr
from ..types import Floats2d, Ints2d
from ._build import build, register_thincs_form

# The default table of `remap_ids`. Each layer gets an empty table of its own in place of it.
_NO_ENTRIES: Mapping[Any, int] = {}


@registered("layers", "Embed.v1")
def Embed(
    nO: int | None = None,
    nV: int | None = None,
    *,
    column: int | None = None,
    initializer: Initializer | None = None,
    dropout: float | None = None,
) -> Model[Any, Floats2d]:
    """Look each id up in a table `E` of `nV` rows."""
    return build("Embed.v1", locals())


@registered("layers", "HashEmbed.v1")
def HashEmbed(
    nO: int,
    nV: int,
    *,
    seed: int | None = None,
    column: int | None = None,
    initializer: Initializer | None = None,
    dropout: float | None = None,
) -> Model[Any, Floats2d]:
    """Hash each id, of any range, to four rows of a table `E`, and sum them."""
    return build("HashEmbed.v1", locals())


@registered("layers", "sinnet.EmbedBag.v1")
def EmbedBag(nO: int | None = None, nV: int | None = None) -> Model[tuple[Any, Any, Any], Floats2d]:
    """Sum rows of a table `E`, each times its value. It takes ids, values, and the number in each example."""
    return build("sinnet.EmbedBag.v1", locals())


@registered("layers", "SparseLinear.v2")
def SparseLinear(nO: int | None = None, length: int = 2**18) -> Model[tuple[Any, Any, Any], Floats2d]:
    """A linear model over hashed keys. It takes keys, their values, and the number in each example."""
    return build("SparseLinear.v2", locals())


SparseLinear_v2 = SparseLinear
register_thincs_form(SparseLinear, "SparseLinear.v1")


@registered("layers", "strings2arrays.v1")
def strings2arrays() -> Model[Sequence[Sequence[str]], list[Ints2d]]:
    """Hash each word of each sentence."""
    return build("strings2arrays.v1")


@registered("layers", "remap_ids.v1")
def remap_ids(
    mapping_table: Mapping[Any, int] = _NO_ENTRIES, default: int = 0, dtype: str = "i"
) -> Model[Any, Ints2d]:
    """Look each item up in a mapping, which may change later: `(n)` to `(n, 1)`."""
    return _with_table(build("remap_ids.v1", {"default": default, "dtype": dtype}), mapping_table)


@registered("layers", "remap_ids.v2")
def remap_ids_v2(
    mapping_table: Mapping[Any, int] | None = None, default: int = 0, *, column: int | None = None
) -> Model[Any, Ints2d]:
    """`remap_ids` with a `column`, whose table may be set later, as the attr `mapping_table`."""
    return _with_table(build("remap_ids.v2", {"default": default, "column": column}), mapping_table)


@registered("layers", "premap_ids.v2")
def premap_ids(
    mapping_table: Mapping[int, int], default: int = 0, *, column: int | None = None
) -> Model[Any, Ints2d]:
    """`remap_ids_v2` for whole numbers, with a copy of the table."""
    layer = build("premap_ids.v2", {"mapping_table": {}, "default": default, "column": column})
    # A config's keys are text, and numpy's integers would be saved as maps.
    table = {_to_int(key): _to_int(value) for key, value in mapping_table.items()}
    return _with_table(layer, table)


@registered("layers", "premap_ids.v1")
def _premap_ids_v1(
    mapping_table: Mapping[int, int], default: int = 0, *, column: int | None = None
) -> Model[Any, Ints2d]:
    """Thinc's form, which keeps the table in its config and leaves it out of the model's file."""
    layer = premap_ids(mapping_table, default, column=column)
    return _with_table(layer, UnsavedTable(layer.attrs["mapping_table"]))


def _to_int(number: Any) -> int:
    return int(number) if isinstance(number, str) else operator.index(number)


def _with_table(layer: Model[Any, Any], table: Any) -> Model[Any, Any]:
    layer.attrs["mapping_table"] = {} if table is _NO_ENTRIES else table
    return layer


class UnsavedTable(dict[int, int]):
    """A table that is left out of a model's file, as is any attr whose serializer raises `TypeError`."""


@serialize_attr.register(UnsavedTable)
def _leave_out(*_: Any) -> bytes:
    raise TypeError("the table of premap_ids is not saved")
