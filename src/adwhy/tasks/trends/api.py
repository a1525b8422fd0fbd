"""The result of `adwhy.trends`."""

import os

import polars as pl

from adwhy.tasks.task_result import TaskResult
from adwhy.tasks.trends.analysis import TrendAnalysis


class Trends(TaskResult[TrendAnalysis]):
    """What is rising and fading. `to_dict()` has every detail.

    Attributes
    ----------
    themes : polars.DataFrame
        A row for the share, click rate and conversion rate of each need, appeal and tag.
    rising_terms : polars.DataFrame
        A row for each rising term, with the terms that explain it.
    associations : polars.DataFrame
        A row for each association that is forming or fading.
    embeddings : polars.DataFrame
        Each entity's mean and standard deviation in each period.
    drift : Drift or None
        `movements`, the next period's `forecasts`, and their `backtest`.
    before, after : Period
        The compared periods, each with `first_day` and `last_day`.
    """

    @property
    def themes(self) -> pl.DataFrame:
        return self._result.build_theme_frame()

    @property
    def rising_terms(self) -> pl.DataFrame:
        return self._result.build_term_frame()

    @property
    def associations(self) -> pl.DataFrame:
        return self._result.build_association_frame()

    @property
    def embeddings(self) -> pl.DataFrame:
        return self._result.build_embedding_frame()

    def save_lexicon(self, path: str | os.PathLike[str]) -> None:
        """Write the lexicon to edit, with the words of these texts that the backbone suggests.

        Parameters
        ----------
        path : str or path-like
            The TOML file to write.

        Examples
        --------
        >>> adwhy.trends("search_terms.csv").save_lexicon("appeals.toml")
        """
        self._write_output("save_lexicon", path)
