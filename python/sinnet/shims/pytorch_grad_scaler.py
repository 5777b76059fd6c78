import math
from collections.abc import Iterable
from typing import Any

from .._frameworks import import_torch, is_torch_array


class PyTorchGradScaler:
    """Scales gradients up so that half precision does not round them to zero, on any device.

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
        self._enabled, self._scale = enabled, init_scale
        self._backoff_factor, self._growth_factor, self._growth_interval = (
            backoff_factor,
            growth_factor,
            growth_interval,
        )
        self._good_steps, self._found_inf = 0, False

    @property
    def found_inf(self) -> bool:
        """Whether a gradient has overflowed since the last `update`."""
        return self._found_inf

    def to_(self, device: Any) -> None:
        """The scaler holds no tensors, so there is nothing to move."""

    def scale(self, tensors: Any, inplace: bool = False) -> Any:
        """A tensor, or a list of those of an iterable, multiplied by the scale."""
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
        return self._check(tensor.div_(self._scale) for tensor in tensors)

    def _check(self, values: Iterable[Any]) -> bool:
        """Note any overflow, and return `found_inf`. A scaler that is not enabled reads none of `values`."""
        if self._enabled:
            torch = import_torch()
            # One flag for all, so that a GPU is waited for once.
            flags = [
                (tensor.coalesce().values() if tensor.is_sparse else tensor).isfinite().all()
                for tensor in values
            ]
            self._found_inf |= (
                bool(flags) and not torch.stack([flag.to(flags[0].device) for flag in flags]).all().item()
            )
        return self._found_inf

    def _progress(self) -> list[float]:
        """What it has learnt so far, to save."""
        return [float(self._scale), self._good_steps]

    @staticmethod
    def _check_progress(progress: Any) -> None:
        match progress:
            case [float(scale), int()] if 0 <= scale < math.inf:
                return
        raise ValueError(f"expected a gradient scale and a count of steps, got {progress!r}")

    def _resume(self, progress: Any) -> None:
        self._scale, self._good_steps = progress

    def update(self) -> None:
        """End a step."""
        if not self._enabled:
            return
        self._good_steps = 0 if self._found_inf else self._good_steps + 1
        if self._found_inf:
            self._scale *= self._backoff_factor
        elif self._good_steps >= self._growth_interval:
            # A scale that float32 cannot hold would overflow every step.
            self._scale, self._good_steps = min(self._scale * self._growth_factor, 2.0**127), 0
        self._found_inf = False
