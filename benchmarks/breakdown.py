"""Measure the breakdown's false claims and its power on simulated accounts, beside the power of an oracle test.

Usage: python benchmarks/breakdown.py [ACCOUNT_COUNT]
"""

import math
import sys

import numpy as np
import polars as pl

import adwhy
from adwhy.simulate.tagged_accounts import simulate_tagged_account
from adwhy.tasks.breakdown.api import Breakdowns
from adwhy.tasks.breakdown.effects import FAMILY_ERROR_RATE
from adwhy.tasks.breakdown.multiplicity import compute_dimension_weight
from adwhy.tasks.breakdown.scaling import estimate_day_factors
from adwhy.tasks.breakdown.terms import RatioRows, TermChunk

NULL_SCENARIOS = {
    "40 ads": {},
    "20 creatives, 6 copies each": {"creative_count": 20, "copy_count": 6},
    "200 very unequal ads in 40 ad sets": {"creative_count": 200, "ad_set_count": 40, "creative_sd": 0.5},
}
POWER_SCENARIOS = {
    "click_lift": ("Link clicks", "Impressions"),
    "conversion_lift": ("Purchases", "Link clicks"),
}
FIRST_SEED = 30_000
LOG_RATE_VARIANCE = 0.2**2
"""The simulation's variance between creatives, and also between one ad's days."""
ORACLE_TEST_COUNTS = (1, 4, 8, 24)


def detect_format_effect(result: Breakdowns) -> list[bool]:
    """Return whether Format is significant when named in `by`, in the automatic result, and with a weight of 1.

    A dimension's weight only scales its p-values, so one automatic result gives all three.
    """
    breakdowns = result._result.breakdowns
    total_weight = sum(compute_dimension_weight(breakdown.dimensions) for breakdown in breakdowns)
    (group, _), *_ = (breakdown.groups for breakdown in breakdowns if breakdown.dimensions == ("Format",))
    p_value = min((effect.p_value for effect in group.effects if effect.lift.low * effect.lift.high > 0), default=1)
    weight = compute_dimension_weight(["Format"])
    return [p_value * factor <= FAMILY_ERROR_RATE for factor in (weight / total_weight, 1, weight)]


def compute_oracle_p_value(account: pl.DataFrame, outcome: str, exposure: str) -> float:
    """Test one metric's log rate by weighted least squares within ad sets, with the simulation's true variances."""
    ads, ad_sets, days = (account[name].rank("dense").to_numpy() - 1 for name in ("Ad ID", "Ad set name", "Day"))
    rows, indices = RatioRows(*account.select(outcome, exposure).to_numpy().T.astype(float), 1), np.arange(len(account))
    factors = estimate_day_factors(lambda: [TermChunk(indices, indices, {outcome: rows})], {outcome: 1}, ad_sets, days)
    rows = RatioRows(rows.outcomes, rows.exposures * factors[outcome][days], 1)
    outcomes, exposures = np.bincount(ads, rows.outcomes), np.bincount(ads, rows.exposures)
    first_rows = np.unique(ads, return_index=True)[1]
    strata = ad_sets[first_rows]
    expected = exposures * (np.bincount(strata, outcomes) / np.bincount(strata, exposures))[strata]
    weights = 1 / (LOG_RATE_VARIANCE * (1 + np.bincount(ads, rows.exposures**2) / exposures**2) + 1 / expected)
    is_video = account["Ad name"].str.starts_with("Video").to_numpy()[first_rows]
    deviations = is_video - (np.bincount(strata, weights * is_video) / np.bincount(strata, weights))[strata]
    score = (weights * deviations) @ np.log((outcomes + 0.5) / exposures)
    return math.erfc(abs(score) / math.sqrt(2 * weights @ deviations**2))


def measure_false_claims(name: str, seeds: range) -> None:
    results = [adwhy.breakdown(simulate_tagged_account(seed, **NULL_SCENARIOS[name])) for seed in seeds]
    named, automatic = np.mean([(detect_format_effect(result)[0], bool(result.findings)) for result in results], axis=0)
    print(f"No effect, {name}: {named:.0%} claim one with by=Format, {automatic:.0%} without", flush=True)


def measure_power(name: str, seeds: range) -> None:
    accounts = [simulate_tagged_account(seed, **{name: 0.3}) for seed in seeds]
    named, automatic, unweighted = np.mean([detect_format_effect(adwhy.breakdown(rows)) for rows in accounts], axis=0)
    print(f"{name}=0.3: {named:.0%} found with by=Format, {automatic:.0%} without, {unweighted:.0%} with a weight of 1")
    p_values = np.array([compute_oracle_p_value(account, *POWER_SCENARIOS[name]) for account in accounts])
    for test_count in ORACLE_TEST_COUNTS:
        print(f"  oracle at 5% / {test_count}: {np.mean(p_values * test_count <= FAMILY_ERROR_RATE):.0%}", flush=True)


def main(account_count: int) -> None:
    seeds = range(FIRST_SEED, FIRST_SEED + account_count)
    for name in NULL_SCENARIOS:
        measure_false_claims(name, seeds)
    for name in POWER_SCENARIOS:
        measure_power(name, seeds)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
