"""The `bulk` task."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.table import Table
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.bulk import view
from adwhy.tasks.bulk.account import AccountState, build_account_state, select_format
from adwhy.tasks.bulk.api import BulkChanges
from adwhy.tasks.bulk.config import BulkConfig
from adwhy.tasks.bulk.decisions import iterate_decisions
from adwhy.tasks.bulk.drafts import iterate_drafts
from adwhy.tasks.bulk.planning import BulkPlanner
from adwhy.tasks.bulk.results import BulkPlan
from adwhy.tasks.bulk.sheets import build_sheet
from adwhy.tasks.bulk.writing import BULK_OUTPUT_KINDS, write_bulk_files
from adwhy.tasks.outputs import Output
from adwhy.tasks.side_tables import read_side_table

_MAX_DECISION_AGE_DAYS = 3


class BulkTask(Task[BulkConfig, BulkPlan]):
    """Write chosen pauses, budget changes and new ads as the platform's own bulk file. No account is changed.

    Returns
    -------
    BulkChanges
        The tables `changes` and `left_out`. `save` writes the bulk file and the file that undoes it.

    Examples
    --------
    >>> stops = adwhy.decide("daily.csv", target_cpa=30).ads.filter(action="stop")
    >>> adwhy.bulk("daily.csv", decisions=stops).save("changes.csv")
    """

    config_type = BulkConfig
    depends_on = ("decide",)
    outputs = (
        Output(
            "out",
            "Write the bulk file, and OUT.undo beside it. Without this, only list the changes.",
            dict.fromkeys(BULK_OUTPUT_KINDS, write_bulk_files),
        ),
    )

    def run_task(self, context: TaskContext, config: BulkConfig) -> BulkPlan:
        decisions, drafts, template = (
            None if source is None else read_side_table(source, context.reader_config)
            for source in (config.decisions, config.drafts, config.template)
        )
        account = build_account_state(context.select_daily_files().get_panel(config.roles))
        bulk_format = select_format(account, config.platform)
        entities = [ad.entity for ad in account.ads if ad.platform in (None, bulk_format.name)]
        planner = BulkPlanner(account, build_sheet(bulk_format, entities, template))
        if decisions is not None:
            planner.add_decisions(iterate_decisions(decisions))
        if drafts is not None:
            planner.add_drafts(iterate_drafts(drafts, bulk_format))
        plan = planner.build_plan()
        if not plan.changes:
            reasons = view.describe_omissions(plan.omissions) or [Message("bulk.no_actions")]
            raise InputError(Message("bulk.no_changes", reasons=reasons))
        return replace(plan, notices=(*plan.notices, *_describe_stale_decisions(decisions, account)))

    def build_view(self, result: BulkPlan) -> View:
        return view.build_bulk_view(result)

    def build_record(self, result: BulkPlan) -> dict[str, Any]:
        return view.build_bulk_record(result)

    def list_notices(self, result: BulkPlan) -> Sequence[object]:
        return view.list_plan_notices(result)

    def build_python_result(self, result: BulkPlan) -> BulkChanges:
        return BulkChanges(self, result)


def _describe_stale_decisions(decisions: Table | None, account: AccountState) -> list[Message]:
    """Budget changes are relative, so decisions that were already imported would be applied twice."""
    if decisions is None or account.last_day is None or not decisions.find_column("recent_last_day"):
        return []
    days = decisions.get_texts("recent_last_day").str.to_date("%Y-%m-%d", strict=False).drop_nulls().to_list()
    if not days or (account.last_day - max(days)).days <= _MAX_DECISION_AGE_DAYS:
        return []
    return [Message("bulk.decisions_stale", decision_day=max(days), last_day=account.last_day)]
