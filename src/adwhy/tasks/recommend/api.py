"""The result of `adwhy.recommend`, and its model."""

import os
from pathlib import Path
from typing import Any

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources
from adwhy.rendering.terminal import render_text
from adwhy.tasks.recommend import view
from adwhy.tasks.recommend.config import FitConfig, RecommendConfig
from adwhy.tasks.recommend.exposure import ExposureController
from adwhy.tasks.recommend.model import FittedRecommender
from adwhy.tasks.recommend.results import FitSummary
from adwhy.tasks.recommend.running import run_recommendation
from adwhy.tasks.recommend.serialization import save_recommender
from adwhy.tasks.recommend.serving import RecommendationResult
from adwhy.tasks.recommend.task import RecommendTask
from adwhy.tasks.task_result import TaskResult


class Recommender:
    """A fitted recommender, from `adwhy.recommend(...).model` or `adwhy.load`."""

    def __init__(self, fitted_model: FittedRecommender) -> None:
        self.fitted_model = fitted_model
        self._controller_by_limit: dict[float, ExposureController] = {}

    @property
    def summary(self) -> FitSummary:
        """The method in use and the backtests."""
        return self.fitted_model.summary

    def __repr__(self) -> str:
        return render_text(view.build_fit_view(self.summary))

    def recommend(self, data: Sources, **options: Any) -> "Recommendations":
        """Recommend to the users of a log, without fitting.

        Parameters
        ----------
        data : path, DataFrame or list of these
            The users' events, which may be newer than the model.
        **options
            Those of `adwhy.recommend` that do not concern fitting. `max_popular_share` holds over all calls with the
            same value, so one call may serve a single user.

        Examples
        --------
        >>> adwhy.load("recommender").recommend("orders.csv", count=5).table
        """
        for name in options.keys() & {"model", *FitConfig.list_options()}:
            raise InputError(Message("recommend.fit_option_with_model", name=name))
        reader_names = ReaderConfig.list_options().keys()
        config = RecommendConfig.from_options(**{name: options[name] for name in options.keys() - reader_names})
        task, reader_config, controller = RecommendTask(), ReaderConfig.from_matching_options(options), None
        if (limit := config.lists.max_popular_share) is not None:
            controller = self._controller_by_limit.setdefault(limit, ExposureController(limit))
        table = task.read_sources(data, config, reader_config, None)
        return Recommendations(task, run_recommendation(table, config, reader_config, self.fitted_model, controller))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a directory that `adwhy.load` opens.

        Parameters
        ----------
        path : str or path-like
            A new or empty directory, or an earlier recommender's.

        Examples
        --------
        >>> adwhy.recommend("orders.csv").model.save("recommender")
        """
        save_recommender(self.fitted_model, Path(path))


class Recommendations(TaskResult[RecommendationResult]):
    """Each user's list, as `table`, and each segment's users, as `members`."""

    @property
    def model(self) -> Recommender:
        """The recommender, to save or to use on newer events."""
        return Recommender(self._result.model)

    @property
    def beats_baseline(self) -> bool:
        """Whether the method in use was significantly better than popularity in the backtest."""
        return self._result.model.summary.beats_popularity

    @property
    def segment_items(self) -> pl.DataFrame:
        """Each segment's best items."""
        return view.build_segment_items_frame(self._result.lists)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained HTML page with the backtests and the segments. It names no user.

        Parameters
        ----------
        path : str or path-like
            The file to write.

        Examples
        --------
        >>> adwhy.recommend("orders.csv").save("recommendations.html")
        """
        self._write_output("page_out", path)
