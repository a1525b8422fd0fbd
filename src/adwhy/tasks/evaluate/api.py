"""The result of `Model.evaluate` and `Model.backtest`."""

from adwhy.core import results
from adwhy.rendering import pages, wording
from adwhy.tasks.task_result import TaskResult


class Evaluation(TaskResult[results.Evaluation]):
    """`beats_baseline` and `metrics` of the main outcome, and `outcomes` for all of them."""

    def __str__(self) -> str:
        return "\n".join(
            wording.describe_evaluation(outcome_name, self._result) for outcome_name in self._result.outcomes
        )

    def _repr_html_(self) -> str:
        return pages.render_fragment("evaluation.html", evaluation=self._result)
