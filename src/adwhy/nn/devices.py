"""Device selection, floating-point precision and random state."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy as np
import torch
from torch import Tensor

from adwhy.core.errors import InputError
from adwhy.core.messages import Message

_CPU = torch.device("cpu")


def resolve_device(device_name: str) -> torch.device:
    """`auto` selects a usable GPU, else the CPU. Raise `InputError` if a named GPU is not usable."""
    gpu = None if device_name == "cpu" else find_usable_gpu()
    available_names = ["auto", *([gpu.type] if gpu else []), "cpu"]
    if device_name not in available_names:
        raise InputError(Message("nn.device_unavailable", device=device_name, choices=available_names))
    return gpu or _CPU


@cache
def find_usable_gpu() -> torch.device | None:
    """Return this process's GPU, or None. Under `torchrun`, local ranks are assigned to GPUs round-robin."""
    # torch reports a card as available even if it has no kernels for it, or its memory is taken, and only warns.
    with warnings.catch_warnings(action="ignore"):
        try:
            if torch.cuda.is_available():
                local_rank = os.environ.get("LOCAL_RANK")
                index = int(local_rank) % torch.cuda.device_count() if local_rank else torch.cuda.current_device()
                gpu = torch.device("cuda", index)
            elif torch.backends.mps.is_available():
                gpu = torch.device("mps", 0)
            else:
                return None
            ones = torch.ones(2, 2, device=gpu)
            return gpu if (ones @ ones).sum().item() == 8 else None
        except RuntimeError:
            return None


def resolve_loss_dtype(device: torch.device) -> torch.dtype:
    """Return float64, except on Apple's GPU, which lacks it."""
    return torch.float32 if device.type == "mps" else torch.float64


def resolve_backbone_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 where the hardware supports it. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native else torch.float32


@contextmanager
def use_seed(seed: int | np.random.Generator, device: torch.device = _CPU) -> Iterator[None]:
    """Make the block deterministic, and restore the caller's random state afterwards."""
    seed_value = seed if isinstance(seed, int) else int(seed.integers(2**32))
    with ExitStack() as stack:
        stack.callback(restore_random_state, get_random_state())
        torch.default_generator.manual_seed(seed_value)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed_value)
            # GPU reductions otherwise depend on thread scheduling.
            stack.callback(torch.set_deterministic_debug_mode, previous_mode := torch.get_deterministic_debug_mode())
            torch.set_deterministic_debug_mode(max(previous_mode, 1))
        elif device.type == "mps":
            torch.mps.manual_seed(seed_value)
        yield


def get_random_state() -> list[Tensor]:
    """Return the CPU's random state, followed by each GPU's."""
    if torch.cuda.is_initialized():
        return [torch.get_rng_state(), *torch.cuda.get_rng_state_all()]
    return [torch.get_rng_state(), *([torch.mps.get_rng_state()] if torch.backends.mps.is_available() else [])]


def restore_random_state(state: Sequence[Tensor]) -> None:
    cpu_state, *gpu_states = state
    torch.set_rng_state(cpu_state)
    if torch.backends.mps.is_available():
        torch.mps.set_rng_state(gpu_states[0])
    else:
        torch.cuda.set_rng_state_all(gpu_states)
