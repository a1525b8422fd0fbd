"""The result of `adwhy.decide`."""

from functools import cached_property

import polars as pl

from adwhy.tasks.decide import frames
from adwhy.tasks.decide.results import DecisionDetails
from adwhy.tasks.task_result import TaskResult


class Decisions(TaskResult[DecisionDetails]):
    """`ads` and `budgets` are tables. `gains`, `record`, `hyperparameters` and `events` are attributes too."""

    @cached_property
    def ads(self) -> pl.DataFrame:
        """A row for each running ad, in descending order of money at risk."""
        return frames.build_decisions_frame(self._result)

    @cached_property
    def budgets(self) -> pl.DataFrame:
        """A row for each ad set or campaign whose weekly spend should change, the largest change first."""
        return frames.build_budgets_frame(self._result)
