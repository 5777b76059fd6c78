"""Cutting data into batches."""

import itertools
import numbers
from collections.abc import Iterable, Iterator
from typing import Any

import numpy

from .._arrays import module_of, on_device_of
from ..types import SizedGenerator
from ._storage import StorageOps


class BatchOps(StorageOps):
    """`size` is a number or a schedule, rounded down. `buffer` changes nothing."""

    def minibatch(
        self, size: Any, sequence: Any, *, shuffle: bool = False, buffer: int = 1
    ) -> SizedGenerator:
        batches = self.multibatch(size, sequence, shuffle=shuffle)
        return SizedGenerator(lambda: (batch for (batch,) in batches), len(batches))

    def multibatch(
        self, size: Any, sequence: Any, *others: Any, shuffle: bool = False, buffer: int = 1
    ) -> SizedGenerator:
        """A list for each batch, with the same items of each sequence."""
        sequences = [sequence, *others]
        for each in sequences:
            if not hasattr(each, "__len__"):
                raise ValueError(
                    f"only data with a length can be cut into batches, got a {type(each).__name__}"
                )
        if any(len(other) != len(sequence) for other in others):
            raise ValueError(f"expected sequences of one length, got {[len(each) for each in sequences]}")
        sizes = itertools.repeat(size) if isinstance(size, numbers.Real) else size
        bounds = _bounds(sizes, len(sequence))

        def cut() -> Iterator[list[Any]]:
            order = numpy.random.permutation(len(sequence)) if shuffle else numpy.arange(len(sequence))
            for start, end in itertools.pairwise(bounds):
                yield [self._take(each, order[start:end]) for each in sequences]

        return SizedGenerator(cut, len(bounds) - 1)

    def _take(self, sequence: Any, positions: Any) -> Any:
        if isinstance(sequence, list | tuple):
            items = [sequence[position] for position in positions.tolist()]
            return items if isinstance(sequence, list) else tuple(items)
        with on_device_of(sequence):
            batch = sequence[positions]
        return batch if module_of(batch) is None else self.as_contig(self.asarray(batch))


def _bounds(sizes: Iterable[Any], count: int) -> list[int]:
    """Where each batch of `count` items starts, followed by where the last one ends."""
    bounds = [0]
    remaining = iter(sizes)
    while bounds[-1] < count:
        size = next(remaining, None)
        # Written with `not`, so that NaN fails too.
        if size is None or not size >= 1:
            raise ValueError(f"expected a size of 1 or more for batch {len(bounds)}, got {size}")
        bounds.append(bounds[-1] + int(size))
    return bounds
