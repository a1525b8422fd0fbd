"""The `recommend` task."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.data.table import Table
from adwhy.readers.config import ReaderConfig
from adwhy.readers.event_logs import read_log_table
from adwhy.readers.reader import Sources
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.outputs import Output, define_csv_output, define_page_writer
from adwhy.tasks.recommend import view
from adwhy.tasks.recommend.config import RecommendConfig
from adwhy.tasks.recommend.running import run_recommendation
from adwhy.tasks.recommend.serving import RecommendationResult

if TYPE_CHECKING:
    from adwhy.tasks.recommend.api import Recommendations


@dataclass(frozen=True)
class _ModelOutput(Output[RecommendationResult]):
    def check_path(self, path: Path) -> None:
        from adwhy.models.model_directory import RECOMMENDER_FORMAT

        RECOMMENDER_FORMAT.check_replaceable(path)

    def write_result(self, result: RecommendationResult, path: Path) -> None:
        from adwhy.tasks.recommend.serialization import save_recommender

        save_recommender(result.model, path)


class RecommendTask(Task[RecommendConfig, RecommendationResult]):
    """Recommend items that each user has not had, from an order export or any log of user, item and time.

    Returns
    -------
    Recommendations
        The lists as `table`, the segments' `members`, and the `model`.

    Examples
    --------
    >>> adwhy.recommend("orders.csv", count=5).table
    """

    config_type = RecommendConfig
    outputs = (
        define_csv_output(
            "out",
            "Write a row for each user and item.",
            define_csv_kind("user", "item", "because"),
            lambda result: result.table,
        ),
        define_csv_output(
            "segments_out",
            "Write each segment's users.",
            define_csv_kind("segment", "user", "weight"),
            lambda result: result.members,
        ),
        define_csv_output(
            "segment_items_out",
            "Write each segment's best items.",
            define_csv_kind("segment", "item", "position"),
            lambda result: view.build_segment_items_frame(result.lists),
        ),
        Output(
            "page_out",
            "Write an offline page, which names no user.",
            define_page_writer(lambda result: view.render_recommendation_page(result.model.summary, result.lists)),
        ),
        _ModelOutput("model_out", "Save the recommender in this directory.", {}, metavar="MODEL"),
    )

    def read_sources(
        self, sources: Sources, config: RecommendConfig, reader_config: ReaderConfig, model: object
    ) -> Table:
        return read_log_table(sources, reader_config, dict(config.columns).values())

    def run_task(self, context: TaskContext, config: RecommendConfig) -> RecommendationResult:
        return run_recommendation(context.table, config, context.reader_config)

    def build_view(self, result: RecommendationResult) -> View:
        return view.build_recommendation_view(result.model.summary, result.lists)

    def build_record(self, result: RecommendationResult) -> dict[str, Any]:
        return view.build_recommendation_record(result.model.summary, result.lists)

    def build_python_result(self, result: RecommendationResult) -> "Recommendations":
        from adwhy.tasks.recommend.api import Recommendations

        return Recommendations(self, result)
