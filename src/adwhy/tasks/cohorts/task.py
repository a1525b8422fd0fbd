"""The `cohorts` task."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from adwhy.core.config import Config, Include, Option
from adwhy.core.errors import InsufficientDataError
from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.core.messages import Message
from adwhy.core.option_types import Day, define_column_option
from adwhy.data.event_log import EventColumns
from adwhy.data.table import Table
from adwhy.readers.config import ReaderConfig
from adwhy.readers.event_logs import index_events, read_log_table
from adwhy.readers.reader import Sources
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.cohorts.forecasting import forecast_purchases
from adwhy.tasks.cohorts.results import PurchaseForecast
from adwhy.tasks.cohorts.view import build_cohorts_view, describe_total
from adwhy.tasks.outputs import define_csv_output

if TYPE_CHECKING:
    from adwhy.models.fitted_model import FittedModel
    from adwhy.rendering.sections import Section

_PERIODS_OUTPUT = define_csv_kind("cohort,first_day,last_day,expected_purchases")
_CUSTOMERS_OUTPUT = define_csv_kind("user,cohort", "expected_purchases")
_EVENTS_OUTPUT = define_csv_kind("cohort,predicted_time")


class CohortsConfig(Config):
    days: Annotated[int, Field(ge=1, le=1830), Option("How many days ahead to forecast.", "N")] = 180
    until: Annotated[
        Day, Option("Use only the orders up to this day.", "DAY", cli_type=str, python_type="date or str")
    ] = None
    columns: Annotated[EventColumns, Include("user", "date")] = EventColumns()
    value: Annotated[str | None, define_column_option("Each row's revenue.")] = None
    orders: Any = None
    """Set only by a report, whose own files are ad exports."""


class CohortsTask(Task[CohortsConfig, PurchaseForecast]):
    """Forecast each cohort's and each customer's repeat purchases from an order log.

    Returns
    -------
    TaskResult
        `total`, `cohorts` and `backtest`, and the tables `periods`, `customers` and `events`.

    Examples
    --------
    >>> adwhy.cohorts("orders.csv", days=365).customers
    """

    config_type = CohortsConfig
    outputs = (
        define_csv_output(
            "out", "Write a row for each cohort and 28 days.", _PERIODS_OUTPUT, lambda item: item.periods
        ),
        define_csv_output(
            "customers_out", "Write a row for each customer.", _CUSTOMERS_OUTPUT, lambda item: item.customers
        ),
        define_csv_output(
            "events_out", "Write each predicted purchase's time.", _EVENTS_OUTPUT, lambda item: item.events
        ),
    )
    section_title = Message("cohorts.section_title")
    section_position = 60
    ignored_report_options = ("date",)

    def read_sources(
        self, sources: Sources, config: CohortsConfig, reader_config: ReaderConfig, model: "FittedModel | None"
    ) -> Table:
        return read_log_table(sources, reader_config, (config.columns.user, config.columns.date, config.value))

    def run_task(self, context: TaskContext, config: CohortsConfig) -> PurchaseForecast:
        table = context.table
        if config.orders is not None:
            table = self.read_sources(config.orders, config, ReaderConfig(), None)
        elif table.is_export:
            raise InsufficientDataError(Message("cohorts.orders_required"))
        events = index_events(table, config.columns)
        return forecast_purchases(events, events.parse_amounts(config.value), config.days, config.until)

    def build_view(self, result: PurchaseForecast) -> View:
        return build_cohorts_view(result)

    def build_record(self, result: PurchaseForecast) -> dict[str, Any]:
        return {
            "last_day": result.last_day,
            "horizon_days": result.horizon_days,
            "total": asdict(result.total),
            "cohorts": list(map(asdict, result.cohorts)),
            "backtest": result.backtest and asdict(result.backtest),
        }

    def build_report_section(self, result: PurchaseForecast, context: TaskContext) -> "Section":
        from adwhy.rendering.pages import render_view
        from adwhy.rendering.sections import Section, SectionTable, SummaryLine

        return Section(
            render_view(build_cohorts_view(result)),
            findings=[SummaryLine("note", describe_total(result))],
            tables=[SectionTable(Message("cohorts.section_title"), result.periods)],
        )

    def build_skipped_section(self, notice: Message) -> "Section":
        from adwhy.rendering.sections import Section

        return Section() if notice.code == "cohorts.orders_required" else super().build_skipped_section(notice)
