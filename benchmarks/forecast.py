"""Survival forecasts and speed, on simulated accounts."""

import tempfile
import warnings
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import survival_baselines
from common import print_table, run_command, run_parts

import adwhy
from adwhy.data.history import build_history, resolve_history_roles
from adwhy.data.panel import build_panel
from adwhy.data.roles import ColumnRoles
from adwhy.data.run_days import SERIES_CHANNELS, RunDayIndex
from adwhy.readers.reader import read_table
from adwhy.simulate import SimulatedAccount, SimulationConfig
from adwhy.stats.concordance import compute_concordance_index
from adwhy.stats.survival import SurvivalData
from adwhy.tasks.forecast.config import SurvivalConfig
from adwhy.tasks.forecast.kaplan_meier import compute_kaplan_meier_curves
from adwhy.tasks.forecast.model_selection import list_candidate_methods, select_model
from adwhy.tasks.monitor.diagnostics import diagnose_account

SEEDS = (0, 1, 2)
LAST_TRAINING_DATE = date(2026, 7, 3)
"""The 180th day of a simulated account."""
LAST_DAY = (LAST_TRAINING_DATE - date(1970, 1, 1)).days + 120
HEADINGS = ("C", "C, best sellers", "Brier, 7 days", "Brier, 30 days", "7-day gap, mean", "7-day gap, max")


def build_timeline(rows: pl.DataFrame, without: tuple[str, ...] = ()) -> RunDayIndex:
    table = read_table(rows)
    return RunDayIndex.from_history(build_history(table, resolve_history_roles(table, ColumnRoles(), without)))


def build_imputed_timeline(rows: pl.DataFrame, without: tuple[str, ...] = ()) -> RunDayIndex:
    """Impute delayed conversions, as `adwhy forecast` does. The baselines receive the same input."""
    fractions = diagnose_account(build_panel(read_table(rows), ColumnRoles()), None).lagging_fractions
    return RunDayIndex.from_history(build_timeline(rows, without).history.impute_delayed_conversions(fractions))


class BacktestAccount:
    """A simulated account: about 500 ads' first 180 days for training, then an export every fourth day for testing."""

    def __init__(self, seed: int) -> None:
        account = adwhy.simulate_account(ads=830, days=300, habits=SimulationConfig(), seed=seed)
        self.train_export = account.build_export_snapshot(LAST_TRAINING_DATE)
        self.test_landmarks, lifetimes, best_seller_masks = [], [], []
        for days in range(0, 80, 4):
            timeline = build_imputed_timeline(account.build_export_snapshot(LAST_TRAINING_DATE + timedelta(days)))
            landmark_indices = np.flatnonzero(timeline.epoch_days == timeline.history.last_day)
            landmark_indices = landmark_indices[
                compute_true_lifetimes(account, timeline, landmark_indices).durations > 0
            ]
            self.test_landmarks.append((timeline, landmark_indices))
            lifetimes.append(compute_true_lifetimes(account, timeline, landmark_indices))
            # Best sellers are the running ads that have made a quarter of the conversions.
            conversions = timeline.compute_cumulative_totals(landmark_indices)[:, SERIES_CHANNELS.index("conversions")]
            best_seller_masks.append(
                (conversions * (conversions > conversions[:, None])).sum(axis=1) < conversions.sum() / 4
            )
        self.lifetimes = concatenate_lifetimes(lifetimes)
        self.best_seller_mask = np.concatenate(best_seller_masks)

    def _collect_forecasts(self, predict_curves) -> tuple[np.ndarray, ...]:
        curves = [predict_curves(timeline, landmark_indices) for timeline, landmark_indices in self.test_landmarks]
        week_probabilities, month_probabilities = (
            np.concatenate([curve.compute_event_probability(days) for curve in curves]) for days in (7, 30)
        )
        return -month_probabilities, week_probabilities, month_probabilities

    def predict_with_adwhy(self, **options) -> tuple[np.ndarray, ...]:
        config = SurvivalConfig.from_options(**options)
        timeline = build_imputed_timeline(self.train_export, config.without)
        methods = list_candidate_methods(timeline, config, timeline.history.roles)
        model = select_model(timeline, methods, config, "cpu")[0]
        encode = getattr(model.forecaster, "encode_inputs", lambda _: None)
        return self._collect_forecasts(
            lambda test_timeline, landmark_indices: replace(
                model, timeline=test_timeline, encoded_rows=encode(test_timeline.history.inputs)
            ).predict_curves(landmark_indices)
        )

    def predict_with_baselines(self) -> dict[str, tuple]:
        train_timeline = build_timeline(self.train_export)
        kaplan_meier = self._collect_forecasts(
            lambda test_timeline, landmark_indices: compute_kaplan_meier_curves(
                train_timeline,
                test_timeline.age_days[landmark_indices],
                test_timeline.inactive_day_counts[landmark_indices],
                SurvivalConfig().horizon_days,
            )
        )
        features = np.concatenate(
            [
                survival_baselines.compute_trailing_features(timeline)[landmark_indices]
                for timeline, landmark_indices in self.test_landmarks
            ]
        )
        return survival_baselines.predict_baselines(train_timeline, features) | {"Kaplan-Meier curve": kaplan_meier}


def concatenate_lifetimes(samples: list[SurvivalData]) -> SurvivalData:
    return SurvivalData(
        *(np.concatenate([getattr(sample, name) for sample in samples]) for name in ("durations", "event_mask"))
    )


def compute_true_lifetimes(
    account: SimulatedAccount, timeline: RunDayIndex, landmark_indices: np.ndarray
) -> SurvivalData:
    ad_truth = timeline.history.ads[timeline.ad_indices[landmark_indices]].join(
        account.ad_truth, on="ad", maintain_order="left"
    )
    remaining_days = (
        ad_truth["end"].cast(pl.Int64).fill_null(LAST_DAY + 1).to_numpy() - timeline.epoch_days[landmark_indices]
    )
    event_mask = ad_truth["stopped"].to_numpy()
    return SurvivalData(
        np.where(event_mask, np.maximum(remaining_days, 1), remaining_days - 1).astype(float), event_mask
    )


def format_metrics(backtests: list[BacktestAccount], forecasts: list[tuple]) -> list[str]:
    """Format the metrics of `HEADINGS`.

    Calibration gaps are in percentage points: the mean over deciles, and the maximum over five 20-point bins.
    """

    def format_mean(compute_metric, format_spec=".3f"):
        return format(
            np.mean(
                [compute_metric(backtest, *forecast) for backtest, forecast in zip(backtests, forecasts, strict=True)]
            ),
            format_spec,
        )

    def compute_concordance(lifetimes, score):
        return compute_concordance_index(lifetimes.durations, lifetimes.event_mask, score)

    _, week_probabilities, month_probabilities = forecasts[0]
    cells = [format_mean(lambda backtest, score, *_: compute_concordance(backtest.lifetimes, score))]
    # Best sellers are few and seldom stopped, so they are pooled across accounts.
    best_seller_lifetimes = concatenate_lifetimes(
        [backtest.lifetimes.select_rows(backtest.best_seller_mask) for backtest in backtests]
    )
    scores = np.concatenate(
        [forecast[0][backtest.best_seller_mask] for backtest, forecast in zip(backtests, forecasts, strict=True)]
    )
    cells += [f"{compute_concordance(best_seller_lifetimes, scores) or np.nan:.3f}"]
    cells += [
        ""
        if week_probabilities is None
        else format_mean(
            lambda backtest, _, week_probabilities, __: backtest.lifetimes.compute_brier_losses(
                week_probabilities, 7
            ).mean(),
            ".4f",
        )
    ]
    cells += [
        ""
        if month_probabilities is None
        else format_mean(
            lambda backtest, *forecast: backtest.lifetimes.compute_brier_losses(forecast[2], 30).mean(), ".4f"
        )
    ]
    if week_probabilities is None:
        return [*cells, "", ""]
    probabilities = np.concatenate([forecast[1] for forecast in forecasts])
    events, weights = map(
        np.concatenate, zip(*(backtest.lifetimes.compute_ipcw_targets(7) for backtest in backtests), strict=True)
    )
    bin_indices = np.unique(np.minimum(5 * probabilities, 4).astype(int), return_inverse=True)[1]
    gaps = np.bincount(bin_indices, weights * (probabilities - events)) / np.bincount(bin_indices, weights)
    decile_indices = np.argsort(np.argsort(probabilities)) * 10 // len(probabilities)
    mean_gap = np.abs(np.bincount(decile_indices, weights * (probabilities - events))).sum() / weights.sum()
    return [*cells, f"{100 * mean_gap:.1f}", f"{100 * np.abs(gaps).max():.1f}"]


def benchmark_accuracy(_: Path) -> None:
    """Compare with the baselines on ten accounts; with three, a bin's gap has a sampling error of about 3 points."""
    backtests = [BacktestAccount(seed) for seed in range(10)]
    forecasts = [
        {f"adwhy, {method}": backtest.predict_with_adwhy(method=method) for method in ("auto", "network", "regression")}
        | backtest.predict_with_baselines()
        for backtest in backtests
    ]
    print_table(
        ("Model", *HEADINGS),
        (
            [name, *format_metrics(backtests, [forecasts_by_model[name] for forecasts_by_model in forecasts])]
            for name in forecasts[0]
        ),
    )


def _compare_variants(variants: dict[str, dict]) -> None:
    backtests = [BacktestAccount(seed) for seed in SEEDS]
    rows = (
        [
            name,
            *format_metrics(
                backtests, [backtest.predict_with_adwhy(method="network", **options) for backtest in backtests]
            ),
        ]
        for name, options in variants.items()
    )
    print_table(("Variant", *HEADINGS), rows)


def benchmark_inputs(_: Path) -> None:
    excluded_inputs = (("text",), ("fields",), ("totals",), ("series",), ("totals", "series"))
    _compare_variants({f"Without {' and '.join(names)}": {"without": names} for names in excluded_inputs})


def benchmark_heads(_: Path) -> None:
    """Ablate heads and loss weights, without text and fields, which halves the time."""
    variants = {
        "Both heads": {},
        "Short-term head alone": {"heads": "short"},
        "Long-term head alone": {"heads": "long"},
        "Weighted by click rate": {"weighting": "ctr"},
        "Weighted by impressions": {"weighting": "impressions"},
    }
    _compare_variants({name: options | {"without": ("text", "fields")} for name, options in variants.items()})


def _time_forecast_command(ad_count: int, simulation_config: SimulationConfig) -> None:
    rows = adwhy.simulate_account(ads=ad_count, habits=simulation_config).daily
    with tempfile.TemporaryDirectory() as directory:
        rows.write_csv(daily_path := Path(directory, "daily.csv"))
        usage = run_command("forecast", daily_path, "--out", Path(directory, "out.csv"))
    print_table(
        ("Ads", "Rows", "Seconds", "GB"),
        [(f"{ad_count:,}", f"{len(rows):,}", f"{usage.seconds:.0f}", f"{usage.gigabytes:.1f}")],
    )


def benchmark_speed(_: Path) -> None:
    _time_forecast_command(500, SimulationConfig())


def benchmark_million(_: Path) -> None:
    _time_forecast_command(40_000, SimulationConfig())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(
        __doc__,
        [benchmark_accuracy, benchmark_inputs, benchmark_heads, benchmark_speed, benchmark_million],
    )
