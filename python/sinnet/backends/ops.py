import math
from typing import Any

from .._arrays import as_floats, as_integers, draw_seed, writable, write_out
from ..types import Shape
from ._activations import ActivationOps
from ._batches import BatchOps
from ._sequences import SequenceOps


class Ops(ActivationOps, SequenceOps, BatchOps):
    """The engine's kernels, for layers that are written in Python.

    An argument changes only where a call has `inplace` or `out`, or says so. Built-in layers call
    the kernels themselves, so a subclass that overrides a method does not change them.
    """

    def gemm(self, x: Any, y: Any, out: Any = None, trans1: bool = False, trans2: bool = False) -> Any:
        """The product of two matrices, after any transposing."""
        x, y = as_floats(x, y)
        return write_out(self._kernels.gemm(x, y, bool(trans1), bool(trans2)), out)

    def affine(self, X: Any, W: Any, b: Any) -> Any:
        """`X @ W.T + b`."""
        X, W, b = as_floats(X, W, b)
        return self._kernels.affine(X, W, b.reshape(-1))

    def gather_add(self, table: Any, indices: Any) -> Any:
        """For each row of `indices`, the sum of the rows of `table` that it names."""
        return self._kernels.gather_add(as_floats(table)[0], as_integers(indices))

    def scatter_add(self, table: Any, indices: Any, values: Any) -> None:
        """Add each of `values` to the row of `table` that its index names, in place."""
        indices = as_integers(indices)
        width = math.prod(table.shape[1:])
        values = self.asarray(values, dtype=table.dtype.newbyteorder("="))
        rows = self.xp.broadcast_to(values, indices.shape + table.shape[1:]).reshape((indices.size, width))
        with writable(table) as target:
            self._kernels.scatter_add(target.reshape((len(table), width)), indices.reshape(-1), rows)

    def hash(self, ids: Any, seed: int) -> Any:
        """The four words of each id's MurmurHash3 digest: `(n)` to `(n, 4)`."""
        return self._kernels.hash(as_integers(ids), seed)

    def ngrams(self, n: int, keys: Any) -> Any:
        """An id for each run of `n` keys."""
        return self._kernels.ngrams(max(n, 0), as_integers(keys))

    def position_encode(self, N: int, D: int, period: int = 10000, out: Any = None) -> Any:
        """Sines and cosines of `N` positions. The pair from column `j` divides by `period ** (2 * j / D)`.

        So `period=100` gives the table of "Attention Is All You Need".
        """
        return write_out(self._kernels.position_encode(N, D, period), out)

    def get_dropout_mask(self, shape: Shape | int, drop: float | None) -> Any:
        """Zeros at the rate `drop`, and `1 / (1 - drop)` elsewhere."""
        if drop is None or drop <= 0:
            return self.xp.ones(shape, dtype="float32")
        sizes = [shape] if isinstance(shape, int) else shape
        return self._kernels.dropout_mask(sizes, min(drop, 1.0), draw_seed())

    def logloss(self, y_true: Any, y_pred: Any) -> Any:
        y_true, y_pred = self.xp.broadcast_arrays(*as_floats(y_true, y_pred))
        return self._kernels.logloss(y_true, y_pred)

    def clip_gradient(self, gradient: Any, threshold: float) -> Any:
        """Scale `gradient` down to the norm `threshold` if it is longer, in place."""
        return write_out(self._kernels.clip_gradient(gradient, threshold), gradient)

    def update_averages(self, ema: Any, weights: Any, t: int, max_decay: float = 0.9999) -> None:
        """Move `ema` towards `weights` for the `t`th time, in place."""
        average, weights = as_floats(ema, weights)
        write_out(self._kernels.update_averages(average, weights, t, max_decay), ema)

    def adam(
        self,
        weights: Any,
        gradient: Any,
        mom1: Any,
        mom2: Any,
        beta1: float,
        beta2: float,
        eps: float,
        learn_rate: float,
        mod_rate: float = 1.0,
    ) -> tuple[Any, ...]:
        """One step of Adam without bias correction, in place. It zeroes the gradient."""
        arrays = (weights, gradient, mom1, mom2)
        results = self._kernels.adam(
            as_floats(*arrays), (beta1, beta2), eps / mod_rate, learn_rate / mod_rate
        )
        return tuple(write_out(result, array) for result, array in zip(results, arrays, strict=True))
