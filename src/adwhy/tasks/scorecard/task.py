"""The `scorecard` task."""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import polars as pl

from adwhy.core.config import Config, Include
from adwhy.core.errors import InsufficientDataError
from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.core.messages import Message
from adwhy.data.history import epoch_day_to_date
from adwhy.data.roles import ColumnRoles
from adwhy.rendering.dataclass_records import convert_to_record
from adwhy.rendering.view import Paragraph, View
from adwhy.store import AccountStore
from adwhy.store.advice import read_advice
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.decide import HORIZON_DAYS, DecisionConfig, save_advice
from adwhy.tasks.monitor import diagnose_account
from adwhy.tasks.outputs import define_csv_output
from adwhy.tasks.scorecard import wording
from adwhy.tasks.scorecard.results import SPEND_ACTIONS, Scorecard
from adwhy.tasks.scorecard.scoring import MIN_DAY_COUNT, score_advice

if TYPE_CHECKING:
    from adwhy.rendering.sections import Section

_SCORECARD_OUTPUT = define_csv_kind("advice_day", "is_followed")
_MAX_ADVICE_AGE = timedelta(weeks=26)


class ScorecardConfig(Config):
    decisions: Annotated[DecisionConfig, Include("conversion_lag")] = DecisionConfig()
    roles: Annotated[ColumnRoles, Include("date", "ad", "impressions", "clicks", "conversions", "spend")] = (
        ColumnRoles()
    )


class ScorecardTask(Task[ScorecardConfig, Scorecard]):
    """Show which of the advice that `decide` and `report` saved in a store was followed, and how it turned out.

    Returns
    -------
    TaskResult
        `weeks` has each week's `outcomes`, the latest first. `to_frame()` returns a row for each week and ad.

    Examples
    --------
    >>> adwhy.scorecard("shop").to_frame()
    """

    config_type = ScorecardConfig
    depends_on = ("monitor", "decide", "forecast")
    outputs = (define_csv_output("out", "Write a row for each week and ad.", _SCORECARD_OUTPUT, Scorecard.to_frame),)
    section_title = Message("scorecard.section_title")
    section_position = 17

    def check_requirements(self, context: TaskContext) -> list[Message]:
        has_store = any(source.store_path for source in context.table.sources)
        return [] if has_store else [Message("scorecard.store_required", source=context.table.name)]

    def run_task(self, context: TaskContext, config: ScorecardConfig) -> Scorecard:
        panel = context.select_daily_files().get_panel(config.roles)
        decisions, forecast = context.results.get("decide"), context.results.get("forecast")
        if decisions and forecast and not context.reader_config.as_of:
            probabilities = {ad.ad_index: ad.survival.stop_probabilities.get(HORIZON_DAYS) for ad in forecast.ads}
            if any(probabilities.values()):
                save_advice(panel, decisions, probabilities)
        if not panel.history.is_daily or not panel.has_metric("spend"):
            raise InsufficientDataError(Message("scorecard.daily_spend_required", source=context.table.name))
        first_day = epoch_day_to_date(panel.history.last_day) - _MAX_ADVICE_AGE
        store_paths = dict.fromkeys(source.store_path for source in context.table.sources if source.store_path)
        advice = pl.concat(read_advice(AccountStore(path), first_day) for path in store_paths)
        diagnostics = context.compute_once(diagnose_account, panel, config.decisions.conversion_lag)
        if not (scorecard := score_advice(advice, panel, diagnostics)).weeks:
            raise InsufficientDataError(
                Message("scorecard.advice_required", source=context.table.name, day_count=MIN_DAY_COUNT)
            )
        return scorecard

    def build_view(self, result: Scorecard) -> View:
        yield Paragraph(wording.describe_follow_through(result.weeks[0]), style="bold")
        yield from (Paragraph(text) for _, text in wording.list_findings(result))
        yield from filter(None, (wording.build_advice_table(result.weeks[0]), wording.build_history_table(result)))
        yield from (Paragraph(caveat, style="dim") for caveat in wording.list_caveats(result.weeks[0]))

    def build_record(self, result: Scorecard) -> dict[str, Any]:
        return convert_to_record(result)

    def build_report_section(self, result: Scorecard, context: TaskContext) -> "Section":
        from adwhy.rendering.sections import Section, SectionTable, SummaryLine, render_section_template

        week = result.weeks[0]
        headline = wording.describe_follow_through(week)
        return Section(
            render_section_template(
                "scorecard/section.html",
                headline=headline,
                lines=[SummaryLine(*finding) for finding in wording.list_findings(result)],
                advice_table=wording.build_advice_table(week),
                history_table=wording.build_history_table(result),
                caveats=list(wording.list_caveats(week)),
            ),
            findings=[SummaryLine("note", headline)] if week.select_outcomes(*SPEND_ACTIONS) else [],
            tables=[SectionTable(Message("scorecard.section_title"), result.to_frame())],
        )

    def build_skipped_section(self, notice: Message) -> "Section":
        from adwhy.rendering.sections import Section

        return Section()
