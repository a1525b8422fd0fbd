"""Decide which stop probabilities an account's rows can support."""

from dataclasses import replace

from adwhy.data.run_days import RunDayIndex
from adwhy.data.runs import INACTIVITY_THRESHOLD_DAYS
from adwhy.tasks.forecast.config import HORIZON_DAYS
from adwhy.tasks.forecast.results import SurvivalForecast, UnavailableReason

MIN_STOPPED_AD_COUNT = 5


def compute_required_day_count(horizon_days: int) -> int:
    """A stop at the end of the horizon is confirmed only by the inactive week that follows it."""
    return horizon_days + INACTIVITY_THRESHOLD_DAYS


def find_unavailable_reason(timeline: RunDayIndex) -> UnavailableReason | None:
    """Return why no model can be fitted to `timeline`, or None if one can."""
    if timeline.observed_day_count < compute_required_day_count(HORIZON_DAYS["short"]):
        return "short_period"
    if timeline.stopped_ad_count < MIN_STOPPED_AD_COUNT:
        return "few_stops" if timeline.stop_count else "no_stops"
    return None


def mask_unobserved_horizons(forecast: SurvivalForecast, observed_day_count: int) -> SurvivalForecast:
    """Remove the values that would extrapolate beyond `observed_day_count`."""

    def is_observed(horizon_days: int) -> bool:
        return compute_required_day_count(horizon_days) <= observed_day_count

    return replace(
        forecast,
        stop_probabilities={
            days: probability if is_observed(days) else None
            for days, probability in forecast.stop_probabilities.items()
        },
        expected_days=forecast.expected_days if is_observed(HORIZON_DAYS["long"]) else None,
        part_effects={head: parts for head, parts in forecast.part_effects.items() if is_observed(HORIZON_DAYS[head])},
    )
