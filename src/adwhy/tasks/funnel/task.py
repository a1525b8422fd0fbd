"""The `funnel` task."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from adwhy.core.config import Config, Include, Option
from adwhy.core.errors import InsufficientDataError
from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.core.messages import Message
from adwhy.data.roles import ColumnRoles
from adwhy.rendering.dataclass_records import convert_to_record
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.funnel.analysis import analyze_funnels
from adwhy.tasks.funnel.results import FunnelSummary
from adwhy.tasks.funnel.view import build_funnel_section, build_funnel_view
from adwhy.tasks.outputs import define_csv_output

if TYPE_CHECKING:
    from adwhy.rendering.sections import Section

_FUNNEL_OUTPUT = define_csv_kind("ad", "weakest_step")


class FunnelConfig(Config):
    days: Annotated[int | None, Field(ge=1, le=100_000), Option("Use only the last N days.", "N")] = None
    roles: Annotated[ColumnRoles, Include("date", "ad", "impressions", "clicks", "conversions", "spend")] = (
        ColumnRoles()
    )


class FunnelTask(Task[FunnelConfig, FunnelSummary]):
    """Compare each ad's hook, hold, click, landing, cart and purchase rates with those of comparable ads.

    Returns
    -------
    TaskResult
        `ads` has each ad's `steps`, `weakest_step` and `retention`. `to_frame()` returns a row for each ad.

    Examples
    --------
    >>> adwhy.funnel("daily.csv", days=28).to_frame()
    """

    config_type = FunnelConfig
    outputs = (define_csv_output("out", "Write a row for each ad.", _FUNNEL_OUTPUT, FunnelSummary.to_frame),)
    section_title = Message("funnel.section_title")
    section_position = 34

    def run_task(self, context: TaskContext, config: FunnelConfig) -> FunnelSummary:
        summary = analyze_funnels(context.get_ad_rows(config.roles), config.days)
        if not any(ad.steps for ad in summary.ads):
            raise InsufficientDataError(Message("funnel.counts_required", source=context.table.name))
        return summary

    def build_view(self, result: FunnelSummary) -> View:
        return build_funnel_view(result)

    def build_record(self, result: FunnelSummary) -> dict[str, Any]:
        return convert_to_record(result)

    def build_report_section(self, result: FunnelSummary, context: TaskContext) -> "Section":
        return build_funnel_section(result)

    def build_skipped_section(self, notice: Message) -> "Section":
        from adwhy.rendering.sections import Section

        return Section()
