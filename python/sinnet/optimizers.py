"""Adam, RAdam and plain gradient descent. Any of their numbers may be a schedule."""

import abc
import numbers
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, TypeAlias

from . import _native
from ._arrays import writable
from ._lazy import registered
from ._native import Statistic

KeyT: TypeAlias = tuple[int, str]
FloatOrSeq: TypeAlias = float | Iterable[float]

SGD_DEFAULTS: dict[str, Any] = {"L2": 0.0, "L2_is_weight_decay": True, "grad_clip": 1.0}
ADAM_DEFAULTS: dict[str, Any] = {
    "learn_rate": 0.001,
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    **SGD_DEFAULTS,
}

# The engine's keys are `(id, name)`. A key of any other form gets this id, and a number as its name.
_OTHER_KEYS = 2**64 - 1

# The attributes of an `Optimizer` that show what it remembers.
_MEMORY_PARTS = ["mom1", "mom2", "averages", "nr_update"]


class Optimizer:
    """A rule for changing weights, and what it remembers of each array by its key.

    A step adds the L2 penalty unless that is weight decay, clips the gradient's norm, moves the
    weights, zeroes the gradient, decays the weights, and updates their average. The settings are
    attributes, which may be changed between steps.
    """

    learn_rate: float
    b1: float
    b2: float
    eps: float
    L2: float
    grad_clip: float

    def __init__(
        self,
        learn_rate: FloatOrSeq,
        *,
        L2: FloatOrSeq = 0.0,
        beta1: FloatOrSeq = 0.9,
        beta2: FloatOrSeq = 0.999,
        eps: FloatOrSeq = 1e-8,
        grad_clip: FloatOrSeq = 1.0,
        use_averages: bool = True,
        use_radam: bool = False,
        L2_is_weight_decay: bool = True,
    ) -> None:
        self._engine = _native.Optimizer()
        self._other_keys: dict[Any, int] = {}
        self._use_averages = bool(use_averages)
        self.use_radam = bool(use_radam)
        self.L2_is_weight_decay = bool(L2_is_weight_decay)
        self.schedules: dict[str, Iterator[float]] = {}
        settings = {
            "grad_clip": grad_clip,
            "learn_rate": learn_rate,
            "b1": beta1,
            "b2": beta2,
            "eps": eps,
            "L2": L2,
        }
        for name, setting in settings.items():
            value: Any = setting
            if isinstance(setting, Iterable):
                self.schedules[name] = iter(setting)
                value = next(self.schedules[name], None)
            if not isinstance(value, numbers.Real):
                raise ValueError(f"expected {name} to be a number or a schedule of numbers, got {setting!r}")
            setattr(self, name, value)

    def step_schedules(self) -> None:
        """Move each schedule on by one step. One that has ended keeps its last value."""
        for name, schedule in self.schedules.items():
            setattr(self, name, next(schedule, getattr(self, name)))

    def __call__(
        self, key: Any, weights: Any, gradient: Any, *, lr_scale: float = 1.0, L2_scale: float = 1.0
    ) -> tuple[Any, Any]:
        """Take one step on `weights` and zero `gradient`, both in place, and return them.

        The two scales multiply the learning rate and `L2` for this step.
        """
        if gradient.size:
            with writable(weights) as own_weights, writable(gradient, own_weights.dtype) as own_gradient:
                self._engine.update(
                    self, self._engine_key(key), own_weights, own_gradient, lr_scale, L2_scale
                )
        return weights, gradient

    @property
    def averages(self) -> MutableMapping[Any, Any] | None:
        """The moving average of each array, for `Model.use_params`. Set it to `None` to keep none."""
        return _Statistics(self, Statistic.AVERAGE) if self._use_averages else None

    @averages.setter
    def averages(self, averages: Mapping[Any, Any] | None) -> None:
        self._use_averages = averages is not None
        _Statistics(self, Statistic.AVERAGE).replace(averages or {})

    @property
    def mom1(self) -> MutableMapping[Any, Any]:
        """The moving average of each gradient."""
        return _Statistics(self, Statistic.FIRST_MOMENT)

    @mom1.setter
    def mom1(self, moments: Mapping[Any, Any]) -> None:
        _Statistics(self, Statistic.FIRST_MOMENT).replace(moments)

    @property
    def mom2(self) -> MutableMapping[Any, Any]:
        """The moving average of each gradient's square."""
        return _Statistics(self, Statistic.SECOND_MOMENT)

    @mom2.setter
    def mom2(self, moments: Mapping[Any, Any]) -> None:
        _Statistics(self, Statistic.SECOND_MOMENT).replace(moments)

    @property
    def nr_update(self) -> MutableMapping[Any, int]:
        """The number of steps that each array has taken."""
        return _Counts(self)

    @nr_update.setter
    def nr_update(self, counts: Mapping[Any, int]) -> None:
        _Counts(self).replace(counts)

    def _engine_key(self, key: Any) -> KeyT:
        match key:
            case tuple((int(number), str(name))) if 0 <= number < _OTHER_KEYS:
                return number, name
        position = self._other_keys.setdefault(key, len(self._other_keys))
        return _OTHER_KEYS, str(position)

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        # A table is saved with its rows behind, so that a copy goes on with the original's bits.
        tables = dict(self._engine.save_tables())
        memory: dict[str, Any] = {"tables": tables}
        for part in _MEMORY_PARTS:
            entries = getattr(self, part)
            if entries is not None:
                entries = {key: entries[key] for key in entries if key not in tables}
            memory[part] = entries
        fields = {name: value for name, value in vars(self).items() if name != "_engine"}
        return fields, memory

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        fields, memory = state
        vars(self).update(fields)
        self._engine = _native.Optimizer()
        for part in _MEMORY_PARTS:
            setattr(self, part, memory[part])
        for key, saved in memory.get("tables", {}).items():
            self._engine.load_table(key, saved)


class _Memory(MutableMapping[Any, Any]):
    """One part of what the engine remembers for an optimizer, by the caller's keys.

    A subclass reads and writes its part. Setting an entry to `None` removes it.
    """

    def __init__(self, optimizer: Optimizer) -> None:
        self._optimizer = optimizer
        self._engine = optimizer._engine

    @abc.abstractmethod
    def _engine_keys(self) -> list[KeyT]: ...

    def __delitem__(self, key: Any) -> None:
        if key not in self:
            raise KeyError(key)
        self[key] = None

    def __iter__(self) -> Iterator[Any]:
        other_keys = list(self._optimizer._other_keys)
        keys = []
        for number, name in self._engine_keys():
            keys.append(other_keys[int(name)] if number == _OTHER_KEYS else (number, name))
        return iter(keys)

    def __len__(self) -> int:
        return len(self._engine_keys())

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def copy(self) -> dict[Any, Any]:
        return dict(self)

    def replace(self, entries: Mapping[Any, Any]) -> None:
        entries = dict(entries)
        for key in list(self):
            del self[key]
        self.update(entries)


class _Statistics(_Memory):
    """One moving average for each key, as live arrays."""

    def __init__(self, optimizer: Optimizer, statistic: Statistic) -> None:
        super().__init__(optimizer)
        self._statistic = statistic

    def _engine_keys(self) -> list[KeyT]:
        return self._engine.keys(self._statistic)

    def __getitem__(self, key: Any) -> Any:
        array = self._engine.get(self._statistic, self._optimizer._engine_key(key))
        if array is None:
            raise KeyError(key)
        return array

    def __setitem__(self, key: Any, array: Any) -> None:
        self._engine.set(self._statistic, self._optimizer._engine_key(key), array)


class _Counts(_Memory):
    """The number of steps for each key. A key that has taken none counts zero."""

    def _engine_keys(self) -> list[KeyT]:
        return self._engine.stepped_keys()

    def __getitem__(self, key: Any) -> int:
        return self._engine.get_steps(self._optimizer._engine_key(key))

    def __setitem__(self, key: Any, count: int | None) -> None:
        self._engine.set_steps(self._optimizer._engine_key(key), count or 0)

    def __contains__(self, key: Any) -> bool:
        return self[key] > 0


@registered("optimizers", "Adam.v1")
def Adam(
    learn_rate: FloatOrSeq = 0.001,
    *,
    L2: FloatOrSeq = 0.0,
    beta1: FloatOrSeq = 0.9,
    beta2: FloatOrSeq = 0.999,
    eps: FloatOrSeq = 1e-8,
    grad_clip: FloatOrSeq = 1.0,
    L2_is_weight_decay: bool = True,
    use_averages: bool = True,
) -> Optimizer:
    return Optimizer(**locals())


@registered("optimizers", "RAdam.v1")
def RAdam(
    learn_rate: FloatOrSeq = 0.001,
    *,
    beta1: FloatOrSeq = 0.9,
    beta2: FloatOrSeq = 0.999,
    eps: FloatOrSeq = 1e-8,
    L2: FloatOrSeq = 0.0,
    L2_is_weight_decay: bool = True,
    grad_clip: FloatOrSeq = 1.0,
    use_averages: bool = True,
) -> Optimizer:
    """Rectified Adam, which needs no warm-up."""
    return Optimizer(**locals(), use_radam=True)


@registered("optimizers", "SGD.v1")
def SGD(
    learn_rate: FloatOrSeq,
    *,
    L2: FloatOrSeq = 0.0,
    grad_clip: FloatOrSeq = 1.0,
    L2_is_weight_decay: bool = True,
    use_averages: bool = True,
) -> Optimizer:
    """Gradient descent without momentum."""
    return Optimizer(**locals(), beta1=0.0, beta2=0.0)
