"""What the `explain` task returns."""

from dataclasses import dataclass

from adwhy.core.results import Backtest, Explanation


@dataclass(frozen=True)
class ExplainResult:
    explanation: Explanation
    backtest: Backtest
