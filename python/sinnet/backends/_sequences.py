"""Batches of sequences: their layouts, windows, pooling and LSTMs."""

import itertools
from collections.abc import Sequence
from typing import Any

from .._arrays import as_floats, write_out
from .._native import Reduction
from ..types import Padded, Shape
from ._storage import StorageOps


class SequenceOps(StorageOps):
    """Sequences are a list of arrays, or joined rows with `lengths` that add up to the row count."""

    def flatten(
        self, X: Sequence[Any] | None, dtype: Any = None, pad: int = 0, ndim_if_empty: int = 2
    ) -> Any:
        """The joined rows, with `pad` rows of zeros around each sequence that has any."""
        if X is None or len(X) == 0:
            return self.alloc((0,) * ndim_if_empty, dtype=dtype or "float32")
        # An empty sequence may have any type and width, so it counts only if all are empty.
        parts = [part for part in X if len(part)] or [X[0]]
        dtype = dtype or self.xp.result_type(*{part.dtype for part in parts})
        return self._kernels.flatten([part.astype(dtype, copy=False) for part in parts], pad)

    def unflatten(self, X: Any, lengths: Any, pad: int = 0) -> list[Any]:
        return self._kernels.unflatten(X, lengths, pad)

    def pad(self, seqs: Sequence[Any], round_to: int = 1) -> Any:
        """`(sequences, steps, ...)`, with the least multiple of `round_to` as `steps` that fits."""
        if round_to < 1:
            raise ValueError(f"expected round_to of 1 or more, got {round_to}")
        if len(seqs) == 0:
            raise ValueError("there are no sequences to pad")
        longest = max(len(seq) for seq in seqs)
        extra_steps = -longest % round_to
        return self._kernels.pad(list(seqs), longest + extra_steps)

    def unpad(self, padded: Any, lengths: Any) -> list[Any]:
        return self._kernels.unpad(padded, lengths)

    def insert_into(self, shape: Shape, Xs: Sequence[Any]) -> Any:
        output = self.alloc(shape, dtype=Xs[0].dtype)
        output[: len(Xs)] = self._kernels.pad(list(Xs), shape[1])
        return output

    def list2padded(self, seqs: Sequence[Any]) -> Padded:
        padded: Padded = self._kernels.list2padded(list(seqs))
        return padded

    def padded2list(self, padded: Padded) -> list[Any]:
        return self._kernels.padded2list(padded)

    def seq2col(self, seq: Any, nW: int, *, lengths: Any = None) -> Any:
        """Each row between `nW` neighbours on either side: `(rows, I)` to `(rows, (2 nW + 1) I)`."""
        (rows,) = as_floats(seq)
        return self._kernels.seq2col(rows, [len(seq)] if lengths is None else lengths, nW)

    def backprop_seq2col(self, dY: Any, nW: int, *, lengths: Any = None) -> Any:
        (rows,) = as_floats(dY)
        return self._kernels.backprop_seq2col(rows, [len(dY)] if lengths is None else lengths, nW)

    def softmax_sequences(self, Xs: Any, lengths: Any, *, inplace: bool = False, axis: int = -1) -> Any:
        """A softmax down each column of each sequence. As in Thinc, `axis` changes nothing."""
        return write_out(self._kernels.softmax_sequences(as_floats(Xs)[0], lengths), Xs if inplace else None)

    def backprop_softmax_sequences(self, dY: Any, Y: Any, lengths: Any) -> Any:
        dY, Y = as_floats(dY, Y)
        return self._kernels.backprop_softmax_sequences(dY, Y, lengths)

    def reduce_sum(self, X: Any, lengths: Any) -> Any:
        return self._kernels.reduce(Reduction.SUM, as_floats(X)[0], lengths)[0]

    def reduce_mean(self, X: Any, lengths: Any) -> Any:
        return self._kernels.reduce(Reduction.MEAN, as_floats(X)[0], lengths)[0]

    def reduce_max(self, X: Any, lengths: Any) -> tuple[Any, Any]:
        """The largest values, and the row of its sequence that each came from."""
        return self._kernels.reduce(Reduction.MAX, as_floats(X)[0], lengths)

    def reduce_first(self, X: Any, lengths: Any) -> tuple[Any, Any]:
        """The first rows, and the start of each sequence followed by the end of the last."""
        firsts = self._kernels.reduce(Reduction.FIRST, X, lengths)[0]
        return firsts, self.asarray1i([0, *itertools.accumulate(lengths.tolist())])

    def reduce_last(self, X: Any, lengths: Any) -> tuple[Any, Any]:
        """The last rows, and their positions."""
        return self._kernels.reduce(Reduction.LAST, X, lengths)[0], lengths.cumsum(dtype="int32") - 1

    def _backprop_reduce(self, reduction: Reduction, dY: Any, lengths: Any, which: Any = None) -> Any:
        winners = None if which is None else self.asarray_i(which)
        return self._kernels.backprop_reduce(reduction, as_floats(dY)[0], lengths, winners)

    def backprop_reduce_sum(self, d_sums: Any, lengths: Any) -> Any:
        return self._backprop_reduce(Reduction.SUM, d_sums, lengths)

    def backprop_reduce_mean(self, d_means: Any, lengths: Any) -> Any:
        return self._backprop_reduce(Reduction.MEAN, d_means, lengths)

    def backprop_reduce_max(self, d_maxes: Any, which: Any, lengths: Any) -> Any:
        return self._backprop_reduce(Reduction.MAX, d_maxes, lengths, which)

    def backprop_reduce_first(self, d_firsts: Any, starts_ends: Any) -> Any:
        return self._backprop_reduce(Reduction.FIRST, d_firsts, starts_ends[1:] - starts_ends[:-1])

    def backprop_reduce_last(self, d_lasts: Any, lasts: Any) -> Any:
        lengths = [last - before for before, last in itertools.pairwise([-1, *lasts.tolist()])]
        return self._backprop_reduce(Reduction.LAST, d_lasts, lengths)

    def maxout(self, X: Any) -> tuple[Any, Any]:
        """The largest piece of `(rows, nO, nP)`, and which one it is."""
        rows, width, pieces = X.shape
        # The pieces of each output are pooled as a sequence of their own.
        best, which = self.reduce_max(X.reshape((X.size, 1)), self.xp.full(rows * width, pieces))
        return best.reshape((rows, width)), which.reshape((rows, width))

    def backprop_maxout(self, dY: Any, which: Any, P: int) -> Any:
        if which.shape != dY.shape:
            raise ValueError(f"expected winners of shape {dY.shape}, got {which.shape}")
        column = (dY.size, 1)
        dX = self.backprop_reduce_max(dY.reshape(column), which.reshape(column), self.xp.full(dY.size, P))
        return dX.reshape((*dY.shape, P))

    def lstm_forward_training(self, params: Any, H0: Any, C0: Any, X: Any, size_at_t: Any) -> tuple[Any, Any]:
        """The outputs for rows that are ordered by step, and a state for `backprop_lstm`.

        As in Thinc, `H0` starts the cells and `C0` the hidden values, despite their names.
        """
        X, params, start = as_floats(X, params, self.xp.stack([H0, C0]))
        return self._kernels.lstm(X, size_at_t, params, start)

    def lstm_forward_inference(self, params: Any, H0: Any, C0: Any, X: Any, size_at_t: Any) -> Any:
        return self.lstm_forward_training(params, H0, C0, X, size_at_t)[0]

    def backprop_lstm(self, dY: Any, lengths: Any, params: Any, fwd_state: Any) -> tuple[Any, Any]:
        """The gradients of the input and of the weights. The state holds the lengths and the weights."""
        return self._kernels.backprop_lstm(dY, fwd_state)
