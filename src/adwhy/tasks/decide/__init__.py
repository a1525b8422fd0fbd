"""What to do with each running ad next week, and how much to spend on it."""

from adwhy.tasks.decide.config import DecisionConfig
from adwhy.tasks.decide.deciding import decide_actions
from adwhy.tasks.decide.delivery import measure_delivery
from adwhy.tasks.decide.evidence import collect_evidence
from adwhy.tasks.decide.frames import build_decisions_frame, build_frame
from adwhy.tasks.decide.results import HORIZON_DAYS, Action, Decision, DecisionDetails, RecentTotals
from adwhy.tasks.decide.saved_advice import save_advice
from adwhy.tasks.decide.targets import resolve_targets
from adwhy.tasks.decide.wording import (
    count_actions,
    describe_decision,
    format_metric,
    get_action_label,
    list_limitations,
)

__all__ = [
    "HORIZON_DAYS",
    "Action",
    "Decision",
    "DecisionConfig",
    "DecisionDetails",
    "RecentTotals",
    "build_decisions_frame",
    "build_frame",
    "collect_evidence",
    "count_actions",
    "decide_actions",
    "describe_decision",
    "format_metric",
    "get_action_label",
    "list_limitations",
    "measure_delivery",
    "resolve_targets",
    "save_advice",
]
