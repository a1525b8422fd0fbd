"""The `brief` task."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, get_args

import polars as pl

from adwhy.core.config import Config, Include
from adwhy.core.errors import InsufficientDataError
from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.core.messages import Message
from adwhy.data.ad_identity import detect_report_level
from adwhy.data.roles import ColumnRoles
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.brief import selection, view
from adwhy.tasks.brief.results import Advice, Brief
from adwhy.tasks.brief.untested_pairs import find_untested_pairs
from adwhy.tasks.decide import DecisionConfig
from adwhy.tasks.outputs import define_csv_output
from adwhy.tasks.registry import load_task
from adwhy.tasks.task_result import TaskResult

if TYPE_CHECKING:
    from adwhy.rendering.sections import Section

_SOURCE_TASKS = ("concepts", "decide", "breakdown", "funnel")
_BRIEF_OUTPUT = define_csv_kind("advice", "subject", "evidence")


class BriefConfig(Config):
    decisions: Annotated[DecisionConfig, Include("target_cpa", "target_roas")] = DecisionConfig()
    roles: Annotated[
        ColumnRoles, Include("text", "image", "video", "date", "ad", "impressions", "clicks", "conversions", "spend")
    ] = ColumnRoles()


class CreativeBrief(TaskResult[Brief]):
    """The lists `make_more`, `rework`, `retire` and `untested`."""

    @property
    def items(self) -> pl.DataFrame:
        """A row for each item: its `advice`, `subject` and `evidence`."""
        return view.build_brief_frame(self._result)


class BriefTask(Task[BriefConfig, Brief]):
    """Say what to make more of, what to rework or retire, and what is untested. It needs no fitted model.

    Returns
    -------
    CreativeBrief
        `items` has a row for each item, with its evidence.

    Examples
    --------
    >>> adwhy.brief("daily.csv", target_cpa=30).items
    """

    config_type = BriefConfig
    depends_on = (*_SOURCE_TASKS, "monitor")
    outputs = (define_csv_output("out", "Write a row for each item.", _BRIEF_OUTPUT, view.build_brief_frame),)
    section_title = Message("brief.section_title")
    section_position = 31

    def check_requirements(self, context: TaskContext) -> list[Message]:
        has_ads = detect_report_level(context.table) == "ad"
        return [] if has_ads else [Message("brief.ads_required", source=context.table.name)]

    def run_task(self, context: TaskContext, config: BriefConfig) -> Brief:
        concepts, details, breakdowns, funnels = (_get_result(name, context, config) for name in _SOURCE_TASKS)
        decisions = details.decisions if details else ()
        winners = selection.select_winners(concepts, decisions) if concepts else []
        past_winners = selection.select_past_winners(concepts, details) if concepts and details else []
        worse = selection.select_losers(concepts, decisions) if concepts else []
        better_kinds, worse_kinds = (
            selection.select_findings(breakdowns, verdict) if breakdowns else [] for verdict in ("better", "worse")
        )
        return Brief(
            make_more=(*better_kinds, *winners, *past_winners),
            rework=tuple(selection.select_reworks(decisions, funnels.ads if funnels else (), worse)),
            retire=(*worse_kinds, *worse),
            untested=(
                *(find_untested_pairs(context.get_ad_rows(config.roles), breakdowns) if breakdowns else ()),
                *(selection.select_untested_concepts(concepts) if concepts else ()),
            ),
        )

    def build_view(self, result: Brief) -> View:
        return view.build_brief_view(result)

    def build_record(self, result: Brief) -> dict[str, Any]:
        frame = view.build_brief_frame(result)
        return {advice: frame.filter(advice=advice).drop("advice").to_dicts() for advice in get_args(Advice)}

    def build_python_result(self, result: Brief) -> CreativeBrief:
        return CreativeBrief(self, result)

    def build_report_section(self, result: Brief, context: TaskContext) -> "Section":
        return view.build_brief_section(result)


def _get_result(task_name: str, context: TaskContext, config: BriefConfig) -> Any:
    """Return the task's result, which a report has already computed, or None if the data is insufficient for it."""
    if task_name in context.results or task_name in context.notices:
        return context.results.get(task_name)
    task = load_task(task_name)
    with suppress(InsufficientDataError):
        return task.run_checked(context, task.build_report_config(config))
    return None
