"""Checkpoints, from which an interrupted fit resumes with the same result as an uninterrupted one."""

import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import SafetensorError

from adwhy.core import cache, distributed
from adwhy.core.errors import InputError
from adwhy.core.files import write_atomically

if TYPE_CHECKING:  # A fit without networks imports no torch.
    from torch import Tensor

CHECKPOINT_INTERVAL_SECONDS = 5.0
"""Repeating less work than this is cheaper than saving it."""
_RETENTION_SECONDS = 7 * 24 * 3600

_checkpoint_paths: ContextVar[Iterator[Path] | None] = ContextVar("checkpoints", default=None)


@contextmanager
def use_checkpoints(*key_components: object) -> Iterator[None]:
    """Checkpoint the block's training runs, and delete the checkpoints when it succeeds.

    The `repr` of `key_components` must cover everything that the runs depend on.
    """
    root_directory = cache.get_checkpoint_directory()
    with suppress(OSError):  # Another process may be deleting them too.
        for directory in root_directory.iterdir():
            if time.time() - directory.stat().st_mtime > _RETENTION_SECONDS:
                shutil.rmtree(directory)
    environment = (version("adwhy"), version("torch"), distributed.get_world_size())
    checkpoint_directory = root_directory / cache.hash_text(repr((key_components, environment)))
    token = _checkpoint_paths.set(checkpoint_directory / f"{index}.safetensors" for index in count())
    try:
        yield
    finally:
        _checkpoint_paths.reset(token)
    shutil.rmtree(checkpoint_directory, ignore_errors=True)


class Checkpoint:
    """The checkpoint of the next training run. Outside `use_checkpoints`, it is never loaded or due."""

    def __init__(self) -> None:
        paths = _checkpoint_paths.get()
        self._path = next(paths) if paths else None
        self._last_save_time = time.monotonic()

    def load(self) -> dict[str, "Tensor"]:
        """Broadcast the main process's checkpoint. Return an empty dict if it is missing or corrupt."""
        import safetensors.torch

        if self._path is None:
            return {}
        payload = b""
        with suppress(OSError):
            payload = self._path.read_bytes() if distributed.is_main_process() else b""
        with suppress(SafetensorError):
            return safetensors.torch.load(distributed.all_gather_bytes(payload)[0])
        return {}

    @property
    def is_due(self) -> bool:
        return (
            self._path is not None
            and distributed.is_main_process()
            and time.monotonic() - self._last_save_time >= CHECKPOINT_INTERVAL_SECONDS
        )

    def save(self, tensors: Mapping[str, "Tensor"]) -> None:
        """Ignore write errors, so that a full disk does not abort the fit."""
        import safetensors.torch

        assert self._path is not None
        with suppress(InputError), write_atomically(self._path) as temporary_path:
            temporary_path.write_bytes(
                safetensors.torch.save({name: tensor.cpu().clone() for name, tensor in tensors.items()})
            )
        self._last_save_time = time.monotonic()
