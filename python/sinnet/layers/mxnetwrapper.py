"""MXNet's blocks as layers. `_wrapping` describes `convert_inputs` and `convert_outputs`."""

import os
from collections.abc import Sequence
from typing import Any

from .._frameworks import is_mxnet_array, mxnet2xp, xp2mxnet
from .._lazy import registered
from ..model import Model
from ..shims import MXNetShim
from ..shims._mxnet_symbol import load_block
from ..types import ArgsKwargs
from ..util import convert_recursive
from ._wrapping import Conversion, Converter, as_arguments, forward, pair_gradients


@registered("layers", "MXNetWrapper.v1")
def MXNetWrapper(
    mxnet_model: Any,
    convert_inputs: Converter | None = None,
    convert_outputs: Converter | None = None,
    model_class: type[Model[Any, Any]] = Model,
    model_name: str = "mxnet",
) -> Model[Any, Any]:
    """Any Gluon block as a layer. Its weights are updated and saved with the rest."""
    attrs = {
        "convert_inputs": convert_inputs or convert_mxnet_default_inputs,
        "convert_outputs": convert_outputs or convert_mxnet_default_outputs,
    }
    return model_class(model_name, forward, attrs=attrs, shims=[MXNetShim(mxnet_model)])


@registered("layers", "sinnet.MXNetSymbolWrapper.v1")
def MXNetSymbolWrapper(
    symbol_file: str | os.PathLike[str],
    param_file: str | os.PathLike[str],
    input_names: Sequence[str] = ("data",),
    convert_inputs: Converter | None = None,
    convert_outputs: Converter | None = None,
) -> Model[Any, Any]:
    """The two files from `HybridBlock.export` as a layer that can be trained.

    Files that could run code are refused.
    """
    names = [input_names] if isinstance(input_names, str) else list(input_names)
    return MXNetWrapper(load_block(symbol_file, param_file, names), convert_inputs, convert_outputs)


def convert_mxnet_default_inputs(model: Any, X: Any, is_train: bool) -> Conversion:
    """The default `convert_inputs`: each array becomes an NDArray on the block's device."""
    ctx = model.shims[0].ctx
    return as_arguments(
        X,
        to_foreign=lambda array: xp2mxnet(array, requires_grad=is_train, ctx=ctx),
        is_foreign=is_mxnet_array,
        from_foreign=lambda array: mxnet2xp(array, ops=model.ops),
    )


def convert_mxnet_default_outputs(model: Any, X_Ymxnet: tuple[Any, Any], is_train: bool) -> Conversion:
    """The default `convert_outputs`: each NDArray becomes an array on the model's device."""
    _, outputs = X_Ymxnet

    def convert_gradients(dY: Any) -> ArgsKwargs:
        heads = []
        gradients = []
        for output, gradient in pair_gradients(outputs, dY, is_mxnet_array):
            if gradient.dtype.kind == "f":
                heads.append(output)
                gradients.append(xp2mxnet(gradient.astype(output.dtype, copy=False), ctx=output.context))
        return ArgsKwargs((heads,), {"head_grads": gradients})

    Y = convert_recursive(is_mxnet_array, lambda array: mxnet2xp(array, ops=model.ops), outputs)
    return Y, convert_gradients
