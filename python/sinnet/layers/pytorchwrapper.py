"""PyTorch's modules as layers. `_wrapping` describes `convert_inputs` and `convert_outputs`."""

import os
from collections.abc import Callable
from typing import Any

from .._frameworks import import_torch, is_torch_array, torch2xp, xp2torch
from .._lazy import registered
from .._nested import copy_arrays
from ..model import Model
from ..shims import PyTorchGradScaler, PyTorchShim
from ..shims._export_archive import load_program
from ..shims._pytorch_export import PyTorchExportShim
from ..shims._pytorch_rnn import PaddedArguments
from ..types import ArgsKwargs, Padded
from ..util import convert_recursive
from ._adapters import with_padded
from ._combinators import noop
from ._wrapping import Conversion, Converter, as_arguments, forward, pair_gradients


def _wrap(
    shim: PyTorchShim, convert_inputs: Converter | None, convert_outputs: Converter | None
) -> Model[Any, Any]:
    attrs = {
        "convert_inputs": convert_inputs or convert_pytorch_default_inputs,
        "convert_outputs": convert_outputs or convert_pytorch_default_outputs,
    }
    return Model("pytorch", forward, attrs=attrs, shims=[shim], dims={"nI": None, "nO": None})


@registered("layers", "PyTorchWrapper.v1")
def PyTorchWrapper(
    pytorch_model: Any, convert_inputs: Converter | None = None, convert_outputs: Converter | None = None
) -> Model[Any, Any]:
    """Any `torch.nn.Module` as a layer. Its weights are updated and saved with the rest."""
    return PyTorchWrapper_v3(pytorch_model, convert_inputs, convert_outputs)


@registered("layers", "PyTorchWrapper.v2")
def PyTorchWrapper_v2(
    pytorch_model: Any,
    convert_inputs: Converter | None = None,
    convert_outputs: Converter | None = None,
    mixed_precision: bool = False,
    grad_scaler: PyTorchGradScaler | None = None,
    device: Any = None,
) -> Model[Any, Any]:
    """`PyTorchWrapper` with mixed precision, and a device of its own."""
    return PyTorchWrapper_v3(
        pytorch_model, convert_inputs, convert_outputs, mixed_precision, grad_scaler, device
    )


@registered("layers", "PyTorchWrapper.v3")
def PyTorchWrapper_v3(
    pytorch_model: Any,
    convert_inputs: Converter | None = None,
    convert_outputs: Converter | None = None,
    mixed_precision: bool = False,
    grad_scaler: PyTorchGradScaler | None = None,
    device: Any = None,
    serialize_model: Callable[[Any], bytes] | None = None,
    deserialize_model: Callable[[Any, bytes, Any], Any] | None = None,
) -> Model[Any, Any]:
    """`PyTorchWrapper_v2` with `serialize_model(module)` and `deserialize_model(module, bytes, device)`."""
    shim = PyTorchShim(
        pytorch_model,
        mixed_precision=mixed_precision,
        grad_scaler=grad_scaler,
        device=device,
        serialize_model=serialize_model,
        deserialize_model=deserialize_model,
    )
    return _wrap(shim, convert_inputs, convert_outputs)


@registered("layers", "sinnet.PyTorchExportWrapper.v1")
def PyTorchExportWrapper(
    path: Any,
    convert_inputs: Converter | None = None,
    convert_outputs: Converter | None = None,
) -> Model[Any, Any]:
    """A file from `torch.export.save` as a layer. A saved model holds its weights, not its graph.

    A file that could run code is refused. If you trust one, pass `torch.export.load(path)` for `path`.
    """
    program = load_program(path) if isinstance(path, str | os.PathLike) else path
    if not isinstance(program, import_torch().export.ExportedProgram):
        raise TypeError(f"expected a path or an ExportedProgram, got a {type(path).__name__}")
    return _wrap(PyTorchExportShim(program), convert_inputs, convert_outputs)


@registered("layers", "PyTorchRNNWrapper.v1")
def PyTorchRNNWrapper(
    pytorch_model: Any, convert_inputs: Converter | None = None, convert_outputs: Converter | None = None
) -> Model[Padded, Padded]:
    """A module like `torch.nn.LSTM` as a layer. Each sequence gets the output that it would alone."""
    return PyTorchWrapper(
        pytorch_model, convert_inputs or convert_rnn_inputs, convert_outputs or convert_rnn_outputs
    )


def PyTorchLSTM(
    nO: int, nI: int, *, bi: bool = False, depth: int = 1, dropout: float = 0.0
) -> Model[Any, Any]:
    """`torch.nn.LSTM` for any batch of sequences. With `bi`, each direction gives half of `nO`."""
    if bi and nO % 2 == 1:
        raise ValueError(f"expected an even nO, of which each direction gives half, got {nO}")
    return _PyTorchLSTM_v1(nO, nI, bi=bi, depth=depth, dropout=dropout)


@registered("layers", "PyTorchLSTM.v1")
def _PyTorchLSTM_v1(
    nO: int, nI: int, *, bi: bool = False, depth: int = 1, dropout: float = 0.0
) -> Model[Any, Any]:
    """As in Thinc, an odd `nO` with `bi` is rounded down."""
    if depth == 0:
        return noop()
    width_per_direction = nO // 2 if bi else nO
    module = import_torch().nn.LSTM(nI, width_per_direction, depth, bidirectional=bi, dropout=dropout)
    layer = PyTorchRNNWrapper(module)
    layer.set_dim("nO", nO)
    layer.set_dim("nI", nI)
    return with_padded(layer)


def _to_array(model: Any, tensor: Any) -> Any:
    """Half precision becomes float32."""
    is_half = tensor.is_floating_point() and tensor.itemsize < 4
    return torch2xp(tensor.float() if is_half else tensor, ops=model.ops)


def convert_pytorch_default_inputs(model: Any, X: Any, is_train: bool) -> Conversion:
    """The default `convert_inputs`: each array becomes a tensor on the module's device."""
    device = model.shims[0].device
    return as_arguments(
        X,
        to_foreign=lambda array: xp2torch(array, requires_grad=is_train, device=device),
        is_foreign=is_torch_array,
        from_foreign=lambda tensor: torch2xp(tensor, ops=model.ops),
    )


def convert_pytorch_default_outputs(model: Any, X_Ytorch: tuple[Any, Any], is_train: bool) -> Conversion:
    """The default `convert_outputs`: each tensor becomes an array on the model's device."""
    _, outputs = X_Ytorch

    def convert_gradients(dY: Any) -> ArgsKwargs:
        tensors = []
        gradients = []
        for output, gradient in pair_gradients(outputs, dY, is_torch_array):
            if output.requires_grad:
                tensors.append(output)
                gradients.append(xp2torch(gradient, device=output.device))
        return ArgsKwargs((tensors,), {"grad_tensors": gradients})

    Y = convert_recursive(is_torch_array, lambda tensor: _to_array(model, tensor), outputs)
    return Y, convert_gradients


def convert_rnn_inputs(model: Any, Xp: Padded, is_train: bool) -> Conversion:
    """The default `convert_inputs` of `PyTorchRNNWrapper`: the padded data, and no initial state."""
    if not hasattr(Xp, "size_at_t"):
        raise TypeError(f"expected a Padded, got a {type(Xp).__name__}: put this layer into `with_padded`")
    inputs, convert_gradients = convert_pytorch_default_inputs(model, (Xp.data, None), is_train)
    # The default conversion of the outputs drops the final state, but a user's own may read it.
    needs_state = model.attrs.get("convert_outputs") is not convert_rnn_outputs
    arguments = PaddedArguments(inputs.args, inputs.kwargs, Xp.lengths.tolist(), needs_state)

    def convert_to_padded(gradients: ArgsKwargs) -> Padded:
        d_data = convert_gradients(gradients)[0]
        return _laid_out_like(Xp, d_data)

    return arguments, convert_to_padded


def convert_rnn_outputs(model: Any, inputs_outputs: tuple[Padded, Any], is_train: bool) -> Conversion:
    """The default `convert_outputs` of `PyTorchRNNWrapper`: each step's output, without the final state."""
    Xp, (outputs, _) = inputs_outputs
    Y, convert_gradients = convert_pytorch_default_outputs(model, (Xp, outputs), is_train)
    if Y.shape[:2] != Xp.data.shape[:2]:
        raise ValueError(f"expected an output of {Xp.data.shape[:2]} steps and sequences, got {Y.shape}")
    return _laid_out_like(Xp, Y), lambda dYp: convert_gradients(dYp.data)


def _laid_out_like(Xp: Padded, data: Any) -> Padded:
    size_at_t, lengths, indices = copy_arrays([Xp.size_at_t, Xp.lengths, Xp.indices])
    return Padded(data, size_at_t, lengths, indices)
