"""Detection of creative fatigue and estimates of the conversion lag, on simulated accounts."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, run_parts

import adwhy
from adwhy.data.panel import build_panel
from adwhy.data.roles import ColumnRoles
from adwhy.data.runs import ACTIVE_RUN_STATES, segment_runs
from adwhy.readers.reader import read_table
from adwhy.simulate import SimulationConfig
from adwhy.stats.reporting_lag import estimate_reported_fractions
from adwhy.tasks.monitor import diagnose_account

SEEDS = (0, 1, 2)
LAST_DATE = date(2026, 7, 3)
"""The 180th day of a simulated account."""


def benchmark_fatigue(_: Path) -> None:
    """Test each running ad for fatigue every 20 days. High volume means at least 1,000 impressions a day."""

    def flag_running_ads(simulation_config: SimulationConfig) -> pl.DataFrame:
        tables = []
        for seed in SEEDS:
            account = adwhy.simulate_account(ads=500, habits=simulation_config, seed=seed)
            for day in (LAST_DATE - timedelta(days) for days in (0, 20, 40, 60)):
                panel = build_panel(read_table(account.build_export_snapshot(day)), ColumnRoles())
                flags = [bool(result.fatigued_metric) for result in diagnose_account(panel, None).fatigue_results]
                impressions = panel.get_metric("impressions")
                ads = panel.history.ads.select(
                    "ad",
                    is_flagged=pl.Series(flags),
                    daily=impressions.sum(axis=1) / np.count_nonzero(impressions, axis=1).clip(1),
                )
                runs = segment_runs(panel.history).filter(pl.col("state").is_in(ACTIVE_RUN_STATES))
                runs = runs.hstack(ads[runs["key"]])
                tables.append(runs.join(account.ad_truth, on="ad"))
        return pl.concat(tables)

    steady, mixed, fatigued = (flag_running_ads(SimulationConfig(fatigued_ad_share=share)) for share in (0, 0.4, 1))
    is_halved = (pl.col("last") - pl.col("first") >= pl.col("half_life")) & (pl.col("daily") >= 1000)
    cases = {
        "No fatigue planted": steady,
        "Steady ads, 40% with fatigue": mixed.filter(pl.col("half_life").is_infinite()),
        "High volume, rate halved, 40% with fatigue": mixed.filter(is_halved),
        "High volume, rate halved, all with fatigue": fatigued.filter(is_halved),
    }
    print_table(
        ("Ads", "Count", "Flagged as fatigued"),
        ((name, len(ads), f"{ads['is_flagged'].mean():.1%}") for name, ads in cases.items()),
    )


def benchmark_lag(_: Path) -> None:
    """Divide the last week's estimated reported share by the true one, in 40 noisy series of 56 days."""
    rng, ages = np.random.default_rng(0), np.arange(56)[::-1]

    def measure_bias(daily_conversions: int, mean_delay: float) -> str:
        fractions = 1 - (mean_delay / (1 + mean_delay)) ** (ages + 1)
        log_rates = rng.normal(0, 0.1, (40, 56)) + rng.normal(0, 0.02, (40, 56)).cumsum(axis=1)
        counts = rng.poisson(daily_conversions * np.exp(log_rates) * fractions).astype(float)
        estimates = np.array([estimate_reported_fractions(series, np.ones(56)) for series in counts])
        return f"{estimates[:, -7:].mean() / fractions[-7:].mean():.2f}"

    mean_delays = (0, 0.5, 1, 2, 4)
    print_table(
        ("Conversions a day", *(f"Mean delay {delay}" for delay in mean_delays)),
        ((count, *(measure_bias(count, delay) for delay in mean_delays)) for count in (5, 30, 300)),
    )


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_fatigue, benchmark_lag])
