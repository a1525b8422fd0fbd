"""The result of `adwhy.forecast`."""

import os
from functools import cached_property

import polars as pl

from adwhy.tasks.forecast import frames
from adwhy.tasks.forecast.results import ForecastDetails
from adwhy.tasks.task_result import TaskResult


class Forecast(TaskResult[ForecastDetails]):
    """`ads`, `drafts` and `lifetimes` are tables, and `details` has the rest."""

    @property
    def details(self) -> ForecastDetails:
        """Account-wide events, the backtest, and the effect of every part."""
        return self._result

    @cached_property
    def ads(self) -> pl.DataFrame:
        """A row for each running ad, in descending order of money at risk."""
        return frames.build_ads_frame(self._result)

    @cached_property
    def drafts(self) -> pl.DataFrame:
        """The drafts in their order, with how long each is expected to run."""
        return frames.build_drafts_frame(self._result)

    @cached_property
    def lifetimes(self) -> pl.DataFrame:
        """A row for each run of every ad, and how it was classified."""
        return frames.build_lifetimes_frame(self._result)

    def save_explanations(self, path: str | os.PathLike[str]) -> None:
        """Write a line of JSON for each ad and draft, with the short-term and long-term effect of every part.

        Parameters
        ----------
        path : path
            A new file, or an earlier output of this method.

        Examples
        --------
        >>> adwhy.forecast("daily.csv").save_explanations("why.jsonl")
        """
        self._write_output("explanations_out", path)
