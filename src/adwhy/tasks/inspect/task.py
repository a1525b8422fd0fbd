"""The `inspect` task."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from adwhy.core.config import Config, Include
from adwhy.core.files.output_kinds import OutputKind
from adwhy.core.messages import Message
from adwhy.data.chunked_table import ChunkedTable
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.readers.config import ReaderConfig
from adwhy.readers.mapping import save_mapping
from adwhy.readers.reader import Sources, read_table_without_logging
from adwhy.rendering import records
from adwhy.rendering.view import View
from adwhy.tasks.base import TaskContext
from adwhy.tasks.chunked_task import ChunkedTask
from adwhy.tasks.inspect.api import Inspection, InspectResult, stringify_summary
from adwhy.tasks.inspect.inspection import run_inspection
from adwhy.tasks.inspect.view import build_inspection_view
from adwhy.tasks.outputs import Output

MAPPING_OUTPUT = OutputKind(".toml", r"(?m)# How adwhy reads|(?s:.*)^\[roles\]\r?$")


class InspectConfig(Config):
    roles: Annotated[
        ColumnRoles, Include("text", "field", "within", "date", "ad", "impressions", "clicks", "conversions", "spend")
    ] = ColumnRoles()


def _write_mapping(result: InspectResult, path: Path) -> None:
    save_mapping(path, result.inspection.files, result.explicit_roles, result.reader_config)


class InspectTask(ChunkedTask[InspectConfig, InspectResult]):
    """Read exports as every other function would, check their totals, and say which tasks they support.

    Returns
    -------
    Inspection
        `ads`, `first_day`, `last_day`, `currency`, `totals`, `roles` and `notices`.

    Examples
    --------
    >>> adwhy.inspect("export.csv").totals["spend"]
    """

    config_type = InspectConfig
    outputs = (Output("save_mapping", "Save these roles for --mapping.", {MAPPING_OUTPUT: _write_mapping}, "FILE"),)

    def read_sources(
        self, sources: Sources, config: InspectConfig, reader_config: ReaderConfig, model: object
    ) -> Table:
        """Read without logging the notices, since they are part of the result."""
        return read_table_without_logging(sources, config.roles, reader_config)

    def run_task(self, context: TaskContext, config: InspectConfig) -> InspectResult:
        return InspectResult(run_inspection(context.table, config.roles), config.roles, context.reader_config)

    def run_on_chunks(self, table: ChunkedTable, config: InspectConfig, reader_config: ReaderConfig) -> InspectResult:
        return InspectResult(run_inspection(table.series, config.roles, table.periods), config.roles, reader_config)

    def build_view(self, result: InspectResult) -> View:
        return build_inspection_view(result.inspection)

    def build_record(self, result: InspectResult) -> dict[str, Any]:
        return dict(json.loads(records.to_json(asdict(result.inspection))))

    def list_notices(self, result: InspectResult) -> Sequence[Message]:
        return result.inspection.notices

    def build_python_result(self, result: InspectResult) -> Inspection:
        return Inspection(self, result, stringify_summary(result.inspection))
