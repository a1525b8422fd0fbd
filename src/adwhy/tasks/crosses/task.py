"""The `crosses` task."""

from collections.abc import Sequence
from typing import Annotated, Any

import polars as pl
from pydantic import Field

from adwhy.core.config import Config, Option
from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.explain.interactions.results import RecurringInteraction
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.crosses.crosses import build_cross_columns
from adwhy.tasks.crosses.view import build_crosses_view
from adwhy.tasks.outputs import define_csv_output

CrossesResult = tuple[Sequence[RecurringInteraction], pl.DataFrame]

CROSSES_OUTPUT = define_csv_kind(r'[^,\n]* × [^,\n]*|"[^"]* × [^"]*"')


class CrossesConfig(Config):
    count: Annotated[
        int | None, Field(ge=1), Option("Find this many crosses now, instead of using the model's own.", "N")
    ] = None


class CrossesTask(Task[CrossesConfig, CrossesResult]):
    """List the fields that interact across a click model, and add their crosses to a table as columns.

    A model that was fitted without crosses is searched for some.

    Returns
    -------
    crosses : sequence
        Each cross's `fields`, and the `share` of rows in which they interact.
    rows : polars.DataFrame
        The input rows, with a column for each cross.

    Examples
    --------
    >>> crosses, rows = model.cross_columns("later.parquet", count=3)
    """

    config_type = CrossesConfig
    outputs = (
        define_csv_output("out", "The rows, with a column for each cross.", CROSSES_OUTPUT, lambda result: result[1]),
    )
    uses_model = True
    keeps_every_row = True

    def run_task(self, context: TaskContext, config: CrossesConfig) -> CrossesResult:
        return build_cross_columns(context.require_model(), context.table, config.count)

    def build_view(self, result: CrossesResult) -> View:
        return build_crosses_view(result[0])

    def build_record(self, result: CrossesResult) -> dict[str, Any]:
        return {"crosses": list(map(vars, result[0]))}

    def build_python_result(self, result: CrossesResult) -> CrossesResult:
        return result
