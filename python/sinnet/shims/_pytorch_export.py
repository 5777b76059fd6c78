"""A program from `torch.export` as a module that has a training and an evaluation mode.

Exporting writes the module's mode into the graph as constants, such as the `True` in `dropout(x, 0.5, True)`.
Here each of those is replaced by the module's own `training` flag.
"""

import operator
from typing import Any

from .._frameworks import import_torch
from ..types import ArgsKwargs
from .pytorch import PyTorchShim

# What operators call the argument that says whether the module is training.
_MODE_ARGUMENTS = ("train", "training", "use_input_stats")


class PyTorchExportShim(PyTorchShim):
    """An `ExportedProgram`. If it was exported in evaluation mode, it trains in that mode too."""

    def __init__(self, program: Any) -> None:
        module = program.module()
        # PyTorch hides these two methods behind ones that only raise.
        del module.train, module.eval
        # Descriptions of the steps that a prediction must not take, and that cannot be switched off.
        self._obstacles: list[str] = []
        for part in module.modules():
            if isinstance(part, import_torch().fx.GraphModule):
                self._obstacles += _follow_mode(part)
        super().__init__(module)

    def expect_to_predict(self) -> None:
        """Fail if the graph has no evaluation mode."""
        if self._obstacles:
            raise ValueError(
                f"this exported graph cannot predict, since it always {self._obstacles[0]}: "
                "wrap the module itself, or export it after `module.eval()` if only training does so"
            )

    def _run(self, inputs: ArgsKwargs, is_train: bool) -> Any:
        if not is_train:
            self.expect_to_predict()
        return super()._run(inputs, is_train)


def _follow_mode(module: Any) -> list[str]:
    """Make the graph read `module.training`, and describe each step that cannot."""
    obstacles = []
    for node in list(module.graph.nodes):
        if not isinstance(node.target, import_torch()._ops.OpOverload):
            continue
        obstacle = _follow_mode_in_node(node)
        if obstacle is not None:
            obstacles.append(obstacle)
    module.recompile()
    return obstacles


def _follow_mode_in_node(node: Any) -> str | None:
    """Make one operator depend on the mode. If it should but cannot, return what it does."""
    torch = import_torch()
    arguments = _named_arguments(node)

    flag = next((name for name in _MODE_ARGUMENTS if name in arguments), None)
    if flag is not None:
        # A norm without running statistics uses its input's in both modes.
        lacks_statistics = "norm" in str(node.target) and arguments.get("running_mean") is None
        # To `native_dropout`, `None` means training.
        was_training = arguments[flag] is not False
        if was_training and not lacks_statistics:
            _replace_argument(node, flag, _training_flag(node))
        return None

    # Attention has a rate of dropout in place of a flag.
    if "dropout_p" in arguments:
        _zero_outside_training(node, "dropout_p", arguments["dropout_p"])
        return None

    state = _changed_state(node, arguments)
    # A batch norm counts its batches in a step of its own.
    if state.endswith("num_batches_tracked") and node.target is torch.ops.aten.add_.Tensor:
        _zero_outside_training(node, "other", arguments["other"])
        return None

    if state:
        return f"changes its own {state!r}"
    if torch.Tag.nondeterministic_seeded in node.target.tags:
        return f"draws random numbers with {node.target}"
    return None


def _named_arguments(node: Any) -> dict[str, Any]:
    """All arguments of a node's operator in order, with their defaults."""
    arguments = {}
    for position, argument in enumerate(node.target._schema.arguments):
        if position < len(node.args):
            arguments[argument.name] = node.args[position]
        else:
            arguments[argument.name] = node.kwargs.get(argument.name, argument.default_value)
    return arguments


def _changed_state(node: Any, arguments: dict[str, Any]) -> str:
    """The name of the weight or buffer that a node writes to, or else an empty string."""
    for argument in node.target._schema.arguments:
        if argument.alias_info is None or not argument.alias_info.is_write:
            continue
        written = arguments[argument.name]
        while _is_view(written):
            written = written.args[0]
        if getattr(written, "op", None) == "get_attr":
            return str(written.target)
    return ""


def _is_view(node: Any) -> bool:
    return bool(getattr(getattr(node, "target", None), "is_view", False))


def _training_flag(node: Any) -> Any:
    """A new node, just before `node`, that reads `module.training`."""
    with node.graph.inserting_before(node):
        return node.graph.create_node("get_attr", "training")


def _zero_outside_training(node: Any, name: str, value: Any) -> None:
    """Replace the argument `name` by `value * module.training`."""
    if value == 0:
        return
    flag = _training_flag(node)
    with node.graph.inserting_before(node):
        value_or_zero = node.graph.call_function(operator.mul, (value, flag))
    _replace_argument(node, name, value_or_zero)


def _replace_argument(node: Any, name: str, value: Any) -> None:
    position = list(_named_arguments(node)).index(name)
    if position < len(node.args):
        node.update_arg(position, value)
    else:
        node.update_kwarg(name, value)
