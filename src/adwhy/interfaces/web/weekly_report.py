"""The report's sections that need no model, for the This week page."""

from dataclasses import replace

from adwhy.core.errors import InputError
from adwhy.data.role_resolution import mask_unassigned_columns
from adwhy.data.summaries import InspectionSummary
from adwhy.data.table import Table
from adwhy.reporting.api import Report
from adwhy.reporting.config import ReportConfig
from adwhy.tasks.base import TaskContext
from adwhy.tasks.registry import load_task

_TASK_NAMES = (
    "decide",
    "monitor",
    "scorecard",
    "changes",
    "breakdown",
    "concepts",
    "funnel",
    "carryover",
    "assets",
    "brief",
    "trends",
    "overview",
)
"""Each task follows those whose results it reads."""


def build_weekly_report(table: Table, inspection: InspectionSummary, config: ReportConfig) -> Report:
    """A task that rejects the table shows its message in the report, and the others still run."""
    tasks = {name: load_task(name) for name in _TASK_NAMES}
    context = TaskContext(mask_unassigned_columns(table)[0], results={"inspection": inspection})
    for name, task in tasks.items():
        try:
            result = task.run_checked(context, task.build_report_config(config))
            context = replace(context, results={**context.results, name: result})
        except InputError as error:
            context = replace(context, notices={**context.notices, name: error.message})
    return Report(tasks, context, "en", config.title)
