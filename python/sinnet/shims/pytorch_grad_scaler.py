"""Gradient scaling, which training in mixed precision needs."""

import math
from collections.abc import Iterable
from typing import Any

from .._frameworks import import_torch, is_torch_array

# The largest power of two in float32. A larger scale would overflow at every step.
_MAX_SCALE = 2.0**127


def _is_finite(tensor: Any) -> Any:
    """Whether all values are finite. The answer is a tensor, since a `bool` would wait for the GPU."""
    values = tensor.coalesce().values() if tensor.is_sparse else tensor
    return values.isfinite().all()


class PyTorchGradScaler:
    """Scales gradients up so that half precision does not round them to zero. It works on any device.

    The scale is multiplied by `backoff_factor` after a step that overflowed, and by `growth_factor`
    after `growth_interval` steps in a row that did not. A scaler that is not enabled changes nothing.
    """

    def __init__(
        self,
        enabled: bool = False,
        init_scale: float = 2.0**16,
        backoff_factor: float = 0.5,
        growth_factor: float = 2.0,
        growth_interval: int = 2000,
    ) -> None:
        if not (init_scale > 0 and 0 < backoff_factor < 1 <= growth_factor and growth_interval >= 1):
            raise ValueError(
                "expected init_scale > 0, 0 < backoff_factor < 1, growth_factor >= 1 and growth_interval >= 1"
            )
        self._enabled = enabled
        self._scale = init_scale
        self._backoff_factor = backoff_factor
        self._growth_factor = growth_factor
        self._growth_interval = growth_interval
        # The steps without an overflow since the scale last changed.
        self._good_steps = 0
        self._found_inf = False

    @property
    def found_inf(self) -> bool:
        """Whether a gradient has overflowed since the last `update`."""
        return self._found_inf

    def to_(self, device: Any) -> None:
        """Do nothing. Thinc's scaler moves its tensors to `device`, but this one holds none."""

    def scale(self, tensors: Any, inplace: bool = False) -> Any:
        """Multiply a tensor by the scale. For an iterable of tensors, return a list of the results."""
        if not self._enabled:
            return tensors
        if is_torch_array(tensors):
            return tensors.mul_(self._scale) if inplace else tensors * self._scale
        items = list(tensors) if isinstance(tensors, Iterable) else [tensors]
        if not all(map(is_torch_array, items)):
            raise ValueError(
                f"expected a tensor or an iterable of tensors to scale, got a {type(tensors).__name__}"
            )
        return [self.scale(tensor, inplace) for tensor in items]

    def unscale(self, tensors: Iterable[Any]) -> bool:
        """Divide gradients by the scale in place, and return `found_inf`."""
        if self._enabled:
            gradients = list(tensors)
            for gradient in gradients:
                gradient.div_(self._scale)
            self._note_overflow(gradients)
        return self._found_inf

    def _note_overflow(self, gradients: Iterable[Any]) -> None:
        """Set `found_inf` if the scaler is enabled and any gradient holds an infinity or a NaN."""
        if not self._enabled:
            return
        flags = [_is_finite(gradient) for gradient in gradients]
        if not flags:
            return
        # Reading one combined flag waits for a GPU only once.
        device = flags[0].device
        all_finite = import_torch().stack([flag.to(device) for flag in flags]).all()
        if not all_finite.item():
            self._found_inf = True

    def _get_state(self) -> list[float]:
        """What `PyTorchShim` saves of the scaler: the scale, and the steps since it last changed."""
        return [float(self._scale), self._good_steps]

    @staticmethod
    def _check_state(state: Any) -> None:
        """Raise unless `state`, which was read from a file, is one that `_get_state` could return."""
        match state:
            case [float(scale), int()] if 0 <= scale < math.inf:
                return
        raise ValueError(f"expected a gradient scale and a count of steps, got {state!r}")

    def _set_state(self, state: Any) -> None:
        """Restore a state that has passed `_check_state`."""
        self._scale, self._good_steps = state

    def update(self) -> None:
        """End a step: lower the scale after an overflow, and raise it after enough steps without one."""
        if not self._enabled:
            return
        if self._found_inf:
            self._scale *= self._backoff_factor
            self._good_steps = 0
        else:
            self._good_steps += 1
            if self._good_steps >= self._growth_interval:
                self._scale = min(self._scale * self._growth_factor, _MAX_SCALE)
                self._good_steps = 0
        self._found_inf = False
