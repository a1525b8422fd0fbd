"""Models of small real accounts: search ads with hundredfold rates, and exports that have only names."""

from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, run_parts

import adwhy
from adwhy.core.results import OutcomeEvaluation
from adwhy.stats.arrays import factorize_values
from adwhy.stats.families import BinomialFamily, Observations
from adwhy.stats.ranking import estimate_pair_accuracy

PAIR_ACCURACY_FORMAT = "{0.value:.1%} ({0.low:.0%} to {0.high:.0%})"


def format_backtest(evaluation: OutcomeEvaluation) -> tuple[str, str]:
    accuracy = evaluation.metrics.get("pair_accuracy")
    has_interval = accuracy and accuracy.low is not None
    return PAIR_ACCURACY_FORMAT.format(accuracy) if has_interval else "", f"{evaluation.p_value:.3f}"


def benchmark_search_ads(data_directory: Path) -> None:
    """Hold out whole products: each of the two large ones is a fold, and the others form three more."""
    ads = pl.read_csv(data_directory / "search_ads" / "ads.csv")
    product_ids = factorize_values(ads["product"].to_numpy())
    product_folds = 2 + np.random.default_rng(0).integers(0, 3, product_ids.max() + 1)
    product_folds[np.argsort(-np.bincount(product_ids))[:2]] = (0, 1)
    folds, scores = product_folds[product_ids], np.zeros(len(ads))
    for fold in range(5):
        model = adwhy.fit(ads.filter(folds != fold), within="product")
        scores[folds == fold] = model.predict(ads.filter(folds == fold))["score"]
    counts = (ads[column].cast(pl.Float64).to_numpy() for column in ("clicks", "impressions"))
    observed = Observations(BinomialFamily(), *counts, product_ids)
    masks = {"All": folds >= 0, "The largest": folds == 0, "The second": folds == 1, "The others": folds > 1}
    print_table(
        ("Held-out products", "Ads", "Pairs"),
        (
            (
                name,
                mask.sum(),
                PAIR_ACCURACY_FORMAT.format(estimate_pair_accuracy(observed.select_rows(mask), scores[mask])),
            )
            for name, mask in masks.items()
        ),
    )
    print_table(
        ("Backtest within", "Pairs", "p"),
        (
            (within, *format_backtest(adwhy.fit(ads, within=within).backtest.outcomes["ctr"]))
            for within in ("product", ())
        ),
    )


def benchmark_names(data_directory: Path) -> None:
    rows = [
        (name, outcome, evaluation.creatives, *format_backtest(evaluation))
        for name in ("meta_week_a", "meta_week_b", "tiktok_daily")
        for outcome, evaluation in adwhy.fit(data_directory / "ad_panels" / f"{name}.csv").backtest.outcomes.items()
    ]
    print_table(("Export", "Outcome", "Ads tested", "Pairs", "p"), rows)


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_search_ads, benchmark_names])
