"""The tables of ads and campaigns."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from adwhy.data.ad_labels import label_ads
from adwhy.stats.arrays import Floats, Ints
from adwhy.tasks.changes.config import MetricName
from adwhy.tasks.changes.decomposition import SOURCES
from adwhy.tasks.changes.scope import OUTCOME_BY_METRIC, STAGES

_PERIOD_NAMES = ("before", "after")


def build_amounts_frame(sums: Floats, contributions_by_source: Floats, known_stages: Sequence[str]) -> pl.DataFrame:
    """Return each ad's additive columns: its contribution from each source, and each period's sums."""
    columns = dict(zip(SOURCES, contributions_by_source + 0.0, strict=True))
    for index, stage in enumerate(STAGES):
        for period_name, values in zip(_PERIOD_NAMES, sums[:, index], strict=True):
            columns[f"{stage}_{period_name}"] = values.round(6) if stage in known_stages else values * np.nan
    return pl.DataFrame(columns)


def build_ads_frame(ads: pl.DataFrame, amounts: pl.DataFrame, parts: pl.DataFrame, metric: MetricName) -> pl.DataFrame:
    identities = ads.select("ad", label_ads(ads).alias("label"), "name", "campaign", "ad_set")
    return _combine_columns(identities, amounts, parts, metric)


def build_campaigns_frame(
    ads: pl.DataFrame, campaign_ids: Ints, amounts: pl.DataFrame, parts: pl.DataFrame, metric: MetricName
) -> pl.DataFrame:
    groups = amounts.with_columns(ads["campaign"], campaign_id=campaign_ids).group_by("campaign_id")
    campaigns = groups.agg(pl.first("campaign"), pl.col(amounts.columns).sum()).sort("campaign_id")
    frame = _combine_columns(campaigns.select("campaign"), campaigns.select(amounts.columns), parts, metric)
    return frame if frame["campaign"].count() else frame.clear()


def _combine_columns(
    identities: pl.DataFrame, amounts: pl.DataFrame, parts: pl.DataFrame, metric: MetricName
) -> pl.DataFrame:
    numerator, denominator = ("spend", "conversions") if metric == "cpa" else ("revenue", "spend")
    ratios = {
        f"{metric}_{name}": pl.when(pl.col(f"{denominator}_{name}") > 0).then(
            pl.col(f"{numerator}_{name}") / pl.col(f"{denominator}_{name}")
        )
        for name in _PERIOD_NAMES
    }
    status = (
        pl.when(pl.col("spend_after") == 0)
        .then(pl.lit("stopped"))
        .when(pl.col("spend_before") == 0)
        .then(pl.lit("new"))
        .otherwise(pl.lit("continuing"))
    )
    is_active = pl.any_horizontal(pl.col(f"^(spend|{OUTCOME_BY_METRIC[metric]})_(before|after)$") != 0)
    frame = identities.with_columns(amounts.select(status=status).to_series(), *parts, *amounts.fill_nan(None))
    frame = frame.with_columns(**ratios).filter(is_active)
    return frame.sort(pl.col("contribution").abs(), "spend_after", descending=True, maintain_order=True)
