"""Progress on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console

from adwhy.core.messages import Message
from adwhy.core.progress import ProgressCallback, use_progress_display

_LOG_INTERVAL_SECONDS = 2


@contextmanager
def show_progress() -> Iterator[None]:
    """Display the progress of long work within a block or a decorated function."""
    with use_progress_display(_open_progress_bar):
        yield


@contextmanager
def _open_progress_bar(description: Message, total: float) -> Iterator[ProgressCallback]:
    """Show a bar in a terminal. Elsewhere, print a line every few seconds, so that fast work prints nothing."""
    console = Console(stderr=True)
    if console.is_terminal:
        from rich.progress import Progress

        with Progress(console=console, transient=True) as progress:
            task_id = progress.add_task(str(description), total=total)
            yield lambda amount: progress.advance(task_id, amount)
    else:
        yield _create_progress_logger(description, total)


def _create_progress_logger(description: Message, total: float) -> ProgressCallback:
    completed, last_log_time = 0.0, monotonic()

    def advance(amount: float) -> None:
        nonlocal completed, last_log_time
        completed += amount
        if monotonic() - last_log_time > _LOG_INTERVAL_SECONDS:
            print(f"{description}: {completed / total:.0%}", file=sys.stderr, flush=True)
            last_log_time = monotonic()

    return advance
