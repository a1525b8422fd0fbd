"""The `related` task."""

from typing import Any

from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.core.messages import Message
from adwhy.data.table import Table
from adwhy.readers.config import ReaderConfig
from adwhy.readers.event_logs import index_events, read_log_table
from adwhy.readers.reader import Sources
from adwhy.rendering.formatters import format_interval
from adwhy.rendering.view import DataTable, Paragraph, View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.outputs import define_csv_output
from adwhy.tasks.recommend import read_catalog
from adwhy.tasks.related.config import RelatedConfig
from adwhy.tasks.related.fitting import find_related_items
from adwhy.tasks.related.results import RelatedItems


class RelatedTask(Task[RelatedConfig, RelatedItems]):
    """Suggest what to show beside each item, without its duplicates, and say whether the suggestions are worth showing.

    Returns
    -------
    TaskResult
        The suggestions as `table`, and the backtest as `summary`.

    Examples
    --------
    >>> adwhy.related("orders.csv", count=3).table
    """

    config_type = RelatedConfig
    depends_on = ("recommend",)
    outputs = (
        define_csv_output(
            "out",
            "Write a row for each item and suggestion.",
            define_csv_kind("related_item", "take_rate"),
            lambda result: result.table,
        ),
    )

    def read_sources(
        self, sources: Sources, config: RelatedConfig, reader_config: ReaderConfig, model: object
    ) -> Table:
        return read_log_table(sources, reader_config, dict(config.columns).values())

    def run_task(self, context: TaskContext, config: RelatedConfig) -> RelatedItems:
        log = index_events(context.table, config.columns, requires_item=True)
        return find_related_items(log, read_catalog(config.items, log, log.item_ids, context.reader_config), config)

    def build_view(self, result: RelatedItems) -> View:
        summary, trigger = result.summary, result.summary.trigger
        method = Message(f"related.method_{summary.method}")
        yield Paragraph(Message("related.verdict", method=method, count=summary.test_event_count), style="bold")
        rows = [
            (
                Message(f"related.method_{accuracy.method}"),
                f"{accuracy.auc.value:.3f}",
                format_interval(accuracy.auc, ".3f"),
                f"{accuracy.take_rate:.1%}",
            )
            for accuracy in summary.methods
        ]
        yield DataTable(
            [Message(f"related.heading_{name}") for name in ("method", "auc", "interval", "take_rate")], rows
        )
        yield Paragraph(Message("related.shown_items", shown_count=summary.shown_item_count, count=summary.item_count))
        if trigger.shown_take_rate is not None and trigger.hidden_take_rate is not None:
            yield Paragraph(Message("related.trigger", trigger=trigger))

    def build_record(self, result: RelatedItems) -> dict[str, Any]:
        return result.summary.model_dump(mode="json")
