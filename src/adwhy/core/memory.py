"""The memory that a process may still allocate. An allocation failure in polars aborts, so it is checked beforehand."""

import sys
from contextlib import suppress
from pathlib import Path

from adwhy.core.errors import InputError
from adwhy.core.messages import Message

_MAX_UNCHECKED_BYTE_COUNT = 2**28
"""Smaller requests skip the check, and with it the import of psutil."""
_CGROUP_LIMIT_PATHS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def measure_available_memory() -> int:
    """Return the free bytes of memory and swap, within the limits of a Linux container and of `ulimit -v`."""
    import psutil

    byte_counts = [psutil.virtual_memory().available + psutil.swap_memory().free]
    if sys.platform == "darwin":  # macOS compresses memory and creates swap space on demand.
        byte_counts = [psutil.virtual_memory().total]
    if sys.platform == "linux":
        process = psutil.Process()
        usage, (max_address_space, _) = process.memory_info(), process.rlimit(psutil.RLIMIT_AS)
        if max_address_space != psutil.RLIM_INFINITY:
            byte_counts.append(max_address_space - usage.vms)
        for path in _CGROUP_LIMIT_PATHS:
            with suppress(OSError, ValueError):  # Without a limit, the file is absent or contains "max".
                byte_counts.append(int(Path(path).read_bytes()) - usage.rss)
    return int(max(min(byte_counts), 0))


def check_memory(source_name: object, byte_count: float, code: str = "core.memory_exceeded") -> None:
    """Raise `InputError` with the message `code` if `byte_count` more bytes cannot be allocated."""
    if byte_count > _MAX_UNCHECKED_BYTE_COUNT and byte_count > (available_count := measure_available_memory()):
        raise InputError(Message(code, source=source_name, required=byte_count / 1e9, available=available_count / 1e9))
