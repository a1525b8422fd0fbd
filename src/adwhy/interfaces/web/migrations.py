"""In-place upgrade of a format 1 workbench directory. Each step leaves a current directory unchanged."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from adwhy.core.files import write_text
from adwhy.interfaces.web.fingerprint import FINGERPRINT_FILE, FINGERPRINT_PREFIX, compute_fingerprint, read_fingerprint

if TYPE_CHECKING:
    from adwhy.interfaces.web.workspace import Workspace

UNVERIFIED_FILE = "unverified.txt"
"""Marks a report whose inputs could not be checked. The next fit replaces its directory."""
_MAX_COPY_SECONDS = 2


def recover_staged_outputs(root: Path) -> None:
    """Restore a model or report whose replacement was interrupted. Format 1 left it in a staging directory."""
    for output, marker_file in (("model", "model.json"), ("report", "en.html")):
        for marker_path in root.glob(f".adwhy-*/old/{marker_file}"):
            if not (root / output).exists():
                marker_path.parent.rename(root / output)


def upgrade_fingerprints(workspace: "Workspace") -> None:
    """Format 1 stored one fingerprint, beside the report, which covered the uploads' timestamps."""
    report_directory, model_directory = workspace.root / "report", workspace.root / "model"
    stored_fingerprint = read_fingerprint(report_directory)
    if stored_fingerprint is None or stored_fingerprint.startswith(FINGERPRINT_PREFIX):
        return
    is_verified = stored_fingerprint == _compute_format_1_fingerprint(workspace)
    is_unverifiable = not is_verified and _has_lost_timestamps(workspace)
    if is_unverifiable:
        write_text(report_directory / UNVERIFIED_FILE, "This report's inputs could not be checked after a copy.\n")
    is_model_current = is_unverifiable or (is_verified and _was_fitted_with_report(workspace.root))
    # The bare prefix matches no inputs, so such an output stays out of date.
    if model_directory.is_dir():
        fingerprint = compute_fingerprint(workspace, "model") if is_model_current else FINGERPRINT_PREFIX
        write_text(model_directory / FINGERPRINT_FILE, fingerprint)
    fingerprint = compute_fingerprint(workspace, "report") if is_verified or is_unverifiable else FINGERPRINT_PREFIX
    write_text(report_directory / FINGERPRINT_FILE, fingerprint)


def _has_lost_timestamps(workspace: "Workspace") -> bool:
    """A plain copy gives all files about the same time, and an archive rounds times to whole seconds."""
    report_time = (workspace.root / "report" / FINGERPRINT_FILE).stat().st_mtime
    paths = [workspace.root / kind / name for kind, names in workspace.list_uploads().items() for name in names]
    offsets = [path.stat().st_mtime - report_time for path in (*paths, workspace.root / "choices.json")]
    return max(map(abs, offsets)) < _MAX_COPY_SECONDS or (report_time.is_integer() and max(offsets) <= 0)


def _was_fitted_with_report(root: Path) -> bool:
    """A fit wrote the reference ads after the fingerprint. A fit on too few ads wrote the fingerprint alone."""
    reference_ads_path = root / "model" / "playbook.json"
    report_time = (root / "report" / FINGERPRINT_FILE).stat().st_mtime_ns
    return reference_ads_path.exists() and reference_ads_path.stat().st_mtime_ns >= report_time


def _compute_format_1_fingerprint(workspace: "Workspace") -> str:
    """The literal names below are stored data: they must not follow a rename in the code."""
    uploads, config = workspace.list_uploads(), workspace.read_config()
    files = [
        (kind, name, (file_stat := (workspace.root / kind / name).stat()).st_size, file_stat.st_mtime_ns)
        for kind in ("exports", "creatives", "drafts", "media")
        for name in sorted(uploads[kind])
    ]
    description = (
        f"({files!r}, Choices(columns={config.columns!r}, day_order={config.day_order!r}, "
        f"decimal={config.decimal!r}, encoding={config.encoding!r}, sheet={config.sheet!r}, "
        f"target_cpa={config.target_cpa!r}, target_roas={config.target_roas!r}, title={config.title!r}, "
        f"pretrained={config.pretrained!r}))"
    )
    return hashlib.sha256(description.encode()).hexdigest()
