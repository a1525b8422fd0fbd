"""The `check` task."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from adwhy.core.errors import InsufficientDataError
from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources, read_table_without_logging
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.check.claims.catalog import Catalog
from adwhy.tasks.check.claims.catalog_reader import load_catalog
from adwhy.tasks.check.config import CheckConfig
from adwhy.tasks.check.records import build_check_record, build_findings_frame, build_live_ads_frame
from adwhy.tasks.check.results import CheckSummary
from adwhy.tasks.check.table_check import check_table
from adwhy.tasks.check.view import build_check_view
from adwhy.tasks.outputs import define_csv_output
from adwhy.tasks.task_result import TaskResult

if TYPE_CHECKING:
    from adwhy.models.fitted_model import FittedModel

_FINDINGS_OUTPUT = define_csv_kind("source_index", "verdict", "remedy")


class CheckedCopy(TaskResult[CheckSummary]):
    """`findings` and `live_ads` are tables, and `to_dict` has each row's findings."""

    @cached_property
    def findings(self) -> pl.DataFrame:
        """A row for each finding, with its span, verdict, evidence and remedy."""
        return build_findings_frame(self._result)

    @cached_property
    def live_ads(self) -> pl.DataFrame:
        """A row for each running ad that the catalog contradicts, with its weekly spend."""
        return build_live_ads_frame(self._result.live_ads)


class CheckTask(Task[CheckConfig, CheckSummary]):
    """Check copy for platform limits, claims against a catalog, testimonials, sponsorship and machine-sounding text.

    Returns
    -------
    CheckedCopy
        The tables `findings` and `live_ads`.

    Examples
    --------
    >>> adwhy.check("drafts.csv", text="headline", platform="google", catalog="feed.csv").findings
    """

    config_type = CheckConfig
    depends_on = ("decide",)
    keeps_every_row = True
    outputs = (define_csv_output("out", "Write a row for each finding.", _FINDINGS_OUTPUT, build_findings_frame),)

    def run_on_sources(
        self, sources: Sources, config: CheckConfig, reader_config: ReaderConfig, model: "FittedModel | None" = None
    ) -> CheckSummary:
        """Rows are checked as typed. Spend needs a second reading, in which nothing counts twice."""
        table = self.read_sources(sources, config, reader_config, model)
        catalog = _resolve_catalog(config, reader_config)
        summary = self.run_task(TaskContext(table, reader_config), config.replace(catalog=catalog))
        if catalog is None or not (config.roles.spend or table.get_role_column("spend")):
            return summary
        from adwhy.tasks.check.live_ads import check_live_ads

        context = TaskContext(read_table_without_logging(sources, config.roles, reader_config), reader_config)
        with suppress(InsufficientDataError):
            panel = context.select_daily_files().get_panel(config.roles)
            return replace(summary, live_ads=check_live_ads(panel, catalog, config))
        return summary

    def run_task(self, context: TaskContext, config: CheckConfig) -> CheckSummary:
        return check_table(
            context.table, config, _resolve_catalog(config, context.reader_config), context.reader_config
        )

    def build_view(self, result: CheckSummary) -> View:
        return build_check_view(result)

    def build_record(self, result: CheckSummary) -> dict[str, Any]:
        return build_check_record(result)

    def list_notices(self, result: CheckSummary) -> Sequence[object]:
        return result.notices

    def build_python_result(self, result: CheckSummary) -> CheckedCopy:
        return CheckedCopy(self, result)


def _resolve_catalog(config: CheckConfig, reader_config: ReaderConfig) -> Catalog | None:
    if config.catalog is None or isinstance(config.catalog, Catalog):
        return config.catalog
    return load_catalog(config.catalog, reader_config)
