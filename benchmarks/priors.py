"""What a number of ads buys: the learning curve with and without a prior, and several accounts in one fit."""

from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, run_parts

import adwhy
from adwhy.stats.arrays import factorize_values
from adwhy.stats.families import BinomialFamily, Observations
from adwhy.stats.ranking import estimate_pair_accuracy

ROLES = {"text": "headline", "within": "test"}
DRAW_COUNT_BY_SIZE = {40: 20, 200: 8, 800: 4}
NULL_DRAW_COUNT_BY_SIZE = {40: 100, 200: 30}


@cache
def read_headlines(data_directory: Path, name: str) -> pl.DataFrame:
    return pl.read_csv(data_directory / "upworthy" / f"{name}.csv")


def read_search_ads(data_directory: Path) -> pl.DataFrame:
    return pl.read_csv(data_directory / "search_ads" / "ads.csv").rename({"text": "headline", "product": "test"})


def draw_tests(table: pl.DataFrame, row_count: int, seed: int) -> pl.DataFrame:
    """Draw whole tests at random, until they have at least `row_count` rows."""
    ranks = table.select(pl.col("test").unique().sort().shuffle(seed)).with_row_index("rank")
    ranked = table.join(ranks, on="test", maintain_order="left").sort("rank", maintain_order=True)
    return ranked.filter(pl.col("rank") <= ranked["rank"][row_count - 1]).drop("rank")


def shuffle_within_tests(table: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Keep the real counts, and assign each test's headlines to them at random."""
    order = np.random.default_rng(seed).random(len(table))
    return table.with_columns(order=order).with_columns(pl.col("headline").sort_by("order").over("test")).drop("order")


def measure_pair_accuracy(model: adwhy.Model, table: pl.DataFrame) -> float:
    clicks, impressions = table.select("clicks", "impressions").cast(float).to_numpy().T
    observed = Observations(BinomialFamily(), clicks, impressions, factorize_values(table["test"].to_numpy()))
    return estimate_pair_accuracy(observed, model.predict(table)["score"].to_numpy()).value


@cache
def fit_like_prior(data_directory: Path) -> adwhy.Model:
    """The pairs share no headline with `train.csv` or `test.csv`."""
    return adwhy.fit(data_directory / "upworthy" / "pairs.csv.gz")


def benchmark_learning_curve(data_directory: Path) -> None:
    train, test = (read_headlines(data_directory, name) for name in ("train", "test"))
    noise_tests = draw_tests(train, 1000, seed=1000)
    train = train.join(noise_tests, on="test", how="anti")
    priors = {
        "No prior": None,
        "Like: other headline tests": fit_like_prior(data_directory),
        "Unlike: search ads": adwhy.fit(read_search_ads(data_directory), **ROLES),
        "Noise: shuffled headlines": adwhy.fit(shuffle_within_tests(noise_tests, seed=0), **ROLES),
    }

    def measure_draw(size: int, seed: int) -> list[tuple[float, bool]]:
        """Return the accuracy and the backtest's verdict with each prior."""
        models = [adwhy.fit(draw_tests(train, size, seed), prior=prior, **ROLES) for prior in priors.values()]
        own_accuracy = measure_pair_accuracy(models[0], test)
        # A prior without weight leaves the model without it.
        uses_prior = (any(item.weight for item in model.backtest.prior.values()) for model in models)
        return [
            (measure_pair_accuracy(model, test) if is_used else own_accuracy, model.backtest.beats_baseline)
            for model, is_used in zip(models, uses_prior, strict=True)
        ]

    def measure_size(size: int, draw_count: int) -> list[str]:
        means = np.mean([measure_draw(size, seed) for seed in range(draw_count)], axis=0)
        return [f"{accuracy:.1%} ({draw_count * rate:.0f} of {draw_count})" for accuracy, rate in means]

    print_table(
        ("Headlines", *priors), ((size, *measure_size(size, count)) for size, count in DRAW_COUNT_BY_SIZE.items())
    )
    print(f"The like prior alone: {measure_pair_accuracy(fit_like_prior(data_directory), test):.1%}")


def benchmark_search_ads(data_directory: Path) -> None:
    """Each draw trains on some of the search ads, and is scored on the others."""
    ads = read_search_ads(data_directory)

    def measure_prior(prior: adwhy.Model | None, size: int) -> str:
        draws = [ads.sample(fraction=1, shuffle=True, seed=seed) for seed in range(10)]
        models = [adwhy.fit(draw[:size], prior=prior, **ROLES) for draw in draws]
        accuracies = [measure_pair_accuracy(model, draw[size:]) for model, draw in zip(models, draws, strict=True)]
        return f"{np.mean(accuracies):.1%}"

    rows = (
        (size, *(measure_prior(prior, size) for prior in (None, fit_like_prior(data_directory)))) for size in (40, 200)
    )
    print_table(("Search ads", "No prior", "Unlike: headline tests"), rows)


def benchmark_false_claims(data_directory: Path) -> None:
    """The prior has real skill on this kind of copy, which is the case that it is trusted most in."""
    train, prior = read_headlines(data_directory, "train"), fit_like_prior(data_directory)

    def count_claims(size: int, draw_count: int) -> str:
        tables = (shuffle_within_tests(draw_tests(train, size, seed), seed) for seed in range(draw_count))
        return (
            f"{sum(adwhy.fit(table, prior=prior, **ROLES).backtest.beats_baseline for table in tables)} of {draw_count}"
        )

    rows = ((size, count_claims(size, draw_count)) for size, draw_count in NULL_DRAW_COUNT_BY_SIZE.items())
    print_table(("Shuffled headlines", "Claims of skill"), rows)


def benchmark_accounts(data_directory: Path) -> None:
    """Five accounts of 200 headlines, and a sixth of 400 whose results are reversed within each test."""

    def reverse_results(table: pl.DataFrame) -> pl.DataFrame:
        ranked = table.sort("test", pl.col("clicks") / pl.col("impressions"))
        return ranked.with_columns(pl.col("headline").reverse().over("test"))

    train, test = (read_headlines(data_directory, name) for name in ("train", "test"))
    accuracies: dict[str, list[list[float]]] = {"Alone": [], "Pooled": [], "With `--account`": []}
    for seed in range(3):
        account_index = pl.col("test").rle_id() % 7
        table = draw_tests(train, 1400, seed).with_columns(client=pl.format("client {}", account_index.clip(0, 5)))
        is_contrary = pl.col("client") == "client 5"
        parts = [table.filter(pl.col("client") == "client 0"), reverse_results(table.filter(is_contrary))]
        table = pl.concat([table.filter(~is_contrary), parts[1]])
        tests = [
            test.with_columns(client=pl.lit("client 0")),
            reverse_results(test).with_columns(client=pl.lit("client 5")),
        ]
        models_by_method = {
            "Alone": [adwhy.fit(part, **ROLES) for part in parts],
            "Pooled": [adwhy.fit(table, **ROLES)] * 2,
            "With `--account`": [adwhy.fit(table, account="client", **ROLES)] * 2,
        }
        for method, models in models_by_method.items():
            accuracies[method].append(list(map(measure_pair_accuracy, models, tests)))
    rows = ((method, *(f"{mean:.1%}" for mean in np.mean(values, axis=0))) for method, values in accuracies.items())
    print_table(("Fit", "A typical account", "The contrary account"), rows)


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_learning_curve, benchmark_search_ads, benchmark_false_claims, benchmark_accounts])
