"""Run every task that has a report section, and record why any of them was skipped."""

from dataclasses import replace
from typing import Any

from adwhy.core.errors import InputError, InsufficientDataError
from adwhy.core.messages import Message, log_warning
from adwhy.data.role_resolution import mask_unassigned_columns
from adwhy.data.table import Table
from adwhy.models.backend import load_backend
from adwhy.readers.config import ReaderConfig
from adwhy.readers.exports.column_roles import has_japanese_headers
from adwhy.readers.reader import read_table
from adwhy.reporting.api import Report
from adwhy.reporting.config import ReportConfig
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.inspect.inspection import run_inspection
from adwhy.tasks.model_loading import resolve_model
from adwhy.tasks.registry import TASKS, TASKS_WITHOUT_SECTION, load_task

_MAX_LOGGED_COLUMN_COUNT = 20
_DATE_ERROR_CODES = ("data.ambiguous_day_order", "data.undated_row")
"""Rows that cannot be dated still have totals, so these errors only skip a task."""


def build_report(table: Table, config: ReportConfig, reader_config: ReaderConfig | None = None) -> Report:
    # The other inputs are checked first, so that a wrong path or device fails before any training.
    if config.drafts is not None:
        config = config.replace(drafts=read_table(config.drafts, config.roles, keep_all_rows=True))
    model = None if config.model is None else resolve_model(config.model, config.device)
    if model and model.metadata.backtest.is_pretrained and config.roles.text:
        model = model.rename_text_column(config.roles.text[0])
    load_backend(config.device)
    if not table.is_export:
        raise InputError(Message("reporting.metrics_required", source=table.name))

    language = config.language or ("ja" if has_japanese_headers(table) else "en")
    table = _mask_private_columns(table)
    context = TaskContext(
        table, reader_config or ReaderConfig(), model, {"inspection": run_inspection(table, config.roles)}
    )
    tasks = _load_report_tasks()
    for name, task in tasks.items():
        context = _run_task(name, task, context, config)
    return Report(tasks, context, language, config.title)


def _mask_private_columns(table: Table) -> Table:
    """Hide joined columns that have no role. They are logged, and not named on the page: a header can be private."""
    table, masked_columns = mask_unassigned_columns(table)
    if masked_columns:
        log_warning(Message("reporting.columns_masked", columns=list(masked_columns[:_MAX_LOGGED_COLUMN_COUNT])))
    return table


def _load_report_tasks() -> dict[str, Task[Any, Any]]:
    """Return the tasks that have a section, by name, in the order of registration but after their dependencies."""
    loaded_tasks = {name: load_task(name) for name in TASKS if name not in TASKS_WITHOUT_SECTION}
    pending_tasks = {name: task for name, task in loaded_tasks.items() if task.overrides("build_report_section")}
    ordered_tasks = {}

    def add_task(name: str) -> None:
        if task := pending_tasks.pop(name, None):
            for dependency_name in task.depends_on:
                add_task(dependency_name)
            ordered_tasks[name] = task

    for name in TASKS:
        add_task(name)
    return ordered_tasks


def _run_task(name: str, task: Task[Any, Any], context: TaskContext, config: ReportConfig) -> TaskContext:
    """Return `context` with the task's result, or with a notice if the data is insufficient."""
    try:
        for message in task.check_report_requirements(context):
            raise InsufficientDataError(message)
        result = task.run_checked(context, task.build_report_config(config))
    except InputError as error:
        if not isinstance(error, InsufficientDataError) and error.message.code not in _DATE_ERROR_CODES:
            raise
        return replace(context, notices={**context.notices, name: error.message})
    return replace(
        context, results={**context.results, name: result}, model=result if task.returns_model else context.model
    )
