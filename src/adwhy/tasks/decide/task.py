"""The `decide` task."""

from typing import TYPE_CHECKING, Any

from adwhy.core.files.output_kinds import ADS_OUTPUT, define_csv_kind
from adwhy.data.chunked_table import AdRowChunks, ChunkedTable, get_row_counts
from adwhy.data.panel import AccountPanel
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import log_notices
from adwhy.rendering.view import View
from adwhy.tasks.base import TaskContext, log_skipped_rows
from adwhy.tasks.chunked_task import ChunkedTask
from adwhy.tasks.decide import frames
from adwhy.tasks.decide.api import Decisions
from adwhy.tasks.decide.config import DecideConfig
from adwhy.tasks.decide.deciding import decide_actions
from adwhy.tasks.decide.recent_rows import build_recent_panel, exceeds_size_limit
from adwhy.tasks.decide.results import DecisionDetails
from adwhy.tasks.decide.saved_advice import save_advice
from adwhy.tasks.decide.view import build_decisions_view
from adwhy.tasks.model_loading import resolve_model
from adwhy.tasks.monitor import diagnose_account
from adwhy.tasks.outputs import define_csv_output

if TYPE_CHECKING:
    from adwhy.rendering.sections import Section

BUDGETS_OUTPUT = define_csv_kind("campaign", "suggested_weekly_spend", excluded_pattern="action")


class DecideTask(ChunkedTask[DecideConfig, DecisionDetails]):
    """Say which ads to stop, reduce, refresh and scale next week, and by how much. It needs no fitted model.

    Returns
    -------
    Decisions
        The tables `ads` and `budgets`, the expected `gains`, and the replayed `record`.

    Examples
    --------
    >>> adwhy.decide("daily.csv", target_cpa=30).ads
    """

    config_type = DecideConfig
    depends_on = ("monitor", "model", "predict")
    outputs = (
        define_csv_output("out", "Write a row for each running ad.", ADS_OUTPUT, frames.build_decisions_frame),
        define_csv_output(
            "budgets_out", "Write the budget moves by ad set or campaign.", BUDGETS_OUTPUT, frames.build_budgets_frame
        ),
    )
    section_position = 5
    # A report passes its model in the context.
    ignored_report_options = ("model",)

    def run_task(self, context: TaskContext, config: DecideConfig) -> DecisionDetails:
        return _decide_panel(context.select_daily_files().get_panel(config.roles), context, config)

    def run_on_table(self, context: TaskContext, config: DecideConfig) -> DecisionDetails:
        if exceeds_size_limit(ad_rows := context.select_daily_files().get_ad_rows(config.roles)):
            return _decide_panel(build_recent_panel(AdRowChunks.from_ad_rows(ad_rows), config.roles), context, config)
        return self.run_checked(context, config)

    def run_on_chunks(self, table: ChunkedTable, config: DecideConfig, reader_config: ReaderConfig) -> DecisionDetails:
        context, daily_table = TaskContext(log_notices(table.series), reader_config), table.select_daily_files()
        log_skipped_rows(int(get_row_counts(table.periods).sum()), int(get_row_counts(daily_table.periods).sum()))
        chunks = AdRowChunks.from_chunked_table(daily_table, config.roles)
        return _decide_panel(build_recent_panel(chunks, config.roles), context, config)

    def build_view(self, result: DecisionDetails) -> View:
        return build_decisions_view(result)

    def build_record(self, result: DecisionDetails) -> dict[str, Any]:
        return frames.build_summary_record(result)

    def build_python_result(self, result: DecisionDetails) -> Decisions:
        return Decisions(self, result)

    def build_report_section(self, result: DecisionDetails, context: TaskContext) -> "Section":
        from adwhy.tasks.decide.report_section import build_decisions_section

        return build_decisions_section(result)


def _decide_panel(panel: AccountPanel, context: TaskContext, config: DecideConfig) -> DecisionDetails:
    model = context.model if config.model is None else resolve_model(config.model, "cpu")
    diagnostics = context.compute_once(diagnose_account, panel, config.decisions.conversion_lag)
    details = decide_actions(panel, diagnostics, config.decisions, model)
    if not context.reader_config.as_of:
        save_advice(panel, details)
    return details
