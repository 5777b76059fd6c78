"""What the shims of both frameworks share: Thinc's layout of their saved state, and their devices."""

from typing import Any

from .. import _native


def pack_state(config: dict[str, Any], state: bytes) -> bytes:
    """A MessagePack map of the shim's config and the framework's own file of weights."""
    return _native.pack({"config": config, "state": state})


def unpack_state(data: bytes) -> tuple[dict[str, Any], bytes]:
    match _native.unpack(data):
        case {"config": dict(config), "state": bytes(state)}:
            return config, state
    raise ValueError("not the saved state of a wrapped model: expected a map of a config and a state")


def is_gpu(device_type: str) -> bool:
    if device_type not in ("cpu", "gpu"):
        raise ValueError(f"unknown device type {device_type!r}: expected 'cpu' or 'gpu'")
    return device_type == "gpu"
