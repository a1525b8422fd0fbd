"""The `write` task."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from adwhy.core import progress
from adwhy.core.errors import InputError
from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.core.messages import Message, log_warning
from adwhy.data.text_limits import find_copy_platform
from adwhy.models.fitted_model import FittedModel
from adwhy.models.outcomes.within_group import RateOutcome, WithinGroupOutcome
from adwhy.readers.reader import log_notices, read_table_without_logging
from adwhy.rendering.view import View
from adwhy.tasks import drafts
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.check import load_catalog
from adwhy.tasks.drafts import ReferenceAds
from adwhy.tasks.outputs import define_csv_output
from adwhy.tasks.write.config import WriteConfig
from adwhy.tasks.write.generator_loading import load_generator
from adwhy.tasks.write.results import WriteResult
from adwhy.tasks.write.view import build_rewrites_frame, build_rewrites_view, describe_shortages
from adwhy.tasks.write.writer import Writer

REWRITES_OUTPUT = define_csv_kind("source_index", "changes", "reason")


class WriteTask(Task[WriteConfig, WriteResult]):
    """Rewrite drafts, or fill their gaps (`___`), and rank the results with the model.

    No number, price, offer, brand, condition or negation is added, dropped or changed.

    Returns
    -------
    polars.DataFrame
        A row for each rewrite: `source_index` (from 0), `rank`, `text`, `score`, `changes`, `reason` and more.

    Examples
    --------
    >>> model.write("drafts.csv", text="Headline", style="shorter")
    """

    config_type = WriteConfig
    depends_on = ("drafts", "check")
    outputs = (define_csv_output("out", "The CSV file to write.", REWRITES_OUTPUT, build_rewrites_frame),)
    uses_model = True
    keeps_every_row = True

    def run_task(self, context: TaskContext, config: WriteConfig) -> WriteResult:
        model, table = context.require_model(), context.table
        metadata, outcome = model.metadata, model.get_outcome(None)
        if not metadata.roles.text or not isinstance(outcome, WithinGroupOutcome):
            raise InputError(Message("write.unsuitable_model"))
        rows, column = drafts.to_row_cells(model.extract_rows(table)), config.text or metadata.roles.text[0]
        if column == table.get_role_column("ad_name"):
            raise InputError(Message("write.names_only", column=column))
        options = config.options
        options = options.replace(platform=options.platform or find_copy_platform(table.sources[0].platform))
        reference_ads = _read_reference_ads(model, context, config)
        catalog = None if config.catalog is None else load_catalog(config.catalog)
        writer = Writer(model, load_generator(config.generation, model.backend), reference_ads, catalog)
        results = []
        with progress.track_progress(Message("write.progress_writing"), len(rows)) as advance:
            for cells, row in zip(rows, table.cells.iter_rows(named=True), strict=True):
                results.append(writer.write_rewrites(row | cells, column, options))
                advance(1)
        return WriteResult(tuple(results), metadata.backtest.beats_baseline, isinstance(outcome, RateOutcome))

    def build_view(self, result: WriteResult) -> View:
        return build_rewrites_view(result)

    def build_record(self, result: WriteResult) -> dict[str, Any]:
        return {"beats_baseline": result.beats_baseline, "rewrites": build_rewrites_frame(result).to_dicts()}

    def list_notices(self, result: WriteResult) -> Sequence[Message]:
        return describe_shortages(result)

    def build_python_result(self, result: WriteResult) -> pl.DataFrame:
        for notice in describe_shortages(result):
            log_warning(notice)
        return build_rewrites_frame(result)


def _read_reference_ads(model: FittedModel, context: TaskContext, config: WriteConfig) -> ReferenceAds:
    if config.past is None:
        audience_columns = drafts.find_audience_columns(model, context.table)
        return ReferenceAds(outcome="", audience_columns=audience_columns, categories_by_column={}, ads=())
    table = log_notices(read_table_without_logging(config.past, model.metadata.roles, context.reader_config))
    if not table.is_export:
        raise InputError(Message("write.past_without_metrics", source=table.name))
    return drafts.build_reference_ads(model, table, drafts.rank_past_ads(model, table))
