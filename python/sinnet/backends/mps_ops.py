from .._lazy import registered
from .numpy_ops import NumpyOps


@registered("ops", "MPSOps")
class MPSOps(NumpyOps):
    """Apple's GPU, for wrapped PyTorch modules. Sinnet's own layers compute on the CPU, on numpy's arrays."""

    name = "mps"
