"""Functions of each value, and softmax."""

from typing import Any

from .._arrays import as_floats, deliver
from ._storage import StorageOps


class ActivationOps(StorageOps):
    """With `inplace`, a function writes to `X` and a gradient to `dY`."""

    def _activate(self, name: str, X: Any, inplace: bool, *numbers: float) -> Any:
        return deliver(self._kernels.activate((name, numbers), *as_floats(X)), X if inplace else None)

    def _backprop(self, name: str, dY: Any, X: Any, inplace: bool, *numbers: float) -> Any:
        dX = self._kernels.backprop_activate((name, numbers), *as_floats(dY, X))
        return deliver(dX, dY if inplace else None)

    def relu(self, X: Any, inplace: bool = False) -> Any:
        return self._activate("relu", X, inplace)

    def backprop_relu(self, dY: Any, Y: Any, inplace: bool = False) -> Any:
        return self._backprop("relu", dY, Y, inplace)

    def clipped_linear(
        self,
        X: Any,
        slope: float = 1.0,
        offset: float = 0.0,
        min_val: float = 0.0,
        max_val: float = 1.0,
        inplace: bool = False,
    ) -> Any:
        return self._activate("clipped_linear", X, inplace, slope, offset, min_val, max_val)

    def backprop_clipped_linear(
        self,
        dY: Any,
        X: Any,
        slope: float = 1.0,
        offset: float = 0.0,
        min_val: float = 0.0,
        max_val: float = 1.0,
        inplace: bool = False,
    ) -> Any:
        return self._backprop("clipped_linear", dY, X, inplace, slope, offset, min_val, max_val)

    def relu_k(self, X: Any, n: float = 6.0, inplace: bool = False) -> Any:
        return self.clipped_linear(X, max_val=n, inplace=inplace)

    def backprop_relu_k(self, dY: Any, X: Any, n: float = 6.0, inplace: bool = False) -> Any:
        return self.backprop_clipped_linear(dY, X, max_val=n, inplace=inplace)

    def hard_sigmoid(self, X: Any, inplace: bool = False) -> Any:
        return self._activate("hard_sigmoid", X, inplace)

    def backprop_hard_sigmoid(self, dY: Any, X: Any, inplace: bool = False) -> Any:
        return self._backprop("hard_sigmoid", dY, X, inplace)

    def hard_tanh(self, X: Any, inplace: bool = False) -> Any:
        return self._activate("hard_tanh", X, inplace)

    def backprop_hard_tanh(self, dY: Any, X: Any, inplace: bool = False) -> Any:
        return self._backprop("hard_tanh", dY, X, inplace)

    def hard_swish(self, X: Any, inplace: bool = False) -> Any:
        return self._activate("hard_swish", X, inplace)

    def backprop_hard_swish(self, dY: Any, X: Any, inplace: bool = False) -> Any:
        return self._backprop("hard_swish", dY, X, inplace)

    def hard_swish_mobilenet(self, X: Any, inplace: bool = False) -> Any:
        return self._activate("hard_swish_mobilenet", X, inplace)

    def backprop_hard_swish_mobilenet(self, dY: Any, X: Any, inplace: bool = False) -> Any:
        return self._backprop("hard_swish_mobilenet", dY, X, inplace)

    def dish(self, X: Any, inplace: bool = False) -> Any:
        return self._activate("dish", X, inplace)

    def backprop_dish(self, dY: Any, X: Any, inplace: bool = False) -> Any:
        return self._backprop("dish", dY, X, inplace)

    def gelu(self, X: Any, inplace: bool = False) -> Any:
        return self._activate("gelu", X, inplace)

    def backprop_gelu(self, dY: Any, X: Any, inplace: bool = False) -> Any:
        return self._backprop("gelu", dY, X, inplace)

    def gelu_approx(self, X: Any, inplace: bool = False) -> Any:
        return self._activate("gelu_approx", X, inplace)

    def backprop_gelu_approx(self, dY: Any, X: Any, inplace: bool = False) -> Any:
        return self._backprop("gelu_approx", dY, X, inplace)

    def swish(self, X: Any, inplace: bool = False) -> Any:
        return self._activate("swish", X, inplace)

    def backprop_swish(self, dY: Any, X: Any, Y: Any, inplace: bool = False) -> Any:
        if Y.shape != X.shape:
            raise ValueError(f"expected an output of shape {X.shape}, got {Y.shape}")
        return self._backprop("swish", dY, X, inplace)

    def mish(self, X: Any, threshold: float = 20.0, inplace: bool = False) -> Any:
        return self._activate("mish", X, inplace, threshold)

    def backprop_mish(self, dY: Any, X: Any, threshold: float = 20.0, inplace: bool = False) -> Any:
        return self._backprop("mish", dY, X, inplace, threshold)

    def erf(self, X: Any) -> Any:
        return self._activate("erf", X, False)

    def sechsq(self, X: Any) -> Any:
        return self._activate("sechsq", X, False)

    def sigmoid(self, X: Any, *, inplace: bool = False) -> Any:
        return self._activate("sigmoid", X, inplace)

    def backprop_sigmoid(self, dY: Any, Y: Any, *, inplace: bool = False) -> Any:
        """As in Thinc, `inplace` writes to `Y` here."""
        return deliver(dY * self.dsigmoid(Y), Y if inplace else None)

    def dsigmoid(self, Y: Any, *, inplace: bool = False) -> Any:
        return deliver(self._kernels.dsigmoid(*as_floats(Y)), Y if inplace else None)

    def dtanh(self, Y: Any, *, inplace: bool = False) -> Any:
        return deliver(self._kernels.dtanh(*as_floats(Y)), Y if inplace else None)

    def softmax(self, x: Any, *, inplace: bool = False, axis: int = -1, temperature: float = 1.0) -> Any:
        (rows,) = (array.swapaxes(axis, -1)[None] for array in as_floats(x))
        return deliver(self._kernels.softmax(rows, temperature)[0].swapaxes(axis, -1), x if inplace else None)

    def backprop_softmax(self, Y: Any, dY: Any, *, axis: int = -1, temperature: float = 1.0) -> Any:
        d_rows, rows = (array.swapaxes(axis, -1)[None] for array in as_floats(dY, Y))
        return self._kernels.backprop_softmax(d_rows, rows, temperature)[0].swapaxes(axis, -1)
