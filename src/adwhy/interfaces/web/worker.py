"""The worker process, which runs one fit so that it can be killed at once and never blocks a request.

    python -m adwhy.interfaces.web.worker WORKSPACE_DIRECTORY OUTPUT_DIRECTORY CONFIG_JSON DEVICE [PRIOR]

It writes `report/`, and `model/` if the data supports one, into OUTPUT_DIRECTORY. Each line of its standard
output is a JSON object with the fields of `FitStatus` that have changed.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import cast

from adwhy.core import progress
from adwhy.core.catalogs import LANGUAGES
from adwhy.core.errors import InputError
from adwhy.core.messages import Message, use_interface
from adwhy.core.model_config import ModelConfig
from adwhy.core.option_types import DeviceName
from adwhy.interfaces.web.fingerprint import FINGERPRINT_FILE, compute_fingerprint
from adwhy.interfaces.web.fit_status import build_translations
from adwhy.interfaces.web.report_drafts import add_workspace_drafts
from adwhy.interfaces.web.workspace import Workspace
from adwhy.models.backend import load_backend
from adwhy.reporting.api import Report
from adwhy.reporting.builder import build_report
from adwhy.reporting.config import ReportConfig
from adwhy.tasks.fit.saving import save_model_with_card

REFERENCE_ADS_FILE = "playbook.json"


def build_outputs(
    workspace: Workspace,
    output_directory: Path,
    model_config: ModelConfig,
    device: DeviceName = "cpu",
    prior: Path | None = None,
) -> None:
    # Taken first, so that a change during the fit leaves its outputs out of date.
    report_fingerprint, model_fingerprint = (compute_fingerprint(workspace, output) for output in ("report", "model"))
    config = workspace.read_config()
    model_config = model_config if config.pretrained else model_config.replace(encoder="gru")
    with progress.track_progress(Message("web.progress_reading"), 1):
        table = workspace.read_exports()
    report_config = ReportConfig(
        hyperparameters=model_config,
        decisions=config.to_decision_config(),
        device=device,
        monthly_budget=config.to_monthly_budgets(),
        title=config.title,
        prior=prior,
    )
    report = add_workspace_drafts(build_report(table, report_config), workspace)
    with progress.track_progress(Message("web.progress_writing"), 1):
        _save_report(report, output_directory / "report", report_fingerprint)
        _save_model(report, output_directory / "model", model_fingerprint)


def _save_report(report: Report, directory: Path, fingerprint: str) -> None:
    for language in LANGUAGES:
        replace(report, language=language).save(directory / f"{language}.html")
    (directory / FINGERPRINT_FILE).write_text(fingerprint, encoding="utf-8")


def _save_model(report: Report, directory: Path, fingerprint: str) -> None:
    """Save the report's model, if it has one, with the reference ads that the editor needs."""
    model, reference_ads, effects = report.details.model, report.details.drafts.reference_ads, report.details.analytics
    if model and reference_ads:
        save_model_with_card(model, directory)
        reference_ads = reference_ads.replace(term_effects=effects.term_effects if effects else ())
        (directory / REFERENCE_ADS_FILE).write_text(reference_ads.model_dump_json(), encoding="utf-8")
        (directory / FINGERPRINT_FILE).write_text(fingerprint, encoding="utf-8")


def _emit_status(**status_fields: object) -> None:
    """Print a status update. This fails once the server has exited, which ends the worker too."""
    print(json.dumps(status_fields), flush=True)


@contextmanager
def _report_progress(description: Message, total: float) -> Iterator[progress.ProgressCallback]:
    step, completed = build_translations(description), 0.0

    def advance(amount: float) -> None:
        nonlocal completed
        completed += amount
        _emit_status(step=step, step_progress=min(1, completed / (total or 1)))

    advance(0)
    yield advance


def main(workspace_directory: str, output_directory: str, config_json: str, device: str, prior: str = "") -> None:
    if hasattr(os, "nice"):
        os.nice(10)
    backend = load_backend()
    backend.set_thread_count(max(1, backend.get_thread_count() - 1))  # One core stays free for the page.
    os.chdir(workspace_directory)  # File names in the outputs are then relative, and reveal no user directory.
    try:
        with use_interface("web"), progress.use_progress_display(_report_progress):
            build_outputs(
                Workspace(Path()),
                Path(output_directory),
                ModelConfig.model_validate_json(config_json),
                cast(DeviceName, device),
                Path(prior) if prior else None,
            )
    except InputError as error:
        _emit_status(error=build_translations(error.message))
        sys.exit(2)


if __name__ == "__main__":
    main(*sys.argv[1:])
