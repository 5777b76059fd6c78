"""Sources of a param's first values. Each takes `ops` and a shape, which starts with `(nO, nI)`."""

import functools
from collections.abc import Callable
from typing import Any

from . import _native
from ._arrays import draw_seed
from ._lazy import registered
from .backends import Ops
from .types import FloatsXd, Shape
from .util import partial

Initializer = Callable[..., FloatsXd]


def _sample(name: str, ops: Ops, shape: Shape, **arguments: float) -> Any:
    sizes = (shape,) if isinstance(shape, int) else shape
    return ops.asarray_f(_native.sample_weights(name, arguments, sizes, draw_seed()))


def zero_init(ops: Ops, shape: Shape) -> Any:
    return ops.alloc_f(shape)


def uniform_init(ops: Ops, shape: Shape, *, lo: float = -0.1, hi: float = 0.1) -> Any:
    return _sample("uniform_init.v1", ops, shape, lo=lo, hi=hi)


def normal_init(ops: Ops, shape: Shape, *, mean: float = 0, std: float = 1.0) -> Any:
    """Normal around `mean`, with the standard deviation `std`."""
    return _sample("normal_init.v2", ops, shape, mean=mean, std=std)


def glorot_uniform_init(ops: Ops, shape: Shape) -> Any:
    """With the variance `2 / (shape[0] + shape[1])`."""
    return _sample("glorot_uniform_init.v1", ops, shape)


def glorot_normal_init(ops: Ops, shape: Shape) -> Any:
    """With the variance `2 / (shape[0] + shape[1])`."""
    return _sample("glorot_normal_init.v1", ops, shape)


def he_uniform_init(ops: Ops, shape: Shape) -> Any:
    """With the variance `2 / shape[1]`."""
    return _sample("he_uniform_init.v1", ops, shape)


def he_normal_init(ops: Ops, shape: Shape) -> Any:
    """With the variance `2 / shape[1]`."""
    return _sample("he_normal_init.v1", ops, shape)


def lecun_uniform_init(ops: Ops, shape: Shape) -> Any:
    """With the variance `1 / shape[1]`."""
    return _sample("lecun_uniform_init.v1", ops, shape)


def lecun_normal_init(ops: Ops, shape: Shape) -> Any:
    """With the variance `1 / shape[1]`."""
    return _sample("lecun_normal_init.v1", ops, shape)


@registered("initializers", "uniform_init.v1")
def configure_uniform_init(*, lo: float = -0.1, hi: float = 0.1) -> Initializer:
    return partial(uniform_init, lo=lo, hi=hi)


@registered("initializers", "normal_init.v2")
def configure_normal_init(*, mean: float = 0, std: float = 1.0) -> Initializer:
    return partial(normal_init, mean=mean, std=std)


@registered("initializers", "normal_init.v1")
def _configure_normal_init_v1(*, mean: float = 0) -> Initializer:
    """Thinc's form, which is around zero and takes `mean` for the standard deviation."""
    return functools.partial(_sample, "normal_init.v1", mean=mean)


def _configurable(initializer: Initializer) -> Callable[[], Initializer]:
    """Register an initializer that has no settings."""
    return registered("initializers", f"{initializer.__name__}.v1")(lambda: initializer)


configure_zero_init = _configurable(zero_init)
configure_glorot_uniform_init = _configurable(glorot_uniform_init)
configure_glorot_normal_init = _configurable(glorot_normal_init)
configure_he_uniform_init = _configurable(he_uniform_init)
configure_he_normal_init = _configurable(he_normal_init)
configure_lecun_uniform_init = _configurable(lecun_uniform_init)
configure_lecun_normal_init = _configurable(lecun_normal_init)
