"""Names that Thinc has and Sinnet does not support. They can be imported, and say so when they are used."""

from collections.abc import Callable
from typing import Any, NoReturn


def _unsupported(name: str, advice: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{name} is unsupported: {advice}")

    refuse.__name__ = refuse.__qualname__ = name
    refuse.__doc__ = f"Unsupported: {advice}."
    return refuse


_TENSORFLOW = "Sinnet has no wrapper for TensorFlow"
_POOLS = "Sinnet keeps its own pool of GPU memory"

TensorFlowWrapper = _unsupported("TensorFlowWrapper", _TENSORFLOW)
TensorFlowShim = _unsupported("TensorFlowShim", _TENSORFLOW)
keras_subclass = _unsupported("keras_subclass", _TENSORFLOW)
keras_model_fns = _unsupported("keras_model_fns", _TENSORFLOW)
maybe_handshake_model = _unsupported("maybe_handshake_model", _TENSORFLOW)
enable_tensorflow = _unsupported("enable_tensorflow", _TENSORFLOW)
tensorflow2xp = _unsupported("tensorflow2xp", _TENSORFLOW)
xp2tensorflow = _unsupported("xp2tensorflow", _TENSORFLOW)
set_gpu_allocator = _unsupported("set_gpu_allocator", _POOLS)
use_pytorch_for_gpu_memory = _unsupported("use_pytorch_for_gpu_memory", _POOLS)
use_tensorflow_for_gpu_memory = _unsupported("use_tensorflow_for_gpu_memory", _POOLS)

_TORCHSCRIPT = "PyTorch has removed TorchScript; save with torch.export, and use PyTorchExportWrapper"

TorchScriptShim = _unsupported("TorchScriptShim", _TORCHSCRIPT)
TorchScriptWrapper_v1 = _unsupported("TorchScriptWrapper_v1", _TORCHSCRIPT)
pytorch_to_torchscript_wrapper = _unsupported("pytorch_to_torchscript_wrapper", _TORCHSCRIPT)
