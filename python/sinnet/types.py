"""Containers for batches, and the annotations for arrays."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypeAlias, TypeVar

import numpy

from ._arrays import module_of, on_device_of

if TYPE_CHECKING:
    from numpy.typing import NDArray

    _Floats: TypeAlias = NDArray[numpy.floating[Any]]
    _Ints: TypeAlias = NDArray[numpy.integer[Any]]
    Floats1d: TypeAlias = _Floats
    Floats2d: TypeAlias = _Floats
    Floats3d: TypeAlias = _Floats
    Floats4d: TypeAlias = _Floats
    Ints1d: TypeAlias = _Ints
    Ints2d: TypeAlias = _Ints
    Ints3d: TypeAlias = _Ints
    Ints4d: TypeAlias = _Ints
    Generator: TypeAlias = Iterator[Any]
else:

    class _ArrayType(type):
        """An annotation that configs and `data_validation` can check with `isinstance`."""

        def __instancecheck__(cls, value):
            is_array = module_of(value) is not None
            return is_array and value.ndim == cls.ndim and value.dtype.name in cls.dtypes

    def _annotations(family, dtypes):
        return [_ArrayType(f"{family}{n}d", (), {"ndim": n, "dtypes": dtypes}) for n in range(1, 5)]

    Floats1d, Floats2d, Floats3d, Floats4d = _annotations("Floats", ["float32"])
    Ints1d, Ints2d, Ints3d, Ints4d = _annotations("Ints", ["int32", "int64", "uint32", "uint64"])
    Generator = Iterator

Array1d: TypeAlias = Floats1d | Ints1d
Array2d: TypeAlias = Floats2d | Ints2d
Array3d: TypeAlias = Floats3d | Ints3d
Array4d: TypeAlias = Floats4d | Ints4d
FloatsXd: TypeAlias = Floats1d | Floats2d | Floats3d | Floats4d
IntsXd: TypeAlias = Ints1d | Ints2d | Ints3d | Ints4d
ArrayXd: TypeAlias = FloatsXd | IntsXd
List1d: TypeAlias = list[Floats1d] | list[Ints1d]
List2d: TypeAlias = list[Floats2d] | list[Ints2d]
List3d: TypeAlias = list[Floats3d] | list[Ints3d]
List4d: TypeAlias = list[Floats4d] | list[Ints4d]
ListXd: TypeAlias = List1d | List2d | List3d | List4d

Shape: TypeAlias = tuple[int, ...]
Xp: TypeAlias = Any
DeviceTypes: TypeAlias = Literal["cpu", "gpu", "tpu"]
DTypesFloat: TypeAlias = Literal["f", "float16", "float32", "float64"]
DTypesInt: TypeAlias = Literal["i", "int32", "int64", "uint32", "uint64"]
DTypes: TypeAlias = Literal[DTypesFloat, DTypesInt]

ArrayT = TypeVar("ArrayT")
XY_XY_OutT = TypeVar("XY_XY_OutT")
XY_YZ_OutT = TypeVar("XY_YZ_OutT")
_Item = TypeVar("_Item")
_Items = TypeVar("_Items", bound=Sequence[Any])


class Decorator(Protocol):
    """What `registry.layers` and its like are."""

    def __call__(self, name: str) -> Callable[[_Item], _Item]: ...


@dataclass
class SizedGenerator:
    """Items that are made afresh for each pass over them, and whose number is known."""

    get_items: Callable[[], Iterator[Any]]
    length: int

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        return iter(self.get_items())


def _positions(index: Any, count: int) -> Any:
    """The positions among `count` that a number, a slice or a list names."""
    if isinstance(index, tuple):
        raise IndexError("a batch of sequences has one axis to index")
    if hasattr(index, "get"):  # a CuPy array
        index = index.get()
    return numpy.atleast_1d(numpy.arange(count)[index])


@dataclass(init=False)
class Ragged:
    """Sequences with their rows joined.

    `data` always has two axes. `data_shape` remembers any further ones, and `dataXd` has them.
    """

    data: Any
    lengths: Any
    data_shape: tuple[int, ...]

    def __init__(self, data: Any, lengths: Any) -> None:
        rows, *inner = data.shape
        self.data = data if len(inner) == 1 else data.reshape((rows, math.prod(inner)))
        self.lengths = lengths
        self.data_shape = (-1, *inner)

    @property
    def dataXd(self) -> Any:
        return self.data.reshape((len(self.data), *self.data_shape[1:]))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> "Ragged":
        """The chosen sequences. They are a view if they are adjacent, and else a copy."""
        chosen = _positions(index, len(self))
        bounds = [0, *itertools.accumulate(self.lengths.tolist())]
        spans = [range(bounds[at], bounds[at + 1]) for at in chosen]
        with on_device_of(self.data):
            if all(span.stop == later.start for span, later in itertools.pairwise(spans)):
                rows = self.dataXd[spans[0].start : spans[-1].stop] if spans else self.dataXd[:0]
            else:
                rows = self.dataXd[[row for span in spans for row in span]]
            return Ragged(rows, self.lengths[chosen])


@dataclass
class Padded:
    """Sequences padded to one length, longest first: `data` is `(steps, batch, width)`.

    Column `i` holds `lengths[i]` steps of the sequence that came `indices[i]`th, and `size_at_t`
    counts the sequences that are still running at each step.
    """

    data: Any
    size_at_t: Any
    lengths: Any
    indices: Any

    def copy(self) -> "Padded":
        with on_device_of(self.data):
            return Padded(self.data.copy(), self.size_at_t.copy(), self.lengths.copy(), self.indices.copy())

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> "Padded":
        """The chosen columns, as a batch of their own that keeps their original order."""
        chosen = numpy.sort(_positions(index, len(self)))
        # The layout is worked out in main memory, wherever the arrays are.
        lengths = numpy.array(self.lengths.tolist(), self.lengths.dtype)[chosen]
        indices = numpy.array(self.indices.tolist(), self.indices.dtype)[chosen]
        steps = numpy.arange(len(self.data))
        size_at_t = (lengths[None, :] > steps[:, None]).sum(axis=1, dtype="int32")
        # Sorting twice numbers the chosen sequences from 0, in their original order.
        ranks = indices.argsort().argsort().astype("int32")
        xp = module_of(self.lengths)
        with on_device_of(self.data):
            return Padded(self.data[:, chosen], xp.asarray(size_at_t), xp.asarray(lengths), xp.asarray(ranks))


@dataclass
class Pairs(Generic[_Items]):
    """Two sequences that are indexed together."""

    one: _Items
    two: _Items

    def __getitem__(self, index: Any) -> "Pairs[Any]":
        return Pairs(self.one[index], self.two[index])

    def __len__(self) -> int:
        return len(self.one)


@dataclass
class ArgsKwargs:
    """The arguments of a call. As a mapping, its keys are positions and then names."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @classmethod
    def from_items(cls, items: Iterable[tuple[int | str, Any]]) -> "ArgsKwargs":
        entries = list(items)
        args = tuple(value for key, value in entries if isinstance(key, int))
        return cls(args, {key: value for key, value in entries if not isinstance(key, int)})

    def items(self) -> Iterator[tuple[int | str, Any]]:
        return itertools.chain(enumerate(self.args), self.kwargs.items())

    def keys(self) -> Iterator[int | str]:
        return (key for key, _ in self.items())

    def values(self) -> Iterator[Any]:
        return (value for _, value in self.items())


@dataclass
class Unserializable:
    """An attr that is left out when its model is saved."""

    obj: Any


Batchable: TypeAlias = Pairs[Any] | Ragged | Padded | ArrayXd | list[Any] | tuple[Any, ...]
