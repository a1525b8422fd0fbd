"""A forecast's summary, and the reasons that it gives for each ad."""

from collections import Counter
from collections.abc import Iterable, Iterator

from adwhy.core.messages import Message, translate
from adwhy.core.results import PartEffect
from adwhy.rendering.highlights import select_strongest_parts
from adwhy.tasks.decide import describe_decision
from adwhy.tasks.forecast.availability import MIN_STOPPED_AD_COUNT, compute_required_day_count
from adwhy.tasks.forecast.config import HORIZON_DAYS
from adwhy.tasks.forecast.results import AdForecast, ForecastDetails

_RUN_STATES = ("running", "quiet", "stopped", "paused", "ended_with_file", "ended_with_campaign", "ended_with_account")
"""In the order of display."""
_MAX_LISTED_PART_COUNT, _MIN_LISTED_EFFECT = 4, 0.05


def describe_ad_decision(ad: AdForecast) -> str:
    return describe_decision(ad.decision) if ad.decision else translate("forecast.inactive", day_count=ad.silent_days)


def format_top_effects(part_effects: Iterable[PartEffect]) -> str:
    """List the parts with the largest effects. A positive effect means an earlier stop."""
    parts = select_strongest_parts(part_effects, _MAX_LISTED_PART_COUNT)
    return ", ".join(
        f"{_format_part_name(part)} {part.effect:+.2f}" for part in parts if abs(part.effect) >= _MIN_LISTED_EFFECT
    )


def _format_part_name(part: PartEffect) -> str:
    if part.is_word:
        return f'"{part.text}"'
    return part.text if part.column.startswith("(") else f"{part.column}: {part.text}".removesuffix(": ")


def list_summary_paragraphs(forecast: ForecastDetails) -> Iterator[Message]:
    """Yield the counts of runs, how reliable the forecast is, and what limits the decisions."""
    run_counts = Counter(run.state for run in forecast.runs)
    states = [Message(f"forecast.state_{state}", count=run_counts[state]) for state in _RUN_STATES if run_counts[state]]
    code = "forecast.run_counts_partial_day" if forecast.partial_last_day else "forecast.run_counts"
    yield Message(code, as_of=forecast.as_of, states=states)
    if not forecast.ads:
        yield Message("forecast.nothing_to_forecast")
        return
    if not forecast.unavailable_reason:
        yield _describe_reliability(forecast)
    if message := describe_missing_probabilities(forecast):
        yield message
    if forecast.conversion_lag and any(ad.efficiency for ad in forecast.ads):
        yield Message("forecast.conversion_lag", lag_days=forecast.conversion_lag)
    yield from forecast.limitations


def describe_missing_probabilities(forecast: ForecastDetails) -> Message | None:
    """Say why the stop probabilities, or the long-term one alone, are None. Return None if both are given."""
    day_count, reason = forecast.observed_day_count, forecast.unavailable_reason
    required_day_count = compute_required_day_count(HORIZON_DAYS["short" if reason else "long"])
    if not reason and day_count >= required_day_count:
        return None
    return Message(
        f"forecast.unavailable_{reason or 'long_horizon'}",
        day_count=day_count,
        required_day_count=required_day_count,
        stopped_ad_count=len({run.ad for run in forecast.runs if run.state == "stopped"}),
        required_ad_count=MIN_STOPPED_AD_COUNT,
        tested_from=forecast.tested_from,
    )


def _describe_reliability(forecast: ForecastDetails) -> Message:
    stop_count, backtest = forecast.stop_count, forecast.backtest
    if backtest is None:
        return Message("forecast.no_backtest", stop_count=stop_count)
    summary = Message(
        "forecast.beats_baseline" if backtest.beats_baseline else "forecast.matches_baseline",
        stop_count=stop_count,
        tested_from=forecast.tested_from,
        brier=backtest.metrics["brier"],
    )
    if concordance := backtest.metrics.get("concordance"):
        return Message("forecast.backtest_with_concordance", summary=summary, concordance=concordance.value)
    return summary
