from .._lazy import registered
from ..types import DeviceTypes
from .ops import Ops


@registered("ops", "NumpyOps")
class NumpyOps(Ops):
    """The CPU, on numpy's arrays. The engine has its own matmul, so `use_blis` changes nothing."""

    name = "numpy"

    def __init__(
        self, device_type: DeviceTypes = "cpu", device_id: int = -1, *, use_blis: bool = True
    ) -> None:
        super().__init__(device_type, device_id)
        self.use_blis = use_blis
