"""The result of `adwhy.changes`."""

from adwhy.tasks.changes.results import PeriodComparison
from adwhy.tasks.task_result import TaskResult


class Changes(TaskResult[PeriodComparison]):
    """`before`, `after`, `change`, `factors` and `sources`, and the tables `campaigns` and `ads`."""
