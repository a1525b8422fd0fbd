"""Formatters for numbers, money and dates, and the paths of sparklines."""

import re
from collections.abc import Iterable, Sequence
from datetime import date

from adwhy.core.messages import translate
from adwhy.core.results import Estimate, EvaluationMetric
from adwhy.data.name_tags import describe_tag

_CURRENCY_SYMBOLS = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥"}
_ZERO_DECIMAL_CURRENCIES = {"JPY", "KRW"}
SPARKLINE_WIDTH, SPARKLINE_HEIGHT = 120, 36
"""The SVG view box of `build_sparkline_path`."""


def format_count(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.1f}"


def format_magnitude(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def format_exact_number(value: float) -> str:
    return f"{value:,.2f}".removesuffix(".00")


def format_interval(estimate: Estimate | EvaluationMetric, format_spec: str) -> str:
    """Format the estimate's bounds, or return an empty string if it has none."""
    if estimate.low is None:
        return ""
    return translate("rendering.interval", low=f"{estimate.low:{format_spec}}", high=f"{estimate.high:{format_spec}}")


def format_money(value: float | None, currency: str | None, *, exact: bool = False) -> str:
    if value is None:
        return "–"
    if 0 < value < 0.01:
        digits = f"{value:.2g}"
    elif currency in _ZERO_DECIMAL_CURRENCIES or not value or value >= (1e6 if exact else 100):
        digits = f"{value:,.0f}"
    else:
        digits = f"{value:,.2f}"
    if currency in _CURRENCY_SYMBOLS:
        return _CURRENCY_SYMBOLS[currency] + digits
    return f"{digits} {currency or ''}".strip()


def format_money_totals(amounts: Iterable[tuple[float | None, str | None]]) -> str:
    """Sum (amount, currency) pairs by currency, and format each nonzero total."""
    totals: dict[str | None, float] = {}
    for value, currency in amounts:
        totals[currency] = totals.get(currency, 0) + (value or 0)
    return " + ".join(format_money(value, currency) for currency, value in totals.items() if value)


def compute_optional_ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator is not None and denominator else None


def format_rate(value: float | None) -> str:
    return "–" if value is None else f"{value:.3%}" if 0 < value < 0.001 else f"{value:.2%}"


def format_probability(value: float) -> str:
    """Format as a percentage that is never rounded to 0% or 100%."""
    return "<1%" if value < 0.005 else ">99%" if value >= 0.995 else f"{value:.0%}"


def format_relative_change(value: float) -> str:
    return f"{value:+.0%}".replace("-", "−") if abs(value) >= 0.005 else "±0%"


def format_date(value: date) -> str:
    return translate("rendering.date", day=value)


def format_period(first_day: date, last_day: date) -> str:
    if first_day == last_day:
        return format_date(last_day)
    is_one_year = first_day.year == last_day.year
    return translate("rendering.period" if is_one_year else "rendering.long_period", first=first_day, last=last_day)


def format_ad_count(ad_count: int) -> str:
    return translate("rendering.ad_count", count=ad_count)


def format_column_label(column: str) -> str:
    """Translate the header of a field that was parsed from ad names. Any other header is the user's text."""
    match = re.fullmatch("Name tag (.*)", column)
    return translate("rendering.name_tag", tag=match[1]) if match else str(describe_tag(column))


def shorten_text(text: str, max_length: int) -> str:
    """Omit the middle of a long text, since names tend to differ at their end."""
    text, tail_length = " ".join(text.split()), max_length // 2
    return text if len(text) <= max_length else f"{text[: max_length - tail_length - 1]}…{text[-tail_length:]}"


def format_quoted_text(text: str, max_length: int = 120) -> str:
    return translate("core.quoted", text=shorten_text(text, max_length))


def build_sparkline_path(
    values: Sequence[float | None], max_value: float | None = None, x_positions: Sequence[float] = ()
) -> str:
    """Build an SVG path whose y-axis runs from 0 to `max_value`, skipping values that are None.

    `x_positions` are between 0 and 1, and evenly spaced by default.
    """
    max_value = max_value or max(filter(None, values), default=1)
    x_positions = x_positions or [index / max(len(values) - 1, 1) for index in range(len(values))]
    points = [
        f"{SPARKLINE_WIDTH * x:.0f},{SPARKLINE_HEIGHT * (1 - y / max_value):.1f}"
        for x, y in zip(x_positions, values, strict=True)
        if y is not None
    ]
    return f"M{' '.join(points)}h0" if points else ""
