"""Composable neural networks on a Rust engine, with Thinc's interface.

`train` and `load` give a model that answers for texts and rows, and `load` also opens spaCy's pipelines
and Hugging Face's encoders. To build a model from layers, start from `sinnet.api`.
"""

from . import _working_folder  # noqa: F401  (it must come before all other imports)

# isort: split

from . import _native
from ._lazy import lazy_names

# `typing` is slow to import, and type checkers go by this name alone.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._from_thinc import from_thinc
    from ._load import load
    from ._pipeline import Doc, Pipeline, Span, Token
    from ._predictor import Predictor
    from ._pretrained import Entity, Pretrained, TruncationWarning
    from ._training import train
    from .config import registry
    from .tasks import Task

__version__: str = _native.__version__
__getattr__ = lazy_names(
    __name__,
    {
        "Doc": "sinnet._pipeline",
        "Entity": "sinnet._pretrained",
        "Pipeline": "sinnet._pipeline",
        "Predictor": "sinnet._predictor",
        "Pretrained": "sinnet._pretrained",
        "Span": "sinnet._pipeline",
        "Task": "sinnet.tasks",
        "Token": "sinnet._pipeline",
        "TruncationWarning": "sinnet._pretrained",
        "from_thinc": "sinnet._from_thinc",
        "load": "sinnet._load",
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
    "Doc",
    "Entity",
    "Pipeline",
    "Predictor",
    "Pretrained",
    "Span",
    "Task",
    "Token",
    "TruncationWarning",
    "__version__",
    "from_thinc",
    "load",
    "num_threads",
    "registry",
    "set_num_threads",
    "train",
]
