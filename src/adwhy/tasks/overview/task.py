"""The `overview` task."""

from adwhy.core.config import Config
from adwhy.core.messages import Message
from adwhy.data.role_resolution import infer_roles
from adwhy.data.roles import ColumnRoles
from adwhy.rendering.sections import Section
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.overview import aggregation
from adwhy.tasks.overview.frames import get_ad_forecast
from adwhy.tasks.overview.report_section import build_overview_section, build_overview_summary
from adwhy.tasks.overview.results import Overview


class OverviewConfig(Config):
    roles: ColumnRoles = ColumnRoles()


class OverviewTask(Task[OverviewConfig, Overview]):
    """List the running ads with their actions or, without decisions, every ad with its totals."""

    config_type = OverviewConfig
    depends_on = ("forecast", "decide")
    section_title = Message("overview.section_title")
    section_anchor = "running"
    section_position = 20

    def run_task(self, context: TaskContext, config: OverviewConfig) -> Overview:
        decisions = context.results.get("decide")
        if decisions is None:
            roles = infer_roles(context.table, config.roles)
            return Overview({}, None, (), aggregation.compute_ad_totals(context.table, roles, None))
        panel = context.select_daily_files().get_panel(config.roles)
        table = panel.ad_rows.table
        roles = context.compute_once(infer_roles, table, config.roles)
        history, has_forecast = panel.history, get_ad_forecast(context) is not None
        # Without days or costs, a decision has nothing to show, but the totals have.
        listed_decisions = decisions.decisions if history.is_daily or not decisions.missing_metric else ()
        return Overview(
            weekly_totals=aggregation.compute_weekly_totals(table, history) if history.is_daily else {},
            trend_period=aggregation.get_trend_period(history) if history.is_daily else None,
            running_ads=tuple(aggregation.summarize_running_ads(panel.ad_rows, history, roles, listed_decisions)),
            ad_totals=() if has_forecast else aggregation.compute_ad_totals(table, roles, panel.ad_rows),
        )

    def build_report_section(self, result: Overview, context: TaskContext) -> Section:
        return build_overview_section(result, context)

    def build_summary_section(self, result: Overview, context: TaskContext) -> Section:
        return build_overview_summary(result, context)
