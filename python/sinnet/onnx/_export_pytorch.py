"""Wrapped PyTorch modules as ONNX, through `torch.onnx`. Importing this imports PyTorch."""

import warnings
from typing import Any

import torch

from ..shims._modes import in_mode
from ..shims._pytorch_rnn import call_time_first, is_stock_rnn

OPSET = 18
# By the last of these names, the exporter knows to feed a padded batch's layout too.
_PADDED_INPUTS = ["sinnet_padded_data", "sinnet_padded_lengths", "sinnet_padded_columns"]


def export_module(module: Any, inputs: list[Any], input_names: list[str] | None = None) -> Any:
    """The module's prediction, for inputs of any size."""
    open_axes = tuple(dict.fromkeys(range(tensor.dim()), torch.export.Dim.AUTO) for tensor in inputs)
    whole = _Positional(module)
    with in_mode(whole, is_train=False), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            whole,
            tuple(inputs),
            input_names=input_names,
            dynamic_shapes=(open_axes,),
            opset_version=OPSET,
            verbose=False,
        )
    return program.model


def export_rnn(module: Any, data: Any) -> Any:
    """An RNN's outputs for a padded batch like `data`, of which none depends on the padding."""
    if not any(getattr(part, "bidirectional", False) for part in module.modules()):
        return export_module(_Forwards(module), [data])
    if not is_stock_rnn(module):
        raise ValueError(
            "a bidirectional RNN inside a module of your own would read the padding once it is exported: "
            "wrap the RNN by itself"
        )
    steps, batch = data.shape[:2]
    lengths = torch.full([batch], steps, device=data.device)
    columns = torch.arange(batch, device=data.device)
    return export_module(_BothWays(module), [data, lengths, columns], _PADDED_INPUTS)


class _Positional(torch.nn.Module):  # type: ignore[misc]
    """Gives every module one signature, which the description of the open axes must match."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module

    def forward(self, *inputs: Any) -> Any:
        return self.module(*inputs)


class _Forwards(torch.nn.Module):  # type: ignore[misc]
    """A one-way RNN. It reads the padding only after each sequence, so no real output depends on it."""

    def __init__(self, rnn: Any) -> None:
        super().__init__()
        self.rnn = rnn

    def forward(self, data: Any) -> Any:
        return call_time_first(self.rnn, data)[0]


class _BothWays(torch.nn.Module):  # type: ignore[misc]
    """A bidirectional RNN as one-way layers. The backward ones read each sequence reversed, padding last."""

    def __init__(self, rnn: Any) -> None:
        super().__init__()
        depths = range(rnn.num_layers)
        self.forwards = torch.nn.ModuleList(_one_direction(rnn, f"_l{depth}") for depth in depths)
        self.backwards = torch.nn.ModuleList(_one_direction(rnn, f"_l{depth}_reverse") for depth in depths)

    def forward(self, data: Any, lengths: Any, columns: Any) -> Any:
        """Sequence `i` has `lengths[i]` steps, in column `columns[i]` of `data`."""
        column_lengths = torch.zeros_like(lengths).scatter(0, columns, lengths)
        steps = torch.arange(data.shape[0], device=data.device)[:, None]
        mirrored_steps = torch.where(steps < column_lengths, column_lengths - 1 - steps, steps)

        def reverse(values: Any) -> Any:
            return values.gather(0, mirrored_steps[:, :, None].expand(-1, -1, values.shape[2]))

        for forwards, backwards in zip(self.forwards, self.backwards, strict=True):
            data = torch.cat([forwards(data)[0], reverse(backwards(reverse(data))[0])], dim=2)
        return data


def _one_direction(rnn: Any, suffix: str) -> Any:
    """An RNN of one layer, with those weights of `rnn` whose names end in `suffix`."""
    width = getattr(rnn, f"weight_ih{suffix}").shape[1]
    # On this device no initial weights are drawn, so exporting leaves the random generator alone.
    options = {"bias": rnn.bias, "device": "meta"}
    if isinstance(rnn, torch.nn.LSTM):
        layer = torch.nn.LSTM(width, rnn.hidden_size, proj_size=rnn.proj_size, **options)
    elif isinstance(rnn, torch.nn.GRU):
        layer = torch.nn.GRU(width, rnn.hidden_size, **options)
    else:
        layer = torch.nn.RNN(width, rnn.hidden_size, nonlinearity=rnn.nonlinearity, **options)
    for name in list(layer.state_dict()):
        weights = getattr(rnn, name.removesuffix("_l0") + suffix)
        setattr(layer, name, torch.nn.Parameter(weights.detach()))
    return layer
