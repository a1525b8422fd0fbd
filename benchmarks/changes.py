"""How often `changes` calls noise unusual, and how often it finds a planted change, on simulated accounts."""

import argparse
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

import adwhy
from adwhy.simulate.stationary_account import simulate_stationary_account

NULL_SCENARIOS: dict[str, tuple[dict[str, Any], str]] = {
    "56 days": ({}, "cpa"),
    "56 days, ROAS": ({}, "roas"),
    "56 days, 5 conversions a day": ({"daily_spend": 100}, "cpa"),
    "14 days": ({"day_count": 14}, "cpa"),
    "7 days": ({"day_count": 7}, "cpa"),
    "56 days, autocorrelated": ({"autocorrelation": 0.6}, "cpa"),
    "14 days, autocorrelated": ({"day_count": 14, "autocorrelation": 0.6}, "cpa"),
}
IS_LAST_WEEK = pl.col("Day") > pl.max("Day") - timedelta(7)
IS_LARGEST_AD = pl.sum("Spend").over("Ad name").rank("dense", descending=True) == 1


def scale_last_week(factor: float, *columns: str, row_filter: pl.Expr = IS_LAST_WEEK) -> list[pl.Expr]:
    return [pl.when(row_filter).then(pl.col(column) * factor).otherwise(column) for column in columns]


PLANTED_CHANGES: dict[str, tuple[list[pl.Expr], Callable[[Any], bool]]] = {
    "CPM +30%": (scale_last_week(1.3, "Spend"), lambda result: result.factors["cpm"].contribution.is_unusual),
    "Conversion rate -30%": (
        scale_last_week(0.7, "Conversions"),
        lambda result: result.factors["cvr"].contribution.is_unusual,
    ),
    "CPA +50%": (scale_last_week(1.5, "Spend"), lambda result: result.change.is_unusual),
    "Largest ad's conversions -70%": (
        scale_last_week(0.3, "Conversions", row_filter=IS_LAST_WEEK & IS_LARGEST_AD),
        lambda result: result.ads.sort(pl.col("spend_before") + pl.col("spend_after"))["is_unusual"][-1],
    ),
}


def list_null_outcomes(result: Any) -> list[bool]:
    return [
        bool(result.change.is_unusual),
        any(factor.contribution.is_unusual for factor in result.factors.values()),
        any(source.is_unusual for source in result.sources.values()),
        result.campaigns["is_unusual"].any(),
        result.ads["is_unusual"].any(),
        result.change.low <= 0 <= result.change.high,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accounts", type=int, default=100)
    seeds = range(2000, 2000 + parser.parse_args().accounts)
    print("| No true change | Total | Any rate | Any source | Any campaign | Any ad | Interval covers 0 |")
    for name, (options, metric) in NULL_SCENARIOS.items():
        results = (adwhy.changes(simulate_stationary_account(seed, **options), metric=metric) for seed in seeds)
        rates = np.mean([list_null_outcomes(result) for result in results], axis=0)
        print(f"| {name} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)
    print("| Planted change | Found |")
    for name, (expressions, is_found) in PLANTED_CHANGES.items():
        results = (adwhy.changes(simulate_stationary_account(seed).with_columns(expressions)) for seed in seeds)
        print(f"| {name} | {np.mean([is_found(result) for result in results]):.0%} |", flush=True)


if __name__ == "__main__":
    main()
