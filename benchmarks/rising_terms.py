"""Measure how often `trends` finds a planted rising term and ranks its planted cause first.

`train` writes the ranker's weights. It uses headlines before 2014; `planted` uses later ones, and other seeds.
"""

import json
from collections.abc import Iterator
from datetime import date, timedelta
from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, run_parts

from adwhy.readers.reader import read_table
from adwhy.simulate.search_terms import PRODUCTS, simulate_search_terms
from adwhy.stats.listwise_ranker import fit_listwise_ranker
from adwhy.tasks.base import TaskContext
from adwhy.tasks.trends.config import TrendsConfig
from adwhy.tasks.trends.observations import build_observations
from adwhy.tasks.trends.rising.analysis import explain_rising_terms
from adwhy.tasks.trends.rising.context import CANDIDATE_COUNT, FEATURE_NAMES, Candidates, describe_candidates
from adwhy.tasks.trends.rising.corpus import Corpus, build_corpus
from adwhy.tasks.trends.rising.detection import find_rising_terms
from adwhy.tasks.trends.rising.terms import extract_terms

TRAINING_DAYS, TEST_DAYS = (date(2013, 8, 1), date(2013, 12, 31)), (date(2014, 4, 23), date(2015, 2, 28))
"""The range of the last day. No test case has a headline from before 2014."""
Case = tuple[pl.DataFrame, str, str]
"""A table, its planted rising term and the cause."""


def iterate_headline_cases(data_directory: Path, days: tuple[date, date], seeds: range) -> Iterator[Case]:
    """Plant a story in 16 weeks of real headlines, one for each test. The planted words are real words of theirs.

    15 to 40 headlines of the last four weeks gain the rising term, and 30% to 100% of those the cause. There are two
    decoys: a companion that 60% to 90% of the term's headlines have at all times, and an unrelated term that rises to
    20% to 50% of all recent headlines.
    """
    arms = pl.read_csv(data_directory / "upworthy" / "arms.csv.gz", try_parse_dates=True)
    tests = arms.unique("test", keep="first", maintain_order=True).select("date", "headline")
    for seed in seeds:
        generator = np.random.default_rng(seed)
        last_day = days[0] + timedelta(int(generator.integers((days[1] - days[0]).days)))
        rows = tests.filter(pl.col("date").is_between(last_day - timedelta(111), last_day))
        is_recent = (rows["date"] > rows["date"].max() - timedelta(28)).to_numpy()
        terms = extract_terms(rows["headline"])
        counts = terms.group_by("term").len().filter(pl.col("len").is_between(4, 40), ~pl.col("term").str.contains(" "))
        term, cause, companion, unrelated = generator.choice(counts["term"].sort(), 4, replace=False).tolist()
        is_story = np.zeros(len(rows), np.bool_)
        is_story[generator.permutation(np.flatnonzero(is_recent))[: generator.integers(15, 41)]] = True
        has_term = is_story | np.isin(np.arange(len(rows)), terms.filter(term=term)["text_index"])
        additions = {
            term: is_story,
            cause: is_story & (generator.random(len(rows)) < generator.uniform(0.3, 1)),
            companion: has_term & (generator.random(len(rows)) < generator.uniform(0.6, 0.9)),
            unrelated: is_recent & (generator.random(len(rows)) < generator.uniform(0.2, 0.5)),
        }
        words = [pl.when(pl.Series(mask)).then(pl.lit(word)) for word, mask in additions.items()]
        yield rows.with_columns(pl.concat_str("headline", *words, separator=", ", ignore_nulls=True)), term, cause


def iterate_search_cases(seeds: range) -> Iterator[Case]:
    for seed in seeds:
        term = PRODUCTS[seed % len(PRODUCTS)]
        yield simulate_search_terms(seed, day_count=56, query_count=200, rising_term=term), term, "heatwave"


def describe_case(frame: pl.DataFrame, term: str, cause: str) -> tuple[Corpus, int, Candidates, np.ndarray] | None:
    """Return the corpus, the term's index, its candidates, and which of them is the cause."""
    observations = build_observations(TaskContext(read_table(frame)), TrendsConfig())
    corpus = build_corpus(observations, observations.texts)
    if (term_index := corpus.terms.index_of(term)) is None:
        return None
    candidates = describe_candidates(corpus, term_index)
    return corpus, term_index, candidates, (corpus.terms[candidates.term_indices] == cause).to_numpy()


def benchmark_train(data_directory: Path) -> None:
    cases = [
        *iterate_headline_cases(data_directory, TRAINING_DAYS, range(1000, 1300)),
        *iterate_search_cases(range(1000, 1060)),
    ]
    features = np.zeros((len(cases), CANDIDATE_COUNT, len(FEATURE_NAMES)), np.float32)
    relevances, is_candidate = np.zeros(features.shape[:2]), np.zeros(features.shape[:2], np.bool_)
    for index, (*_, candidates, is_cause) in enumerate(filter(None, (describe_case(*case) for case in cases))):
        cells = index, slice(len(is_cause))
        features[cells], relevances[cells], is_candidate[cells] = candidates.features, is_cause, True
    ranker = fit_listwise_ranker(features, relevances, is_candidate, hidden_size=0, epoch_count=200, seed=0)
    weights = (round(float(weight), 3) for weight in ranker.linear_weights / ranker.feature_scales)
    text = json.dumps(dict(zip(FEATURE_NAMES, weights, strict=True)), indent=2)
    Path(str(files("adwhy.tasks.trends.rising") / "ranker_weights.json")).write_text(text + "\n")
    print(text)


def score_case(case: Case) -> list[bool]:
    """A term that became part of a phrase fails every column."""
    if (description := describe_case(*case)) is None:
        return [False] * 5
    corpus, term_index, candidates, is_cause = description
    scores = [candidates.shares, candidates.saliences, *map(candidates.compute_scores, ("pagerank", "ranker"))]
    return [term_index in find_rising_terms(corpus)[0], *(is_cause[values.argmax()] for values in scores)]


def benchmark_planted(data_directory: Path) -> None:
    case_sets = {
        "Upworthy, 300 cases": iterate_headline_cases(data_directory, TEST_DAYS, range(300)),
        "Simulated search terms, 100 cases": iterate_search_cases(range(100)),
    }
    print_table(
        ("Texts", "Rise found", "Co-occurrence", "Salience alone", "PageRank", "Learned ranker"),
        (
            (name, *map("{:.0%}".format, np.mean(list(map(score_case, cases)), axis=0)))
            for name, cases in case_sets.items()
        ),
    )


def benchmark_upworthy(data_directory: Path) -> None:
    """Run on the real headlines every two weeks, and on the same headlines with the tests' dates shuffled."""
    arms = pl.read_csv(data_directory / "upworthy" / "arms.csv.gz", try_parse_dates=True)
    tests = arms.select("test", "date").unique("test", maintain_order=True)
    shuffled = arms.drop("date").join(tests.with_columns(pl.col("date").shuffle(0)), on="test", maintain_order="left")
    last_days = pl.date_range(date(2013, 6, 1), date(2015, 2, 28), "14d", eager=True)
    contexts, rows, claim_count = [TaskContext(read_table(frame)) for frame in (arms, shuffled)], [], 0
    for last_day in last_days:
        observations = (build_observations(context, TrendsConfig(until=last_day)) for context in contexts)
        real, control = (explain_rising_terms(build_corpus(item, item.texts), "ranker") for item in observations)
        claim_count += bool(control)
        rows += [(last_day, term.term, ", ".join(item.term for item in term.context), term.example) for term in real]
    print_table(("Four weeks to", "Rising term", "Explained by", "Example"), rows)
    print(f"With shuffled dates, {claim_count} of {len(last_days)} runs name a rising term.")


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_train, benchmark_planted, benchmark_upworthy])
