"""Locate and load a pretrained model, by hub name or directory."""

import hashlib
import json
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import Field
from tokenizers import Tokenizer

from adwhy.core.cache import hash_text
from adwhy.core.errors import InputError
from adwhy.core.frozen_model import FrozenModel
from adwhy.core.messages import Message
from adwhy.preprocessing.backbone_errors import translate_backbone_errors
from adwhy.preprocessing.hub import download_file, get_snapshots_directory, resolve_commit


class PretrainedSource(FrozenModel):
    """One exact version of a pretrained model, since other weights would silently change every prediction."""

    name: str
    """A hub name, or the absolute path of a directory."""
    version: str
    """The hub's commit, or a hash of the directory's files."""

    @classmethod
    def from_name(cls, name: str, error_hint: Message) -> "PretrainedSource":
        """`name` is a directory, or a hub name whose version `resolve_commit` chooses."""
        if (directory := Path(name)).is_dir():
            if not (directory / "config.json").is_file():
                raise InputError(Message("preprocessing.backbone_config_missing", path=directory))
            return cls(name=str(directory.resolve()), version=_hash_directory(directory))
        if directory.is_absolute() or name.startswith((".", "~")) or len(directory.parts) > 2:
            raise InputError(Message("preprocessing.backbone_directory_missing", path=directory))
        with translate_backbone_errors(name, error_hint):
            return cls(name=name, version=resolve_commit(name))

    @property
    def weights_key(self) -> str:
        """Identifies the weights in a cache."""
        return f"{self.name} {self.version}"

    def _resolve_local_directory(self) -> Path | None:
        """Return the verified directory, or None for a model from the hub."""
        if not (directory := Path(self.name)).is_absolute():
            return None
        if _hash_directory(directory) != self.version:
            raise InputError(Message("preprocessing.backbone_changed", path=directory))
        return directory

    def resolve_file(self, filename: str, error_hint: Message) -> Path | None:
        """Return the local path, or None if the model has no such file. Only a cache miss uses the network."""
        if directory := self._resolve_local_directory():
            return directory / filename if (directory / filename).is_file() else None
        if (cached_path := get_snapshots_directory(self.name) / self.version / filename).is_file():
            return cached_path  # Found without importing the hub client, which takes longer than a short command.
        from huggingface_hub import try_to_load_from_cache
        from huggingface_hub.errors import RemoteEntryNotFoundError

        if (cached := try_to_load_from_cache(self.name, filename, revision=self.version)) is not None:
            return Path(cached) if isinstance(cached, str) else None
        with translate_backbone_errors(self.name, error_hint), suppress(RemoteEntryNotFoundError):
            return Path(download_file(self.name, filename, self.version))
        return None

    def read_json(self, filename: str, error_hint: Message) -> Any:
        """Return the parsed file, or an empty dictionary if the model has no such file."""
        path = self.resolve_file(filename, error_hint)
        with translate_backbone_errors(self.name, error_hint):
            return json.loads(path.read_bytes()) if path else {}

    def load_with_transformers(
        self, loader: Any, error_hint: Message, *, prefer_local_files: bool, **options: Any
    ) -> Any:
        """Call a transformers class's `from_pretrained`. `prefer_local_files` tries the cache before the network."""
        from transformers.utils import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        options["trust_remote_code"] = False
        if not self._resolve_local_directory():
            options["revision"] = self.version
        with translate_backbone_errors(self.name, error_hint):
            if prefer_local_files:
                with suppress(OSError):
                    return loader.from_pretrained(self.name, local_files_only=True, **options)
            return loader.from_pretrained(self.name, **options)

    def load_tokenizer(self, error_hint: Message) -> Tokenizer:
        """Return the tokenizer, with padding disabled."""
        if path := self.resolve_file("tokenizer.json", error_hint):
            with translate_backbone_errors(self.name, error_hint):
                tokenizer = Tokenizer.from_file(str(path))
        else:
            tokenizer = self._convert_tokenizer(error_hint)
        tokenizer.no_padding()
        return tokenizer

    def _convert_tokenizer(self, error_hint: Message) -> Tokenizer:
        model_config = self.read_json("config.json", error_hint)
        tokenizer_config = model_config | self.read_json("tokenizer_config.json", error_hint)
        if tokenizer_config.get("tokenizer_class") == "BertJapaneseTokenizer":
            # Checked before loading, which would ask for fugashi although installing it does not help.
            raise InputError(Message("preprocessing.japanese_tokenizer_without_offsets", name=self.name))
        from transformers import AutoTokenizer

        # Without its files a tokenizer still loads, and reads every word as unknown.
        auto_tokenizer = self.load_with_transformers(AutoTokenizer, error_hint, prefer_local_files=False)
        if len(auto_tokenizer) <= len(auto_tokenizer.all_special_ids) + 1:
            raise InputError(Message("preprocessing.tokenizer_files_missing", name=self.name, hint=error_hint))
        if not getattr(auto_tokenizer, "is_fast", False):
            raise InputError(
                Message(
                    "preprocessing.tokenizer_without_offsets", name=self.name, tokenizer=type(auto_tokenizer).__name__
                )
            )
        tokenizer: Tokenizer = auto_tokenizer.backend_tokenizer
        return tokenizer


class AdaptedSource(PretrainedSource):
    """A pretrained model with low-rank updates. It holds them, so that they go wherever a model or a prior goes."""

    adapter: str = Field(repr=False)
    """See `serialize_updates`."""

    @property
    def weights_key(self) -> str:
        return f"{self.name} {self.version} {hash_text(self.adapter)}"


def _hash_directory(directory: Path) -> str:
    hasher = hashlib.blake2b(digest_size=16)
    for path in sorted(path for path in directory.glob("*") if path.suffix in {".json", ".safetensors", ".txt"}):
        hasher.update(_hash_file(path, path.stat().st_size, path.stat().st_mtime_ns))
    return hasher.hexdigest()


@lru_cache
def _hash_file(path: Path, _size: int, _mtime_ns: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
