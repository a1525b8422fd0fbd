"""Assign the user's CPA and ROAS targets to ads."""

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.history import AccountHistory
from adwhy.stats.arrays import Bools, Floats
from adwhy.tasks.decide.config import DecisionConfig

_MAX_LISTED_CAMPAIGN_COUNT = 10


def resolve_targets(history: AccountHistory, config: DecisionConfig) -> tuple[Bools, Floats]:
    """Return whether each ad is judged by ROAS, and its target CPA or ROAS, or NaN. Both have shape (ad_count,).

    An account-wide target applies only to the main result types, since a visit is worth less than a purchase.
    """
    _check_targets(history, "target_cpa", config.target_cpa, ("spend", "conversions"))
    _check_targets(history, "target_roas", config.target_roas, ("spend", "revenue"))
    if "" in config.target_cpa and len(currencies := history.ads["currency"].drop_nulls().unique().sort()) > 1:
        raise InputError(Message("decide.mixed_currencies", source=history.name, currencies=currencies.to_list()))

    targets = {name: (False, cpa) for name, cpa in config.target_cpa.items()}
    targets |= {name: (True, roas) for name, roas in config.target_roas.items()}
    main_result_types = _find_main_result_types(history)
    rows = [
        targets.get(campaign)
        or targets.get(result_type)
        or (targets.get("") if result_type in main_result_types else None)
        or (False, np.nan)
        for campaign, result_type in history.ads.select("campaign", "result_type").iter_rows()
    ]
    is_roas, amounts = zip(*rows, strict=True)
    return np.array(is_roas), np.array(amounts)


def _check_targets(
    history: AccountHistory, option_name: str, targets: dict[str, float], required_metrics: tuple[str, ...]
) -> None:
    for metric in required_metrics:
        if targets and not history.has_metric(metric):
            raise InputError(Message("decide.metric_required", source=history.name, metric=metric, name=option_name))
    ads = history.ads
    if unknown_keys := targets.keys() - {"", *ads["campaign"], *ads["result_type"]}:
        campaigns = ads["campaign"].drop_nulls().unique(maintain_order=True).head(_MAX_LISTED_CAMPAIGN_COUNT).to_list()
        code = "decide.unknown_campaign" if campaigns else "decide.no_campaigns"
        raise InputError(
            Message(code, source=history.name, key=min(unknown_keys), name=option_name, campaigns=campaigns)
        )


def _find_main_result_types(history: AccountHistory) -> set[str | None]:
    """Return the types that the conversions column counts or, of mixed results, the one with the most spend."""
    ads, daily_metrics = history.ads, history.daily_metrics
    if ads["is_secondary"].any():
        return set(ads.filter(~pl.col("is_secondary"))["result_type"])
    is_measured = daily_metrics["conversions"].is_not_null().to_numpy() if history.has_metric("conversions") else True
    spend = np.bincount(daily_metrics["key"].to_numpy(), history.get_metric("spend") * is_measured, len(ads))
    spend_by_type = ads.select("result_type", spend=spend).drop_nulls().group_by("result_type").agg(pl.sum("spend"))
    return {None, *spend_by_type.sort("spend", "result_type").tail(1)["result_type"]}
