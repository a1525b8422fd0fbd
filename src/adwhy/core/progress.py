"""Progress reporting. Long operations report here, and the caller chooses the display."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from adwhy.core.messages import Message

ProgressCallback = Callable[[float], None]
ProgressDisplay = Callable[[Message, float], AbstractContextManager[ProgressCallback]]

_current_display: ContextVar[ProgressDisplay | None] = ContextVar("display", default=None)
_current_check: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


@contextmanager
def use_cancellation_check(check: Callable[[], None]) -> Iterator[None]:
    """Call `check` whenever an operation inside this block advances. It cancels the operation by raising."""
    token = _current_check.set(check)
    try:
        yield
    finally:
        _current_check.reset(token)


@contextmanager
def use_progress_display(display: ProgressDisplay | None) -> Iterator[None]:
    """Send the progress of operations started inside this block to `display`."""
    token = _current_display.set(display)
    try:
        yield
    finally:
        _current_display.reset(token)


@contextmanager
def track_progress(description: Message, total: float) -> Iterator[ProgressCallback]:
    """Yield a function to call with each amount of work done. Nested operations are not displayed."""
    display, check = _current_display.get(), _current_check.get()
    with display(description, total) if display else nullcontext(lambda _: None) as advance, use_progress_display(None):

        def check_and_advance(amount: float) -> None:
            check()
            advance(amount)

        yield check_and_advance
