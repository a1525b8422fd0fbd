"""The result of `adwhy.breakdown`."""

import os

import polars as pl

from adwhy.tasks.breakdown.results import BreakdownResult
from adwhy.tasks.breakdown.view import build_group_frame
from adwhy.tasks.task_result import TaskResult


class Breakdowns(TaskResult[BreakdownResult]):
    """Totals, rates and effects by group.

    Attributes
    ----------
    groups : polars.DataFrame
        One row per group, with the columns of the command's CSV file.
    findings : list
        The groups that differ significantly, each with its `dimensions`, `group` and `effects`.
    first_day, last_day : datetime.date or None
        The period that the totals cover.
    """

    @property
    def groups(self) -> pl.DataFrame:
        return build_group_frame(self._result)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `groups` as a CSV file.

        Parameters
        ----------
        path : str or path-like
            The file to write.

        Examples
        --------
        >>> adwhy.breakdown("export.csv", by="Format").save("formats.csv")
        """
        self._write_output("out", path)
