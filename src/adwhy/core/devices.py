"""Whether this machine can have a GPU, found without importing torch."""

import platform
import shutil
from functools import cache


@cache
def has_gpu_driver() -> bool:
    """Return whether NVIDIA's driver is installed or the machine is an Apple silicon Mac.

    If not, `auto` means the processor. If so, only torch can tell whether it drives the GPU.
    """
    return (platform.system(), platform.machine()) == ("Darwin", "arm64") or shutil.which("nvidia-smi") is not None
