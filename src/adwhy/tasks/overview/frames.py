"""The report's table of ads, as a data frame."""

from collections.abc import Sequence
from typing import get_args

import polars as pl

from adwhy.core.messages import get_language
from adwhy.tasks.base import TaskContext
from adwhy.tasks.decide import Action, build_decisions_frame, get_action_label
from adwhy.tasks.forecast import ForecastDetails
from adwhy.tasks.forecast import build_ads_frame as build_forecast_frame
from adwhy.tasks.overview.results import AdTotals


def get_ad_forecast(context: TaskContext) -> ForecastDetails | None:
    """Return the forecast if its rows are ads, of which some have a decision."""
    forecast, decisions = context.results.get("forecast"), context.results.get("decide")
    return forecast if forecast and decisions and decisions.decisions and decisions.level == "ad" else None


def build_ads_frame(context: TaskContext) -> pl.DataFrame:
    """Build a row for each ad of the forecast or, without one, for each ad's totals. The decisions' columns follow."""
    forecast, ad_totals = get_ad_forecast(context), context.results["overview"].ad_totals
    frame = build_forecast_frame(forecast) if forecast else _build_totals_frame(ad_totals)
    details = context.results.get("decide")
    if not details or not details.decisions:
        return frame
    row_by_ad_index = {decision.ad_index: row_index for row_index, decision in enumerate(details.decisions)}
    ads = forecast.ads if forecast else ad_totals
    row_indices = pl.Series([row_by_ad_index.get(ad.ad_index) for ad in ads], dtype=pl.UInt32)
    decisions = build_decisions_frame(details)
    return frame.hstack(decisions.drop(frame.columns, strict=False).select(pl.all().gather(row_indices)))


def get_stop_probabilities(context: TaskContext) -> dict[int, float]:
    """Return the probability of a stop within 7 days by `ad_index`, for the ads whose forecast supports one."""
    forecast = get_ad_forecast(context)
    if not forecast:
        return {}
    probabilities = {ad.ad_index: ad.survival.stop_probabilities[7] for ad in forecast.ads}
    return {ad_index: probability for ad_index, probability in probabilities.items() if probability is not None}


def translate_actions(frame: pl.DataFrame) -> pl.DataFrame:
    """Replace the action codes, which are English words, with their labels in any other language."""
    if get_language() == "en" or "action" not in frame.columns:
        return frame
    return frame.with_columns(
        pl.col("action").replace({code: str(get_action_label(code)) for code in get_args(Action)})
    )


def _build_totals_frame(ads: Sequence[AdTotals]) -> pl.DataFrame:
    has_result_types = any(ad.result_type for ad in ads)
    rows = [
        {"ad": ad.name, "campaign": ad.campaign, "currency": ad.currency, **ad.totals}
        | ({"result_type": ad.result_type} if has_result_types else {})
        | {"ad_set": ad.ad_set, "ad_id": ad.ad_id}
        for ad in ads
    ]
    return pl.DataFrame(rows, infer_schema_length=None)
