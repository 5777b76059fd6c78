"""Operators between models, whose meaning `define_operators` sets for a block."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any


def _operator(symbol: str) -> Callable[[Any, Any], Any]:
    def apply(self: "Operators", other: Any) -> Any:
        function = self._context_operators.get().get(symbol)
        if function is None:
            raise TypeError(
                f"{symbol} has no meaning for models here: give it one with Model.define_operators"
            )
        return function(self, other)

    return apply


class Operators:
    _context_operators: ContextVar[dict[str, Callable[..., Any]]] = ContextVar("operators", default={})  # noqa: B039  (never changed)

    @classmethod
    @contextlib.contextmanager
    def define_operators(cls, operators: dict[str, Callable[..., Any]]) -> Iterator[None]:
        """Give these operators, and no others, a meaning on this thread: `{">>": chain}`."""
        token = cls._context_operators.set(dict(operators))
        try:
            yield
        finally:
            cls._context_operators.reset(token)

    __add__ = _operator("+")
    __sub__ = _operator("-")
    __mul__ = _operator("*")
    __matmul__ = _operator("@")
    __truediv__ = _operator("/")
    __floordiv__ = _operator("//")
    __mod__ = _operator("%")
    __pow__ = _operator("**")
    __lshift__ = _operator("<<")
    __rshift__ = _operator(">>")
    __and__ = _operator("&")
    __xor__ = _operator("^")
    __or__ = _operator("|")
