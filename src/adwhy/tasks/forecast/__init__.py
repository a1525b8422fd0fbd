"""Survival forecasts: when each running ad or draft will be stopped."""

from adwhy.tasks.forecast.frames import build_ads_frame
from adwhy.tasks.forecast.results import AdForecast, ForecastDetails, SurvivalForecast
from adwhy.tasks.forecast.wording import describe_ad_decision, describe_missing_probabilities

__all__ = [
    "AdForecast",
    "ForecastDetails",
    "SurvivalForecast",
    "build_ads_frame",
    "describe_ad_decision",
    "describe_missing_probabilities",
]
