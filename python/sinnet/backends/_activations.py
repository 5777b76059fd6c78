"""Functions of each value, and softmax."""

from typing import Any

from .._arrays import as_floats, write_out
from .._native import Activation
from ._storage import StorageOps


class ActivationOps(StorageOps):
    """With `inplace`, a function writes to `X` and a gradient to `dY`."""

    def _activate(self, activation: Activation, X: Any, inplace: bool) -> Any:
        Y = self._kernels.activate(activation, *as_floats(X))
        return write_out(Y, X if inplace else None)

    def _backprop(self, activation: Activation, dY: Any, X: Any, inplace: bool) -> Any:
        dX = self._kernels.backprop_activate(activation, *as_floats(dY, X))
        return write_out(dX, dY if inplace else None)

    def relu(self, X: Any, inplace: bool = False) -> Any:
        return self._activate(Activation.RELU, X, inplace)

    def backprop_relu(self, dY: Any, Y: Any, inplace: bool = False) -> Any:
        return self._backprop(Activation.RELU, dY, Y, inplace)

    def clipped_linear(
        self,
        X: Any,
        slope: float = 1.0,
        offset: float = 0.0,
        min_val: float = 0.0,
        max_val: float = 1.0,
        inplace: bool = False,
    ) -> Any:
        return self._activate(Activation.clipped_linear(slope, offset, min_val, max_val), X, inplace)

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
        return self._backprop(Activation.clipped_linear(slope, offset, min_val, max_val), dY, X, inplace)

    def relu_k(self, X: Any, n: float = 6.0, inplace: bool = False) -> Any:
        return self.clipped_linear(X, max_val=n, inplace=inplace)

    def backprop_relu_k(self, dY: Any, X: Any, n: float = 6.0, inplace: bool = False) -> Any:
        return self.backprop_clipped_linear(dY, X, max_val=n, inplace=inplace)

    def hard_sigmoid(self, X: Any, inplace: bool = False) -> Any:
        return self._activate(Activation.HARD_SIGMOID, X, inplace)

    def backprop_hard_sigmoid(self, dY: Any, X: Any, inplace: bool = False) -> Any:
        return self._backprop(Activation.HARD_SIGMOID, dY, X, inplace)

    def hard_tanh(self, X: Any, inplace: bool = False) -> Any:
        return self._activate(Activation.HARD_TANH, X, inplace)

    def backprop_hard_tanh(self, dY: Any, X: Any, inplace: bool = False) -> Any:
        return self._backprop(Activation.HARD_TANH, dY, X, inplace)

    def hard_swish(self, X: Any, inplace: bool = False) -> Any:
        return self._activate(Activation.HARD_SWISH, X, inplace)

    def backprop_hard_swish(self, dY: Any, X: Any, inplace: bool = False) -> Any:
        return self._backprop(Activation.HARD_SWISH, dY, X, inplace)

    def hard_swish_mobilenet(self, X: Any, inplace: bool = False) -> Any:
        return self._activate(Activation.HARD_SWISH_MOBILENET, X, inplace)

    def backprop_hard_swish_mobilenet(self, dY: Any, X: Any, inplace: bool = False) -> Any:
        return self._backprop(Activation.HARD_SWISH_MOBILENET, dY, X, inplace)

    def dish(self, X: Any, inplace: bool = False) -> Any:
        return self._activate(Activation.DISH, X, inplace)

    def backprop_dish(self, dY: Any, X: Any, inplace: bool = False) -> Any:
        return self._backprop(Activation.DISH, dY, X, inplace)

    def gelu(self, X: Any, inplace: bool = False) -> Any:
        return self._activate(Activation.GELU, X, inplace)

    def backprop_gelu(self, dY: Any, X: Any, inplace: bool = False) -> Any:
        return self._backprop(Activation.GELU, dY, X, inplace)

    def gelu_approx(self, X: Any, inplace: bool = False) -> Any:
        return self._activate(Activation.GELU_APPROX, X, inplace)

    def backprop_gelu_approx(self, dY: Any, X: Any, inplace: bool = False) -> Any:
        return self._backprop(Activation.GELU_APPROX, dY, X, inplace)

    def swish(self, X: Any, inplace: bool = False) -> Any:
        return self._activate(Activation.SWISH, X, inplace)

    def backprop_swish(self, dY: Any, X: Any, Y: Any, inplace: bool = False) -> Any:
        if Y.shape != X.shape:
            raise ValueError(f"expected an output of shape {X.shape}, got {Y.shape}")
        return self._backprop(Activation.SWISH, dY, X, inplace)

    def mish(self, X: Any, threshold: float = 20.0, inplace: bool = False) -> Any:
        return self._activate(Activation.mish(threshold), X, inplace)

    def backprop_mish(self, dY: Any, X: Any, threshold: float = 20.0, inplace: bool = False) -> Any:
        return self._backprop(Activation.mish(threshold), dY, X, inplace)

    def erf(self, X: Any) -> Any:
        return self._activate(Activation.ERF, X, inplace=False)

    def sechsq(self, X: Any) -> Any:
        return self._activate(Activation.SECH_SQUARED, X, inplace=False)

    def sigmoid(self, X: Any, *, inplace: bool = False) -> Any:
        return self._activate(Activation.SIGMOID, X, inplace)

    def backprop_sigmoid(self, dY: Any, Y: Any, *, inplace: bool = False) -> Any:
        """As in Thinc, `inplace` writes to `Y` here."""
        return write_out(dY * self.dsigmoid(Y), Y if inplace else None)

    def dsigmoid(self, Y: Any, *, inplace: bool = False) -> Any:
        return write_out(self._kernels.dsigmoid(*as_floats(Y)), Y if inplace else None)

    def dtanh(self, Y: Any, *, inplace: bool = False) -> Any:
        return write_out(self._kernels.dtanh(*as_floats(Y)), Y if inplace else None)

    def softmax(self, x: Any, *, inplace: bool = False, axis: int = -1, temperature: float = 1.0) -> Any:
        (scores,) = as_floats(x)
        Y = self._kernels.softmax(_axis_to_end(scores, axis), temperature)
        return write_out(_axis_from_end(Y, axis), x if inplace else None)

    def backprop_softmax(self, Y: Any, dY: Any, *, axis: int = -1, temperature: float = 1.0) -> Any:
        dY, Y = as_floats(dY, Y)
        dX = self._kernels.backprop_softmax(_axis_to_end(dY, axis), _axis_to_end(Y, axis), temperature)
        return _axis_from_end(dX, axis)


def _axis_to_end(array: Any, axis: int) -> Any:
    """The kernel works along the last axis, and needs one before that, so a new first axis is added."""
    return array.swapaxes(axis, -1)[None]


def _axis_from_end(array: Any, axis: int) -> Any:
    return array[0].swapaxes(axis, -1)
