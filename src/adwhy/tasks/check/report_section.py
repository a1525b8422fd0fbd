"""The report's section on running ads that the catalog contradicts."""

from typing import TYPE_CHECKING

from adwhy.core.errors import InsufficientDataError
from adwhy.core.messages import Message
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.check.claims.catalog_reader import load_catalog
from adwhy.tasks.check.config import CheckConfig
from adwhy.tasks.check.live_ads import check_live_ads
from adwhy.tasks.check.records import build_live_ads_frame
from adwhy.tasks.check.results import LiveAds
from adwhy.tasks.check.view import build_live_ads_view, describe_live_ads

if TYPE_CHECKING:
    from adwhy.rendering.sections import Section


class LiveAdsTask(Task[CheckConfig, LiveAds]):
    config_type = CheckConfig
    depends_on = ("decide",)
    section_title = Message("check.section_title")
    section_position = 6
    ignored_report_options = ("hyperparameters",)

    def run_task(self, context: TaskContext, config: CheckConfig) -> LiveAds:
        if config.catalog is None:
            raise InsufficientDataError(Message("check.catalog_required"))
        catalog = load_catalog(config.catalog, context.reader_config)
        return check_live_ads(context.select_daily_files().get_panel(config.roles), catalog, config)

    def build_report_section(self, result: LiveAds, context: TaskContext) -> "Section":
        from adwhy.rendering.pages import render_view
        from adwhy.rendering.sections import Section, SectionTable, SummaryLine

        return Section(
            render_view(build_live_ads_view(result)),
            recommendations=[SummaryLine("alert", line) for line in describe_live_ads(result)],
            tables=[SectionTable(Message("check.section_title"), build_live_ads_frame(result))],
        )

    def build_skipped_section(self, notice: Message) -> "Section":
        from adwhy.rendering.sections import Section

        return Section() if notice.code == "check.catalog_required" else super().build_skipped_section(notice)
