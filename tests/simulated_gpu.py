"""A simulated GPU, which computes on the CPU but enforces a GPU's rules on device placement.

It detects a tensor on the wrong device, and float64 on Apple's GPU, but nothing that depends on the kernels.
"""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from adwhy.nn.devices import find_usable_gpu

UNCHECKED_FUNCTION_NAMES = {
    *("copy_", "_foreach_copy_", "expand_as", "view_as"),
    *("_has_compatible_shallow_copy_type", "__set__", "_parse_to", "device"),
}


def is_on_gpu(array):
    return isinstance(array, Tensor) and not array.is_mkldnn and getattr(array.untyped_storage(), "is_on_gpu", False)


def list_arrays(values, array_types=(Tensor, np.ndarray)):
    """Flatten nested lists and tuples. This runs for every operation, and torch's `tree_leaves` is much slower."""
    arrays = []
    for value in values:
        if isinstance(value, array_types):
            arrays.append(value)
        elif isinstance(value, list | tuple):
            arrays += list_arrays(value, array_types)
    return arrays


def mark_device(result, on_gpu):
    for tensor in list_arrays([result], Tensor):
        tensor.untyped_storage().is_on_gpu = on_gpu
    return result


def move_tensor(gpu, tensor, *arguments, copy=False, **options):
    if arguments and isinstance(arguments[0], Tensor):
        device, dtype = gpu if is_on_gpu(arguments[0]) else torch.device("cpu"), arguments[0].dtype
    else:
        device, dtype, *_ = torch._C._nn._parse_to(*arguments, **options)
    on_gpu = is_on_gpu(tensor) if device is None else device.type == gpu.type
    copy, memory_format = copy or on_gpu != is_on_gpu(tensor), options.get("memory_format", torch.preserve_format)
    return mark_device(tensor.to(dtype or tensor.dtype, copy=copy, memory_format=memory_format), on_gpu)


class DevicePlacementMode(TorchFunctionMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = self.call_function(function, args, kwargs or {})
        if self.gpu.type == "mps" and any(
            is_on_gpu(tensor) and tensor.dtype == torch.float64 for tensor in list_arrays([result], Tensor)
        ):
            raise TypeError("the MPS framework doesn't support float64")
        return result

    def call_function(self, function, args, kwargs):
        name = function.__name__
        if name == "__get__" and function.__self__.__name__ in {"device", "is_cpu"} and is_on_gpu(args[0]):
            return self.gpu if function.__self__.__name__ == "device" else False
        if name in {"to", "cpu"}:
            return move_tensor(self.gpu, *args, *["cpu"] * (name == "cpu"), **kwargs)
        if name in UNCHECKED_FUNCTION_NAMES:
            return function(*args, **kwargs)
        if (device := kwargs.get("device")) is not None:
            on_gpu = torch.device(device).type == self.gpu.type
            return mark_device(function(*args, **kwargs | {"device": "cpu" if on_gpu else device}), on_gpu)
        operands = list_arrays([*args, *kwargs.values()])
        if not any(map(is_on_gpu, operands)):
            return function(*args, **kwargs)
        if name in {"numpy", "__array__"}:
            raise TypeError("can't convert a cuda tensor to numpy")
        if name in {"__getitem__", "__setitem__"} and is_on_gpu(args[0]):
            operands = list_arrays(args[2:])  # Indices may be on the CPU.
        if any(operand.ndim and not is_on_gpu(operand) for operand in operands):
            raise RuntimeError(f"{name} expected all tensors to be on the same device")
        return mark_device(function(*args, **kwargs), True)


def patch_cuda(patch):
    generator = torch.Generator()
    return_values = {"is_available": True, "is_bf16_supported": True, "device_count": 1, "current_device": 0}
    for name, value in return_values.items():
        patch.setattr(torch.cuda, name, lambda *_, value=value, **__: value)
    patch.setattr(torch.cuda, "default_generators", (generator,))
    patch.setattr(torch.cuda, "get_rng_state", lambda *_: generator.get_state())
    patch.setattr(torch.cuda, "set_rng_state", lambda state, *_: generator.set_state(state))


def patch_mps(patch):
    generator = torch.Generator()
    patch.setattr(torch.cuda, "is_available", lambda: False)
    patch.setattr(torch.cuda, "is_initialized", lambda: False)
    patch.setattr(torch.backends.mps, "is_available", lambda: True)
    patch.setattr(torch.mps, "_get_default_mps_generator", lambda: generator)
    patch.setattr(torch.mps, "manual_seed", generator.manual_seed)


@contextmanager
def simulate_gpu(device_type="cuda"):
    with pytest.MonkeyPatch.context() as patch:
        {"cuda": patch_cuda, "mps": patch_mps}[device_type](patch)
        patch.setattr(torch, "autocast", lambda _, *args, **options: torch.amp.autocast("cpu", *args, **options))
        find_usable_gpu.cache_clear()
        try:
            with DevicePlacementMode(torch.device(device_type, 0)):
                yield
        finally:
            find_usable_gpu.cache_clear()
