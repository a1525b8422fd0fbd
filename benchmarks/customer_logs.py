"""Repeat purchases of `cohorts`, and cross-effects of `carryover`, beside their baselines."""

from datetime import date, timedelta
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, run_parts
from scipy.optimize import minimize
from scipy.special import betaln, gammaln, hyp2f1
from sklearn.metrics import roc_auc_score

import adwhy
from adwhy.simulate.carryover import simulate_exposure_log, simulate_interacting_ads
from adwhy.stats.event_times import GapModel, spread_within_days

CDNOW_SPLIT = (date(1997, 9, 30), 273)
CDNOW_VALIDATION_SPLIT = (date(1997, 7, 1), 91)


def predict_bg_nbd(counts: np.ndarray, recencies: np.ndarray, ages: np.ndarray, horizon: float) -> np.ndarray:
    """Fit BG/NBD (Fader, Hardie and Lee 2005) by maximum likelihood, and return each customer's expected purchases."""

    def compute_loss(log_parameters: np.ndarray) -> float:
        r, alpha, a, b = np.exp(log_parameters)
        active = betaln(a, b + counts) - (r + counts) * np.log(alpha + ages)
        inactive = betaln(a + 1, b + counts.clip(1) - 1) - (r + counts) * np.log(alpha + recencies)
        mixture = np.logaddexp(active, np.where(counts > 0, inactive, -np.inf))
        return -(gammaln(r + counts) - gammaln(r) + r * np.log(alpha) - betaln(a, b) + mixture).mean()

    r, alpha, a, b = np.exp(minimize(compute_loss, np.log([0.3, 30, 0.8, 2.5])).x)
    shape, total = r + counts, a + b + counts - 1
    share = horizon / (alpha + ages + horizon)
    expected = total / (a - 1) * (1 - (1 - share) ** shape * hyp2f1(shape, b + counts, total, share))
    return expected / (1 + (counts > 0) * a / (b + counts - 1) * ((alpha + ages) / (alpha + recencies)) ** shape)


def compute_wasserstein_distance(first: np.ndarray, second: np.ndarray, horizon: float) -> float:
    """Sum the differences of sorted times. An unmatched event pays its distance to the horizon."""
    length = max(len(first), len(second))
    first, second = (
        np.pad(np.sort(item), (0, length - len(item)), constant_values=horizon) for item in (first, second)
    )
    return float(np.abs(first - second).sum())


def score_cdnow(data_directory: Path, last_day: date, horizon: int) -> None:
    orders = pl.read_csv(data_directory / "cdnow" / "transactions.csv.gz", try_parse_dates=True)
    count_rows, time_rows = [], []
    for name, rows in (("Sample", orders.filter(in_sample=1)), ("All", orders)):
        forecast = adwhy.cohorts(rows.filter(pl.col("date") <= last_day), days=horizon)
        day = (pl.col("date") - last_day - timedelta(1)).dt.total_days()
        days = rows.select(user=pl.col("customer").cast(pl.String), day=day).unique().filter(pl.col("day") < horizon)
        past = pl.col("day").filter(pl.col("day") < 0)
        facts = days.group_by("user").agg(first=past.min(), last=past.max(), actual=(pl.col("day") >= 0).sum())
        customers = forecast.customers.join(facts, on="user")
        counts, actual = customers["purchases_to_date"].to_numpy() - 1, customers["actual"].to_numpy()
        ages, recencies = -1 - customers["first"].to_numpy(), (customers["last"] - customers["first"]).to_numpy()
        predictions = {
            "`cohorts`": customers["expected_purchases"].to_numpy(),
            "BG/NBD": predict_bg_nbd(counts, recencies, ages, horizon),
            "Each customer's past rate": counts / ages * horizon,
        }
        for method, predicted in predictions.items():
            error, rmse = predicted.sum() / actual.sum() - 1, np.sqrt(np.mean((predicted - actual) ** 2))
            count_rows.append(
                (name, method, f"{predicted.sum():,.0f}", f"{actual.sum():,}", f"{error:+.1%}", f"{rmse:.3f}")
            )
        days = days.join(customers.select("user", "cohort", "first"), on="user").filter(pl.col("day") > pl.col("first"))
        distances = []
        for (cohort,), cohort_days in days.sort("day").group_by("cohort"):
            times = spread_within_days(cohort_days["day"].to_numpy())
            events = forecast.events.filter(cohort=cohort)["predicted_time"].to_numpy()
            joint = (events - np.datetime64(last_day + timedelta(1))) / np.timedelta64(1, "D")
            gap = GapModel.from_times(times[times < 0], 1).mean
            candidates = (joint, np.arange(gap, horizon, gap), np.linspace(0, horizon, len(joint) + 2)[1:-1])
            distances.append([compute_wasserstein_distance(item, times[times >= 0], horizon) for item in candidates])
        time_rows.append((name, *(np.sum(distances, axis=0) / actual.sum()).round(1)))
    print_table(("Customers", "Method", "Predicted", "Actual", "Error", "RMSE"), count_rows)
    print_table(("Days of error per purchase", "Gaps and counts", "Gaps alone", "The total, spread evenly"), time_rows)


def benchmark_validation(data_directory: Path) -> None:
    """Fit to the first 26 weeks of CDNOW and predict the next 13, all of which precede the test period."""
    score_cdnow(data_directory, *CDNOW_VALIDATION_SPLIT)


def benchmark_purchases(data_directory: Path) -> None:
    """Fit to the first 39 weeks of CDNOW and predict the next 39."""
    score_cdnow(data_directory, *CDNOW_SPLIT)


def compare_after_exposure(log: pl.DataFrame, creative_count: int) -> np.ndarray:
    """Return the z-score of each target's click rate right after each source against its rate otherwise."""
    log = log.with_columns(previous=pl.col("creative").shift().over("user"))
    scores = np.zeros((creative_count, creative_count))
    for source, target in product(range(creative_count), repeat=2):
        rows = log.filter(creative=f"Creative {target}")
        clicks, is_after = rows["clicked"].to_numpy(), rows["previous"].eq_missing(f"Creative {source}").to_numpy()
        scores[source, target] = np.corrcoef(clicks, is_after)[0, 1] * np.sqrt(len(clicks))
    return scores


def correlate_with_delivery(rows: pl.DataFrame, creative_count: int) -> np.ndarray:
    """Return the z-score of the correlation of each target's click rate with each source's impressions a day before."""
    impressions, clicks = (
        rows.pivot("Ad name", index="Day", values=column).sort("Day").drop("Day").fill_null(0).to_numpy().T
        for column in ("Impressions", "Clicks")
    )
    scores = np.zeros((creative_count, creative_count))
    for source, target in product(range(creative_count), repeat=2):
        days = np.flatnonzero(impressions[target, 1:]) + 1
        correlation = np.corrcoef(clicks[target, days] / impressions[target, days], impressions[source, days - 1])
        scores[source, target] = correlation[0, 1] * np.sqrt(len(days)) * (source != target)
    return scores


def benchmark_carryover(_: Path) -> None:
    """Rank six creatives' pairs, four of which have planted effects, and count claims where none has."""

    def score_pairs(rows: pl.DataFrame, method: str) -> tuple[np.ndarray, np.ndarray]:
        if method == "naive":
            strengths = np.abs((compare_after_exposure if "user" in rows else correlate_with_delivery)(rows, 6))
            return strengths, strengths > 3.2  # Bonferroni's threshold for 36 pairs.
        strengths, claims = np.zeros((2, 6, 6))
        for effect in adwhy.carryover(rows, method=method).effects:
            pair = int(effect.source[-1]), int(effect.target[-1])
            strengths[pair], claims[pair] = effect.strength, effect.is_significant
        return strengths, claims > 0

    def build_row(simulate, method: str) -> list[str]:
        is_pair, aucs, recalls = ~np.eye(6, dtype=bool), [], []
        for seed in range(100, 112):
            rows, effects = simulate(seed, launch_together=seed % 2 == 0)
            strengths, claims = score_pairs(rows, method)
            aucs.append(roc_auc_score(effects[is_pair] != 0, strengths[is_pair]))
            recalls.append(claims[effects != 0].mean())
        if method == "embeddings":
            return [f"{np.mean(aucs):.2f}", "", "", ""]
        null_claims = [
            [
                score_pairs(simulate(seed, effect_count=0, launch_together=together)[0], method)[1].any()
                for seed in seeds
            ]
            for together, seeds in ((False, range(200, 240)), (True, range(300, 340)))
        ]
        return [
            f"{np.mean(aucs):.2f}",
            f"{np.mean(recalls):.0%}",
            *(f"{sum(item)} of {len(item)}" for item in null_claims),
        ]

    cases = [("Log", simulate_exposure_log, method) for method in ("regression", "embeddings", "naive")]
    cases += [("Daily rows", simulate_interacting_ads, method) for method in ("regression", "naive")]
    print_table(
        ("Input", "Method", "AUC", "Effects claimed", "False claims, staggered", "False claims, launched together"),
        ((name, method, *build_row(simulate, method)) for name, simulate, method in cases),
    )


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_validation, benchmark_purchases, benchmark_carryover])
