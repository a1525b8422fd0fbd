"""The `target` task."""

from pathlib import Path
from typing import Annotated, Any

from adwhy.core.config import Config, Option
from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources, log_notices, read_table_without_logging
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.outputs import Output, define_csv_output, define_page_writer
from adwhy.tasks.target import targeting, view
from adwhy.tasks.target.api import Targeting
from adwhy.tasks.target.treatment_data import TreatmentDesign

RANKED_USERS_OUTPUT = define_csv_kind("effect", "rank")
TARGET_SEGMENTS_OUTPUT = define_csv_kind("column", "users", "effect_low")


class TargetingConfig(Config):
    design: TreatmentDesign = TreatmentDesign()
    rank: Annotated[
        Any,
        Option(
            "Rank these users, who need only the fields, instead of those learned from.",
            "FILE",
            cli_type=Path,
            python_type="path or DataFrame",
        ),
    ] = None


def _render_page(result: targeting.TargetingResult) -> str:
    return view.render_html(result, is_full_page=True)


class TargetTask(Task[TargetingConfig, targeting.TargetingResult]):
    """Rank users by the effect of a randomized treatment, or of a proxy behavior, from a row for each user.

    Returns
    -------
    Targeting
        The table `ranked`, the `segments`, and `beats_random`.

    Examples
    --------
    >>> adwhy.target("users.csv", variant="mail", metric="visit", field=["recency", "channel"]).ranked
    """

    config_type = TargetingConfig
    outputs = (
        define_csv_output(
            "out", "Write each user's effect and rank.", RANKED_USERS_OUTPUT, lambda result: result.ranked
        ),
        define_csv_output(
            "segments_out",
            "Write a row for each segment.",
            TARGET_SEGMENTS_OUTPUT,
            view.build_segments_frame,
        ),
        Output("page_out", "Write an offline page with charts.", define_page_writer(_render_page)),
    )

    def read_sources(
        self, sources: Sources, config: TargetingConfig, reader_config: ReaderConfig, model: object
    ) -> Table:
        return log_notices(read_table_without_logging(sources, ColumnRoles(value=config.design.metric), reader_config))

    def run_task(self, context: TaskContext, config: TargetingConfig) -> targeting.TargetingResult:
        if config.rank is None:
            return targeting.run_targeting(context.table, config.design, None)
        ranking_table = log_notices(
            read_table_without_logging(config.rank, ColumnRoles(), context.reader_config, keep_all_rows=True)
        )
        return targeting.run_targeting(context.table, config.design, ranking_table)

    def build_view(self, result: targeting.TargetingResult) -> View:
        return view.build_targeting_view(result)

    def build_record(self, result: targeting.TargetingResult) -> dict[str, Any]:
        return view.build_targeting_record(result)

    def build_python_result(self, result: targeting.TargetingResult) -> Targeting:
        return Targeting(self, result)
