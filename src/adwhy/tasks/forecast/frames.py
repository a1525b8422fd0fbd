"""A forecast as data frames and JSON records."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import polars as pl

from adwhy.data.column_conflicts import rename_conflicting_columns
from adwhy.rendering.records import build_part_record
from adwhy.tasks.decide import build_frame
from adwhy.tasks.forecast.config import HORIZON_DAYS
from adwhy.tasks.forecast.efficiency import CPA_COLUMNS, ROAS_COLUMNS
from adwhy.tasks.forecast.results import AdForecast, ForecastDetails, SurvivalForecast
from adwhy.tasks.forecast.wording import describe_ad_decision, format_top_effects, list_summary_paragraphs
from adwhy.tasks.monitor import describe_account_event


def build_ads_frame(forecast: ForecastDetails) -> pl.DataFrame:
    has_roas = any("roas" in ad.efficiency for ad in forecast.ads)
    efficiency_columns = CPA_COLUMNS + (ROAS_COLUMNS if has_roas else ())
    schema = {
        **dict.fromkeys(("ad", "name", "campaign", "ad_set", "action", "reason"), str),
        **dict.fromkeys(("money_at_risk", "stop_7d", "stop_30d"), float),
        "wearing_out": bool,
        **dict.fromkeys(("click_change", "conversion_change", *efficiency_columns, "weekly_spend"), float),
        **{"currency": str, "age": int, "launch_known": bool, "silent_days": int},
    }
    return build_frame([_build_ad_cells(ad) for ad in forecast.ads], schema | _build_survival_schema(forecast))


def build_drafts_frame(forecast: ForecastDetails) -> pl.DataFrame:
    """Return the drafts' own columns, followed by their forecasts."""
    forecasts = _build_draft_forecasts_frame(forecast)
    if forecast.draft_cells is None:
        return forecasts
    return rename_conflicting_columns(forecast.draft_cells, set(forecasts.columns)).hstack(forecasts)


def build_lifetimes_frame(forecast: ForecastDetails) -> pl.DataFrame:
    name_types = dict.fromkeys(("ad", "campaign", "ad_set"), pl.String)
    frame = pl.DataFrame([vars(run) for run in forecast.runs], schema_overrides=name_types)
    day_count = (pl.col("last_day") - pl.col("first_day")).dt.total_days() + 1
    return frame.with_columns(days=day_count, censored=pl.col("state") != "stopped")


def build_explanation_records(forecast: ForecastDetails) -> Iterator[dict[str, Any]]:
    """Yield a record for each ad, and then one for each draft."""
    for ad in forecast.ads:
        yield {"ad": ad.ad} | _build_explanation_record(ad.survival)
    for row_number, survival in enumerate(forecast.drafts, 1):
        yield {"draft": row_number} | _build_explanation_record(survival)


def build_summary_record(forecast: ForecastDetails) -> dict[str, Any]:
    scalar_fields = ("as_of", "partial_last_day", "method", "unavailable_reason", "conversion_lag", "tested_from")
    return {name: getattr(forecast, name) for name in scalar_fields} | {
        "runs": Counter(run.state for run in forecast.runs),
        "backtest": forecast.backtest and asdict(forecast.backtest),
        "events": [asdict(event) | {"message": str(describe_account_event(event))} for event in forecast.events],
        "notes": list(map(str, list_summary_paragraphs(forecast))),
        "ads": build_ads_frame(forecast).to_dicts(),
        "drafts": _build_draft_forecasts_frame(forecast).to_dicts(),
    }


def _build_explanation_record(survival: SurvivalForecast) -> dict[str, Any]:
    probabilities = {f"stop_{days}d": survival.stop_probabilities[days] for days in HORIZON_DAYS.values()}
    parts = {head: list(map(build_part_record, survival.part_effects.get(head, ()))) for head in HORIZON_DAYS}
    return probabilities | parts


def _build_draft_forecasts_frame(forecast: ForecastDetails) -> pl.DataFrame:
    return build_frame(list(map(_build_survival_cells, forecast.drafts)), _build_survival_schema(forecast))


def _build_survival_schema(forecast: ForecastDetails) -> dict[str, type]:
    """The two horizons that every forecast has come first."""
    probability_types = {f"stop_{days}d": float for days in (*HORIZON_DAYS.values(), *forecast.horizon_days)}
    return probability_types | {"expected_days": float} | {f"why_{head}": str for head in HORIZON_DAYS}


def _build_survival_cells(survival: SurvivalForecast) -> dict[str, Any]:
    probabilities = {f"stop_{days}d": probability for days, probability in survival.stop_probabilities.items()}
    top_effects = {f"why_{head}": format_top_effects(parts) or None for head, parts in survival.part_effects.items()}
    return probabilities | {"expected_days": survival.expected_days} | top_effects


def _build_ad_cells(ad: AdForecast) -> dict[str, Any]:
    cells = vars(ad) | vars(ad.fatigue) | ad.efficiency | _build_survival_cells(ad.survival)
    cells |= {"reason": describe_ad_decision(ad), "wearing_out": bool(ad.fatigue.fatigued_metric)}
    if ad.decision:
        cells |= {name: getattr(ad.decision, name) for name in ("action", "money_at_risk", "weekly_spend")}
    return cells
