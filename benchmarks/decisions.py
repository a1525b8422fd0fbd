"""`adwhy decide`: replayed on real accounts, scored on simulated ones, and timed."""

import sys
import tempfile
from pathlib import Path

import polars as pl
from common import print_table, run_command, run_parts

from adwhy.simulate.spend_response import simulate_spend_response

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from decision_scores import replay_export, score_replay, score_simulated_accounts

SCENARIOS = {
    "Default": {},
    "No lag": {"mean_lag_days": 0},
    "Mean lag of 3 days": {"mean_lag_days": 3},
    "Small: 15 ads, 28 days": {"ad_count": 15, "day_count": 28},
    "Large ads": {"median_daily_spend": 300},
    "Similar, steady ads": {"quality_spread": 0.2, "daily_drift": 0.005},
    "Volatile ads": {"daily_drift": 0.08},
}


def benchmark_replay(data_directory: Path) -> None:
    def score_file(name: str, ad_column: str, spend_column: str) -> list[str]:
        export = pl.read_csv(data_directory / "ad_panels" / name, try_parse_dates=True)
        avoided, rule_avoided, *deviances = score_replay(replay_export(export, ad_column, spend_column)).values()
        return [name, f"{avoided:.1%}", f"{rule_avoided:.1%}", *(f"{value:.2f}" for value in deviances)]

    files = (("tiktok_daily.csv", "Ad ID", "Amount spent (USD)"), ("google_campaigns.csv", "literal", "Cost"))
    headings = ("File", "Avoided", "By the rule", "Deviance", "Of the average", "Of 28 days")
    print_table(headings, (score_file(*file) for file in files))


def benchmark_simulated(_: Path) -> None:
    def score_scenario(name: str) -> list[str]:
        accounts = (simulate_spend_response(**SCENARIOS[name], seed=seed) for seed in range(100, 130))
        return [name, *(f"{value:.1%}" for value in score_simulated_accounts(accounts).values())]

    print_table(("Accounts", "Coverage", "Good spend stopped", "Gain", "Rule's gain"), map(score_scenario, SCENARIOS))


def benchmark_speed(_: Path) -> None:
    def time_command(ad_count: int) -> list[object]:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "daily.csv")
            simulate_spend_response(ad_count, 90).daily.write_csv(path)
            arguments = ("decide", path, "--target-cpa", 30, "--out", Path(directory, "decisions.csv"))
            return [ad_count, f"{sorted(run_command(*arguments).seconds for _ in range(5))[2]:.2f}"]

    print_table(("Ads", "Seconds"), map(time_command, (20, 2000, 20_000)))


if __name__ == "__main__":
    run_parts(__doc__, (benchmark_replay, benchmark_simulated, benchmark_speed))
