from typing import Any

from .._lazy import registered
from .ops import Ops


@registered("ops", "MPSOps")
class MPSOps(Ops):
    """Thinc's backend for Apple's GPUs. It can be imported, but not used."""

    name = "mps"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("MPSOps is unsupported: on a Mac, Sinnet runs on the CPU with NumpyOps")
