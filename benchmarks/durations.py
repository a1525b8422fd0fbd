"""`fit --duration` against lifelines, pycox and LightGBM, on public data."""

import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import torch
import torchtuples
from common import print_table, run_parts, time_call
from lifelines import CoxPHFitter
from lifelines.utils import concordance_index
from pycox.models import LogisticHazard

import adwhy
from adwhy.models.outcomes.duration import DurationOutcome
from adwhy.readers.reader import read_table
from adwhy.stats.concordance import compute_concordance_index
from adwhy.stats.survival import SurvivalCurves, SurvivalData

SEED_COUNT = 3
CLINICAL_DATASETS = ("metabric", "support", "gbsg")
OUTCOME_COLUMNS = ["duration", "event"]


class Prediction(NamedTuple):
    scores: np.ndarray
    """(row_count,): higher for a longer duration."""
    event_probabilities: np.ndarray
    """(horizon_count, row_count), at the times of `choose_horizons`."""


def read_split(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, infer_schema_length=None, null_values="NA")


def select_inputs(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop(*OUTCOME_COLUMNS, "id", strict=False)


def build_design_matrices(train: pl.DataFrame, test: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return standardized matrices, with a one-hot column for each category of at least 20 training rows."""
    columns = []
    for column in select_inputs(train):
        if column.dtype == pl.String:
            frequent_values = column.drop_nulls().value_counts().filter(pl.col("count") >= 20)[column.name].sort()
            columns += [pl.col(column.name).eq_missing(value) for value in frequent_values]
        else:
            columns.append(pl.col(column.name).fill_null(column.mean()))
    named_columns = [expression.cast(pl.Float32).alias(str(index)) for index, expression in enumerate(columns)]
    train_features, test_features = (rows.select(named_columns).to_numpy() for rows in (train, test))
    is_nonconstant = train_features.std(axis=0) > 0
    return tuple(
        (matrix - train_features.mean(axis=0))[:, is_nonconstant] / train_features.std(axis=0)[is_nonconstant]
        for matrix in (train_features, test_features)
    )


def extract_lifetimes(rows: pl.DataFrame) -> SurvivalData:
    return SurvivalData(rows["duration"].to_numpy().astype(float), rows["event"].to_numpy() > 0)


def choose_horizons(train: pl.DataFrame) -> np.ndarray:
    """Return the times over which the Brier score is averaged."""
    return np.linspace(*np.quantile(train["duration"].to_numpy(), [0.05, 0.9]), 12)


def convert_curves(curves: SurvivalCurves, train: pl.DataFrame) -> Prediction:
    probabilities = [curves.compute_event_probability(horizon) for horizon in choose_horizons(train)]
    return Prediction(curves.compute_restricted_mean(), np.array(probabilities))


def build_validation_mask(train: pl.DataFrame, seed: int) -> np.ndarray:
    """Select 20% of the patients."""
    patient_ids = train["id"].to_numpy() if "id" in train else np.arange(len(train))
    return np.random.default_rng(seed).random(patient_ids.max() + 1)[patient_ids] < 0.2


def predict_with_adwhy(train: pl.DataFrame, test: pl.DataFrame, seed: int, **options) -> Prediction:
    roles = {"field": select_inputs(train).columns, "ad": "id" if "id" in train else None}
    model = adwhy.fit(train, duration="duration", event="event", seed=seed, **roles, **options).fitted_model
    rows = model.extract_rows(read_table(test, model.metadata.roles, keep_all_rows=True))
    output = model.predict_outputs(rows).outputs["duration"]
    return convert_curves(model.get_outcome(None).build_survival_curves(output), train)


def predict_with_cox(train: pl.DataFrame, test: pl.DataFrame, seed: int) -> Prediction:
    train_features, test_features = (pd.DataFrame(matrix, dtype=float) for matrix in build_design_matrices(train, test))
    outcomes = {name: train[name].to_numpy() for name in OUTCOME_COLUMNS}
    model = CoxPHFitter(penalizer=0.01).fit(train_features.assign(**outcomes), *OUTCOME_COLUMNS)
    survival = model.predict_survival_function(test_features, times=choose_horizons(train))
    return Prediction(-model.predict_partial_hazard(test_features).to_numpy(), 1 - survival.to_numpy())


def predict_with_pycox(train: pl.DataFrame, test: pl.DataFrame, seed: int) -> Prediction:
    """Fit LogisticHazard as in pycox's introduction: two layers of 32, ten intervals, early stopping on 20%."""
    torch.manual_seed(seed)
    train_features, test_features = build_design_matrices(train, test)
    discretizer = LogisticHazard.label_transform(10)
    target = discretizer.fit_transform(*(train[name].to_numpy().astype(np.float32) for name in OUTCOME_COLUMNS))
    validation_mask = build_validation_mask(train, seed)
    training_data, validation_data = (
        (train_features[mask], tuple(array[mask] for array in target)) for mask in (~validation_mask, validation_mask)
    )
    network = torchtuples.practical.MLPVanilla(train_features.shape[1], [32, 32], discretizer.out_features, True, 0.1)
    model = LogisticHazard(network, torchtuples.optim.Adam(0.01), duration_index=discretizer.cuts)
    with tempfile.TemporaryDirectory() as directory:
        early_stopping = torchtuples.callbacks.EarlyStopping(file_path=f"{directory}/best.pt")
        batch_size = 256 - (len(training_data[0]) % 256 == 1)  # Batch norm fails on a last batch of one row.
        model.fit(*training_data, batch_size, 100, [early_stopping], verbose=False, val_data=validation_data)
    survival = model.predict_surv(test_features)
    interpolated = [np.interp(choose_horizons(train), discretizer.cuts, curve) for curve in survival]
    return Prediction(survival.sum(axis=1), 1 - np.transpose(interpolated))


def fit_boosted_trees(objective: str, seed: int, validation_mask: np.ndarray, **arrays: np.ndarray) -> lightgbm.Booster:
    """Select the number of trees on the validation rows, then refit on all rows. `arrays` go to `lightgbm.Dataset`."""
    options = {"learning_rate": 0.05, "num_leaves": 8, "min_data_in_leaf": 30, "feature_fraction": 0.6}
    options |= {"bagging_fraction": 0.7, "bagging_freq": 1, "objective": objective, "seed": seed, "verbose": -1}
    training_set, validation_set = (
        lightgbm.Dataset(**{name: array[mask] for name, array in arrays.items()})
        for mask in (~validation_mask, validation_mask)
    )
    early_stopping = lightgbm.early_stopping(30, verbose=False)
    tree_count = lightgbm.train(
        options, training_set, 1000, [validation_set], callbacks=[early_stopping]
    ).best_iteration
    return lightgbm.train(options, lightgbm.Dataset(**arrays), tree_count)


def predict_with_boosted_hazards(train: pl.DataFrame, test: pl.DataFrame, seed: int) -> Prediction:
    """Classify each interval at risk, on adwhy's intervals, starting from the pooled hazards."""
    (train_features, test_features), lifetimes = build_design_matrices(train, test), extract_lifetimes(train)
    outcome = DurationOutcome.from_lifetimes(lifetimes)
    events, survived = lifetimes.discretize_durations(outcome.interval_edges)
    row_indices, interval_indices = at_risk = np.nonzero(events + survived)
    trees = fit_boosted_trees(
        "binary",
        seed,
        build_validation_mask(train, seed)[row_indices],
        data=np.column_stack([train_features[row_indices], interval_indices]),
        label=events[at_risk],
        weight=(events + survived)[at_risk],
        init_score=np.array(outcome.marginal_logits)[interval_indices],
    )
    logits = [
        logit + trees.predict(np.column_stack([test_features, np.full(len(test), index)]), raw_score=True)
        for index, logit in enumerate(outcome.marginal_logits)
    ]
    return convert_curves(SurvivalCurves.from_logits(outcome.interval_edges, np.column_stack(logits)), train)


def predict_with_boosted_cox(train: pl.DataFrame, test: pl.DataFrame, seed: int) -> Prediction:
    """Boost proportional hazards, as a Poisson regression offset by the pooled cumulative hazard."""
    (train_features, test_features), lifetimes = build_design_matrices(train, test), extract_lifetimes(train)
    exposures = -np.log(lifetimes.compute_kaplan_meier(lifetimes.durations).clip(1e-3, 1 - 1e-6))
    arrays = {"data": train_features, "label": lifetimes.event_mask, "init_score": np.log(exposures)}
    trees = fit_boosted_trees("poisson", seed, build_validation_mask(train, seed), **arrays)
    risks, test_risks = trees.predict(train_features), trees.predict(test_features)
    risk_totals = np.array([risks[lifetimes.durations >= time].sum() for time in lifetimes.durations])
    breslow_increments = lifetimes.event_mask / risk_totals
    cumulative_hazards = (lifetimes.durations <= choose_horizons(train)[:, None]) @ breslow_increments
    return Prediction(-test_risks, -np.expm1(-np.outer(cumulative_hazards, test_risks)))


MODELS = {
    "adwhy": predict_with_adwhy,
    "adwhy, networks alone": partial(predict_with_adwhy, terms=False),
    "Cox (lifelines)": predict_with_cox,
    "LogisticHazard (pycox)": predict_with_pycox,
    "LightGBM, discrete hazards": predict_with_boosted_hazards,
    "LightGBM, proportional hazards": predict_with_boosted_cox,
}


def measure_model(predict, train: pl.DataFrame, test: pl.DataFrame, seed: int) -> tuple[float, float, float]:
    """Return Harrell's C, the integrated Brier score and the CPU seconds."""
    start_time = time.process_time()
    prediction, lifetimes = predict(train, test, seed), extract_lifetimes(test)
    seconds = time.process_time() - start_time
    losses = list(map(lifetimes.compute_brier_losses, prediction.event_probabilities, choose_horizons(train)))
    concordance = compute_concordance_index(lifetimes.durations, lifetimes.event_mask, prediction.scores)
    return concordance, np.mean(losses), seconds


def compare_models(splits: dict[str, list[tuple[pl.DataFrame, pl.DataFrame]]]) -> None:
    """Average over each data set's list of splits. A split's index is its seed."""

    def build_row(name: str) -> list[str]:
        runs = [
            [measure_model(MODELS[name], *split, seed) for seed, split in enumerate(data_splits)]
            for data_splits in splits.values()
        ]
        concordances, brier_scores, seconds = np.mean(runs, axis=1).T
        metrics = (f"{value:.3f}" for value in concordances)
        return [name, *metrics, f"{concordances.mean():.4f}", f"{brier_scores.mean():.4f}", f"{seconds.mean():.2f}"]

    print_table(("Model", *splits, "Mean C", "Mean Brier", "CPU seconds"), map(build_row, MODELS))


def benchmark_clinical(data_directory: Path) -> None:
    def read_splits(name: str) -> tuple[pl.DataFrame, ...]:
        return tuple(read_split(data_directory / name / f"{split}.csv.gz") for split in ("train", "test"))

    compare_models({name: [read_splits(name)] * SEED_COUNT for name in CLINICAL_DATASETS})


def benchmark_cross_validation(data_directory: Path) -> None:
    """Use five folds of the training rows, on which adwhy's hyperparameters were chosen."""

    def build_folds(name: str) -> list[tuple[pl.DataFrame, pl.DataFrame]]:
        rows = read_split(data_directory / name / "train.csv.gz")
        fold_ids = np.random.default_rng(0).permutation(len(rows)) % 5
        return [(rows.filter(fold_ids != fold_id), rows.filter(fold_ids == fold_id)) for fold_id in range(5)]

    compare_models({name: build_folds(name) for name in CLINICAL_DATASETS})


def benchmark_snapchat(data_directory: Path) -> None:
    """Test on the last 25% of launches. Training ads still running at the split date are censored there."""
    ads = read_split(data_directory / "snapchat_lifetimes" / "all.csv.gz").with_columns(
        pl.col("date").str.to_date().cast(pl.Int64)
    )
    days_until_split = int(ads["date"].quantile(0.75)) - pl.col("date")
    train = ads.filter(days_until_split > 0).with_columns(
        duration=pl.min_horizontal("duration", days_until_split),
        event=pl.col("event") * (pl.col("duration") <= days_until_split),
    )
    compare_models({"snapchat_lifetimes": [(train.drop("date"), ads.filter(days_until_split <= 0).drop("date"))]})


def benchmark_pbc2(data_directory: Path) -> None:
    """Use each visit as a landmark, and test on every third patient."""
    visits = read_split(data_directory / "pbc2" / "all.csv.gz").sort("id", "year")
    visits = visits.with_columns(duration=pl.col("years") - pl.col("year"), event="status2").drop(
        "years", "status", "status2"
    )
    measurements = pl.exclude("id", "year", *OUTCOME_COLUMNS)
    lab_results = pl.col("serBilir", "albumin", "prothrombin", "SGOT", "platelets").log()
    variants = {
        "pbc2, first visit only": visits.with_columns(measurements.first().over("id")),
        "pbc2, with its history": visits.with_columns(
            (lab_results - lab_results.first()).over("id").name.suffix(" change")
        ),
    }
    is_test = pl.col("id") % 3 == 0
    compare_models({name: [(rows.filter(~is_test), rows.filter(is_test))] for name, rows in variants.items()})


def benchmark_million(_: Path) -> None:
    """Time the concordance index on a million rows, with ties in both durations and scores."""
    rng = np.random.default_rng(0)
    score = rng.normal(size=1_000_000).round(5)
    duration, event_mask = np.ceil(100 * rng.exponential(np.exp(score))), rng.random(len(score)) < 0.7
    runs = {
        "adwhy": time_call(compute_concordance_index, duration, event_mask, score),
        "lifelines": time_call(concordance_index, duration, score, event_mask),
    }
    print_table(
        ("Library", "C", "Seconds"),
        ((name, f"{value:.12f}", f"{seconds:.2f}") for name, (value, seconds) in runs.items()),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(
        __doc__, [benchmark_cross_validation, benchmark_clinical, benchmark_snapchat, benchmark_pbc2, benchmark_million]
    )
