"""Format `PeriodTotals` for tables."""

from adwhy.data.period_totals import PeriodTotals
from adwhy.rendering.formatters import format_exact_number, format_money, format_period


def format_totals_period(totals: PeriodTotals) -> str:
    """Return an empty string if the dates are unknown."""
    if totals.first_day is None or totals.last_day is None:
        return ""
    return format_period(totals.first_day, totals.last_day)


def format_cost_cells(totals: PeriodTotals) -> tuple[str, str, str]:
    """Return the spend, the conversions and the CPA."""
    conversions = "–" if totals.conversions is None else format_exact_number(totals.conversions)
    return format_money(totals.spend, totals.currency), conversions, format_money(totals.cpa, totals.currency)
