"""The day-to-day noise of an account's rates, which sets how many days a test needs."""

import polars as pl

from adwhy.data.ad_identity import factorize_columns
from adwhy.data.creatives import Creatives
from adwhy.models.outcomes.within_group import RateOutcome
from adwhy.stats.experiments.dispersion import estimate_typical_daily_noise
from adwhy.stats.experiments.strata import StratifiedCounts

_MAX_CELL_COUNT = 20_000


def estimate_daily_noise_std(outcome: RateOutcome, creatives: Creatives) -> float:
    """Estimate it as `abtest` does, with each comparison group as a test. Return 0 if no creative has several days."""
    if "day" not in creatives.daily_metrics:
        return 0.0
    cells = (
        creatives.daily_metrics.select("creative", "day", total=outcome.event_metric, exposure=outcome.exposure_metric)
        .drop_nulls()
        .filter(pl.col("exposure") > 0)
        .group_by("creative", "day")
        .sum()
        .join(creatives.metrics.select("creative", "context"), on="creative")
        .filter(pl.len().over("creative") > 1)
        .sort("day", "context", "creative")
        .tail(_MAX_CELL_COUNT)
    )
    if cells.is_empty():
        return 0.0
    test_ids, arm_ids, day_ids = (
        factorize_columns([*cells.select(columns)])[1] for columns in (["context"], ["creative"], ["context", "day"])
    )
    total, exposure = (cells[column].cast(pl.Float64).to_numpy() for column in ("total", "exposure"))
    counts = StratifiedCounts(test_ids, arm_ids, day_ids, total, exposure, exposure)
    return estimate_typical_daily_noise(counts, is_binomial=outcome.family_name == "binomial")
