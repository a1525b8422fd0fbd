"""The `changes` task."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.core.messages import Message
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.changes.api import Changes
from adwhy.tasks.changes.comparison import compare_periods
from adwhy.tasks.changes.config import ChangesConfig
from adwhy.tasks.changes.records import build_comparison_record
from adwhy.tasks.changes.results import PeriodComparison
from adwhy.tasks.changes.view import build_changes_view
from adwhy.tasks.changes.wording import list_caveats
from adwhy.tasks.monitor import diagnose_account
from adwhy.tasks.outputs import define_csv_output

if TYPE_CHECKING:
    from adwhy.rendering.sections import Section

CHANGES_OUTPUT = define_csv_kind("contribution", "spend_before", "spend_after")


class ChangesTask(Task[ChangesConfig, PeriodComparison]):
    """Split the change in CPA or ROAS between two periods by rate, by source, by campaign and by ad.

    Returns
    -------
    Changes
        `before`, `after`, `change`, `factors` and `sources`, and the tables `campaigns` and `ads`.

    Examples
    --------
    >>> adwhy.changes("daily.csv", days=14).ads
    """

    config_type = ChangesConfig
    depends_on = ("monitor",)
    outputs = (
        define_csv_output("out", "Write a row for each ad.", CHANGES_OUTPUT, lambda result: result.ads),
        define_csv_output(
            "campaigns_out", "Write a row for each campaign.", CHANGES_OUTPUT, lambda result: result.campaigns
        ),
    )
    section_title = Message("changes.section_title")
    section_position = 15

    def run_task(self, context: TaskContext, config: ChangesConfig) -> PeriodComparison:
        panel = context.get_panel(config.roles)
        return compare_periods(panel, context.compute_once(diagnose_account, panel, config.conversion_lag), config)

    def build_view(self, result: PeriodComparison) -> View:
        return build_changes_view(result)

    def build_record(self, result: PeriodComparison) -> dict[str, Any]:
        return build_comparison_record(result)

    def list_notices(self, result: PeriodComparison) -> Sequence[Message]:
        return list_caveats(result)

    def build_python_result(self, result: PeriodComparison) -> Changes:
        return Changes(self, result)

    def build_report_section(self, result: PeriodComparison, context: TaskContext) -> "Section":
        from adwhy.tasks.changes.report_section import build_changes_section

        return build_changes_section(result)
