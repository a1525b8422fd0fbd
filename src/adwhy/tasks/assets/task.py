"""The `assets` task."""

from typing import TYPE_CHECKING, Annotated, Any

from adwhy.core.config import Config, Include, Option
from adwhy.core.errors import InsufficientDataError
from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.core.messages import Message
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources, log_notices
from adwhy.rendering.dataclass_records import convert_to_record
from adwhy.rendering.view import View
from adwhy.tasks.assets.ranking import rank_assets
from adwhy.tasks.assets.reading import build_asset_rows, find_text_column, read_asset_table, restore_asset_metrics
from adwhy.tasks.assets.results import AssetMetric, AssetRanking
from adwhy.tasks.assets.view import build_assets_section, build_assets_view
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.outputs import define_csv_output

if TYPE_CHECKING:
    from adwhy.models.fitted_model import FittedModel
    from adwhy.rendering.sections import Section

_ASSETS_OUTPUT = define_csv_kind("asset_type", "peer_rate")


class AssetsConfig(Config):
    rank_by: Annotated[AssetMetric, Option("Rank by this metric per impression.")] = "clicks"
    roles: Annotated[ColumnRoles, Include("text", "impressions", "clicks", "conversions", "spend")] = ColumnRoles()


class AssetsTask(Task[AssetsConfig, AssetRanking]):
    """Rank the headlines and descriptions of Google's asset report, each within its type and ad group.

    Returns
    -------
    TaskResult
        Each of its `groups` has ranked `assets`. `to_frame()` returns a row for each asset.

    Examples
    --------
    >>> adwhy.assets("assets.csv", rank_by="conversions").to_frame()
    """

    config_type = AssetsConfig
    outputs = (define_csv_output("out", "Write a row for each asset.", _ASSETS_OUTPUT, AssetRanking.to_frame),)
    section_title = Message("assets.section_title")
    section_position = 36

    def read_sources(
        self, sources: Sources, config: AssetsConfig, reader_config: ReaderConfig, model: "FittedModel | None"
    ) -> Table:
        return log_notices(read_asset_table(sources, config.roles, reader_config))

    def run_task(self, context: TaskContext, config: AssetsConfig) -> AssetRanking:
        table = context.table
        if not table.is_export or (text_column := find_text_column(table, config.roles)) is None:
            raise InsufficientDataError(Message("assets.asset_report_required", source=table.name))
        table = restore_asset_metrics(table, text_column, config.roles, context.reader_config)
        rows = build_asset_rows(table, text_column)
        if not rows["impressions"].sum():
            raise InsufficientDataError(Message("assets.impressions_required", source=table.name))
        has_metric = rows[config.rank_by].count() > 0
        if not has_metric and config.rank_by == "conversions":
            raise InsufficientDataError(Message("assets.conversions_required", source=table.name))
        return rank_assets(rows, config.rank_by if has_metric else None)

    def build_view(self, result: AssetRanking) -> View:
        return build_assets_view(result)

    def build_record(self, result: AssetRanking) -> dict[str, Any]:
        return convert_to_record(result)

    def build_report_section(self, result: AssetRanking, context: TaskContext) -> "Section":
        return build_assets_section(result)

    def build_skipped_section(self, notice: Message) -> "Section":
        from adwhy.rendering.sections import Section

        return Section()
