"""A/B tests, surrogates, targeting and biased logs."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, run_command, run_parts, time_call
from scipy import sparse, stats
from scipy.special import expit, logit

import adwhy
from adwhy.core.results import Estimate
from adwhy.simulate.experiments import (
    EXAMINATION_PROBABILITIES,
    TRUST_BIASES,
    ranking_log,
    simulate_daily_tests,
    simulate_surrogate_tests,
    treated_users,
)
from adwhy.stats import intervals, selection_bias
from adwhy.stats.experiments.dispersion import estimate_daily_dispersion
from adwhy.stats.experiments.planning import compute_experiment_size
from adwhy.stats.experiments.rates import ArmRates
from adwhy.stats.experiments.strata import StratifiedCounts
from adwhy.stats.experiments.uplift import estimate_qini_coefficient
from adwhy.stats.experiments.verdicts import rank_arms
from adwhy.stats.families import FAMILIES

DAY_COUNT = 28
NOISE_CASES = ((5000, 0.2), (50_000, 0.1), (50_000, 0.4))
"""Daily impressions, and the standard deviation of a variant's daily log click rate."""
HILLSTROM_FIELDS = ["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"]


def format_estimate(estimate: Estimate, format_spec: str = "+.1%", scale: float = 1) -> str:
    value, low, high = (
        "any" if number is None else format(scale * number, format_spec) for number in vars(estimate).values()
    )
    return f"{value} ({low} to {high})"


def benchmark_looks(_: Path) -> None:
    """Test daily, at a 2% click rate and 1,000 impressions per variant and day. The last one or two have the lift."""
    headings = [
        "Variants",
        "Lift",
        "adwhy, daily",
        "Median day",
        "With a plan",
        "Fixed horizon, once",
        "Fixed horizon, daily",
    ]
    cases = [
        (5, 0, 2000),
        (2, 0, 2000),
        *((variant_count, lift, 500) for variant_count in (5, 2) for lift in (0.2, 0.3, 0.5)),
    ]
    rows = (_simulate_daily_looks(*case) for case in [*cases, (5, 0.5, 1000, 2)])
    print_table([*headings, "Any differs from A, daily", "False mismatch"], rows)


def _simulate_daily_looks(
    variant_count: int, lift: float, test_count: int, best_variant_count: int = 1
) -> list[object]:
    rows = simulate_daily_tests(
        [0.02] * (variant_count - best_variant_count) + [0.02 * (1 + lift)] * best_variant_count,
        test_count=test_count,
        day_count=DAY_COUNT,
        seed=variant_count,
    )
    daily_results = [adwhy.abtest(rows.filter(pl.col("date") <= day)).tests for day in rows["date"].unique().sort()]
    true_winners = set("ABCDE"[variant_count - best_variant_count :][:best_variant_count] if lift else "ABCDE")
    winner_mask = np.array([[test.winner in true_winners for test in day] for day in daily_results])
    mismatch_mask = np.array([[test.verdict == "sample_ratio_mismatch" for test in day] for day in daily_results])

    # The same claim, that one variant beats all the others, by two-sided z-tests at 5%.
    clicks, trials = (
        rows[column].to_numpy().reshape(test_count, DAY_COUNT, -1).cumsum(axis=1)
        for column in ("clicks", "impressions")
    )
    rate = clicks / trials
    pooled = (clicks[..., None] + clicks[..., None, :]) / (trials[..., None] + trials[..., None, :])
    variance = pooled * (1 - pooled) * (1 / trials[..., None] + 1 / trials[..., None, :])
    z = (rate[..., None] - rate[..., None, :]) / np.sqrt(variance)
    beats_all = (z > 1.96).sum(axis=-1) == variant_count - 1
    fixed_horizon_mask = beats_all[..., -best_variant_count if lift else 0 :].any(axis=-1)
    differs_from_control = (np.abs(z[..., 0]) > 1.96).any(axis=(1, 2))

    has_winner = winner_mask.any(axis=0)
    shares = [
        f"{mask.mean():.1%}"
        for mask in (
            has_winner,
            fixed_horizon_mask[:, -1],
            fixed_horizon_mask.any(axis=1),
            differs_from_control,
            mismatch_mask.any(axis=0),
        )
    ]
    planned_winners = _list_daily_winners(rows, planned_end=rows["date"].max())
    planned_share = f"{np.isin(planned_winners, list(true_winners)).any(axis=0).mean():.1%}"
    day = f"{np.median(winner_mask.argmax(axis=0)[has_winner]) + 1:.0f}" if lift else ""
    return [
        variant_count,
        f"{lift:.0%}{' for two' * (best_variant_count > 1)}",
        shares[0],
        day,
        planned_share,
        *shares[1:],
    ]


def _list_daily_winners(rows: pl.DataFrame, **options: object) -> np.ndarray:
    """Return the winner of each test on each day, or an empty string, shape (days, tests)."""
    results = (adwhy.abtest(rows.filter(pl.col("date") <= day), **options) for day in rows["date"].unique().sort())
    return np.array([[test.winner or "" for test in result.tests] for result in results])


def _simulate_noisy_tests(impressions: int, noise: float) -> pl.DataFrame:
    return simulate_daily_tests(
        [0.015] * 2, test_count=500, day_count=21, daily_impressions=impressions, daily_noise=noise
    )


def benchmark_daily_noise(_: Path) -> None:
    """Count false winners between two equal variants, in 21 daily analyses of one table of 500 tests."""
    rows = []
    for impressions, noise in NOISE_CASES:
        days = _simulate_noisy_tests(impressions, noise)
        masks = [_list_daily_winners(days, **plan) != "" for plan in ({}, {"planned_end": days["date"].max()})]
        shares = (masks[0][0], masks[0].any(axis=0), masks[1].any(axis=0))
        rows.append([impressions, noise, *(f"{mask.mean():.1%}" for mask in shares)])
    print_table(["Daily impressions", "Noise", "First day", "Any day", "Any day, with a plan"], rows)


def _list_single_test_winners(rows: pl.DataFrame, days: Iterable[int], planned_day_count: float) -> np.ndarray:
    """Return each test's winning variant index, or -1, shape (days, tests), with a prior from that test alone.

    This calls the statistics directly, since reading thousands of tables would take most of the time.
    """
    shape = (rows["test"].n_unique(), -1, rows["variant"].n_unique())
    clicks, trials = (rows[column].to_numpy().reshape(shape).astype(float) for column in ("clicks", "impressions"))
    test_count, _, variant_count = clicks.shape
    test_ids, winners = np.repeat(np.arange(test_count), variant_count), []
    for day in days:
        day_ids, arm_ids = np.indices((day, variant_count)).reshape(2, -1)
        daily_cells = (
            StratifiedCounts(0 * day_ids, arm_ids, day_ids, total.ravel(), exposure.ravel(), exposure.ravel())
            for total, exposure in zip(clicks[:, :day], trials[:, :day], strict=True)
        )
        dispersion = np.concatenate(
            [estimate_daily_dispersion(cells, np.ones(len(day_ids)), is_binomial=True) for cells in daily_cells]
        )
        total, exposure = (counts[:, :day].sum(axis=1).ravel() for counts in (clicks, trials))
        rates = ArmRates("binomial", total / exposure, exposure, dispersion, 0 * total, 0 * total)
        cells = StratifiedCounts(test_ids, np.arange(len(total)), test_ids, total, exposure, exposure)
        fractions = np.full(test_count, day / planned_day_count)
        ranking = rank_arms(rates, cells, test_ids, np.arange(test_count) * variant_count, 0.05, fractions)
        winners.append(np.where(ranking.has_winner, ranking.leader_indices % variant_count, -1))
    return np.array(winners)


def benchmark_single_tests(_: Path) -> None:
    """Repeat `daily_noise` and the planned power, with a prior that learns nothing from other tests."""
    rows = []
    for impressions, noise in NOISE_CASES:
        days = _simulate_noisy_tests(impressions, noise)
        winner_mask = _list_single_test_winners(days, range(1, 22), np.nan) >= 0
        rows.append([impressions, noise, f"{winner_mask[0].mean():.1%}", f"{winner_mask.any(axis=0).mean():.1%}"])
    print_table(["Daily impressions", "Noise", "First day", "Any day"], rows)
    days = simulate_daily_tests([0.02] * 4 + [0.024], test_count=500, day_count=DAY_COUNT, seed=5)
    power = np.mean(_list_single_test_winners(days, [DAY_COUNT], DAY_COUNT) == 4)
    print_table(["Variants", "Lift", "Power at the planned end"], [[5, "20%", f"{power:.1%}"]])


def benchmark_planned_sizes(_: Path) -> None:
    """Run tests of the size that `plan` gives, at a 2% click rate. The first variant is 25% better."""

    def build_row(arm_count: int, noise_std: float, test_count: int = 1000) -> tuple[object, ...]:
        size = compute_experiment_size(FAMILIES["binomial"], 0.02, 0.25, arm_count, noise_std)
        day_count, rng = size.day_count or 1, np.random.default_rng(1)
        impressions = int(np.ceil(size.exposure_per_arm / day_count))
        test, variant, day = np.indices((test_count, arm_count, day_count)).reshape(3, -1)
        rates = expit(logit(np.where(variant, 0.02, 0.025)) + rng.normal(0, noise_std, len(test)))
        rows = pl.DataFrame(
            {"test": test, "variant": variant, "impressions": impressions, "clicks": rng.binomial(impressions, rates)}
            | ({"day": np.datetime64("2026-03-02") + day} if noise_std else {})
        )
        planned_size = arm_count * day_count * impressions

        def compute_power(tables: Iterable[pl.DataFrame]) -> str:
            results = (
                adwhy.abtest(table, within="test", variant="variant", planned_size=planned_size) for table in tables
            )
            return f"{np.mean([test.winner == '0' for result in results for test in result.tests]):.0%}"

        lone_power = compute_power(rows.partition_by("test")[:200]) if noise_std else ""
        return arm_count, noise_std, f"{planned_size:,}", size.day_count or "", compute_power([rows]), lone_power

    cases = [(2, 0), (4, 0), (8, 0), (2, 0.1), (4, 0.1)]
    headings = ["Variants", "Noise", "Impressions", "Days", "One table", "A table for each test"]
    print_table(headings, (build_row(*case) for case in cases))


def benchmark_upworthy(data_directory: Path) -> None:
    path = data_directory / "upworthy" / "arms.csv.gz"
    result = adwhy.abtest(path, within="test", variant="arm")
    start_dates = dict(pl.read_csv(path).group_by("test").agg(pl.col("date").min()).iter_rows())
    faulty_mask = np.array(["2013-06-25" <= start_dates[test.test] <= "2014-01-10" for test in result.tests])
    verdicts = np.array([test.verdict for test in result.tests])
    kinds = ("sample_ratio_mismatch", "winner", "no_difference", "too_early")
    periods = {"Faulty period": faulty_mask, "Other tests": ~faulty_mask}
    rows = (
        [name, mask.sum(), *(f"{np.mean(verdicts[mask] == kind):.1%}" for kind in kinds)]
        for name, mask in periods.items()
    )
    print_table(["", "Tests", *kinds], rows)
    usage = min(run_command("abtest", path, "--within", "test", "--variant", "arm", "--json") for _ in range(3))
    seconds = {
        f"The command ({usage.gigabytes:.2f} GB)": usage.seconds,
        "adwhy.abtest": min(time_call(adwhy.abtest, path, within="test", variant="arm")[1] for _ in range(3)),
        "A loop of scipy's chisquare and relative_risk": time_call(_run_scipy_tests, path)[1],
    }
    print_table(["", "Seconds"], ([name, f"{elapsed_seconds:.2f}"] for name, elapsed_seconds in seconds.items()))


def _run_scipy_tests(path: Path) -> None:
    for clicks, impressions in pl.read_csv(path).group_by("test").agg("clicks", "impressions").drop("test").iter_rows():
        stats.chisquare(impressions)
        for arm in zip(clicks[1:], impressions[1:], strict=True):
            stats.contingency.relative_risk(*arm, clicks[0], impressions[0]).confidence_interval()


def _split_in_half(table: pl.DataFrame, seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    first_half_mask = np.random.default_rng(seed).random(len(table)) < 0.5
    return table.filter(first_half_mask), table.filter(~first_half_mask)


def benchmark_surrogates(data_directory: Path) -> None:
    """Use half of the users as a finished test, and the other half as a running one."""
    headings = [
        "Data",
        "Variant",
        "Surrogate's lift",
        "Surrogate's verdict",
        "True lift",
        "True verdict",
        "Validity check",
    ]
    print_table(headings, _generate_surrogate_rows(data_directory))
    headings = [
        "Surrogate bias, SD",
        "Effect",
        "Surrogate treated as exact",
        "With per-user error",
        "adwhy",
        "The outcome itself",
    ]
    cases = [(0, 0), (0.1, 0), (0.3, 0), (0, 0.3), (0.1, 0.3)]
    print_table([*headings, "Check failed"], (_simulate_surrogates(*case) for case in cases))


def _generate_surrogate_rows(data_directory: Path) -> Iterator[list[object]]:
    cases = {"cookie_cats": ("version", "retention_1", "retention_7"), "hillstrom": ("segment", "visit", "conversion")}
    for name, (variant, surrogate_column, outcome_column) in cases.items():
        past, running = _split_in_half(pl.read_csv(data_directory / name / "all.csv.gz"))
        result = adwhy.abtest(
            running.drop(outcome_column), variant=variant, metric=outcome_column, surrogate=surrogate_column, past=past
        )
        (surrogate_test,), (true_test,) = (
            result.tests,
            adwhy.abtest(running, variant=variant, metric=outcome_column).tests,
        )
        check = f"{result.surrogate.validity}, p = {result.surrogate.p_value:.2g}"
        for surrogate_arm, true_arm in zip(surrogate_test.variants[1:], true_test.variants[1:], strict=True):
            yield [
                name,
                surrogate_arm.variant,
                format_estimate(surrogate_arm.lift),
                surrogate_test.verdict,
                format_estimate(true_arm.lift),
                true_test.verdict,
                check,
            ]


def _simulate_surrogates(surrogate_bias_std: float, effect: float, history_count: int = 10) -> list[object]:
    """Return the share of tests with a winner. Each history of 20 past tests is used for 50 running ones."""
    shares = []
    for seed in range(history_count):
        past = simulate_surrogate_tests(
            test_count=20, user_count=4000, surrogate_bias_std=surrogate_bias_std, seed=2 * seed
        )
        running = simulate_surrogate_tests(
            test_count=50, user_count=4000, surrogate_bias_std=surrogate_bias_std, effect=effect, seed=2 * seed + 1
        )
        result = adwhy.abtest(running.drop("late"), metric="late", surrogate="early", past=past)
        edges = np.quantile(past["early"], np.linspace(0, 1, 41)[1:-1])
        bins = np.searchsorted(edges, past["early"])
        means = np.bincount(bins, past["late"]) / np.bincount(bins)
        predicted = means[np.searchsorted(edges, running["early"])].reshape(50, 2, -1)
        difference, user_count = np.abs(np.diff(predicted.mean(axis=2))[:, 0]), predicted.shape[2]
        error_variances = (0, np.mean((past["late"].to_numpy() - means[bins]) ** 2))
        naive_shares = [
            np.mean(difference > 1.96 * np.sqrt((predicted.var(axis=2) + error_variance).sum(axis=1) / user_count))
            for error_variance in error_variances
        ]
        winner_shares = [
            np.mean([bool(test.winner) for test in method_result.tests])
            for method_result in (result, adwhy.abtest(running, metric="late"))
        ]
        shares.append([*naive_shares, *winner_shares, result.surrogate.validity == "failed"])
    return [surrogate_bias_std, effect, *(f"{share:.1%}" for share in np.mean(shares, axis=0))]


def benchmark_targeting(data_directory: Path) -> None:
    """Fit on half of the customers and evaluate on the other half, over five splits."""
    customers = pl.read_csv(data_directory / "hillstrom" / "all.csv.gz")
    headings = ["Against no e-mail", "adwhy", "Two LightGBMs", "Two small LightGBMs", "Significantly beats random"]
    print_table(headings, (_evaluate_hillstrom(customers, treatment) for treatment in ("Womens E-Mail", "Mens E-Mail")))


def _predict_with_t_learner(
    x: np.ndarray, treated: np.ndarray, y: np.ndarray, test_features: np.ndarray, **options: float
) -> np.ndarray:
    from lightgbm import LGBMRegressor

    boosters = [
        LGBMRegressor(verbose=-1, n_jobs=0, **options).fit(x[mask], y[mask]).booster_ for mask in (treated, ~treated)
    ]
    return boosters[0].predict(test_features) - boosters[1].predict(test_features)


def _evaluate_hillstrom(customers: pl.DataFrame, treatment: str, split_count: int = 5) -> list[object]:
    customers = customers.filter(pl.col("segment").is_in([treatment, "No E-Mail"]))
    encoded = customers.with_columns(
        pl.col("zip_code", "channel").rank("dense"), treated=pl.col("segment") == treatment
    )
    qini_coefficients, significant_count = [], 0
    for seed in range(split_count):
        (train, test), (encoded_train, encoded_test) = _split_in_half(customers, seed), _split_in_half(encoded, seed)
        result = adwhy.target(train, variant="segment", metric="visit", field=HILLSTROM_FIELDS, rank=test)
        baseline_inputs = (
            encoded_train[HILLSTROM_FIELDS].to_numpy(),
            encoded_train["treated"].to_numpy(),
            encoded_train["visit"].to_numpy(),
            encoded_test[HILLSTROM_FIELDS].to_numpy(),
        )
        small_model_scores = _predict_with_t_learner(*baseline_inputs, num_leaves=4, learning_rate=0.05)
        scores = (result.ranked["effect"].to_numpy(), _predict_with_t_learner(*baseline_inputs), small_model_scores)
        treated, visit = encoded_test["treated"].to_numpy(), encoded_test["visit"].to_numpy()
        gains = (visit - visit.mean()) * (treated - treated.mean()) / treated.var()
        qini_coefficients.append(
            [list(vars(estimate_qini_coefficient(score, gains, is_cross_fitted=False)[0]).values()) for score in scores]
        )
        significant_count += result.beats_random
    means = [format_estimate(Estimate(*mean), "+.1f", 1000) for mean in np.mean(qini_coefficients, axis=0)]
    return [treatment, *means, f"{significant_count} of {split_count}"]


def benchmark_targeting_speed(data_directory: Path) -> None:
    """Time all 64,000 customers. Five folds give the baseline out-of-fold scores, as adwhy's curve uses."""
    customers = pl.read_csv(data_directory / "hillstrom" / "all.csv.gz")
    x = customers.with_columns(pl.col("zip_code", "channel").rank("dense"))[HILLSTROM_FIELDS].to_numpy()
    treated, visit = (customers["segment"] != "No E-Mail").to_numpy(), customers["visit"].to_numpy()
    fold_masks = np.arange(len(x)) % 5 == np.arange(5)[:, None]
    methods = {
        "adwhy.target": lambda: adwhy.target(customers, variant="segment", metric="visit", field=HILLSTROM_FIELDS),
        "Two LightGBMs, five folds": lambda: [
            _predict_with_t_learner(x[~test_mask], treated[~test_mask], visit[~test_mask], x[test_mask])
            for test_mask in fold_masks
        ],
        "Two LightGBMs, once": lambda: _predict_with_t_learner(x, treated, visit, x),
    }
    print_table(
        ["", "Seconds"],
        ([name, f"{min(time_call(run_method)[1] for _ in range(2)):.2f}"] for name, run_method in methods.items()),
    )


def benchmark_split_treatment(_: Path) -> None:
    """Measure the rank correlation with the planted effects, on 10,000 simulated users."""
    headings = ["Confounding", "Effects differ", "Split-Treatment", "Two LightGBMs", "The same, without tenure"]
    cases = [(1.0, 1, 5), (2.0, 1, 5), (1.0, 0, 20)]
    print_table([*headings, "Significantly beats random"], (_evaluate_split_treatment(*case) for case in cases))


def _evaluate_split_treatment(confounding: float, effect_scale: float, run_count: int) -> list[object]:
    correlations, significant_count = [], 0
    for seed in range(run_count):
        users, effect = treated_users(confounding=confounding, spread=effect_scale, seed=seed)
        result = adwhy.target(users, proxy="treated", metric="spend", field=["visits", "tenure", "age", "plan"])
        significant_count += result.beats_random
        if effect_scale:
            x = users.select("visits", "tenure", "age", pl.col("plan").rank("dense")).to_numpy()
            treated, spend = users["treated"].to_numpy(), users["spend"].to_numpy()
            # The last model omits the confounder.
            scores = (
                result.ranked["effect"],
                *(
                    _predict_with_t_learner(features, treated, spend, features, num_leaves=8)
                    for features in (x, x[:, [0, 3]])
                ),
            )
            correlations.append([stats.spearmanr(score, effect)[0] for score in scores])
    means = [f"{mean:.2f}" for mean in np.mean(correlations, axis=0)] if effect_scale else [""] * 3
    return [confounding, "yes" if effect_scale else "no", *means, f"{significant_count} of {run_count}"]


def _generate_coat_samples(
    data_directory: Path, draw_count: int
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame, dict[str, np.ndarray]]]:
    """Yield the log, the test rows and each method's weights.

    Every third user is excluded from the test rows, because hyperparameters were tuned on them.
    """
    log, randomized = (
        pl.read_csv(data_directory / "coat" / f"{name}.csv.gz") for name in ("self_selected", "randomised")
    )
    for seed in range(draw_count):
        shuffled = randomized[np.random.default_rng(seed).permutation(len(randomized))]
        sample, test = shuffled[:232], shuffled[232:].filter(pl.col("user") % 3 > 0)
        learned = adwhy.correct_selection(log, sample=sample, value="rating", field=["user", "item"])
        fixed = selection_bias.compute_outcome_level_weights(
            log["rating"].to_numpy() - 1, sample["rating"].to_numpy() - 1
        )
        yield log, test, {"Naive": np.ones(len(log)), "Fixed": fixed, "Learned": learned["weight"].to_numpy()}


def _print_errors(title: str, residuals: list[dict[str, np.ndarray]]) -> None:
    squared_errors = {name: np.array([np.mean(run[name] ** 2) for run in residuals]) for name in residuals[0]}
    rows = (
        [
            name,
            f"{errors.mean():.3f}",
            f"{np.mean([np.abs(run[name]).mean() for run in residuals]):.3f}",
            format_estimate(intervals.estimate_mean(errors - squared_errors["Fixed"]), "+.3f"),
            f"{(errors < squared_errors['Fixed']).sum()} of {len(errors)}",
        ]
        for name, errors in squared_errors.items()
    )
    print_table([title, "Squared error", "Absolute error", "Difference from fixed", "Runs below fixed"], rows)


def benchmark_coat(data_directory: Path) -> None:
    def build_design_matrix(rows: pl.DataFrame) -> sparse.csr_array:
        return sparse.csr_array(
            np.column_stack([np.ones(len(rows)), np.eye(290)[rows["user"]], np.eye(300)[rows["item"]]])
        )

    residuals = []
    for log, test, methods in _generate_coat_samples(data_directory, 20):
        x, y, test_features = (
            build_design_matrix(log),
            log["rating"].to_numpy().astype(float),
            build_design_matrix(test),
        )
        coefficients_by_method = {
            name: selection_bias.fit_sparse_ridge(x, y, weights, selection_bias.select_ridge_penalty(x, y, weights))
            for name, weights in methods.items()
        }
        residuals.append(
            {
                name: test_features @ coefficients - test["rating"].to_numpy()
                for name, coefficients in coefficients_by_method.items()
            }
        )
    _print_errors("Ridge on user and item", residuals)


def benchmark_coat_fit(data_directory: Path) -> None:
    id_columns, residuals = {"user": "user_id", "item": "item_id"}, []
    options = {"value": "rating", "field": list(id_columns.values()), "row_weight": "weight", "encoder": "gru"}
    for seed, (log, test, methods) in enumerate(_generate_coat_samples(data_directory, 20)):
        models = {
            name: adwhy.fit(log.rename(id_columns).with_columns(weight=weights), seed=seed, **options)
            for name, weights in methods.items()
        }
        residuals.append(
            {
                name: (model.predict(test.rename(id_columns))["predicted"] - test["rating"]).to_numpy()
                for name, model in models.items()
            }
        )
    _print_errors("adwhy.fit", residuals)


def benchmark_positions(_: Path) -> None:
    """Simulate twelve items, five positions, and four policies of 2,000 sessions."""
    _compare_position_estimators("Policies set beforehand", partial(ranking_log, learning=False))
    _compare_position_estimators("Policies that learn from the clicks", ranking_log)
    _compare_position_estimators("Fixed rankings, each hiding seven items", _simulate_rotations)


def _simulate_rotations(relevance: np.ndarray, seed: int) -> pl.DataFrame:
    """Simulate policies that each show five fixed items, offset by three from the previous policy."""
    policy, position = np.indices((4, 5)).reshape(2, -1)
    item = (3 * policy + position) % len(relevance)
    rates = relevance[item] * np.take(EXAMINATION_PROBABILITIES, position) + np.take(TRUST_BIASES, position)
    counts = {"impressions": 2000, "clicks": np.random.default_rng(seed).binomial(2000, rates)}
    return pl.DataFrame({"policy": policy, "item": item, "position": position + 1, **counts})


def _compare_position_estimators(title: str, simulate: Callable[..., pl.DataFrame], run_count: int = 200) -> None:
    relevance, residuals = np.random.default_rng(0).uniform(0.05, 0.95, 12), []
    examination, trust = (
        pl.col("position").replace_strict(range(1, 6), values) for values in (EXAMINATION_PROBABILITIES, TRUST_BIASES)
    )
    examinations, clicks = (pl.col("impressions") * examination).sum(), pl.col("clicks").sum()
    for seed in range(run_count):
        log = simulate(relevance, seed=seed)
        policy_estimates = log.group_by("item", "policy").agg(
            plain=clicks / examinations, affine=(clicks - (pl.col("impressions") * trust).sum()) / examinations
        )
        item_estimates = policy_estimates.group_by("item").agg(pl.col("plain", "affine").sum() / 4).sort("item")
        estimates = [
            item_estimates["plain"],
            item_estimates["affine"],
            _estimate_relevance(log, attention=EXAMINATION_PROBABILITIES, trust=TRUST_BIASES),
        ]
        if simulate is not _simulate_rotations:  # There, no item links position 3 to position 1.
            estimates.append((_estimate_relevance(log) - TRUST_BIASES[0]) / EXAMINATION_PROBABILITIES[0])
        residuals.append([estimate.to_numpy() - relevance for estimate in estimates])
    names = ["Inverse propensity", "Trust corrected, policy by policy", "Intervention-aware", "The same, bias learned"]
    rows = (
        [
            name,
            format_estimate(intervals.estimate_mean(method_residuals.mean(axis=1)), "+.3f"),
            f"{np.abs(method_residuals.mean(axis=0)).max():.3f}",
            f"{np.sqrt(np.mean(method_residuals**2)):.3f}",
        ]
        for name, method_residuals in zip(names, np.swapaxes(residuals, 0, 1), strict=False)
    )
    print_table([title, "Mean bias", "Max item bias", "Root mean squared error"], rows)


def _estimate_relevance(log: pl.DataFrame, **bias: tuple[float, ...]) -> pl.Series:
    return adwhy.correct_positions(log, item="item", position="position", **bias).items.sort("item")["relevance"]


def benchmark_open_bandit(data_directory: Path) -> None:
    """Estimate the random policy's click rate from the learned policy's log."""
    learned, random = (pl.read_csv(data_directory / "open_bandit" / f"{name}.csv.gz") for name in ("bts", "random"))
    ranking_roles = {"item": "item_id", "position": "position", "within": "campaign"}
    position_biases = adwhy.correct_positions(pl.concat([learned, random]), **ranking_roles).positions
    print_table(
        ["Position", "Attention"],
        ([row[0], format_estimate(Estimate(*row[1:4]), ".2f") if row[2] else row[1]] for row in position_biases.rows()),
    )

    def generate_cells(campaign: str) -> Iterator[str]:
        log, truth = (table.filter(campaign=campaign) for table in (learned, random))
        clicks, weight = (
            log["click"].to_numpy(),
            adwhy.correct_selection(log, propensity="propensity_score")["weight"].to_numpy(),
        )
        result = adwhy.correct_positions(
            log, attention=position_biases["attention"] / position_biases["attention"].max(), **ranking_roles
        )
        items, attention = result.items, result.positions["attention"].mean()
        margin = np.sqrt(((items["relevance_high"] - items["relevance"]) ** 2).sum()) / len(items)
        intervention_aware = Estimate(*(attention * (items["relevance"].mean() + side * margin) for side in (0, -1, 1)))
        uncorrected = (intervals.estimate_mean(table["click"].to_numpy().astype(float)) for table in (truth, log))
        yield f"{campaign} ({truth['click'].sum()} and {clicks.sum()} clicks)"
        yield from (
            format_estimate(estimate, ".2%")
            for estimate in (*uncorrected, intervals.estimate_ratio(weight * clicks, weight), intervention_aware)
        )

    headings = ["Campaign", "Random log (the truth)", "Uncorrected", "Given propensities", "Intervention-aware"]
    print_table(headings, (list(generate_cells(campaign)) for campaign in learned["campaign"].unique().sort()))


if __name__ == "__main__":
    biased_log_parts = [benchmark_coat, benchmark_coat_fit, benchmark_positions, benchmark_open_bandit]
    run_parts(
        __doc__,
        [
            benchmark_looks,
            benchmark_daily_noise,
            benchmark_single_tests,
            benchmark_planned_sizes,
            benchmark_upworthy,
            benchmark_surrogates,
            benchmark_targeting,
            benchmark_targeting_speed,
            benchmark_split_treatment,
            *biased_log_parts,
        ],
    )
