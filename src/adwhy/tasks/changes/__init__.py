"""Why the CPA or ROAS differs between two periods."""

from adwhy.tasks.changes.comparison import compare_periods
from adwhy.tasks.changes.config import ChangesConfig
from adwhy.tasks.changes.results import Contribution, Factor, PeriodComparison, PeriodTotals

__all__ = ["ChangesConfig", "Contribution", "Factor", "PeriodComparison", "PeriodTotals", "compare_periods"]
