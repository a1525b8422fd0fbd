"""The `madex` task, for the rows of an adwhy model."""

from collections.abc import Sequence
from pathlib import Path

from adwhy.core.files.output_kinds import define_json_kind
from adwhy.explain.interactions import results
from adwhy.rendering import records
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.madex.api import LocalInteractions
from adwhy.tasks.madex.config import MadexConfig
from adwhy.tasks.madex.local_interactions import find_row_interactions
from adwhy.tasks.madex.view import build_madex_record, build_madex_view
from adwhy.tasks.outputs import Output

MadexResult = Sequence[results.LocalInteractions]

LOCAL_INTERACTIONS_OUTPUT = define_json_kind(".jsonl", "additive_fit", "interactions")


def _write_rows(result: MadexResult, path: Path) -> None:
    records.write_jsonl(map(build_madex_record, result), path)


class MadexTask(Task[MadexConfig, MadexResult]):
    """Find the words, regions, frames and fields that interact in each row's score.

    Returns
    -------
    list of LocalInteractions
        For each row, its `interactions`, strongest first.

    Examples
    --------
    >>> model.madex("drafts.csv")[0].interactions
    """

    config_type = MadexConfig
    outputs = (Output("out", "Write a line of JSON for each row.", {LOCAL_INTERACTIONS_OUTPUT: _write_rows}),)
    uses_model = True
    keeps_every_row = True

    def run_task(self, context: TaskContext, config: MadexConfig) -> MadexResult:
        return find_row_interactions(context.require_model(), context.table, config)

    def build_view(self, result: MadexResult) -> View:
        return build_madex_view(result)

    def build_python_result(self, result: MadexResult) -> list[LocalInteractions]:
        return [LocalInteractions(**vars(row)) for row in result]
