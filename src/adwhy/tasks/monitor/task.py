"""The `monitor` task."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from adwhy.core.errors import InputError
from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.core.messages import Message
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources, log_notices, read_table_without_logging
from adwhy.rendering.records import write_csv
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.monitor import records, view, wording
from adwhy.tasks.monitor.account import monitor_account
from adwhy.tasks.monitor.api import Alerts
from adwhy.tasks.monitor.config import MonitorConfig, convert_to_datetime
from adwhy.tasks.monitor.diagnostics import diagnose_account
from adwhy.tasks.monitor.results import Monitoring
from adwhy.tasks.monitor.series import monitor_series
from adwhy.tasks.outputs import Output, define_page_writer

if TYPE_CHECKING:
    from adwhy.models.fitted_model import FittedModel
    from adwhy.rendering.sections import Section

NEW_ALERTS_EXIT_CODE = 3
"""Python exits with 1 on a crash, and a user's mistake exits with 2."""
_ALERTS_OUTPUT = define_csv_kind("metric,scope", "money_at_stake")


class MonitorTask(Task[MonitorConfig, Monitoring]):
    """Alert on shifts in spend, CPM, click rate, conversion rate and tracking, and forecast the month's end.

    Each alert uses only the rows up to its time. With `value`, any numeric series is monitored instead.

    Returns
    -------
    Alerts
        `alerts`, `pacing` and `states`. `to_frame()` returns a row for each alert.

    Examples
    --------
    >>> adwhy.monitor("daily.csv", monthly_budget=50000).to_frame()
    """

    config_type = MonitorConfig
    outputs = (
        Output(
            "out",
            "Write a row for each alert, or a page with their charts.",
            {
                _ALERTS_OUTPUT: lambda result, path: write_csv(records.build_alerts_frame(result), path),
                **define_page_writer(view.render_monitoring_page),
            },
        ),
    )
    section_title = Message("monitor.section_title")
    section_position = 12

    def read_sources(
        self, sources: Sources, config: MonitorConfig, reader_config: ReaderConfig, model: "FittedModel | None"
    ) -> Table:
        roles = ColumnRoles(date=config.roles.date, value=config.value) if config.value else config.roles
        return log_notices(read_table_without_logging(sources, roles, reader_config))

    def run_on_sources(
        self, sources: Sources, config: MonitorConfig, reader_config: ReaderConfig, model: "FittedModel | None" = None
    ) -> Monitoring:
        if config.webhook is None:
            return super().run_on_sources(sources, config, reader_config)
        from adwhy.connectors.webhook import parse_webhook_url, post_message

        url = parse_webhook_url(config.webhook)
        monitoring = super().run_on_sources(sources, config, reader_config)
        if monitoring.alerts:
            post_message(url, records.build_webhook_message(monitoring))
        return monitoring

    def run_task(self, context: TaskContext, config: MonitorConfig) -> Monitoring:
        if config.value:
            if config.monthly_budget:
                raise InputError(Message("monitor.budget_with_series"))
            monitoring = monitor_series(context.table, config.value, config)
        elif not context.table.is_export:
            raise InputError(Message("monitor.metrics_required", source=context.table.name))
        else:
            panel = context.select_daily_files().get_panel(config.roles)
            diagnostics = context.compute_once(diagnose_account, panel, config.conversion_lag)
            monitoring = monitor_account(panel, diagnostics, config)
        return monitoring if config.since is None else _select_recent_alerts(monitoring, config.since)

    def get_exit_code(self, result: Monitoring) -> int:
        return NEW_ALERTS_EXIT_CODE if result.since and result.alerts else 0

    def build_view(self, result: Monitoring) -> View:
        return view.build_monitoring_view(result)

    def build_record(self, result: Monitoring) -> dict[str, Any]:
        return records.build_monitoring_record(result)

    def list_notices(self, result: Monitoring) -> Sequence[Message]:
        return [wording.summarize_alerts(result)] if result.is_too_short else []

    def build_python_result(self, result: Monitoring) -> Alerts:
        return Alerts(self, result)

    def build_report_section(self, result: Monitoring, context: TaskContext) -> "Section":
        from adwhy.tasks.monitor.report_section import build_monitoring_section

        return build_monitoring_section(result, getattr(context.results.get("decide"), "events", ()))

    def build_skipped_section(self, notice: Message) -> "Section":
        from adwhy.rendering.sections import Section

        return Section()


def _select_recent_alerts(monitoring: Monitoring, since: datetime | timedelta) -> Monitoring:
    """A duration counts back from the end of the last period."""
    has_times = isinstance(monitoring.last_time, datetime)
    if isinstance(since, timedelta):
        since = convert_to_datetime(monitoring.last_time) + timedelta(seconds=1 if has_times else 86_400) - since
    first_time = since if has_times else since.date()
    return replace(
        monitoring, since=first_time, alerts=tuple(item for item in monitoring.alerts if item.time >= first_time)
    )
