"""The `explain` task: the effect of each word, region, frame and field on a row's score."""

from adwhy.tasks.explain.api import Explanation
from adwhy.tasks.explain.explanation import explain_rows
from adwhy.tasks.explain.interactive import InteractiveExplainer
from adwhy.tasks.explain.results import ExplainResult
from adwhy.tasks.explain.task import ExplainConfig, ExplainTask
from adwhy.tasks.explain.view import describe_attribution_method

__all__ = [
    "ExplainConfig",
    "ExplainResult",
    "ExplainTask",
    "Explanation",
    "InteractiveExplainer",
    "describe_attribution_method",
    "explain_rows",
]
