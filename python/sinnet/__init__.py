"""Composable neural networks on a Rust engine, with Thinc's interface.

`train` and `load` give a model that answers for texts and rows. To build one from layers, start from
`sinnet.api`.
"""

from . import _working_folder  # noqa: F401  (it must come before all other imports)

# isort: split

from typing import TYPE_CHECKING

from . import _native
from ._lazy import lazy_names

if TYPE_CHECKING:
    from ._from_thinc import from_thinc
    from ._predictor import Predictor, load
    from ._training import train
    from .config import registry
    from .tasks import Task

__version__: str = _native.__version__
__getattr__ = lazy_names(
    __name__,
    {
        "Predictor": "sinnet._predictor",
        "Task": "sinnet.tasks",
        "from_thinc": "sinnet._from_thinc",
        "load": "sinnet._predictor",
        "registry": "sinnet.config",
        "train": "sinnet._training",
    },
)


def set_num_threads(count: int) -> None:
    """Set the number of threads that each call computes on. Results do not depend on it."""
    _native.set_num_threads(count)


def num_threads() -> int:
    """What `set_num_threads` set, or else `SINNET_NUM_THREADS`, or else the number of cores."""
    return _native.num_threads()


__all__ = [
    "Predictor",
    "Task",
    "__version__",
    "from_thinc",
    "load",
    "num_threads",
    "registry",
    "set_num_threads",
    "train",
]
