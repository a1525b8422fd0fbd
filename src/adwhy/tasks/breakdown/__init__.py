"""The `breakdown` task: totals by any column, tag or period, and each group's effect among comparable ads."""

from adwhy.tasks.breakdown.analysis import compute_breakdowns
from adwhy.tasks.breakdown.dimensions import Dimensions, extract_dimension, list_dimensions
from adwhy.tasks.breakdown.results import Breakdown, BreakdownResult, Effect, Finding, Group
from adwhy.tasks.breakdown.wording import describe_finding

__all__ = [
    "Breakdown",
    "BreakdownResult",
    "Dimensions",
    "Effect",
    "Finding",
    "Group",
    "compute_breakdowns",
    "describe_finding",
    "extract_dimension",
    "list_dimensions",
]
