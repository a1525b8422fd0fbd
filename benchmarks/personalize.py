"""Each person's own response: glucose after meals (CGMacros), and simulated offers."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, run_command, run_parts, time_call
from sklearn.ensemble import GradientBoostingRegressor

import adwhy
from adwhy.data.roles import ColumnRoles
from adwhy.readers.reader import read_table
from adwhy.rendering.formatters import format_interval
from adwhy.simulate.responses import simulate_offer_responses
from adwhy.tasks.personalize.backtest import run_backtest
from adwhy.tasks.personalize.design import PersonalizationConfig
from adwhy.tasks.personalize.response_data import build_response_data
from adwhy.tasks.personalize.response_model import fit_response_model, screen_wide_features

NUTRIENTS = ("calories", "carbs", "protein", "fat", "fiber")
OCCASION_FIELDS = ("glucose_before", "hour", "minutes_since_meal")
OFFER_OPTIONS = {"subject": "customer", "variant": "offer", "metric": "spend", "field": "tenure"}
FOLD_COUNT = 9


def read_meals(directory: Path) -> pl.DataFrame:
    meals = pl.read_csv(directory / "meals.csv.gz", try_parse_dates=True).sort("subject", "time")
    hour = pl.col("time").dt.hour() + pl.col("time").dt.minute() / 60
    return meals.with_columns(hour=hour, fold=(pl.col("subject").rank("dense") - 1) % FOLD_COUNT)


def predict_by_boosting(meals: pl.DataFrame, subjects: pl.DataFrame) -> np.ndarray:
    subjects = subjects.with_columns(pl.col("gender") == "M")
    features = meals.join(subjects, on="subject", how="left", maintain_order="left")
    features = features.select(*NUTRIENTS, *OCCASION_FIELDS, *subjects.columns[1:]).cast(pl.Float64)
    features, outcomes = features.fill_null(strategy="mean").to_numpy(), meals["iauc"].to_numpy()
    predictions = np.zeros(len(meals))
    for is_test in meals["fold"].to_numpy() == np.arange(FOLD_COUNT)[:, None]:
        regressor = GradientBoostingRegressor(
            n_estimators=200, max_depth=2, learning_rate=0.05, min_samples_leaf=20, random_state=0
        )
        predictions[is_test] = regressor.fit(features[~is_test], outcomes[~is_test]).predict(features[is_test])
    return predictions


def benchmark_meals(data_directory: Path) -> None:
    """Nine folds of people, by position in sorted order."""
    directory = data_directory / "cgmacros"
    meals = read_meals(directory)
    predictions, seconds = time_call(predict_by_boosting, meals, pl.read_csv(directory / "subjects.csv.gz"))
    rows = [("Boosting", f"{np.corrcoef(predictions, meals['iauc'])[0, 1]:.3f}", *[""] * 4, f"{seconds:.1f}")]
    config = PersonalizationConfig.from_options(
        subject="subject", variant=NUTRIENTS, metric="iauc", field=OCCASION_FIELDS
    )
    table = read_table(meals.drop("time"), ColumnRoles(value="iauc"))
    for names in (["subjects"], ["subjects", "microbes"]):
        subject_tables = [read_table(directory / f"{name}.csv.gz", keep_all_rows=True) for name in names]
        data = build_response_data(table, config, subject_tables, None)
        model, seconds = time_call(fit_response_model, data, 0, np.arange(len(data.subject_keys)) % FOLD_COUNT)
        estimates = list(vars(run_backtest(model, data.rows, 0)).values())[:5]
        cells = [f"{estimate.value:.3f} ({format_interval(estimate, '.2f')})" for estimate in estimates]
        rows.append((" and ".join(names), *cells, f"{seconds:.1f}"))
    print_table(("Model", "All meals", "Within a person", "Later meals", "Five known", "All known", "Seconds"), rows)
    print("Microbes that pass screening:", len(screen_wide_features(data.rows, data.wide_features)))
    rng = np.random.default_rng(0)
    discoveries = [len(screen_wide_features(data.rows, rng.permutation(data.wide_features))) > 0 for _ in range(100)]
    print(f"Any passes with the people shuffled: {np.mean(discoveries):.0%}")


def benchmark_offers(_: Path) -> None:
    """Verdicts on simulated customers, and the promised gain beside the true one."""
    rows = []
    for customer_count, row_count in ((60, 12), (10, 40)):
        for offer_effect, taste_effect in ((0, 0), (1, 0), (1, 1)):
            verdicts, promised_gains, true_gains = [], [], []
            for seed in range(100, 120):
                effects = {"offer_effect": offer_effect, "taste_effect": taste_effect}
                table, truth = simulate_offer_responses(customer_count, row_count, **effects, seed=seed)
                result = adwhy.personalize(table, **OFFER_OPTIONS, explained_count=0)
                verdicts.append(result.verdict)
                if result.verdict == "personalize":
                    chosen = truth.join(
                        result.proposals, left_on=truth.columns[:2], right_on=result.proposals.columns[:2]
                    )
                    control = truth.filter(offer=result.variants["variant"][0])
                    promised_gains.append(result.test.expected_gain)
                    true_gains.append(chosen["spend"].mean() - control["spend"].mean())
            counts = [verdicts.count(verdict) for verdict in ("no_difference", "one_for_all", "personalize")]
            gains = [f"{np.mean(values):.2f}" if values else "" for values in (promised_gains, true_gains)]
            rows.append((f"{customer_count} x {row_count}", offer_effect, taste_effect, *counts, *gains))
    headings = ("Customers x rows", "Offer", "Taste", "no_difference", "one_for_all", "personalize", "Promised", "True")
    print_table(headings, rows)


def benchmark_speed(_: Path) -> None:
    options = [argument for name, value in OFFER_OPTIONS.items() for argument in (f"--{name}", value)]
    with tempfile.TemporaryDirectory() as directory:
        for customer_count in (60, 16_000):
            simulate_offer_responses(customer_count)[0].write_csv(path := Path(directory) / "offers.csv")
            print(f"{12 * customer_count:,} rows:", run_command("personalize", path, *options))


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_meals, benchmark_offers, benchmark_speed])
