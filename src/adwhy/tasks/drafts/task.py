"""The `drafts` task."""

from dataclasses import replace
from typing import Any

import polars as pl

from adwhy.core.config import Config
from adwhy.core.errors import InputError
from adwhy.core.messages import Message, log_warning
from adwhy.data.table import Table
from adwhy.models.fitted_model import FittedModel
from adwhy.rendering.sections import Section
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.drafts.ranking import add_drafts
from adwhy.tasks.drafts.reference_ads import build_reference_ads, rank_past_ads
from adwhy.tasks.drafts.report_section import build_drafts_section
from adwhy.tasks.drafts.results import DraftRanking


class DraftsConfig(Config):
    drafts: Any = None
    """A `Table`, which the report has already read."""


class DraftsTask(Task[DraftsConfig, DraftRanking]):
    """Rank drafts against the best ad of their audience.

    It has a result even without a model, since the workbench adds its saved drafts to that.
    """

    config_type = DraftsConfig
    depends_on = ("decide", "model", "explain")
    section_title = Message("drafts.section_title")
    section_position = 40

    def run_task(self, context: TaskContext, config: DraftsConfig) -> DraftRanking:
        model, decisions = context.model, context.results.get("decide")
        if model is None:
            return DraftRanking()
        past_ads = rank_past_ads(model, context.table, decisions.ads_to_stop if decisions else ())
        ranking = DraftRanking(build_reference_ads(model, context.table, past_ads), tuple(past_ads))
        return _add_table_drafts(ranking, model, config.drafts) if config.drafts else ranking

    def build_report_section(self, result: DraftRanking, context: TaskContext) -> Section:
        return build_drafts_section(result, context)


def _add_table_drafts(ranking: DraftRanking, model: FittedModel, table: Table) -> DraftRanking:
    """A problem in `table` becomes the ranking's notice, and never fails the report."""
    roles, notice = model.metadata.roles, None
    pooled_columns = {column for pool in roles.pools if any(map(table.find_column, pool)) for column in pool}
    missing_columns = [
        column for column in roles.text if column not in pooled_columns and not table.find_column(column)
    ]
    if missing_columns and any(map(table.find_column, (*roles.text, *roles.media))):
        table = replace(table, cells=table.cells.with_columns(pl.lit("").alias(column) for column in missing_columns))
        notice = Message("drafts.text_columns_missing", source=table.name, columns=missing_columns)
    try:
        ranking = add_drafts(ranking, model, table)
    except InputError as error:
        # The error is only logged, since it may list the file's headers, which can be private.
        log_warning(Message("drafts.ranking_failed", cause=error.message))
        columns = roles.text or roles.media or ((roles.tags.column,) if roles.tags else roles.field)
        return replace(ranking, notice=Message("drafts.invalid_table", source=table.name, columns=columns))
    if notice:
        log_warning(notice)
    return replace(ranking, notice=notice)
