"""Saving and loading the weights of a PyTorch module, unless the user gives functions of their own."""

import copy
import io
from typing import Any

from .._frameworks import import_torch, is_torch_gpu_array


def default_serialize_torch_model(model: Any) -> bytes:
    """The module's weights as CPU tensors, wherever they are. Tied weights are saved once."""
    state = model.state_dict()
    # Copying tied weights one by one would untie them, so copies are shared by the memory they came from.
    cpu_copies: dict[object, Any] = {}
    for name, tensor in state.items():
        if not is_torch_gpu_array(tensor):
            continue
        # A sparse tensor has no single address.
        memory = name if tensor.is_sparse else (tensor.data_ptr(), tensor.stride())
        key = (memory, tensor.dtype, tensor.shape)
        if key not in cpu_copies:
            cpu_copies[key] = tensor.cpu()
        state[name] = cpu_copies[key].detach()
    file = io.BytesIO()
    import_torch().save(state, file)
    return file.getvalue()


def default_deserialize_torch_model(model: Any, state_bytes: bytes, device: Any) -> Any:
    """Load weights without running any code in them. If they do not fit, the module is unchanged."""
    try:
        state = import_torch().load(io.BytesIO(state_bytes), map_location="cpu", weights_only=True)
    except Exception as error:
        raise ValueError(
            f"the saved PyTorch state is corrupt, or holds more than weights: {error}"
        ) from error
    # PyTorch loads what fits before it reports what does not.
    backup = copy.deepcopy(model.state_dict())
    try:
        model.load_state_dict(state)
    except (RuntimeError, TypeError) as error:
        model.load_state_dict(backup)
        raise ValueError(f"the saved PyTorch state is of another architecture: {error}") from None
    return model.to(device)
