"""Rules written as Python functions."""

import inspect
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy
from numpy.typing import NDArray

from .._native import OnnxExpr, OnnxRule, OnnxTensor
from ._model import Source, to_native
from ._values import from_native, to_array, to_dtype, to_tensor

_MAX_DEPTH = 200


def _binary(op_type: str) -> Callable[["Expr", Any], "Expr"]:
    """The method for `self + other` and its like."""
    return lambda self, other: _node(op_type, (self, other), {})


def _reflected(op_type: str) -> Callable[["Expr", Any], "Expr"]:
    """The method for `other + self` and its like."""
    return lambda self, other: _node(op_type, (other, self), {})


class Expr:
    """A pattern or a replacement. `+ - * /` and `@` make nodes, and so does `op.Name(...)`."""

    # Or `array * expr` would multiply element by element.
    __array_ufunc__ = None

    def __init__(self, native: OnnxExpr, parts: Iterable["Expr"] = (), variable: str | None = None) -> None:
        self._native = native
        self._variable = variable
        self._depth: int = 1 + max((part._depth for part in parts), default=0)
        if self._depth > _MAX_DEPTH:
            raise ValueError(f"an expression is nested past the limit of {_MAX_DEPTH}")

    __add__ = _binary("Add")
    __radd__ = _reflected("Add")
    __sub__ = _binary("Sub")
    __rsub__ = _reflected("Sub")
    __mul__ = _binary("Mul")
    __rmul__ = _reflected("Mul")
    __truediv__ = _binary("Div")
    __rtruediv__ = _reflected("Div")
    __matmul__ = _binary("MatMul")
    __rmatmul__ = _reflected("MatMul")
    __pow__ = _binary("Pow")

    def __neg__(self) -> "Expr":
        return _node("Neg", (self,), {})


class Value(Expr):
    """What a variable matched: its name in the graph, and its `dtype` and `shape` where they are known."""

    def __init__(
        self, variable: str, name: str, dtype: str | None, shape: list[Any] | None, tensor: OnnxTensor | None
    ) -> None:
        super().__init__(OnnxExpr.var(variable))
        self.name = name
        self._dtype = dtype
        self._tensor = tensor
        self.shape: tuple[int | str | None, ...] | None = None if shape is None else tuple(shape)

    @property
    def dtype(self) -> numpy.dtype[Any] | None:
        return None if self._dtype is None else to_dtype(self._dtype)

    @cached_property
    def constant(self) -> NDArray[Any] | None:
        """Its elements, or `None` if it is no constant."""
        return None if self._tensor is None else to_array(self._tensor)


def constant(variable: Expr) -> Expr:
    """In a pattern: the variable matches only a constant."""
    return Expr(OnnxExpr.constant(_name_of(variable, caller="constant")))


def optional(variable: Expr) -> Expr:
    """In a pattern: the variable also matches an input that is left out, and is then `None`."""
    return Expr(OnnxExpr.optional(_name_of(variable, caller="optional")))


def near(value: float, tolerance: float = 1e-6) -> Expr:
    """In a pattern: a constant whose one element is within a relative `tolerance` of `value`."""
    return Expr(OnnxExpr.near(value, tolerance))


def one_of(*patterns: Any) -> Expr:
    """In a pattern: the first of `patterns` that fits."""
    parts = [_expression(pattern) for pattern in patterns]
    return Expr(OnnxExpr.one_of([part._native for part in parts]), parts)


def _name_of(variable: Expr, caller: str) -> str:
    if not isinstance(variable, Expr) or variable._variable is None:
        raise TypeError(f"{caller}() takes one of a pattern's variables")
    return variable._variable


def _expression(value: Any) -> Expr:
    if isinstance(value, Expr):
        return value
    if value is None:
        return Expr(OnnxExpr.absent())
    if type(value) in (int, float):
        return near(value, 0.0)
    return Expr(OnnxExpr.tensor(to_tensor(value)))


def _node(name: str, inputs: Iterable[Any], attributes: dict[str, Any], is_open: bool = False) -> Expr:
    parts = [_expression(value) for value in inputs]
    # An attribute is given as a value, or as a variable that matches any.
    values = []
    variables = []
    for key, value in attributes.items():
        if isinstance(value, Expr) and value._variable is not None:
            variables.append((key, value._variable))
        elif value is not None:
            values.append((key, to_tensor(value) if isinstance(value, numpy.ndarray) else value))
    return Expr(OnnxExpr.op(name, [part._native for part in parts], values, variables, is_open), parts)


class _Operators:
    """The `op` of a rule's functions. In a replacement, `op.opset` is the model's."""

    def __init__(self, opset: int | None = None) -> None:
        self.opset = opset

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        def call(
            *inputs: Any, _domain: str = "", _outputs: int = 1, _open: bool = False, **attributes: Any
        ) -> Any:
            node = _node(f"{_domain}::{op_type}", inputs, attributes, _open)
            if _outputs == 1:
                return node
            return tuple(Expr(node._native.output(index, _outputs), [node]) for index in range(_outputs))

        return call


class Rule:
    """A pattern, a replacement for its last node, and an optional condition.

    `pattern(op, x, ...)` is called once, and its other arguments are the variables. At each match,
    `condition(x, ...)` and `replacement(op, x, ...)` get those that they name: a `Value` for an input,
    and a plain value for an attribute. A replacement may return `None` to decline.

    A pattern does not match where one of its inner values is an output or has another reader, unless
    the rule is `sharing`.
    """

    def __init__(
        self,
        pattern: Callable[..., Any],
        replacement: Callable[..., Any],
        condition: Callable[..., Any] | None = None,
        *,
        name: str | None = None,
        sharing: bool = False,
    ) -> None:
        self.name: str = name or getattr(pattern, "__name__", "rule")
        self._variables = list(inspect.signature(pattern).parameters)[1:]
        variables = {name: Expr(OnnxExpr.var(name), variable=name) for name in self._variables}
        self._pattern = _expression(pattern(_Operators(), **variables))
        self._replacement = self._taking_variables(replacement, skipped=1)
        self._condition = self._taking_variables(condition, skipped=0) if condition else None
        self._sharing = sharing

    def explain(self, model: Source) -> list[str]:
        """A line for each node at which the pattern could end, which says "matches" or why it does not."""
        return to_native(model).explain(self._native())

    def __repr__(self) -> str:
        return f"Rule({self.name!r})"

    def _taking_variables(self, function: Callable[..., Any], skipped: int) -> Callable[..., Any]:
        """`function`, made to take a dict of all variables and to ignore those that it does not name.

        Its first `skipped` parameters are no variables, and their arguments follow the dict.
        """
        parameters = list(inspect.signature(function).parameters.values())[skipped:]
        names = [parameter.name for parameter in parameters if parameter.name in self._variables]
        for parameter in parameters:
            if parameter.kind is parameter.VAR_KEYWORD:
                names = self._variables
            elif parameter.name not in self._variables and parameter.default is parameter.empty:
                raise TypeError(
                    f"rule {self.name}: {parameter.name} is none of the variables {self._variables}"
                )

        def call(bound: dict[str, Any], *leading: Any) -> Any:
            return function(*leading, **{name: bound[name] for name in names})

        return call

    def _replace(self, opset: int, matched: list[Any]) -> OnnxExpr | None:
        """What the engine calls at a match. It gives a dict for a value of the graph, or an attribute."""
        bound = {}
        for variable, found in zip(self._variables, matched, strict=True):
            bound[variable] = Value(variable, **found) if isinstance(found, dict) else from_native(found)
        if self._condition and not self._condition(bound):
            return None
        result = self._replacement(bound, _Operators(opset))
        return None if result is None else _expression(result)._native

    def _native(self) -> OnnxRule:
        # Made for each use, since the garbage collector cannot see what the engine holds.
        return OnnxRule(self.name, self._pattern._native, self._variables, self._replace, self._sharing)
