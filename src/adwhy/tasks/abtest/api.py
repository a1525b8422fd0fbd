"""The result of `adwhy.abtest`."""

import os
from functools import cached_property

import polars as pl

from adwhy.tasks.abtest import results, view
from adwhy.tasks.task_result import TaskResult


class Experiments(TaskResult[results.AbtestResult]):
    """The results of A/B tests.

    `tests` has each test's `verdict`, `winner` and `variants`. `variants` and `segments` are tables of all tests.
    """

    @cached_property
    def variants(self) -> pl.DataFrame:
        """A row for each variant: its rate, its lift with an interval, `probability_best` and `expected_loss`."""
        return view.build_variants_frame(self._result)

    @cached_property
    def segments(self) -> pl.DataFrame:
        """A row for each variant in each segment."""
        return view.build_segments_frame(self._result)

    @property
    def notices(self) -> tuple[str, ...]:
        """Warnings about the table, such as rows that were excluded."""
        return tuple(map(str, self._result.notices))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained HTML page, with a chart of each test's lifts.

        Parameters
        ----------
        path : str or path-like
            The file to write.

        Examples
        --------
        >>> adwhy.abtest("arms.csv").save("tests.html")
        """
        self._write_output("page_out", path)

    def _repr_html_(self) -> str:
        return view.render_html(self._result, is_full_page=False)
