"""Checking the JSON of a `torch.export` archive before PyTorch reads it.

PyTorch turns a program into Python source and runs that. It pastes names in as they are, evaluates sizes and
guards, imports the modules that a call's structure names, and calls any function that it can reach. So every
string in a program must be of a kind that is listed here, and one in an unknown place must be a plain name.
"""

# The long lists of names read better as text.
# ruff: noqa: SIM905

import ast
import json
import re
from collections.abc import Callable
from typing import Any

from .._frameworks import import_torch


class NotJustAGraphError(ValueError):
    """The archive holds something that could run code."""


def _refuse(what: str, text: object) -> NotJustAGraphError:
    return NotJustAGraphError(f"{what} {str(text)[:200]!r}")


# Names and text.

# ASCII alone, since Python reads some other letters as ASCII ones in source.
_NAME = re.compile(r"[A-Za-z0-9_]*")
# Without quotes, brackets, `=` or line breaks, text can neither leave a string nor call anything.
_TEXT = re.compile(r"[A-Za-z0-9_ .+/-]*")


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name) or name.startswith("__"):
        raise _refuse("the name", name)


def check_text(text: str) -> None:
    """Check a key, a constant argument or a dotted path."""
    if not _TEXT.fullmatch(text) or any(part.startswith("__") for part in text.split(".")):
        raise _refuse("the text", text)


# The attributes of a `GraphModule` that its class does not show.
_MODULE_FIELDS = {"_buffers", "_graph", "_in_spec", "_modules", "_out_spec", "_parameters", "meta"}


def check_attribute_path(path: str) -> None:
    """Check where a tensor is put, such as `layers.0.weight`. It must not replace the module's internals."""
    check_text(path)
    graph_module = import_torch().fx.GraphModule
    for part in path.split("."):
        if hasattr(graph_module, part) or part in _MODULE_FIELDS:
            raise _refuse("a name that PyTorch's graphs use themselves, in the attribute", path)


# Operators.

_FUNCTIONS = {
    *(f"_operator.{name}" for name in "getitem add sub mul truediv floordiv mod pow neg pos abs".split()),
    *(f"_operator.{name}" for name in "eq ne lt le gt ge and_ or_ not_ lshift rshift".split()),
    *(f"math.{name}" for name in "ceil floor trunc".split()),
    *(f"torch.sym_{name}" for name in "float int ite max min not sqrt sum".split()),
    "torch._sym_sqrt",
}
# The operators that call subgraphs, with the positions of those among their arguments.
_CONTROL_FLOW = {
    "torch.ops.higher_order.associative_scan": [0],
    "torch.ops.higher_order.cond": [1, 2],
    "torch.ops.higher_order.map_impl": [0],
    "torch.ops.higher_order.scan": [0],
    "torch.ops.higher_order.while_loop": [0, 1],
    "torch.ops.higher_order.wrap_with_autocast": [4],
    "torch.ops.higher_order.wrap_with_set_grad_enabled": [1],
}
_TENSOR_OPERATOR = re.compile(r"torch\.ops\.(aten|prims)\.(\w+)\.(\w+)", re.ASCII)
# The arguments that may be text. An operator with any other, such as a file's name, is refused.
_TEXT_ARGUMENTS = {
    *"UPLO api_name approximate assert_msg driver equation indexing interpolation mode norm ord p".split(),
    *"pad_mode padding padding_side reduce rounding_mode side".split(),
}
# The `kind` of an argument that is passed by position.
_POSITIONAL = 1


def _check_operator(target: str) -> None:
    if target in _FUNCTIONS:
        return
    match = _TENSOR_OPERATOR.fullmatch(target)
    if match is None:
        raise _refuse("the operator", target)
    library, name, overload = match.groups()
    torch = import_torch()
    overloads = getattr(getattr(torch.ops, library), name, None)
    operator = getattr(overloads, overload, None)
    if not isinstance(operator, torch._ops.OpOverload):
        raise _refuse("the operator", target)
    for argument in operator._schema.arguments:
        if "str" in str(argument.type) and argument.name not in _TEXT_ARGUMENTS:
            raise _refuse("the operator", target)


def _check_node(node: dict[str, Any]) -> None:
    # Stack traces and other notes. Nothing needs them, and PyTorch looks up the functions that they name.
    node["metadata"] = {}
    target = node["target"]
    inputs = node["inputs"]
    if target in _CONTROL_FLOW:
        _check_subgraph_arguments(target, inputs)
    else:
        _check_operator(target)
    for argument in inputs:
        _check_argument(argument)
    # Every other field gets the general check.
    _check({**node, "target": None, "inputs": None})


def _check_subgraph_arguments(target: str, inputs: list[dict[str, Any]]) -> None:
    """An operator of control flow calls some of its arguments, so those must be graphs."""
    for position in _CONTROL_FLOW[target]:
        # A keyword argument before it would shift another argument into this position.
        is_in_place = all(_is_positional(argument) for argument in inputs[: position + 1])
        if not is_in_place or list(inputs[position]["arg"]) != ["as_graph"]:
            raise _refuse("something other than a graph for", target)


def _check_argument(argument: dict[str, Any]) -> None:
    value = argument["arg"]
    is_text = list(value) == ["as_string"] and isinstance(value["as_string"], str)
    if is_text:
        # PyTorch writes an operator's text argument as a proper literal, so it may be anything.
        argument = {**argument, "arg": None}
    _check(argument)


def _is_positional(argument: dict[str, Any]) -> bool:
    return bool(argument["name"] == "" or argument.get("kind") == _POSITIONAL)


# Sizes and guards, which are Python expressions.

# The kinds of syntax that are harmless in themselves. Names, attributes and constants are checked one by one.
_SYNTAX = (
    *(ast.Expression, ast.Call, ast.keyword, ast.Subscript, ast.Tuple, ast.List, ast.Load, ast.IfExp),
    *(ast.BinOp, ast.operator, ast.UnaryOp, ast.unaryop, ast.BoolOp, ast.boolop, ast.Compare, ast.cmpop),
)
_SYMBOL = re.compile(r"[a-z]{1,3}[0-9]+")
_NUMBER = re.compile(r"-?[0-9.]+(e[+-]?[0-9]+)?")
_SIZE_NAMES = {
    *"Symbol Integer Float Rational Add Mul Pow Abs Max Min Mod floor ceiling oo true false".split(),
    *"And Or Not Eq Ne Equality Unequality LessThan GreaterThan StrictLessThan StrictGreaterThan".split(),
    *"Piecewise ExprCondPair Where Identity FloorDiv CeilDiv CleanDiv PythonMod ModularIndexing".split(),
    *"LShift RShift PowByNatural FloatPow FloatTrueDiv IntTrueDiv OpaqueUnaryFn_sqrt ToFloat".split(),
    *"CeilToInt FloorToInt RoundToInt RoundDecimal TruncToInt TruncToFloat".split(),
    "IsNonOverlappingAndDenseIndicator",
}
_GUARD_NAMES = {"L", "abs", "float", "inf", "int", "math", "max", "min", "round", "torch"}
_GUARD_ATTRIBUTES = {
    *"size stride storage_offset ceil floor trunc sqrt isnan inf".split(),
    *"sym_float sym_int sym_ite sym_max sym_min sym_not _sym_sqrt".split(),
}


def _parse(source: str, what: str) -> list[ast.AST]:
    """The parts of an expression on one line, with parents before their children."""
    if not re.fullmatch(r"[A-Za-z0-9_ .,()\[\]'+*/%<>=!&|~^-]*", source):
        raise _refuse(what, source)
    return list(ast.walk(ast.parse(source, mode="eval")))


def _check_size(source: str) -> None:
    """Check a size, such as `Mul(Integer(4), Symbol('s0', integer=True))`.

    sympy evaluates the strings in it too, so only a symbol's name and a float's digits may be strings.
    """
    literals: set[ast.AST] = set()
    for part in _parse(source, "the size"):
        match part:
            case ast.Call(func=ast.Name("Symbol"), args=[ast.Constant(str(name))]) if _SYMBOL.fullmatch(name):
                literals.add(part.args[0])
            case ast.Call(func=ast.Name("Float"), args=[ast.Constant(str(text))]) if _NUMBER.fullmatch(text):
                literals.add(part.args[0])
            case ast.Constant(value) if part in literals or isinstance(value, int | float):
                pass
            case ast.Name(name) if name in _SIZE_NAMES or _SYMBOL.fullmatch(name):
                pass
            case _ if not isinstance(part, _SYNTAX):
                raise _refuse("the size", source)


def _check_guard(source: str) -> None:
    """Check a condition on the inputs, such as `L['x'].size()[0] % 2 == 0`."""
    keys: set[ast.AST] = set()
    for part in _parse(source, "the guard"):
        match part:
            case ast.Subscript(slice=ast.Constant(str(key))):
                check_text(key)
                keys.add(part.slice)
            case ast.Constant(value) if part in keys or isinstance(value, int | float):
                pass
            case ast.Name(name) if name in _GUARD_NAMES:
                pass
            case ast.Attribute(attr=name) if name in _GUARD_ATTRIBUTES:
                pass
            case _ if not isinstance(part, _SYNTAX):
                raise _refuse("the guard", source)


# The nesting of a call's arguments and results.


def _check_structure(source: str) -> None:
    _, root = json.loads(source)
    pending = [root]
    while pending:
        container = pending.pop()
        pending += container["children_spec"]
        # The type is looked up among those that this process has registered, which runs nothing.
        for key in _context_keys(container["context"]):
            if isinstance(key, str):
                check_text(key.removeprefix("__main__."))
            elif not isinstance(key, int | None):
                # A map here would name a module to import.
                raise _refuse("the structure", key)


def _context_keys(context: Any) -> list[Any]:
    """A container's context is one value or a list of keys, and the list may be JSON inside a string."""
    if isinstance(context, str) and context.startswith("["):
        context = json.loads(context)
    return context if isinstance(context, list) else [context]


# How a string is checked, by the field that holds it.
_STRING_CHECKS: dict[str, Callable[[str], None]] = {
    "as_string": check_text,
    "as_strings": check_text,
    "as_float": check_text,
    "as_floats": check_text,
    "fqn": check_text,
    "torch_version": check_text,
    "buffer_name": check_attribute_path,
    "parameter_name": check_attribute_path,
    "tensor_constant_name": check_attribute_path,
    "expr_str": _check_size,
    "guards_code": _check_guard,
    "in_spec": _check_structure,
    "out_spec": _check_structure,
}
# PyTorch looks up or calls what these name, however plain the name is.
_REFUSED_FIELDS = {"target", "as_operator", "class_fqn"}


def _check(value: Any, field: str = "") -> None:
    """Check every string in a piece of JSON. `field` is the key under which `value` stands."""
    if isinstance(value, str):
        if field in _REFUSED_FIELDS:
            raise _refuse("the operator or class", value)
        _STRING_CHECKS.get(field, _check_name)(value)
    elif isinstance(value, list):
        for item in value:
            if field == "nodes":
                _check_node(item)
            else:
                _check(item, field)
    elif isinstance(value, dict):
        for key, item in value.items():
            check_text(key)
            _check(item, key)


def checked_program(data: bytes) -> bytes:
    """The program without its notes, if it is no more than a graph of tensor operators."""
    program = json.loads(data)
    program["graph_module"]["metadata"] = {}
    program["graph_module"].pop("treespec_namedtuple_fields", None)
    _check(program)
    return json.dumps(program).encode()
