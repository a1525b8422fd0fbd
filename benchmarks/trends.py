"""Measure the appeals, the changes of themes, and the drift of `trends`, each beside its simple baseline."""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, run_command, run_parts

from adwhy.core.model_config import DEFAULT_BACKBONE
from adwhy.data.appeals import load_lexicon
from adwhy.readers.reader import read_table
from adwhy.simulate.search_terms import simulate_search_terms
from adwhy.simulate.tagged_accounts import simulate_tagged_account
from adwhy.tasks.base import TaskContext
from adwhy.tasks.trends.analysis import analyze_trends
from adwhy.tasks.trends.appeal_classifier import fit_appeal_classifier
from adwhy.tasks.trends.config import TrendsConfig
from adwhy.tasks.trends.drift.embeddings import fit_embeddings
from adwhy.tasks.trends.drift.graph import TemporalGraph
from adwhy.tasks.trends.drift.link_features import LinkFeaturizer
from adwhy.tasks.trends.drift.link_prediction import compute_filtered_ranks, fit_forecast_ranker, fit_link_ranker
from adwhy.tasks.trends.observations import Observations, build_observations
from adwhy.tasks.trends.results import TrendSummary

QUICK_CONFIG = TrendsConfig(encoder="none", embeddings=False)
APPEAL_BY_SCENARIO = {
    **{"cooking": "food", "takeaway": "food", "music": "entertainment", "play": "entertainment", "transport": "travel"},
    **dict.fromkeys(("alarm", "datetime", "email", "weather", "lists", "calendar"), ""),
}
RANKER_FACT_COUNT = 10_000


def benchmark_appeals(data_directory: Path) -> None:
    """Sort MASSIVE's test requests, in those scenarios that have one appeal or none."""
    requests = pl.read_csv(data_directory / "massive_ja_en" / "test.csv.gz")
    requests = requests.filter(pl.col("scenario").is_in(list(APPEAL_BY_SCENARIO)))
    expected, lexicon, rows = requests["scenario"].replace_strict(APPEAL_BY_SCENARIO), load_lexicon(), []
    for column in ("text_en", "text_ja"):
        matched = lexicon.tag_texts(requests[column])["Appeal"].fill_null("")
        added = fit_appeal_classifier(lexicon, requests[column], DEFAULT_BACKBONE).classify_unmatched_texts()
        for method, found in (("lexicon", matched), ("with backbone", matched.clone().scatter(*added))):
            correct_count, counts = (
                ((found == expected) & (found != "")).sum(),
                ((found != "").sum(), (expected != "").sum()),
            )
            rows.append(
                (f"{column}, {method}", *(f"{correct_count / count:.2f}" for count in (*counts, sum(counts) / 2)))
            )
    print_table((f"{len(requests)} texts", "Precision", "Recall", "F1"), rows)


def observe_frame(frame: pl.DataFrame) -> Observations:
    return build_observations(TaskContext(read_table(frame)), QUICK_CONFIG)


def has_trend(summary: TrendSummary, value: str | None = None, metric: str | None = None) -> bool:
    return any(
        change.direction
        for theme in summary.themes
        for name, change in theme.changes.items()
        if value in (None, theme.value) and metric in (None, name)
    )


def has_naive_trend(observations: Observations, summary: TrendSummary) -> bool:
    """The baseline: a Poisson test of each theme's own click rate, before against after, Bonferroni-corrected."""
    from scipy.stats import norm

    totals = np.array([observations.volumes[observations.windows == window].sum() for window in (0, 1)])
    themes = [theme for theme in summary.themes if theme.ctr and theme.ctr.before and theme.ctr.after]
    rates = np.array([(theme.ctr.before, theme.ctr.after) for theme in themes])
    clicks = rates * totals * [(theme.share.before, theme.share.after) for theme in themes]
    z_scores = np.log(rates[:, 1] / rates[:, 0]) / np.sqrt((1 / clicks).sum(axis=1))
    return bool((np.abs(z_scores) > norm.isf(0.025 / len(themes))).any())


def iterate_random_tags(observations: Observations, count: int) -> Iterator[Observations]:
    for seed in range(count):
        values = np.random.default_rng(seed).choice(
            list("abcd"), (3, observations.units.max() + 1), p=[0.45, 0.3, 0.15, 0.1]
        )
        tags = {f"Tag {index}": pl.Series(row[observations.units]) for index, row in enumerate(values)}
        yield replace(observations, tags=tags, campaigns=None)


def benchmark_noise(data_directory: Path) -> None:
    """Count the tables without any planted trend that get a claim."""
    tiktok = observe_frame(pl.read_csv(data_directory / "ad_panels" / "tiktok_daily.csv"))
    cases = {
        "Simulated search terms": (observe_frame(simulate_search_terms(seed, day_count=56)) for seed in range(100)),
        "Simulated tagged ads": (observe_frame(simulate_tagged_account(seed)) for seed in range(100)),
        "Real TikTok ads, random tags": iterate_random_tags(tiktok, 100),
    }
    rows = []
    for name, tables in cases.items():
        claims = [
            (has_naive_trend(item, summary), has_trend(summary), bool(summary.rising_terms), bool(summary.associations))
            for item in tables
            for summary in [analyze_trends(item, QUICK_CONFIG).summary]
        ]
        rows.append((name, *np.sum(claims, axis=0)))
    print_table(("Of 100 tables", "Before and after", "Themes", "Rising terms", "Associations"), rows)


def benchmark_planted(_: Path) -> None:
    found, seasonal = [], []
    for seed in range(40):
        frame = simulate_search_terms(seed, gift_share_lift=1, price_click_lift=0.4, kids_campaign_lift=9)
        observations, claims = observe_frame(frame), []
        for method in ("counts", "embeddings"):
            summary = analyze_trends(observations, QUICK_CONFIG.replace(association_method=method)).summary
            is_planted = [item.source.value == "family" for item in summary.associations]
            claims += [any(is_planted), not all(is_planted)]
        moved = [movement.entity.value for movement in summary.drift.movements]
        found.append(
            [
                has_trend(summary, "gifts", "share"),
                has_trend(summary, "price", "ctr"),
                *claims,
                "family" in moved,
                len(moved),
            ]
        )
    for seed in range(20):
        observations = observe_frame(
            simulate_search_terms(seed, day_count=420, gift_share_lift=2, is_gift_seasonal=True)
        )
        without_last_year = replace(observations, periods=replace(observations.periods, has_last_year=False))
        summaries = (analyze_trends(item, QUICK_CONFIG).summary for item in (without_last_year, observations))
        seasonal.append([has_trend(summary, "gifts", "share") for summary in summaries])
    names = (
        *("Doubled share found", "Click rate up 40% found"),
        *("Association found by counts", "A false one by counts", "Found by embeddings", "A false one by embeddings"),
        *("The planted entity moved", "Entities that moved"),
        *("Seasonal share claimed without last year", "Claimed with last year"),
    )
    means = [*np.mean(found, axis=0), *np.mean(seasonal, axis=0)]
    print_table(("Measure", "Mean"), zip(names, map("{:.2f}".format, means), strict=True))


def benchmark_icews(data_directory: Path) -> None:
    """Rank all entities in both directions, with ties at their mean rank and the same day's other answers filtered."""
    events = pl.read_csv(data_directory / "icews14" / "events.csv.gz", try_parse_dates=True)
    date = pl.col("date").dt
    columns = (
        events.select("subject", "relation", "object", day=date.ordinal_day(), month=date.month() - 1).to_numpy().T
    )
    graph = TemporalGraph(*columns, int(columns[[0, 2]].max()) + 1, int(columns[1].max()) + 1)
    all_facts = graph.add_inverse_facts()

    def select_facts(selection: np.ndarray) -> TemporalGraph:
        return graph.select_facts(selection).add_inverse_facts()

    def rank_standard_split() -> dict[str, np.ndarray]:
        training_indices = np.random.default_rng(0).permutation((events["split"] == "train").arg_true())
        held_out, known = map(select_facts, np.split(training_indices, [RANKER_FACT_COUNT]))
        states = fit_embeddings(known, 12, seed=0)
        ranker = fit_link_ranker([(LinkFeaturizer(known, states), held_out)], seed=0)
        queries = select_facts((events["split"] == "test").to_numpy())
        return compute_filtered_ranks(
            LinkFeaturizer(select_facts(training_indices), states), ranker, queries, all_facts
        )

    def rank_december() -> dict[str, np.ndarray]:
        known, queries = select_facts(graph.periods < 11), select_facts(graph.periods == 11)
        states = fit_embeddings(known, 11, seed=0)
        ranker = fit_forecast_ranker(known, states, seed=0)
        return compute_filtered_ranks(LinkFeaturizer(known, states), ranker, queries, all_facts)

    rows = []
    for name, compute_ranks in (("Standard test", rank_standard_split), ("December", rank_december)):
        start_time = time.process_time()
        cells = [f"{np.mean(1 / ranks):.3f} ({np.mean(ranks <= 10):.3f})" for ranks in compute_ranks().values()]
        rows.append((name, *cells, f"{time.process_time() - start_time:.0f}"))
    print_table(("MRR (Hits@10)", "Counts", "Embeddings", "Ranker", "CPU seconds"), rows)


def benchmark_speed(data_directory: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        simulate_search_terms(query_count=4000, day_count=180).write_csv(path := Path(directory, "terms.csv"))
        print(
            f"{len(read_table(path).cells):,} rows of search terms:", run_command("trends", path, "--encoder", "none")
        )
    print("TikTok account:", run_command("trends", data_directory / "ad_panels" / "tiktok_daily.csv"))


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_appeals, benchmark_noise, benchmark_planted, benchmark_icews, benchmark_speed])
