"""Opening the two files from MXNet's `HybridBlock.export` without running code that they name."""

import json
import os
from typing import Any

from .._files import read_file
from .._frameworks import import_mxnet

# MXNet is finished, so these are all of its operators that call Python or an address, or that open a file.
# Each also goes by longer names, such as `_npi_Custom` and `_backward__Native`.
_UNSAFE_OPERATORS = ("Custom", "_Native", "_NDArray", "cvimread", "CachedOp", "FusedOp")


def load_block(
    symbol_file: str | os.PathLike[str], param_file: str | os.PathLike[str], input_names: list[str]
) -> Any:
    """A `SymbolBlock` whose weights have the `lr_mult` and `wd_mult` that they were exported with."""
    mxnet = import_mxnet()

    def check_operator(entry: dict[str, Any]) -> dict[str, Any]:
        name = str(entry.get("op", ""))
        if any(unsafe in name for unsafe in _UNSAFE_OPERATORS):
            raise ValueError(
                f"its operator {name!r} can run code. If you trust the file, "
                "pass `gluon.SymbolBlock.imports(...)` to MXNetWrapper"
            )
        return entry

    try:
        graph = json.loads(read_file(symbol_file), object_hook=check_operator)
        # MXNet reads what was checked, since its own parser may understand the file differently.
        symbol = mxnet.symbol.load_json(json.dumps(graph, ensure_ascii=False))
        inputs = [mxnet.symbol.var(name) for name in input_names]
        if mxnet.util.is_np_array():
            symbol = symbol.as_np_ndarray()
            inputs = [variable.as_np_ndarray() for variable in inputs]
        block = mxnet.gluon.SymbolBlock(symbol, inputs)
        block.collect_params().load(os.fspath(param_file), cast_dtype=True, dtype_source="saved")
        attributes = symbol.attr_dict()
        for name, weights in block.collect_params().items():
            weights.lr_mult = float(attributes.get(name, {}).get("__lr_mult__", 1))
            weights.wd_mult = float(attributes.get(name, {}).get("__wd_mult__", 1))
    except (AssertionError, OSError, ValueError, mxnet.MXNetError) as error:
        raise ValueError(
            f"cannot load {symbol_file} and {param_file} with the inputs {input_names}: {error}"
        ) from None
    return block
