"""Opening the two files from MXNet's `HybridBlock.export` without running code that they name."""

import json
import os
from typing import Any

from .._files import read_file
from .._frameworks import import_mxnet

# The operators that call Python, jump to an address or open a file. MXNet is no longer developed, so the
# list stays complete. Each also occurs inside longer names, such as `_npi_Custom` and `_backward__Native`.
_UNSAFE_OPERATORS = ("Custom", "_Native", "_NDArray", "cvimread", "CachedOp", "FusedOp")


def load_block(
    symbol_file: str | os.PathLike[str], param_file: str | os.PathLike[str], input_names: list[str]
) -> Any:
    """A `SymbolBlock` whose weights have the `lr_mult` and `wd_mult` that they were exported with."""
    mxnet = import_mxnet()
    try:
        symbol = _load_checked_symbol(symbol_file)
        inputs = [mxnet.symbol.var(name) for name in input_names]
        if mxnet.util.is_np_array():
            symbol = symbol.as_np_ndarray()
            inputs = [variable.as_np_ndarray() for variable in inputs]
        block = mxnet.gluon.SymbolBlock(symbol, inputs)
        block.collect_params().load(os.fspath(param_file), cast_dtype=True, dtype_source="saved")
        _restore_multipliers(block, symbol)
    except (AssertionError, OSError, ValueError, mxnet.MXNetError) as error:
        raise ValueError(
            f"cannot load {symbol_file} and {param_file} with the inputs {input_names}: {error}"
        ) from None
    return block


def _load_checked_symbol(symbol_file: str | os.PathLike[str]) -> Any:
    graph = json.loads(read_file(symbol_file), object_hook=_check_operator)
    # MXNet gets the checked graph and not the file, since its own parser may understand that differently.
    return import_mxnet().symbol.load_json(json.dumps(graph, ensure_ascii=False))


def _check_operator(entry: dict[str, Any]) -> dict[str, Any]:
    """Called for every object in the graph's JSON, however deep it lies."""
    name = str(entry.get("op", ""))
    if any(unsafe in name for unsafe in _UNSAFE_OPERATORS):
        raise ValueError(
            f"its operator {name!r} can run code. If you trust the file, "
            "pass `gluon.SymbolBlock.imports(...)` to MXNetWrapper"
        )
    return entry


def _restore_multipliers(block: Any, symbol: Any) -> None:
    """An export keeps `lr_mult` and `wd_mult` in the symbol, where `SymbolBlock` ignores them."""
    attributes_by_name = symbol.attr_dict()
    for name, weights in block.collect_params().items():
        attributes = attributes_by_name.get(name, {})
        weights.lr_mult = float(attributes.get("__lr_mult__", 1))
        weights.wd_mult = float(attributes.get("__wd_mult__", 1))
