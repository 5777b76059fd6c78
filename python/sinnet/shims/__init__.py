"""Models of other frameworks, as state that a layer can hold."""

from .._unsupported import TensorFlowShim, TorchScriptShim, keras_model_fns, maybe_handshake_model
from .mxnet import MXNetShim
from .pytorch import PyTorchShim
from .pytorch_grad_scaler import PyTorchGradScaler
from .shim import Shim

__all__ = [
    "MXNetShim",
    "PyTorchGradScaler",
    "PyTorchShim",
    "Shim",
    "TensorFlowShim",
    "TorchScriptShim",
    "keras_model_fns",
    "maybe_handshake_model",
]
