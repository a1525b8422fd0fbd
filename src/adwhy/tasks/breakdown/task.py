"""The `breakdown` task."""

import json
from typing import TYPE_CHECKING, Annotated, Any

from adwhy.core.config import Config, Include, Option
from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.core.messages import Message
from adwhy.core.option_types import Columns
from adwhy.data.appeals import APPEAL_TAGS, LexiconPath
from adwhy.data.chunked_table import AdRowChunks, ChunkedTable
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.data.text_columns import SEARCH_TERM_HEADERS
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources, log_notices
from adwhy.rendering.records import to_json
from adwhy.rendering.view import View
from adwhy.tasks.base import TaskContext
from adwhy.tasks.breakdown.analysis import compute_breakdowns
from adwhy.tasks.breakdown.api import Breakdowns
from adwhy.tasks.breakdown.results import BreakdownResult
from adwhy.tasks.breakdown.view import (
    build_breakdown_section,
    build_breakdown_view,
    build_group_frame,
    build_group_records,
)
from adwhy.tasks.breakdown.wording import describe_finding
from adwhy.tasks.chunked_task import ChunkedTask
from adwhy.tasks.outputs import define_csv_output

if TYPE_CHECKING:
    from adwhy.models.fitted_model import FittedModel
    from adwhy.rendering.sections import Section

GROUPS_OUTPUT = define_csv_kind("by", "group", "cpa_verdict")


class BreakdownConfig(Config):
    by: Annotated[
        Columns,
        Option(
            "A column, a tag, appeal, need, weekday, week or month. Two are crossed; none gives the useful ones.",
            "COL",
        ),
    ] = ()
    lexicon: LexiconPath = None
    roles: Annotated[
        ColumnRoles, Include("text", "within", "date", "ad", "impressions", "clicks", "conversions", "spend")
    ] = ColumnRoles()


class BreakdownTask(ChunkedTask[BreakdownConfig, BreakdownResult]):
    """Total the export by group, and say which groups do better or worse than comparable ads. No model is needed.

    Returns
    -------
    Breakdowns
        `groups` and `findings`.

    Examples
    --------
    >>> adwhy.breakdown("export.csv", by="Format").groups
    """

    config_type = BreakdownConfig
    outputs = (define_csv_output("out", "Write one row per group.", GROUPS_OUTPUT, build_group_frame),)
    section_title = Message("breakdown.section_title")
    section_anchor = "works"
    section_position = 30

    def read_sources(
        self, sources: Sources, config: BreakdownConfig, reader_config: ReaderConfig, model: "FittedModel | None"
    ) -> Table:
        return super().read_sources(sources, config, reader_config.replace(grouping_columns=config.by), model)

    def check_report_requirements(self, context: TaskContext) -> list[Message]:
        return [Message("breakdown.day_order_required")] if context.table.has_ambiguous_day_order else []

    def run_task(self, context: TaskContext, config: BreakdownConfig) -> BreakdownResult:
        return compute_breakdowns(
            AdRowChunks.from_ad_rows(context.get_ad_rows(config.roles)), config.by, config.lexicon
        )

    def list_grouping_columns(self, config: BreakdownConfig) -> tuple[str, ...]:
        return (*config.by, *SEARCH_TERM_HEADERS) if {*map(str.title, config.by)} & {*APPEAL_TAGS} else config.by

    def run_on_chunks(
        self, table: ChunkedTable, config: BreakdownConfig, reader_config: ReaderConfig
    ) -> BreakdownResult:
        log_notices(table.series)
        return compute_breakdowns(AdRowChunks.from_chunked_table(table, config.roles), config.by, config.lexicon)

    def build_view(self, result: BreakdownResult) -> View:
        return build_breakdown_view(result)

    def build_record(self, result: BreakdownResult) -> dict[str, Any]:
        findings = [
            {"by": " / ".join(finding.dimensions), "group": finding.group.label, "text": describe_finding(finding)}
            for finding in result.findings
        ]
        record = {"first_day": result.first_day, "last_day": result.last_day, "level": result.level}
        return dict(json.loads(to_json(record | {"groups": build_group_records(result), "findings": findings})))

    def build_python_result(self, result: BreakdownResult) -> Breakdowns:
        return Breakdowns(self, result)

    def build_report_section(self, result: BreakdownResult, context: TaskContext) -> "Section":
        return build_breakdown_section(result)
