"""The number of CPU threads that encoders and networks use, known without importing their runtimes."""

import os
import sys

_VARIABLE_NAME = "OMP_NUM_THREADS"


def get_thread_count() -> int:
    """Return `OMP_NUM_THREADS`, which torch obeys too, or else the number of cores that this process may use."""
    if (setting := os.environ.get(_VARIABLE_NAME, "")).isdecimal() and int(setting) > 0:
        return int(setting)
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def set_thread_count(thread_count: int) -> None:
    os.environ[_VARIABLE_NAME] = str(thread_count)
    if torch := sys.modules.get("torch"):  # It reads the variable only when it is imported.
        torch.set_num_threads(thread_count)
