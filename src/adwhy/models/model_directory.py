"""The files of any model directory: `model.json`, `weights.safetensors` and the model card, `README.md`."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from adwhy.core.distributed import NamedArrays
from adwhy.core.errors import InputError
from adwhy.core.files import recover_directory, write_atomically
from adwhy.core.files.output_checks import check_writable
from adwhy.core.messages import Message

ModelT = TypeVar("ModelT")

_MANIFEST_FILENAME, _WEIGHTS_FILENAME, _CARD_FILENAME = "model.json", "weights.safetensors", "README.md"
_IGNORED_FILENAMES = {".DS_Store", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class ModelFormat:
    """One kind of model. Its manifest starts with `format`, `format_version` and `weights_sha256`."""

    name: str
    version: int
    """The version that is written, and the newest that is read."""

    def read_version(self, directory: Path) -> int | None:
        """Return None unless `directory` holds a model of this kind."""
        name, version = _read_format(directory)
        return version if name == self.name else None

    def check_replaceable(self, directory: Path) -> None:
        """Raise `InputError` unless `directory` is new, empty, or a model of this kind with no other files."""
        recover_directory(directory)
        check_writable(directory)
        if not directory.exists():
            return
        if not directory.is_dir():
            raise InputError(Message("models.output_is_file", path=directory))
        names = {path.name for path in directory.iterdir()} - _IGNORED_FILENAMES
        self._reject_other_kind(directory)
        if names and self.read_version(directory) is None:
            raise InputError(Message("models.output_not_a_model", path=directory))
        if other_names := sorted(names - {_MANIFEST_FILENAME, _WEIGHTS_FILENAME, _CARD_FILENAME}):
            raise InputError(Message("models.output_has_other_files", path=directory, filename=other_names[0]))

    def write_directory(
        self, directory: Path, fields: dict[str, Any], tensors: NamedArrays, card: str, load: Callable[[Path], object]
    ) -> None:
        """Write atomically. The model replaces an earlier one only if `load` accepts it."""
        self.check_replaceable(directory)
        weights = safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in tensors.items()})
        checksum = hashlib.sha256(weights).hexdigest()
        manifest = {"format": self.name, "format_version": self.version, "weights_sha256": checksum, **fields}
        with write_atomically(directory) as temporary_path:
            temporary_path.mkdir()
            (temporary_path / _WEIGHTS_FILENAME).write_bytes(weights)
            (temporary_path / _MANIFEST_FILENAME).write_bytes(
                json.dumps(manifest, ensure_ascii=False, indent=1).encode()
            )
            (temporary_path / _CARD_FILENAME).write_text(card, encoding="utf-8")
            try:
                load(temporary_path)
            except InputError as error:
                raise InputError(Message("models.saved_model_unreadable", path=directory)) from error

    def read_directory(self, directory: Path, build_model: Callable[[dict[str, Any], NamedArrays], ModelT]) -> ModelT:
        """Verify the files, and pass the manifest and the tensors to `build_model`."""
        recover_directory(directory)
        if not has_model_files(directory):
            raise InputError(Message("models.not_a_model", path=directory))
        self._reject_other_kind(directory)
        if (version := self.read_version(directory) or 0) > self.version:
            raise InputError(Message("models.newer_format", path=directory, version=version, max_version=self.version))
        try:
            document = json.loads((directory / _MANIFEST_FILENAME).read_bytes())
            expected_sha256 = document["weights_sha256"]
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise _build_corrupt_model_error(directory, _MANIFEST_FILENAME) from error
        try:
            weights = (directory / _WEIGHTS_FILENAME).read_bytes()
        except OSError as error:
            raise _build_corrupt_model_error(directory, _WEIGHTS_FILENAME) from error
        if hashlib.sha256(weights).hexdigest() != expected_sha256:
            raise _build_corrupt_model_error(directory, _WEIGHTS_FILENAME)
        try:
            return build_model(document, safetensors.numpy.load(weights))
        except InputError:  # Such as a backbone that cannot be loaded.
            raise
        except (ValueError, LookupError, TypeError) as error:
            raise _build_corrupt_model_error(directory, _MANIFEST_FILENAME) from error

    def _reject_other_kind(self, directory: Path) -> None:
        name, _ = _read_format(directory)
        if name != self.name and name == RECOMMENDER_FORMAT.name:
            raise InputError(Message("models.is_recommender", path=directory))
        if name != self.name and name == FITTED_MODEL_FORMAT.name:
            raise InputError(Message("models.is_not_recommender", path=directory))


FITTED_MODEL_FORMAT = ModelFormat("adwhy-model", 2)
RECOMMENDER_FORMAT = ModelFormat("adwhy-recommender", 1)


def has_model_files(directory: Path) -> bool:
    return any((directory / name).exists() for name in (_MANIFEST_FILENAME, _WEIGHTS_FILENAME))


def _read_format(directory: Path) -> tuple[str | None, int | None]:
    try:
        manifest = json.loads((directory / _MANIFEST_FILENAME).read_bytes())
        return manifest["format"], int(manifest["format_version"])
    except (OSError, ValueError, LookupError, TypeError):
        return None, None


def _build_corrupt_model_error(directory: Path, filename: str) -> InputError:
    return InputError(Message("models.corrupt_model", path=directory, filename=filename))
