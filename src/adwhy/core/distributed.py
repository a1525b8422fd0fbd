"""Sharding across the processes that `torchrun` starts.

Each process runs the whole command on the same input, and takes a shard of the long loops. With a world size of one,
every function here is a no-op. Processes exchange only bytes and tensors, so nothing is pickled.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from contextvars import ContextVar
from importlib import import_module
from io import StringIO
from itertools import islice
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from adwhy.core.files import discard_writes

if TYPE_CHECKING:
    from numpy.typing import NDArray

Item = TypeVar("Item")
NamedArrays = dict[str, "NDArray[Any]"]

_PROCESS_GROUP_MODULE = "adwhy.backends.torch.distributed"
"""Imported only under `torchrun`. Its `open_process_group` is a context manager that yields a `ProcessGroup`."""


class ProcessGroup(Protocol):
    rank: int
    world_size: int

    def all_gather(self, payload: bytes) -> list[bytes]:
        """Return the `payload` of every process, by rank."""


_current_process_group: ContextVar[ProcessGroup | None] = ContextVar("process_group", default=None)


@contextmanager
def join_process_group() -> Iterator[None]:
    """Share the block's work with the other processes, if `torchrun` started this one. Only rank 0 writes."""
    with ExitStack() as stack:
        if "TORCHELASTIC_RUN_ID" in os.environ:
            group = stack.enter_context(import_module(_PROCESS_GROUP_MODULE).open_process_group())
            stack.enter_context(_use_process_group(group))
            if not is_main_process():
                for redirection in (redirect_stdout(StringIO()), redirect_stderr(StringIO()), discard_writes()):
                    stack.enter_context(redirection)
        yield


@contextmanager
def _use_process_group(group: ProcessGroup | None) -> Iterator[None]:
    token = _current_process_group.set(group)
    try:
        yield
    finally:
        _current_process_group.reset(token)


def get_rank() -> int:
    return group.rank if (group := _current_process_group.get()) else 0


def get_world_size() -> int:
    return group.world_size if (group := _current_process_group.get()) else 1


def is_main_process() -> bool:
    return get_rank() == 0


def shard_items(items: Iterable[Item]) -> Iterator[Item]:
    return islice(items, get_rank(), None, get_world_size())


def map_distributed(function: Callable[[Item], NamedArrays], items: Sequence[Item]) -> Iterator[NamedArrays]:
    """Yield `map(function, items)` in every process. Each process computes one shard, without nested sharding."""
    rank, world_size = get_rank(), get_world_size()
    if world_size == 1:
        yield from map(function, items)
        return
    import safetensors.numpy

    for batch in (items[start : start + world_size] for start in range(0, len(items), world_size)):
        with _use_process_group(None):
            arrays = function(batch[rank]) if rank < len(batch) else {}
        payload = safetensors.numpy.save({name: array.copy(order="C") for name, array in arrays.items()})
        yield from map(safetensors.numpy.load, all_gather_bytes(payload)[: len(batch)])


def all_gather_bytes(payload: bytes) -> list[bytes]:
    """Return the `payload` of every process, by rank."""
    group = _current_process_group.get()
    return [payload] if group is None or group.world_size == 1 else group.all_gather(payload)
