"""The `audit` task."""

from dataclasses import asdict
from typing import Any

from adwhy.rendering.view import View
from adwhy.tasks.audit.audit import run_audit
from adwhy.tasks.audit.config import AuditConfig
from adwhy.tasks.audit.results import Audit
from adwhy.tasks.audit.view import build_audit_view
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.model_loading import resolve_model


class AuditTask(Task[AuditConfig, Audit]):
    """Test whether the explanations of a sample of rows are faithful, stable over seeds, and like people's rationales.

    Returns
    -------
    Audit
        `methods` by name, beside a random ranking, and the tests of `attention`.

    Examples
    --------
    >>> model.audit("test.csv").methods["removal"].comprehensiveness
    """

    config_type = AuditConfig
    uses_model = True
    keeps_every_row = True

    def run_task(self, context: TaskContext, config: AuditConfig) -> Audit:
        model = context.require_model(skip_bad_media=config.skip_bad_media)
        other_models = [resolve_model(other, model.backend.device_name) for other in config.against]
        return run_audit(model, context.table, config, other_models)

    def build_view(self, result: Audit) -> View:
        return build_audit_view(result)

    def build_record(self, result: Audit) -> dict[str, Any]:
        return asdict(result)
