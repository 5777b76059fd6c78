"""Aliases for Thinc's modules, so that `from sinnet.layers.relu import Relu` works as it does in Thinc.

Thinc has a module for each layer. Each of those names leads to the module that holds the layer here.
"""

import sys
from collections.abc import Callable
from typing import Any

from . import _adapters, _combinators, _dense, _hooks, _ids, _sequences, _vectors

# Thinc's module, where it is not the function's name in lower case.
_IRREGULAR = {
    "ClippedLinear": "clipped_linear",
    "HardSwish": "hard_swish",
    "HardSwishMobilenet": "hard_swish_mobilenet",
}


def _functions_by_module_name() -> dict[str, Callable[..., Any]]:
    functions = {}
    for module in (_adapters, _combinators, _dense, _hooks, _ids, _sequences, _vectors):
        for name, function in vars(module).items():
            is_defined_there = getattr(function, "__module__", None) == module.__name__
            if is_defined_there and not name.startswith("_"):
                functions[_IRREGULAR.get(name, name.lower())] = function
    return functions


def _add_aliases() -> None:
    for name, function in FUNCTIONS.items():
        sys.modules[f"{__package__}.{name}"] = sys.modules[function.__module__]


# Each layer's function, by the name of its module in Thinc. A few have no module there.
FUNCTIONS = _functions_by_module_name()
_add_aliases()
