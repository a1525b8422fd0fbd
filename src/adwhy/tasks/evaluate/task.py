"""The `evaluate` task."""

from typing import Annotated, Any

from adwhy.core import results
from adwhy.core.config import Config, Include
from adwhy.core.option_types import SkipBadMedia
from adwhy.data.roles import ColumnRoles
from adwhy.rendering import records
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.evaluate.api import Evaluation
from adwhy.tasks.evaluate.evaluation import run_evaluation
from adwhy.tasks.evaluate.view import build_evaluation_view


class EvaluateConfig(Config):
    roles: Annotated[ColumnRoles, Include("within")] = ColumnRoles()
    skip_bad_media: SkipBadMedia = False


class EvaluateTask(Task[EvaluateConfig, results.Evaluation]):
    """Evaluate the model on rows that it was not trained on.

    Returns
    -------
    Evaluation
        `beats_baseline`, and `metrics` with 90% intervals beside the baseline's.

    Examples
    --------
    >>> model.evaluate("later.csv").beats_baseline
    """

    config_type = EvaluateConfig
    uses_model = True
    is_distributed = True

    def run_task(self, context: TaskContext, config: EvaluateConfig) -> results.Evaluation:
        model = context.require_model(skip_bad_media=config.skip_bad_media)
        return run_evaluation(model, context.table, config.roles.within)

    def build_view(self, result: results.Evaluation) -> View:
        return build_evaluation_view(result)

    def build_record(self, result: results.Evaluation) -> dict[str, Any]:
        return records.build_evaluation_record(result)

    def build_python_result(self, result: results.Evaluation) -> Evaluation:
        return Evaluation(self, result)
