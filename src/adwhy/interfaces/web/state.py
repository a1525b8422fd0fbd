"""The state of a running workbench: the current model, the cached inspection, and the running fit."""

import json
import subprocess
import sys
from collections.abc import Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from threading import Lock, RLock, Thread
from typing import NamedTuple

from adwhy.core.errors import InputError
from adwhy.core.files import create_staging_directory, write_atomically
from adwhy.core.messages import Message
from adwhy.core.model_config import ModelConfig
from adwhy.core.option_types import DeviceName
from adwhy.data.role_resolution import mask_unassigned_columns
from adwhy.data.roles import ColumnRoles
from adwhy.data.summaries import InspectionSummary
from adwhy.interfaces.web import worker
from adwhy.interfaces.web.columns import ColumnGroup, list_column_groups
from adwhy.interfaces.web.copy_tools import CopyTools
from adwhy.interfaces.web.explorer import Explorer
from adwhy.interfaces.web.fingerprint import compute_fingerprint, is_output_stale
from adwhy.interfaces.web.fit_status import FitStatus, build_translations
from adwhy.interfaces.web.media_store import UploadedTable
from adwhy.interfaces.web.weekly_report import build_weekly_report
from adwhy.interfaces.web.workspace import Workspace
from adwhy.models import serialization
from adwhy.models.backend import load_backend
from adwhy.models.migrations import migrate_reference_ads
from adwhy.reporting.api import Report
from adwhy.reporting.config import ReportConfig
from adwhy.tasks.drafts.editor import DraftEditor
from adwhy.tasks.drafts.results import ReferenceAds, RowCells
from adwhy.tasks.inspect.inspection import run_inspection
from adwhy.tasks.model_loading import PRETRAINED_MODEL_DIRECTORY, PRETRAINED_MODEL_NAME


class NotReadyError(InputError):
    """The request is valid, but conflicts with the workbench's current state."""


class _RunningFit(NamedTuple):
    process: subprocess.Popen[bytes]
    monitor: Thread


class WorkbenchState:
    def __init__(
        self,
        workspace: Workspace,
        model_config: ModelConfig,
        device: DeviceName = "cpu",
        prior_directories: Mapping[str, Path] | None = None,
        copy_tools: CopyTools | None = None,
    ) -> None:
        self._backend, self.copy_tools = load_backend(device), copy_tools or CopyTools()
        self.workspace, self.fit_status, self._model_config = workspace, FitStatus(), model_config
        self.editor: DraftEditor | None = None
        self.prior_directories = dict(prior_directories or {})
        """By name, the absolute directories of other models that a fit may start from."""
        self._pretrained_editor: DraftEditor | None = None
        self.workspace_lock = RLock()
        """Held while an upload or the config changes."""
        self._scoring_lock, self._fit_lock = Lock(), Lock()
        self._running_fit: _RunningFit | None = None
        self._is_canceled = False
        self._inspect_exports_cached = lru_cache(1)(self._inspect_exports)
        self._list_column_groups_cached = lru_cache(1)(self._list_column_groups)
        self._build_explorer_cached = lru_cache(1)(self._build_explorer)
        self._build_weekly_report_cached = lru_cache(1)(self._build_weekly_report)
        if (workspace.root / "model").exists():
            try:
                self.editor = self._load_editor(workspace.root / "model")
            except InputError as error:
                self.fit_status = FitStatus.from_error(error.message)

    def _get_cache_key(self) -> Hashable:
        """The order of the role overrides sets their priority, and is not in the fingerprint."""
        return compute_fingerprint(self.workspace, "model"), *self.workspace.read_config().columns

    def _inspect_exports(self, _cache_key: Hashable) -> tuple[UploadedTable, InspectionSummary]:
        table = self.workspace.read_exports()
        return table, run_inspection(mask_unassigned_columns(table)[0], ColumnRoles())  # As the report reads it.

    def inspect_exports(self) -> tuple[UploadedTable, InspectionSummary]:
        return self._inspect_exports_cached(self._get_cache_key())

    def find_inspection(self) -> InspectionSummary | None:
        """Return None if the files cannot be read together."""
        with suppress(InputError):
            return self.inspect_exports()[1]
        return None

    def _list_column_groups(self, _cache_key: Hashable) -> list[ColumnGroup]:
        return list_column_groups(self.workspace, self.find_inspection())

    def get_column_groups(self) -> list[ColumnGroup]:
        return self._list_column_groups_cached(self._get_cache_key())

    def _build_explorer(self, _cache_key: Hashable) -> Explorer:
        table, inspection = self.inspect_exports()
        roles = inspection.roles
        return Explorer(table, ColumnRoles(image=roles.get("image", ()), video=roles.get("video", ())))

    def get_explorer(self) -> Explorer:
        with self.workspace_lock:
            return self._build_explorer_cached(self._get_cache_key())

    def _build_weekly_report(self, _cache_key: Hashable) -> Report:
        config = self.workspace.read_config()
        report_config = ReportConfig(
            decisions=config.to_decision_config(), monthly_budget=config.to_monthly_budgets(), title=config.title
        )
        return build_weekly_report(*self.inspect_exports(), report_config)

    def get_weekly_report(self) -> Report:
        with self.workspace_lock:
            cache_key = self._get_cache_key(), compute_fingerprint(self.workspace, "report")
            return self._build_weekly_report_cached(cache_key)

    def is_report_stale(self) -> bool:
        with self.workspace_lock:
            return is_output_stale(self.workspace, "report")

    def is_model_stale(self) -> bool:
        """A fit on too few ads renews the report alone, so the model has a fingerprint of its own."""
        with self.workspace_lock:
            return self.editor is not None and is_output_stale(self.workspace, "model")

    def get_active_editor(self) -> DraftEditor | None:
        """The account's own model takes precedence over the pretrained one, which is loaded only on request."""
        return self.editor or self._pretrained_editor

    def require_editor(self) -> DraftEditor:
        if (editor := self.get_active_editor()) is None:
            raise NotReadyError(Message("web.no_model"))
        return editor

    @contextmanager
    def acquire_editor(self) -> Iterator[DraftEditor]:
        """Yield the editor to one request at a time, since scoring uses every core."""
        with self._scoring_lock:
            yield self.require_editor()

    def load_pretrained_editor(self) -> None:
        with self._scoring_lock:
            model = serialization.load_model(PRETRAINED_MODEL_DIRECTORY, self._backend)
            no_ads = ReferenceAds(
                outcome=model.get_outcome(None).name, audience_columns=(), categories_by_column={}, ads=()
            )
            self._pretrained_editor = _warm_up_editor(DraftEditor(model, no_ads), {})

    def _load_editor(self, model_directory: Path) -> DraftEditor:
        model = serialization.load_model(model_directory, self._backend)
        reference_ads = _read_reference_ads(model_directory / worker.REFERENCE_ADS_FILE)
        media_store = self.workspace.build_media_store()
        for ad in reference_ads.ads:  # Stored media paths are absolute, and the workspace may have moved.
            paths = {column: str(ad.cells[column]) for column in model.metadata.roles.media if ad.cells[column]}
            ad.cells.update({column: media_store.find_path(path) or path for column, path in paths.items()})
        return _warm_up_editor(DraftEditor(model, reference_ads), reference_ads.ads[0].cells)

    def list_priors(self) -> dict[str, Path]:
        """Return the models that a fit can start from, by name."""
        directories = {name: path for name, path in self.prior_directories.items() if path.is_dir()}
        return {PRETRAINED_MODEL_NAME: Path(PRETRAINED_MODEL_NAME), **directories}

    def resolve_prior(self, name: str | None) -> Path | None:
        if name is not None and name not in self.list_priors():
            raise InputError(Message("web.prior_unavailable", name=name))
        return None if name is None else self.list_priors()[name]

    def start_fit(self) -> None:
        with self._fit_lock:
            if self.fit_status.state == "running":
                raise NotReadyError(Message("web.fit_already_running"))
            with self.workspace_lock:
                self.inspect_exports()  # Raises for unreadable files before a process is started.
                prior = self.resolve_prior(self.workspace.read_config().prior)
            with ExitStack() as stack:
                staging_directory = stack.enter_context(create_staging_directory(self.workspace.root.absolute()))
                process = self._start_worker(staging_directory, prior)
                cleanup = stack.pop_all()
            self.fit_status = FitStatus("running", build_translations(Message("web.progress_starting")))
            self._is_canceled = False
            monitor = Thread(target=self._monitor_worker, args=(process, staging_directory, cleanup), daemon=True)
            self._running_fit = _RunningFit(process, monitor)
            monitor.start()

    def cancel_fit(self) -> None:
        """Kill the worker, and return once its outputs are discarded."""
        with self._fit_lock:
            if self._running_fit:
                self._is_canceled = True
                self._running_fit.process.kill()
                self.wait_for_fit()

    def wait_for_fit(self) -> None:
        if self._running_fit:
            self._running_fit.monitor.join()

    def _start_worker(self, staging_directory: Path, prior: Path | None) -> subprocess.Popen[bytes]:
        root = self.workspace.root.absolute()
        arguments = [str(root), str(staging_directory), self._model_config.model_dump_json(), self._backend.device_name]
        command = [sys.executable, "-P", "-m", worker.__name__, *arguments, str(prior or "")]
        with (root / "fit.log").open("wb") as log_file:
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log_file)

    def _monitor_worker(self, process: subprocess.Popen[bytes], staging_directory: Path, cleanup: ExitStack) -> None:
        final_status = FitStatus.from_error(Message("web.fit_crashed"))
        try:
            with cleanup, process:
                for line in process.stdout or ():
                    if line.startswith(b'{"'):  # A library may print other lines.
                        self.fit_status = replace(self.fit_status, **json.loads(line))
                if process.wait() == 0 or self._is_canceled:
                    final_status = self._commit_outputs(staging_directory)
                elif self.fit_status.error:
                    final_status = FitStatus("failed", error=self.fit_status.error)
        except InputError as error:
            final_status = FitStatus.from_error(error.message)
        finally:
            self.fit_status = final_status

    def _commit_outputs(self, staging_directory: Path) -> FitStatus:
        """Replace the earlier outputs, but only once the new model has loaded and scored an ad."""
        model_directory = staging_directory / "model"
        editor = self._load_editor(model_directory) if not self._is_canceled and model_directory.exists() else None
        if self._is_canceled:
            return FitStatus("cancelled")
        for output_path in list(staging_directory.iterdir()):
            with write_atomically(self.workspace.root / output_path.name) as temporary_path:
                output_path.rename(temporary_path)
        self.editor = editor or self.editor
        return FitStatus("done" if editor else "report_only")


def _warm_up_editor(editor: DraftEditor, cells: RowCells) -> DraftEditor:
    """Load the backbones before the first keystroke. A text that is in the cache would load nothing."""
    editor.score_draft(cells | dict.fromkeys(editor.roles.text[:1], "Not an ad of any account"))
    return editor


def _read_reference_ads(path: Path) -> ReferenceAds:
    try:
        return ReferenceAds(**migrate_reference_ads(json.loads(path.read_bytes())))
    except (OSError, ValueError) as error:
        raise InputError(Message("web.reference_ads_damaged", path=path)) from error
