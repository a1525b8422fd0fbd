"""Recommendations: accuracy, new items, ratings, popularity bias, exposure limits, related items and speed."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, run_parts, run_script

import adwhy
from adwhy.data.event_log import EventColumns
from adwhy.readers.config import ReaderConfig
from adwhy.readers.event_logs import read_event_log
from adwhy.simulate.shop import SimulatedStorefront, simulate_shop
from adwhy.tasks.recommend import CatalogConfig, long_tail, ratings, read_catalog
from adwhy.tasks.recommend.config import FitConfig, ListConfig
from adwhy.tasks.recommend.exposure import compute_swap_gains, find_popular_items, merge_lists
from adwhy.tasks.recommend.fitting import build_training_sequences, fit_methods
from adwhy.tasks.recommend.sequences import remove_targets
from adwhy.tasks.recommend.serving import ListBuilder, build_audience_queries

COLUMNS = {"user": "user", "item": "item", "date": "timestamp"}


def read_log(data):
    return read_event_log(data, EventColumns(), ReaderConfig())


def split_movielens(data_directory):
    """Return the events before each user's last, and the last ones. Ties keep the file's order."""
    events = pl.read_csv(data_directory / "movielens_100k/ratings.csv.gz").sort(
        "user", "timestamp", maintain_order=True
    )
    return events.filter(~pl.col("user").is_last_distinct()), events.filter(pl.col("user").is_last_distinct())


def score_lists(lists, targets):
    """Return the hit rate and NDCG of `lists`, computed from the output alone."""
    lists = lists.select(pl.col("user", "item").cast(pl.Int64), "rank")
    ranks = targets.join(lists, on=["user", "item"])["rank"].to_numpy()
    return f"{len(ranks) / len(targets):.3f}", f"{(1 / np.log2(ranks + 1)).sum() / len(targets):.3f}"


def recommend_with_als(users, items, factors=64, regularization=0.01, alpha=1.0):
    """Return ten items for each user from `implicit`, and the CPU seconds of fitting and of recommending."""
    from implicit.als import AlternatingLeastSquares
    from scipy import sparse

    start_time = time.process_time()
    matrix = sparse.csr_matrix((np.ones(len(users), np.float32), (users, items))).sign()
    model = AlternatingLeastSquares(factors, regularization, alpha, random_state=0, num_threads=1)
    model.fit(matrix, show_progress=False)
    fitted_time = time.process_time()
    user_ids = np.unique(users)
    item_ids, _ = model.recommend(user_ids, matrix[user_ids], N=10)
    seconds = fitted_time - start_time, time.process_time() - fitted_time
    return pl.DataFrame(
        {"user": user_ids.repeat(10), "item": item_ids.ravel(), "rank": np.tile(np.arange(1, 11), len(user_ids))}
    ), seconds


def benchmark_next_item(data_directory):
    earlier, targets = split_movielens(data_directory)
    rows = []
    for options in ({}, {"seed": 1}, {"seed": 2}, {"method": "transitions"}, {"method": "popularity"}):
        start_time = time.process_time()
        result = adwhy.recommend(earlier, **COLUMNS, **options)
        rows.append(
            [
                options,
                result.model.summary.method,
                *score_lists(result.table, targets),
                f"{time.process_time() - start_time:.0f}",
            ]
        )
    for factors, regularization in ((64, 0.01), (32, 10.0)):
        lists, seconds = recommend_with_als(
            earlier["user"].to_numpy(), earlier["item"].to_numpy(), factors, regularization
        )
        rows.append([(factors, regularization), "implicit ALS", *score_lists(lists, targets), f"{sum(seconds):.0f}"])
    print_table(["Options", "Method", "HR@10", "NDCG@10", "CPU seconds"], rows)


def benchmark_sine(data_directory):
    earlier, targets = split_movielens(data_directory)
    start_time = time.process_time()
    result = adwhy.recommend(earlier, **COLUMNS, method="sine")
    print_table(
        ["HR@10", "NDCG@10", "CPU seconds"],
        [[*score_lists(result.table, targets), f"{time.process_time() - start_time:.0f}"]],
    )
    print(result)


def benchmark_new_items(data_directory):
    """Remove a tenth of the films from the log, and rank only those, from their titles and genres."""
    events = pl.read_csv(data_directory / "movielens_100k/ratings.csv.gz").sort(
        "user", "timestamp", maintain_order=True
    )
    catalog = pl.read_csv(data_directory / "movielens_100k/items.csv.gz")
    is_new = pl.col("item") % 10 == 0
    targets = events.filter(is_new).unique("user", keep="last").select("user", "item", target_time="timestamp")
    earlier = events.join(targets.drop("item"), on="user", how="left", maintain_order="left")
    earlier = earlier.filter(~is_new & (pl.col("timestamp") < pl.col("target_time")).fill_null(True))
    targets = targets.join(earlier, on="user", how="semi")
    model = adwhy.recommend(earlier, **COLUMNS, method="transitions").model.fitted_model

    log = read_log(earlier)
    placed = model.add_catalog(
        read_catalog(CatalogConfig(catalog=catalog, text=("genres",)), log, model.item_ids, ReaderConfig())
    )
    is_candidate = placed.item_ids.cast(pl.Int64).to_numpy() % 10 == 0
    user_ids, queries = build_audience_queries(placed, log, None)
    [lists] = ListBuilder(placed, [is_candidate], ListConfig()).rank_groups(queries)
    table = pl.DataFrame(
        {
            "user": user_ids[np.arange(len(user_ids)).repeat(10)],
            "item": placed.item_ids[lists.items.ravel()],
            "rank": np.tile(np.arange(1, 11), len(user_ids)),
        }
    )
    print_table(
        ["Users", "New items", "HR@10", "NDCG@10", "HR@10 by chance"],
        [[len(targets), is_candidate.sum(), *score_lists(table, targets), f"{10 / is_candidate.sum():.3f}"]],
    )


def benchmark_ratings(data_directory):
    from adwhy.tasks.recommend.torch_naecf import fit_naecf

    log = read_log(data_directory / "amazon_instruments/reviews.csv.gz")
    all_ratings, splits = (
        ratings.read_ratings(log, "rating", ("summary", "text")),
        log.table.get_texts("split").to_numpy(),
    )
    for split, is_training in (("dev", splits == "train"), ("test", splits != "test")):
        training, test = all_ratings.take(is_training), all_ratings.take(splits == split)
        models = ratings.fit_rating_methods(training, seed=0)
        # Alone, the network has only the biases beneath it, and its result shows what the reconstruction losses do.
        residuals = ratings.compute_bias_residuals(training)
        for weight in (0.0, 1.0):
            models[f"naecf on biases, reconstruction weight {weight:g}"] = fit_naecf(
                training, models["biases"], residuals, 0, weight
            )
        accuracies = [ratings.measure_ratings(name, model, training, test) for name, model in models.items()]
        rows = [
            [accuracy.method, *(f"{rmse:.4f}" for rmse in (accuracy.rmse, *accuracy.rmse_by_quarter))]
            for accuracy in accuracies
        ]
        print_table([split, "RMSE", "Least mainstream", "2nd", "3rd", "Most mainstream"], rows)


def benchmark_long_tail(data_directory):
    """The strength is chosen within each user's first 80%, and measured on the last 20%."""
    sequences = build_training_sequences(read_log(data_directory / "movielens_100k/ratings.csv.gz"))
    rng, curves = np.random.default_rng(0), []
    for _ in ("test", "validation"):
        queries = long_tail.select_later_events(sequences, rng)
        sequences = remove_targets(queries)
        graph, parameters = fit_methods(sequences, FitConfig(), rng)
        curves.append(long_tail.measure_bias(parameters.build_scorer("ranker", graph), queries))
    for name, points in zip(("Test", "Validation"), curves, strict=True):
        rows = [
            [point.strength, f"{point.ndcg:.4f}", f"{point.pru:.2f}", f"{point.pri:.2f}", f"{point.tail_share:.1%}"]
            for point in points
        ]
        print_table([f"{name}: strength", "NDCG@20", "PRU", "PRI", "Long-tail share"], rows)
    print("Chosen on validation:", long_tail.choose_strength(curves[1], 0.02))


def run_storefront(policy, limit, seed, week_count=8, count=5):
    """Refit each week, and return the clicks on recommendations and each week's popular share."""
    shop, empty = SimulatedStorefront(seed=seed), np.zeros(0, dtype=int)
    for _ in range(13):
        shop.run_week(empty, empty)
    rng, click_count, shares, popular_sets = np.random.default_rng(seed), 0, [], []
    for _ in range(week_count):
        visitors = pl.DataFrame({"user": rng.permutation(1_500)[:600]})
        result = adwhy.recommend(
            shop.clicks,
            audience=visitors,
            count=count,
            interests=2,
            max_popular_share=limit if policy == "limit" else None,
        )
        model, table = result.model.fitted_model, result.table
        is_popular = find_popular_items(model.graph.current_popularity)
        if policy == "quota":
            user_ids, queries = build_audience_queries(model, read_log(shop.clicks), visitors["user"].cast(pl.String))
            popular, tail = ListBuilder(model, [is_popular, ~is_popular], ListConfig(count=count)).rank_groups(queries)
            lists = merge_lists(
                popular, tail, np.minimum((compute_swap_gains(popular, tail) > 0).sum(axis=1), round(limit * count))
            )
            table = pl.DataFrame(
                {"user": user_ids[np.arange(len(user_ids)).repeat(count)], "item": model.item_ids[lists.items.ravel()]}
            )
        popular_sets.append(set(model.item_ids.filter(is_popular)))
        shares.append(table["item"].is_in(list(popular_sets[-1])).mean())
        click_count += shop.run_week(*(table[column].cast(pl.Int64).to_numpy() for column in ("user", "item"))).sum()
    return (
        click_count,
        np.mean(shares),
        np.max(shares),
        1 - len(popular_sets[0] & popular_sets[-1]) / len(popular_sets[0]),
    )


def benchmark_exposure(_, limit=0.2, seed_count=4):
    runs = {
        policy: np.array([run_storefront(policy, limit, seed) for seed in range(seed_count)])
        for policy in ("quota", "limit", "none")
    }
    rows = []
    for policy, results in runs.items():
        gains = ", ".join(f"{gain:+.1%}" for gain in results[:, 0] / runs["quota"][:, 0] - 1)
        clicks, share, _, turnover = results.mean(axis=0)
        rows.append([policy, f"{clicks:.0f}", gains, f"{share:.1%}", f"{results[:, 2].max():.1%}", f"{turnover:.0%}"])
    print_table(
        ["Policy", "Clicks", "Gain over quota", "Mean share", "Highest weekly share", "Popular items replaced"], rows
    )


def benchmark_related(data_directory):
    directory, start_time = data_directory / "movielens_100k", time.process_time()
    result = adwhy.related(
        directory / "ratings.csv.gz", catalog=directory / "items.csv.gz", text="genres", ablations=True
    )
    print(result, result.to_dict(), f"{time.process_time() - start_time:.0f} CPU seconds", sep="\n")


SPEED_SCRIPT = """
import sys, time
import adwhy
from adwhy.tasks.recommend import running

def fit_and_time(*arguments, fit=running.fit_recommender):
    global fitted_time
    model = fit(*arguments)
    fitted_time = time.process_time()
    return model

running.fit_recommender = fit_and_time
table = adwhy.recommend(sys.argv[1]).table
seconds = fitted_time, time.process_time() - fitted_time
table.with_columns(fit_seconds=seconds[0], list_seconds=seconds[1]).write_parquet(sys.argv[2])
"""


def benchmark_speed(_):
    """A million events of 100,000 users and 20,000 items. Each tested user's last new item is held out."""
    orders = simulate_shop(100_000, 20_000, 100, events=10.3, seed=1).orders
    events = orders.select(
        user=pl.col("customer_id").str.slice(1).cast(pl.Int64) - 700_000,
        item=pl.col("sku").str.slice(4).cast(pl.Int64),
        date="order_date",
    )
    is_last_new = (
        pl.col("user").is_last_distinct()
        & ~pl.col("user").is_first_distinct()
        & pl.struct("user", "item").is_first_distinct()
    )
    is_target = is_last_new & (pl.col("user") < 10_000)
    earlier, targets = events.filter(~is_target), events.filter(is_target)
    with tempfile.TemporaryDirectory() as directory:
        earlier.write_csv(log_path := Path(directory, "orders.csv"))
        usage = run_script(SPEED_SCRIPT, log_path, lists_path := Path(directory, "lists.parquet"), OMP_NUM_THREADS="1")
        lists = pl.read_parquet(lists_path)
    als_lists, als_seconds = recommend_with_als(earlier["user"].to_numpy(), earlier["item"].to_numpy())
    rows = [
        [
            "adwhy",
            *(f"{lists[column][0]:.1f}" for column in ("fit_seconds", "list_seconds")),
            f"{usage.gigabytes:.1f}",
            *score_lists(lists, targets),
        ],
        ["implicit ALS", *(f"{seconds:.1f}" for seconds in als_seconds), "", *score_lists(als_lists, targets)],
    ]
    print_table(
        [f"{len(earlier):,} events", "Fit, CPU seconds", "Lists, CPU seconds", "Peak GB", "HR@10", "NDCG@10"], rows
    )


if __name__ == "__main__":
    run_parts(
        __doc__,
        [
            benchmark_next_item,
            benchmark_sine,
            benchmark_new_items,
            benchmark_ratings,
            benchmark_long_tail,
            benchmark_exposure,
            benchmark_related,
            benchmark_speed,
        ],
    )
