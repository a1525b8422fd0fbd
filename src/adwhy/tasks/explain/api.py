"""The result of `Model.explain`."""

import os

import polars as pl

from adwhy.core import results
from adwhy.tasks.explain.outputs import build_term_effects_frame, render_explanation_fragment
from adwhy.tasks.explain.results import ExplainResult
from adwhy.tasks.task_result import TaskResult


class Explanation(TaskResult[ExplainResult]):
    """`rows` in the table's order, each with its `parts`, and `advice`: the term effects across the table."""

    @property
    def details(self) -> results.Explanation:
        """The explanation as plain data."""
        return self._result.explanation

    @property
    def backtest(self) -> results.Backtest:
        """The backtest of the model that was explained."""
        return self._result.backtest

    def advice_table(self) -> pl.DataFrame:
        """Return the words and phrases that help or hurt across the table.

        Returns
        -------
        polars.DataFrame
            One row per term, strongest first, with the columns `term`, `field`, `audience`, `label`, `effect`,
            `ads` and `past_ads`. It is empty unless the backtest beat the baseline.

        Examples
        --------
        >>> model.explain("ads.csv").advice_table()
        """
        return build_term_effects_frame(self._result)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the explanation to a file.

        Parameters
        ----------
        path : path
            An `.html` file for one offline page, or a `.jsonl` file for one line of JSON per row.

        Examples
        --------
        >>> model.explain("drafts.csv").save("drafts.html")
        """
        self._write_output("out", path)

    def _repr_html_(self) -> str:
        return render_explanation_fragment(self._result)
