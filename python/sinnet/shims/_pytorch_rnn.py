"""Running a recurrent PyTorch module on a padded batch, so that no sequence sees padding or another one."""

import itertools
from dataclasses import dataclass
from typing import Any

from .._frameworks import import_torch, is_torch_array
from .._nested import map_nested
from ..types import ArgsKwargs


@dataclass
class PaddedArguments(ArgsKwargs):
    """The arguments `(data, None)` for a module like `torch.nn.LSTM`. `data` is `(steps, batch, width)`."""

    lengths: list[int]
    # Whether the module's second result, its final state, will be read.
    needs_state: bool


def is_stock_rnn(module: Any) -> bool:
    """Whether it computes what one of PyTorch's own RNNs does."""
    nn = import_torch().nn
    return getattr(type(module), "forward", None) in (nn.RNN.forward, nn.LSTM.forward, nn.GRU.forward)


def is_batch_first(module: Any) -> bool:
    """Whether the module wants `(batch, steps, width)`."""
    if hasattr(module, "batch_first"):
        return bool(module.batch_first)
    for name, part in module.named_modules():
        if getattr(part, "batch_first", False):
            raise ValueError(
                f"the module's part {name!r} has batch_first=True, so the order of its own axes is unclear: "
                "set module.batch_first to True if it takes (batch, steps, width), and else to False"
            )
    return False


def call_time_first(module: Any, data: Any) -> tuple[Any, Any]:
    """The module's output and final state, with steps as the first axis of both `data` and the output."""
    if not is_batch_first(module):
        output, state = module(data, None)
        return output, state
    output, state = module(data.transpose(0, 1), None)
    return output.transpose(0, 1), state


def run_padded(module: Any, inputs: PaddedArguments) -> tuple[Any, Any]:
    """The output, which is zero in the padding, and each sequence's state after its own last step."""
    torch = import_torch()
    data = inputs.args[0]
    steps = len(data)
    if steps > 0 and all(length == steps for length in inputs.lengths):
        return call_time_first(module, data)

    # `(steps, batch, 1)`, and false in the padding.
    is_real = torch.arange(steps)[:, None] < torch.tensor(inputs.lengths, dtype=torch.int64)
    is_real = is_real[:, :, None].to(data.device)
    data = torch.where(is_real, data, 0)
    # PyTorch refuses an empty sequence. It runs for one step of zeros, whose results are dropped.
    lengths = [max(length, 1) for length in inputs.lengths]
    if steps == 0:
        data = _pad_steps(data, 1)

    is_stock = is_stock_rnn(module)
    # A module that only reads forwards gets to the padding after the outputs that count.
    padding_is_harmless = is_stock and not module.bidirectional and not inputs.needs_state
    if not lengths or padding_is_harmless:
        output, state = call_time_first(module, data)
    elif is_stock and data.is_cuda:
        output, state = _run_packed(module, data, lengths)
    else:
        # This works for any module. On a CPU it beats packing, whose backward pass is quadratic in steps.
        output, state = _run_by_length(module, data, lengths, inputs.needs_state)

    output = torch.where(is_real, output[:steps], 0)
    if not inputs.needs_state:
        return output, None
    has_steps = is_real.any(dim=0)
    return output, map_nested(is_torch_array, lambda part: torch.where(has_steps, part, 0), state)


def _pad_steps(data: Any, steps: int) -> Any:
    """`data` with zeros after its last step, so that it has `steps` of them."""
    return import_torch().nn.functional.pad(data, (0, 0, 0, 0, 0, steps - len(data)))


def _run_packed(module: Any, data: Any, lengths: list[int]) -> tuple[Any, Any]:
    rnn = import_torch().nn.utils.rnn
    packed, state = module(rnn.pack_padded_sequence(data, lengths, enforce_sorted=False), None)
    output, _ = rnn.pad_packed_sequence(packed, total_length=len(data))
    return output, state


def _run_by_length(module: Any, data: Any, lengths: list[int], needs_state: bool) -> tuple[Any, Any]:
    """One call for each run of equally long sequences, which are neighbours in a `Padded`."""
    runs = [(length, len(list(members))) for length, members in itertools.groupby(lengths)]
    columns = data.split([count for _, count in runs], dim=1)
    outputs = []
    states = []
    for (length, _), part in zip(runs, columns, strict=True):
        output, state = call_time_first(module, part[:length])
        outputs.append(_pad_steps(output, len(data)))
        states.append(state)
    joined_state = _join_states(states) if needs_state else None
    return import_torch().cat(outputs, dim=1), joined_state


def _join_states(states: list[Any]) -> Any:
    """PyTorch's states are `(..., batch, width)`, or tuples of such, whatever `batch_first` says."""
    if states[0] is None:
        return None
    if is_torch_array(states[0]):
        return import_torch().cat(states, dim=-2)
    return tuple(_join_states(list(parts)) for parts in zip(*states, strict=True))
