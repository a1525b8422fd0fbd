"""Resolve a Hugging Face model name to a commit, and download its files."""

from pathlib import Path

from adwhy.core.messages import Message, log_warning
from adwhy.core.model_config import (
    DEFAULT_BACKBONE,
    DEFAULT_LANGUAGE_MODEL,
    DEFAULT_VISION_BACKBONE,
    ENGLISH_BACKBONE,
    ENGLISH_SENTENCE_BACKBONE,
    LARGE_MULTILINGUAL_BACKBONE,
    MULTILINGUAL_SENTENCE_BACKBONE,
    PUBLISHED_VISION_BACKBONE,
)

PINNED_COMMITS = {
    DEFAULT_LANGUAGE_MODEL: "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2",
    DEFAULT_BACKBONE: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ENGLISH_BACKBONE: "722cf37b1afa9454edce342e7895e588b6ff1d59",
    LARGE_MULTILINGUAL_BACKBONE: "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089",
    ENGLISH_SENTENCE_BACKBONE: "e8c3b32edf5434bc2275fc9bab85f82640a19130",
    MULTILINGUAL_SENTENCE_BACKBONE: "d128750597153bb5987e10b1c3493a34e5a4502a",
    DEFAULT_VISION_BACKBONE: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    PUBLISHED_VISION_BACKBONE: "34c2154c194f829b11125337b98c8f5f9965ff19",
}
"""For new fits. A saved model records its own commit."""


def resolve_commit(repository: str) -> str:
    """Return the pinned commit of `repository`, else a cached commit, else the latest on the hub."""
    cached_commits, pinned_commit = _list_cached_commits(repository), PINNED_COMMITS.get(repository)
    if pinned_commit and pinned_commit in cached_commits:  # The hub client takes long to import.
        return pinned_commit
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import LocalEntryNotFoundError

    if pinned_commit:
        try:
            download_file(repository, "config.json", pinned_commit)
        except LocalEntryNotFoundError:
            if not cached_commits:
                raise
            log_warning(
                Message(
                    "preprocessing.backbone_unpinned_commit",
                    name=repository,
                    cached_commit=cached_commits[0],
                    pinned_commit=pinned_commit,
                )
            )
            return cached_commits[0]
        return pinned_commit
    main_config = try_to_load_from_cache(repository, "config.json")
    if isinstance(main_config, str) and Path(main_config).parent.name in cached_commits:
        return Path(main_config).parent.name
    if cached_commits:
        return cached_commits[0]
    return Path(main_config if isinstance(main_config, str) else download_file(repository, "config.json")).parent.name


def _list_cached_commits(repository: str) -> list[str]:
    """Return the commits whose config and weights are cached, most recent download first.

    Loading a saved model downloads by commit, which leaves no `refs/main` for the hub client to resolve offline.
    """
    config_paths = [path for path in get_snapshots_directory(repository).glob("*/config.json") if path.is_file()]
    config_paths.sort(key=lambda path: path.lstat().st_mtime_ns, reverse=True)
    return [path.parent.name for path in config_paths if any(path.parent.glob("*.safetensors"))]


def get_snapshots_directory(repository: str) -> Path:
    """Return the directory of the hub's cache that has a subdirectory for each commit of `repository`."""
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots")


def download_file(repository: str, filename: str, revision: str | None = None) -> str:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    return hf_hub_download(repository, filename, revision=revision)
