"""Numbers that change as training goes on. Each schedule is an endless iterator."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from . import _native
from ._lazy import registered


class _Schedule(Iterator[float]):
    """One of the engine's schedules. Unlike a generator it can be pickled, and so can its optimizer."""

    def __init__(self, name: str, arguments: dict[str, Any], step: int = 0) -> None:
        self._name = name
        self._arguments = dict(arguments)
        self._step = step
        self._formula = _native.Schedule(name, arguments)

    def __next__(self) -> float:
        value = self._formula.at(self._step)
        self._step += 1
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return _Schedule, (self._name, self._arguments, self._step)


@registered("schedules", "constant.v1")
def constant(rate: float) -> Iterator[float]:
    return _Schedule("constant.v1", locals())


@registered("schedules", "constant_then.v1")
def constant_then(rate: float, steps: int, schedule: Iterable[float]) -> Iterator[float]:
    """`rate` for some steps, and then any other iterable."""
    return itertools.chain(itertools.repeat(rate, steps), schedule)


@registered("schedules", "decaying.v1")
def decaying(base_rate: float, decay: float, *, t: int = 0) -> Iterator[float]:
    """`base_rate / (1 + decay * t)`, counting on from `t`."""
    return _Schedule("decaying.v1", locals())


@registered("schedules", "compounding.v1")
def compounding(start: float, stop: float, compound: float, *, t: float = 0.0) -> Iterator[float]:
    """`start`, multiplied by `compound` at each step until it reaches `stop`."""
    return _Schedule("compounding.v1", locals())


@registered("schedules", "slanted_triangular.v1")
def slanted_triangular(
    max_rate: float,
    num_steps: int,
    *,
    cut_frac: float = 0.1,
    ratio: int = 32,
    decay: float = 1.0,
    t: float = 0.0,
) -> Iterator[float]:
    """Up from `max_rate / ratio` to `max_rate` over the share `cut_frac` of the steps, then down."""
    return _Schedule("slanted_triangular.v1", locals())


@registered("schedules", "warmup_linear.v1")
def warmup_linear(initial_rate: float, warmup_steps: float, total_steps: float) -> Iterator[float]:
    """Up from 0 to `initial_rate` over `warmup_steps`, and down to 0 at `total_steps`."""
    return _Schedule("warmup_linear.v1", locals())


@registered("schedules", "cyclic_triangular.v1")
def cyclic_triangular(min_lr: float, max_lr: float, period: int) -> Iterator[float]:
    """From `min_lr` to `max_lr` in `period` steps, back in as many, and so on."""
    return _Schedule("cyclic_triangular.v1", locals())
