"""The `carryover` task."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from adwhy.core.config import Config, Include, Option
from adwhy.core.errors import InputError
from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.core.messages import Message
from adwhy.core.option_types import define_column_option
from adwhy.data.event_log import EventColumns, find_role_header
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.data.vocabulary import HeaderVocabulary
from adwhy.readers.config import ReaderConfig
from adwhy.readers.event_logs import index_events, read_log_table
from adwhy.readers.reader import Sources, log_notices, read_table_without_logging
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.carryover.estimation import analyze_daily_rows, analyze_exposure_log
from adwhy.tasks.carryover.results import Carryover
from adwhy.tasks.carryover.view import build_carryover_view
from adwhy.tasks.outputs import define_csv_output

if TYPE_CHECKING:
    from adwhy.models.fitted_model import FittedModel
    from adwhy.rendering.sections import Section

_PAIRS_OUTPUT = define_csv_kind("source,target", "half_life_days")


class CarryoverConfig(Config):
    method: Annotated[
        Literal["regression", "embeddings"],
        Option("What estimates a log's effects. The regression always decides which are significant."),
    ] = "regression"
    columns: EventColumns = EventColumns()
    label: Annotated[str | None, define_column_option("In a log, 1 where the user clicked or converted, else 0.")] = (
        None
    )
    roles: Annotated[ColumnRoles, Include("impressions", "clicks")] = ColumnRoles()


class CarryoverTask(Task[CarryoverConfig, Carryover]):
    """Find the creatives that tire or help each other, and for how long, from an exposure log or daily rows.

    Returns
    -------
    TaskResult
        `effects`, strongest first. `to_frame()` returns a row for each pair.

    Examples
    --------
    >>> adwhy.carryover("exposures.csv", label="clicked").to_frame()
    """

    config_type = CarryoverConfig
    outputs = (define_csv_output("out", "Write a row for each pair.", _PAIRS_OUTPUT, Carryover.to_frame),)
    section_title = Message("carryover.section_title")
    section_position = 36

    def read_sources(
        self, sources: Sources, config: CarryoverConfig, reader_config: ReaderConfig, model: "FittedModel | None"
    ) -> Table:
        """A table of users is a log, unless it counts impressions: Google's exports have a customer ID."""
        columns = config.columns
        table = read_log_table(sources, reader_config, (columns.user, columns.item, columns.date, config.label))
        has_impressions = HeaderVocabulary().find_role_headers("impressions", table.cells.columns)
        if columns.user or config.label or (find_role_header(table, "user") and not has_impressions):
            return table
        return log_notices(read_table_without_logging(sources, _get_export_roles(config), reader_config))

    def run_task(self, context: TaskContext, config: CarryoverConfig) -> Carryover:
        if not context.table.is_export:
            log = index_events(context.table, config.columns, requires_item=True)
            return analyze_exposure_log(log, config.label, uses_embeddings=config.method == "embeddings")
        if config.method == "embeddings":
            raise InputError(Message("carryover.log_required", source=context.table.name))
        return analyze_daily_rows(context.select_daily_files().get_panel(_get_export_roles(config)))

    def build_report_config(self, report_config: Config) -> CarryoverConfig:
        return CarryoverConfig(roles=dict(report_config)["roles"])

    def build_view(self, result: Carryover) -> View:
        return build_carryover_view(result)

    def build_record(self, result: Carryover) -> dict[str, Any]:
        return {"basis": result.basis, "pairs": result.to_frame().to_dicts()}

    def build_report_section(self, result: Carryover, context: TaskContext) -> "Section":
        from adwhy.rendering.pages import render_view
        from adwhy.rendering.sections import Section

        has_claims = any(effect.is_significant for effect in result.effects)
        return Section(render_view(build_carryover_view(result))) if has_claims else Section()

    def build_skipped_section(self, notice: Message) -> "Section":
        from adwhy.rendering.sections import Section

        return Section()


def _get_export_roles(config: CarryoverConfig) -> ColumnRoles:
    named_roles = {"date": config.columns.date, "ad": config.columns.item}
    return config.roles.replace(**{role: column for role, column in named_roles.items() if column})
