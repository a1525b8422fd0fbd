"""Score `adwhy.decide` from its output alone: by replay on an export, and against a simulated truth."""

from datetime import timedelta

import numpy as np
import polars as pl

import adwhy
from adwhy.simulate.spend_response import TYPICAL_CPA

SPEND, CONVERSIONS = pl.col("spend"), pl.col("conversions")


def sum_days(rows, last_day, day_count, prefix):
    rows = rows.filter(pl.col("Day").is_between(last_day - timedelta(day_count - 1), last_day))
    return rows.group_by("ad").agg(pl.sum("spend", "conversions").name.prefix(prefix))


def is_rule_stop(target):
    return pl.col("last_spend") > pl.max_horizontal(3 * target, 1.2 * target * pl.col("last_conversions"))


def replay_export(export, ad_column, spend_column, day_step=1):
    """Decide on each day from the 10th to the 8th last, from the rows so far, at the account's CPA so far."""
    rows = export.select("Day", ad=pl.col(ad_column).cast(pl.String), spend=spend_column, conversions="Conversions")
    frames = []
    for day in pl.date_range(rows["Day"].min(), rows["Day"].max(), eager=True)[9:-7][::day_step]:
        spend, conversions = rows.filter(pl.col("Day") <= day).select(pl.sum("spend", "conversions")).row(0)
        target = spend / max(conversions, 1)
        decisions = adwhy.decide(export.filter(pl.col("Day") <= day), target_cpa=target).ads
        ads = rows.filter(pl.col("Day") == day, SPEND > 0).select("ad", target=target).unique()
        for last_day, day_count, prefix in ((day, 7, "last_"), (day, 28, "month_"), (day + timedelta(7), 7, "")):
            ads = ads.join(sum_days(rows, last_day, day_count, prefix), on="ad", how="left").fill_null(0)
        frames.append(ads.join(decisions, on="ad", how="left"))
    return pl.concat(frames)


def score_replay(replay):
    """Return the overspend avoided as a share of spend, and deviances as multiples of the last seven days' rate's."""
    target = pl.col("target")
    cut = (1 - pl.col("suggested_weekly_spend") / pl.col("weekly_spend")) * pl.col("action").is_in(["stop", "reduce"])

    def share_avoided(cuts):
        return ((SPEND - target * CONVERSIONS) * cuts).sum() / SPEND.sum()

    def compute_deviance(rate):
        expected = SPEND * rate
        log_ratio = (CONVERSIONS / expected).log().clip(-1e3)
        return 2 * (CONVERSIONS * log_ratio - CONVERSIONS + expected).filter(SPEND > 0).sum()

    def smooth_rate(prefix):
        return (pl.col(f"{prefix}conversions") + 0.5) / (pl.col(f"{prefix}spend") + 0.5 * target)

    rates = {"deviance": 1 / pl.coalesce("expected_cpa", target), "average": 1 / target, "month": smooth_rate("month_")}
    return replay.select(
        avoided=share_avoided(cut),
        rule_avoided=share_avoided(is_rule_stop(target)),
        **{name: compute_deviance(rate) / compute_deviance(smooth_rate("last_")) for name, rate in rates.items()},
    ).row(0, named=True)


def score_simulated_accounts(accounts):
    """Return the intervals' coverage, the share of good ads' spend that is stopped, and the gain over the rule's."""
    frames = []
    for account in accounts:
        rows = account.daily.select(
            "Day", ad=pl.col("Ad ID").cast(pl.String), spend="Amount spent (USD)", conversions="Purchases"
        )
        ads = adwhy.decide(account.daily, target_cpa=TYPICAL_CPA).ads.join(
            sum_days(rows, rows["Day"].max(), 7, "last_"), on="ad"
        )
        ads = ads.sort(pl.col("ad").cast(int))
        spend = ads["weekly_spend"].to_numpy()
        spends = {"": spend, "suggested_": ads["suggested_weekly_spend"].to_numpy()}
        spends["rule_"] = spend * ~ads.select(is_rule_stop(TYPICAL_CPA)).to_series().to_numpy()
        profits = {
            f"{name}profit": TYPICAL_CPA * account.compute_conversions(values) - values
            for name, values in spends.items()
        }
        frames.append(ads.with_columns(true_cpa=np.asarray(spend / account.compute_conversions(spend)), **profits))
    good_spend = pl.col("weekly_spend") * (pl.col("true_cpa") < TYPICAL_CPA)
    gain, rule_gain = ((pl.col(f"{name}_profit") - pl.col("profit")).sum() for name in ("suggested", "rule"))
    return (
        pl.concat(frames)
        .select(
            coverage=pl.col("true_cpa").is_between("expected_cpa_low", "expected_cpa_high").mean(),
            wrongly_stopped=(good_spend * (pl.col("action") == "stop")).sum() / good_spend.sum(),
            gain=gain / pl.sum("weekly_spend"),
            rule_gain=rule_gain / pl.sum("weekly_spend"),
        )
        .row(0, named=True)
    )
