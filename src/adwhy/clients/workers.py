"""Worker processes, so that clients are updated side by side and a crash takes only one of them.

A worker imports this module before numpy and polars, which read their thread counts on import.
"""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from threading import Thread
from typing import TypeVar

from adwhy.core.messages import InterfaceName, get_interface, use_interface
from adwhy.core.startup import tune_garbage_collector
from adwhy.core.threads import get_thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")


def map_in_workers(
    function: Callable[[Item], Result], items: Sequence[Item], worker_count: int
) -> Iterator[tuple[Item, Result | None]]:
    """Yield each item with its result as it completes, or with None if its worker died.

    Each worker has an executor of its own, since a death fails every pending call of an executor.
    """
    thread_count, context = max(1, get_thread_count() // worker_count), multiprocessing.get_context("spawn")
    pending_items, idle_executors = list(reversed(items)), list[ProcessPoolExecutor]()
    running_calls: dict[Future[Result], tuple[Item, ProcessPoolExecutor]] = {}
    try:
        while pending_items or running_calls:
            while pending_items and len(running_calls) < worker_count:
                if not idle_executors:
                    idle_executors.append(ProcessPoolExecutor(1, context, _initialize_worker, (thread_count,)))
                item, executor = pending_items.pop(), idle_executors.pop()
                running_calls[executor.submit(_call_function, function, item, get_interface())] = item, executor
            for future in wait(running_calls, return_when=FIRST_COMPLETED).done:
                item, executor = running_calls.pop(future)
                if isinstance(future.exception(), BrokenProcessPool):
                    yield item, None
                else:
                    idle_executors.append(executor)
                    yield item, future.result()
    finally:
        for executor in (*idle_executors, *(executor for _, executor in running_calls.values())):
            executor.shutdown(wait=False, cancel_futures=True)


def _initialize_worker(thread_count: int) -> None:
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(thread_count)))
    tune_garbage_collector()
    Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A worker of a killed run would otherwise keep writing without the run's lock."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call_function(function: Callable[[Item], Result], item: Item, interface: InterfaceName) -> Result:
    with use_interface(interface):
        return function(item)
