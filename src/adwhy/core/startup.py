"""Settings for a process that adwhy owns, made before the large imports."""

import atexit
import gc

_GC_ALLOCATION_THRESHOLD = 100_000


def tune_garbage_collector() -> None:
    """Importing torch creates many long-lived objects, which the collector would scan often and again at exit."""
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
    atexit.register(gc.freeze)
