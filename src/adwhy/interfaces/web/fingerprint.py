"""Fingerprints of a workspace's inputs, which tell whether its model or report is out of date."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from adwhy.interfaces.web.workspace import Workspace

OutputKind = Literal["model", "report"]

FINGERPRINT_FILE = "made-from.txt"
FINGERPRINT_PREFIX = "2:"
"""The version of the fingerprint. Format 1 had no prefix."""


def compute_fingerprint(workspace: "Workspace", output: OutputKind) -> str:
    """Hash the uploads and config values that `output` depends on.

    The hash is stored, so it covers only file names, file contents and values in a fixed order. Timestamps would not
    survive a copy of the directory, and Python names would not survive a rename.
    """
    config = workspace.read_config()
    files: list[tuple[str, str, str]] = sorted(
        (kind, name, _hash_file(workspace.root / kind / name))
        for kind, names in workspace.list_uploads().items()
        for name in names
        if output == "report" or kind != "drafts"
    )
    values = [config.columns, config.day_order, config.decimal, config.encoding, config.sheet, config.pretrained]
    if config.naming:  # Omitted when unset, so that stored fingerprints without it still match.
        values.append(config.naming)
    if config.prior:
        values.append(f"prior {config.prior}")
    report_values = [config.target_cpa, config.target_roas, config.title] if output == "report" else []
    if config.client_decisions and output == "report":
        report_values.append(json.dumps(config.client_decisions, sort_keys=True))
    if config.monthly_budget and output == "report":
        report_values.append(f"monthly budget {config.monthly_budget}")
    if link := workspace.read_store_link():
        files.append(
            ("store", str(link.get_revision()), " ".join(map(_hash_file, filter(Path.is_file, link.creatives))))
        )
    return (
        FINGERPRINT_PREFIX
        + hashlib.sha256(json.dumps([files, values, report_values], sort_keys=True).encode()).hexdigest()
    )


def read_fingerprint(directory: Path) -> str | None:
    path = directory / FINGERPRINT_FILE
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else None


def is_output_stale(workspace: "Workspace", output: OutputKind) -> bool:
    """Return whether `output` exists and its inputs have changed since it was built."""
    stored_fingerprint = read_fingerprint(workspace.root / output)
    return stored_fingerprint is not None and stored_fingerprint != compute_fingerprint(workspace, output)


def _hash_file(path: Path) -> str:
    file_stat = path.stat()
    return _hash_content(path.absolute(), (file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns))


@cache
def _hash_content(path: Path, _file_version: tuple[int, int, int]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
