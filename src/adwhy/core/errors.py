"""The errors that users are meant to see."""

from importlib import import_module
from typing import Any

from adwhy.core.messages import Message


class InputError(ValueError):
    """A mistake in the user's input. The text names the file, the cause and the fix.

    Attributes
    ----------
    message : Message
        The error's `code` and `parameters`, which do not change with its wording.
    """

    def __init__(self, message: Message) -> None:
        super().__init__(message)
        self.message = message


class InsufficientDataError(InputError):
    """The files are valid, but hold too little data for one task. A report continues without that task."""


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(Message("core.extra_required", extra=extra)) from error
