"""The `interactions` task."""

from pathlib import Path
from typing import Any

from adwhy.core.files import write_text
from adwhy.core.files.output_kinds import define_json_kind
from adwhy.explain.interactions import results
from adwhy.rendering import records
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.interactions import view
from adwhy.tasks.interactions.api import Interactions
from adwhy.tasks.interactions.config import InteractionsConfig
from adwhy.tasks.interactions.detection import find_interactions
from adwhy.tasks.outputs import Output, define_page_writer

INTERACTIONS_OUTPUT = define_json_kind(".json", "pairs", "sets", "left_out")


def _render_page(result: results.Interactions) -> str:
    from adwhy.tasks.interactions.page import render_page  # The template engine is slow to import.

    return render_page(result)


def _write_json(result: results.Interactions, path: Path) -> None:
    write_text(path, records.to_json(view.build_interactions_record(result)))


class InteractionsTask(Task[InteractionsConfig, results.Interactions]):
    """Find the words and fields whose effects on a value, a label or an export's rates depend on each other.

    Returns
    -------
    Interactions
        `pairs` and `sets`, strongest first, and those that are `significant`.

    Examples
    --------
    >>> adwhy.interactions("houses.csv", value="price").significant
    """

    config_type = InteractionsConfig
    outputs = (
        Output(
            "out",
            "A page with charts, or JSON.",
            {**define_page_writer(_render_page), INTERACTIONS_OUTPUT: _write_json},
        ),
    )

    def run_task(self, context: TaskContext, config: InteractionsConfig) -> results.Interactions:
        return find_interactions(context.table, config.roles, config)

    def build_view(self, result: results.Interactions) -> View:
        return view.build_interactions_view(result)

    def build_record(self, result: results.Interactions) -> dict[str, Any]:
        return view.build_interactions_record(result)

    def build_python_result(self, result: results.Interactions) -> Interactions:
        return Interactions(self, result)
