"""The result of `adwhy.bulk`."""

import os
from functools import cached_property
from pathlib import Path

import polars as pl

from adwhy.tasks.bulk.results import BulkPlan
from adwhy.tasks.bulk.writing import get_undo_path
from adwhy.tasks.decide import build_frame
from adwhy.tasks.task_result import TaskResult

_CHANGE_SCHEMA = {
    **dict.fromkeys(("kind", "level", "id", "name"), str),
    **{"daily_budget": float, "new_daily_budget": float, "currency": str},
}


class BulkChanges(TaskResult[BulkPlan]):
    """`changes` and `left_out` are tables, and `save` writes the files."""

    @cached_property
    def changes(self) -> pl.DataFrame:
        """A row for each pause, budget change and new ad."""
        return build_frame(self.to_dict()["changes"], _CHANGE_SCHEMA)

    @cached_property
    def left_out(self) -> pl.DataFrame:
        """A row for each chosen change that is not in the file, with the reason."""
        return build_frame(self.to_dict()["left_out"], dict.fromkeys(("kind", "name", "reason"), str))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the bulk file, and beside it the file that undoes it.

        Parameters
        ----------
        path : path
            A `.txt`, `.csv` or `.xlsx` file for Meta, `.csv` for Google, and `.csv` or `.xlsx` for TikTok.

        Returns
        -------
        Path
            The undo file, such as `changes.undo.csv`.

        Examples
        --------
        >>> changes.save("changes.csv")
        """
        self._write_output("out", path)
        return get_undo_path(Path(path))
