"""Which ad creatives will work, and why, learned from your own exports."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from adwhy.core.errors import InputError
from adwhy.tasks.registry import TASKS

# ONNX Runtime otherwise sends usage events to its vendor. It reads the variable when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from adwhy.clients.api import portfolio
    from adwhy.interfaces.python.model import Model, load
    from adwhy.readers.reader import Sources
    from adwhy.reporting.api import Report
    from adwhy.simulate import simulate_account
    from adwhy.tasks.abtest.api import Experiments
    from adwhy.tasks.add import add
    from adwhy.tasks.assets import AssetRanking
    from adwhy.tasks.breakdown.api import Breakdowns
    from adwhy.tasks.brief.task import CreativeBrief
    from adwhy.tasks.bulk.api import BulkChanges
    from adwhy.tasks.carryover.results import Carryover
    from adwhy.tasks.changes.api import Changes
    from adwhy.tasks.check.task import CheckedCopy
    from adwhy.tasks.cohorts.results import PurchaseForecast
    from adwhy.tasks.compare.api import compare
    from adwhy.tasks.concepts import ConceptSummary
    from adwhy.tasks.debiasing.api import correct_positions, correct_selection
    from adwhy.tasks.decide.api import Decisions
    from adwhy.tasks.forecast.api import Forecast
    from adwhy.tasks.funnel import FunnelSummary
    from adwhy.tasks.inspect.api import Inspection
    from adwhy.tasks.interactions.api import Interactions
    from adwhy.tasks.links.results import LinkPlan
    from adwhy.tasks.madex.api import madex
    from adwhy.tasks.monitor.api import Alerts
    from adwhy.tasks.personalize.proposal import Personalization
    from adwhy.tasks.pull.api import pull
    from adwhy.tasks.recommend.api import Recommendations
    from adwhy.tasks.related.results import RelatedItems
    from adwhy.tasks.scorecard import Scorecard
    from adwhy.tasks.target.api import Targeting
    from adwhy.tasks.task_result import TaskResult
    from adwhy.tasks.trends.api import Trends
    from adwhy.training.custom_model import perturbed_loss

    # The registry's tasks supply these functions.
    def abtest(data: Sources, **options: Any) -> Experiments: ...
    def breakdown(data: Sources, **options: Any) -> Breakdowns: ...
    def assets(data: Sources, **options: Any) -> TaskResult[AssetRanking]: ...
    def brief(data: Sources, **options: Any) -> CreativeBrief: ...
    def bulk(data: Sources, **options: Any) -> BulkChanges: ...
    def carryover(data: Sources, **options: Any) -> TaskResult[Carryover]: ...
    def changes(data: Sources, **options: Any) -> Changes: ...
    def check(data: Sources, **options: Any) -> CheckedCopy: ...
    def cohorts(data: Sources, **options: Any) -> TaskResult[PurchaseForecast]: ...
    def concepts(data: Sources, **options: Any) -> TaskResult[ConceptSummary]: ...
    def decide(data: Sources, **options: Any) -> Decisions: ...
    def fit(data: Sources, **options: Any) -> Model: ...
    def forecast(data: Sources, **options: Any) -> Forecast: ...
    def funnel(data: Sources, **options: Any) -> TaskResult[FunnelSummary]: ...
    def inspect(data: Sources, **options: Any) -> Inspection: ...
    def interactions(data: Sources, **options: Any) -> Interactions: ...
    def personalize(data: Sources, **options: Any) -> TaskResult[Personalization]: ...
    def monitor(data: Sources, **options: Any) -> Alerts: ...
    def links(data: Sources, **options: Any) -> TaskResult[LinkPlan]: ...
    def recommend(data: Sources, **options: Any) -> Recommendations: ...
    def related(data: Sources, **options: Any) -> TaskResult[RelatedItems]: ...
    def report(data: Sources, **options: Any) -> Report: ...
    def scorecard(data: Sources, **options: Any) -> TaskResult[Scorecard]: ...
    def target(data: Sources, **options: Any) -> Targeting: ...
    def trends(data: Sources, **options: Any) -> Trends: ...


__all__ = [
    "InputError",
    "Model",
    "abtest",
    "add",
    "assets",
    "breakdown",
    "brief",
    "bulk",
    "carryover",
    "changes",
    "check",
    "cohorts",
    "compare",
    "concepts",
    "correct_positions",
    "correct_selection",
    "decide",
    "fit",
    "forecast",
    "funnel",
    "inspect",
    "interactions",
    "links",
    "load",
    "madex",
    "monitor",
    "personalize",
    "perturbed_loss",
    "portfolio",
    "pull",
    "recommend",
    "related",
    "report",
    "scorecard",
    "simulate_account",
    "target",
    "trends",
]

# Imported on first use, so that `import adwhy` stays fast.
_MODULE_BY_NAME = {
    "Model": "adwhy.interfaces.python.model",
    "add": "adwhy.tasks.add",
    "compare": "adwhy.tasks.compare.api",
    "correct_positions": "adwhy.tasks.debiasing.api",
    "correct_selection": "adwhy.tasks.debiasing.api",
    "load": "adwhy.interfaces.python.model",
    "madex": "adwhy.tasks.madex.api",
    "perturbed_loss": "adwhy.training.custom_model",
    "pull": "adwhy.tasks.pull.api",
    "portfolio": "adwhy.clients.api",
    "simulate_account": "adwhy.simulate",
}


def __getattr__(name: str) -> Any:
    if name in _MODULE_BY_NAME:
        return getattr(import_module(_MODULE_BY_NAME[name]), name)
    for task_name, registration in TASKS.items():
        if registration.python_name == name:
            return import_module("adwhy.interfaces.python.functions").build_function(task_name)
    raise AttributeError(f"module 'adwhy' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
