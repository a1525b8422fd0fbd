"""Click models with and without GLIDER's crosses against LightGBM; GLIDER's cost; and a streamed log."""

import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl
from common import print_table, run_command, run_parts, time_call
from sklearn.metrics import roc_auc_score

import adwhy
from adwhy.core.model_config import MixerName
from adwhy.explain.interactions.sets import select_top_maximal_sets
from adwhy.readers.reader import read_table
from adwhy.simulate.impressions import TRUE_CROSSES, simulate_impression_log
from adwhy.stats.intervals import compute_bootstrap_estimate
from adwhy.tasks.crosses.field_game import FieldGame
from adwhy.tasks.crosses.glider import find_exact_interactions, run_glider
from adwhy.tasks.madex.config import MadexConfig
from adwhy.tasks.madex.madex import run_madex


def _load_criteo(data_directory):
    return [
        pl.read_csv(data_directory / f"criteo/{name}.csv.gz", infer_schema_length=None) for name in ("train", "test")
    ]


def _load_avazu(data_directory):
    """Load every column as a category, and hold out a random 20% of the rows."""
    rows = pl.read_csv(data_directory / "avazu/all.csv.gz", infer_schema=False).with_columns(pl.col("click").cast(int))
    test_mask = pl.Series(np.random.default_rng(0).random(len(rows)) < 0.2)
    return rows.filter(~test_mask), rows.filter(test_mask)


def _predict_with_lightgbm(train, test):
    """Select `num_leaves` and the tree count on 20% of the training rows, refit on all, and predict `test`."""
    import lightgbm

    features = pl.concat([train, test]).drop("click").to_pandas()
    features = features.astype(dict.fromkeys(train.select(pl.col(pl.String)).columns, "category"))
    inputs, clicks = features[: len(train)], train["click"].to_numpy()
    validation_mask = np.random.default_rng(0).random(len(train)) < 0.2
    candidates = []
    for leaf_count in (7, 31):
        options = {"num_leaves": leaf_count, "learning_rate": 0.03, "colsample_bytree": 0.5}
        model = lightgbm.LGBMClassifier(n_estimators=600, verbose=-1, n_jobs=1, **options)
        callbacks = [lightgbm.early_stopping(30, verbose=False)]
        candidates.append(
            model.fit(
                inputs[~validation_mask],
                clicks[~validation_mask],
                eval_set=(inputs[validation_mask], clicks[validation_mask]),
                callbacks=callbacks,
            )
        )
    best_model = min(candidates, key=lambda candidate: candidate.best_score_["valid_0"]["binary_logloss"])
    best_model.set_params(n_estimators=best_model.best_iteration_).fit(inputs, clicks)
    return best_model.predict_proba(features[len(train) :])[:, 1]


def _predict_probabilities(model, test):
    return model.probabilities(test)["1"].to_numpy()


def _format_auc(test, probabilities, baseline=None):
    """Format the AUC with its 90% bootstrap interval; with `baseline`, the paired difference from it."""
    clicks = test["click"].to_numpy()

    def compute_auc(row_indices):
        auc = roc_auc_score(clicks[row_indices], probabilities[row_indices])
        return auc if baseline is None else auc - roc_auc_score(clicks[row_indices], baseline[row_indices])

    estimate, format_spec = compute_bootstrap_estimate(compute_auc, len(test)), ".3f" if baseline is None else "+.3f"
    return f"{estimate.value:{format_spec}} ({estimate.low:{format_spec}} to {estimate.high:{format_spec}})"


def _compare_mixers(train, test):
    """Compare the mixers. GLIDER runs once, on the default model, and all receive its crosses as columns."""
    baseline, source_model = (
        _predict_with_lightgbm(train, test),
        adwhy.fit(train, label="click", mixer="linear", crosses=10),
    )
    tables = [(train, test), [source_model.cross_columns(split)[1] for split in (train, test)]]

    def generate_rows():
        yield "LightGBM", _format_auc(test, baseline), "", "", ""
        for mixer in get_args(MixerName):
            plain, crossed = (
                _predict_probabilities(adwhy.fit(train_table, label="click", mixer=mixer), test_table)
                for train_table, test_table in tables
            )
            yield (
                mixer,
                _format_auc(test, plain),
                _format_auc(test, plain, baseline),
                _format_auc(test, crossed),
                _format_auc(test, crossed, plain),
            )

    print_table(("Model", "AUC", "Difference from LightGBM", "With 10 crosses", "Gain from crosses"), generate_rows())


def benchmark_criteo(data_directory):
    _compare_mixers(*_load_criteo(data_directory))


def benchmark_avazu(data_directory):
    _compare_mixers(*_load_avazu(data_directory))


def benchmark_million(_):
    """Recover the planted crosses of a simulated log of a million rows."""
    train, test = simulate_impression_log(1_000_000).drop("log_odds"), simulate_impression_log(100_000, seed=1)
    linear_scores = _predict_probabilities(adwhy.fit(train, label="click", mixer="linear"), test)
    model = adwhy.fit(train, label="click", mixer="linear", crosses=6)
    print_table(
        ("Cross", "Interacts in", "Planted"),
        (
            (" × ".join(cross.fields), f"{cross.share:.0%}", set(cross.fields) in map(set, TRUE_CROSSES))
            for cross in model.crosses
        ),
    )

    scores = {
        "Linear": linear_scores,
        "Linear, with those crosses": _predict_probabilities(model, test),
        "True log-odds": test["log_odds"],
    }
    rows = (
        (name, _format_auc(test, np.asarray(model_scores)), _format_auc(test, np.asarray(model_scores), linear_scores))
        for name, model_scores in scores.items()
    )
    print_table(("Model", "AUC", "Difference from linear"), rows)


def _build_field_game(data_directory, row_count):
    train, test = _load_criteo(data_directory)
    model = adwhy.fit(train, label="click", mixer="dcn")
    fitted_model, table = model.fitted_model, read_table(test[:row_count], model.roles, keep_all_rows=True)
    return FieldGame(
        fitted_model.ensemble, fitted_model.extract_rows(table), fitted_model.get_outcome(None), fitted_model.backend
    )


def benchmark_glider_time(data_directory):
    """Time GLIDER on 1,000 rows of Criteo's 39 fields, with five Deep & Cross networks."""
    crosses, seconds = time_call(run_glider, _build_field_game(data_directory, 1000), 10)
    print(f"{seconds:.1f} s:", ", ".join(f"{' × '.join(cross.fields)} {cross.share:.0%}" for cross in crosses))


def benchmark_published(data_directory):
    """Compare exact second differences with MADEX as published (6,000 queries and GradientNID), on 50 rows."""
    game = _build_field_game(data_directory, 50)

    def find_surrogate_interactions(row):
        result = run_madex(game, row, MadexConfig(method="gradient"))
        return [tuple(map(result.parts.index, interaction.parts)) for interaction in result.interactions]

    start_time, exact_sets = time.process_time(), [find_exact_interactions(game, row) for row in range(50)]
    exact_end_time, surrogate_sets = time.process_time(), list(map(find_surrogate_interactions, range(50)))
    print(
        f"Core-seconds: exact {exact_end_time - start_time:.1f}, published {time.process_time() - exact_end_time:.0f}"
    )
    top_counts_by_method = [
        select_top_maximal_sets(Counter(members for row in method_sets for members in row), 10)
        for method_sets in (exact_sets, surrogate_sets)
    ]
    agreement_count = sum(
        any({*surrogate_row[0]} <= {*members} for members in exact_row)
        for exact_row, surrogate_row in zip(exact_sets, surrogate_sets, strict=True)
        if surrogate_row
    )
    shared_sets = top_counts_by_method[0].keys() & top_counts_by_method[1].keys()
    print(f"Shared among the ten most frequent sets: {len(shared_sets)}")
    print(f"Rows whose top published set is in an exact set: {agreement_count} of {sum(map(bool, surrogate_sets))}")
    for top_counts in top_counts_by_method:
        print(
            ", ".join(
                f"{' × '.join(game.parts[0][i].column for i in members)} {count}"
                for members, count in top_counts.items()
            )
        )


def benchmark_streamed(_):
    """Measure the peak memory of one epoch as a simulated log grows."""

    def generate_rows(directory):
        test, paths = simulate_impression_log(100_000, seed=100), []
        for millions in (3, 6):
            while len(paths) < millions:
                paths.append(directory / f"{len(paths)}.parquet")
                simulate_impression_log(1_000_000, seed=len(paths)).drop("log_odds").write_parquet(paths[-1])
            usage = run_command("fit", *paths, "--label", "click", "--epochs", 1, "--out", directory / "model")
            auc = _format_auc(test, _predict_probabilities(adwhy.load(directory / "model"), test))
            yield f"{millions} million", f"{usage.gigabytes:.2f}", auc

    with tempfile.TemporaryDirectory() as directory:
        print_table(("Rows", "Peak GB", "AUC"), generate_rows(Path(directory)))


if __name__ == "__main__":
    run_parts(
        __doc__,
        [
            benchmark_criteo,
            benchmark_avazu,
            benchmark_million,
            benchmark_glider_time,
            benchmark_published,
            benchmark_streamed,
        ],
    )
