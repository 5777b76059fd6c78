"""Thinc has a module for each layer. Here each of those names leads to the module that holds the layer."""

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

# Each function by the name of its module, and some by names that Thinc has no module for.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    _IRREGULAR.get(name, name.lower()): function
    for module in (_adapters, _combinators, _dense, _hooks, _ids, _sequences, _vectors)
    for name, function in vars(module).items()
    if not name.startswith("_") and getattr(function, "__module__", None) == module.__name__
}

sys.modules.update(
    {f"{__package__}.{name}": sys.modules[function.__module__] for name, function in FUNCTIONS.items()}
)
