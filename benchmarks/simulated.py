"""Simulated accounts with known effects: recovery of the effects, the published comparison, and false positives."""

import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
import torch
from common import print_table, run_parts
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR

import adwhy
from adwhy.preprocessing.tokenization import split_words
from adwhy.simulate import TrueEffect
from adwhy.stats.ranking import compute_ndcg, select_ndcg_subsets

INPUT_COLUMNS = ["Headline", "Description", "Audience", "Genre"]
GROUP_COLUMNS = ["Campaign name", "Ad set name"]
PAPER_OPTIONS = {"encoder": "gru", "terms": False}
VARIANTS = {
    "GRU, no attention": PAPER_OPTIONS | {"pooling": "mean"},
    "GRU, plain attention": PAPER_OPTIONS | {"pooling": "plain"},
    "GRU, conditional attention": PAPER_OPTIONS,
    "The same, conversions alone": PAPER_OPTIONS | {"outcome": "cvr"},
    "The same, loss on log counts": PAPER_OPTIONS | {"loss": "log-counts"},
    "The same, log counts, conversions alone": PAPER_OPTIONS | {"loss": "log-counts", "outcome": "cvr"},
    "adwhy's defaults": {},
}


def _map_in_parallel(function, cases):
    with ProcessPoolExecutor(os.cpu_count(), get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        return list(pool.map(function, cases))


def benchmark_planted_words(_: Path) -> None:
    def generate_rows():
        for language in ("en", "ja"):
            account = adwhy.simulate_account(language=language, seed=100)
            term_effects = adwhy.fit(account.daily).explain(account.daily).advice
            for planted in (effect for effect in account.true_effects if effect.ctr):
                matches = [
                    effect
                    for effect in term_effects
                    if planted.word in effect.term and effect.audience == planted.audience
                ]
                summary = f"{matches[0].effect:+.2f} as “{matches[0].term}”" if matches else "missed"
                yield planted.word, planted.audience or "everyone", f"{planted.ctr:+.2f}", summary
            other_terms = [
                effect.term
                for effect in term_effects
                if not any(planted.word in effect.term for planted in account.true_effects)
            ]
            yield f"Other advice ({language})", "", "", ", ".join(other_terms) or "none"

    print_table(("Word", "Audience", "Planted", "Estimated"), generate_rows())


def _aggregate_by_ad(daily):
    return daily.group_by("Ad ID", *GROUP_COLUMNS, *INPUT_COLUMNS, maintain_order=True).agg(pl.col("Purchases").sum())


def _predict_with_baseline(name, train_ads, test_ads):
    vectorizer_options = {"analyzer": lambda text: [word.text.lower() for word in split_words(text)]}
    features = make_column_transformer(
        (TfidfVectorizer(**vectorizer_options), "Headline"),
        (TfidfVectorizer(**vectorizer_options), "Description"),
        (OneHotEncoder(), INPUT_COLUMNS[2:]),
    )
    regressor = SVR() if name == "SVR" else MLPRegressor(early_stopping=True, random_state=0)
    pipeline = make_pipeline(features, regressor).fit(train_ads.to_pandas(), np.log1p(train_ads["Purchases"]))
    return pipeline.predict(test_ads.to_pandas())


def _evaluate_model(case):
    """Fit on one account and rank the ads of another, so that no campaign is in both sets."""
    name, seed = case
    train_account, test_account = (
        adwhy.simulate_account(ads=ad_count, seed=account_seed)
        for ad_count, account_seed in ((600, 200 + seed), (2400, 300 + seed))
    )
    test_ads = _aggregate_by_ad(test_account.daily).join(
        test_account.ad_truth, left_on="Ad ID", right_on="ad", maintain_order="left"
    )
    if name in VARIANTS:
        predicted = adwhy.fit(train_account.daily, seed=seed, **VARIANTS[name]).predict(test_ads.select(INPUT_COLUMNS))
        scores = np.log(predicted["cvr"].to_numpy())
        if "ctr" in predicted and "loss" not in VARIANTS[name]:  # Log counts already predict conversions, not a rate.
            scores = scores + np.log(predicted["ctr"].to_numpy())
    else:
        scores = _predict_with_baseline(name, _aggregate_by_ad(train_account.daily), test_ads)
    conversions = test_ads["Purchases"].cast(float).to_numpy()
    table = test_ads.select("Ad set name", score=pl.Series(scores), truth=(pl.col("ctr") * pl.col("cvr")).log())
    centered = table.select(pl.col("score", "truth") - pl.col("score", "truth").mean().over("Ad set name")).to_numpy()
    return [compute_ndcg(conversions[rows], scores[rows]) for rows in select_ndcg_subsets(conversions).values()] + [
        np.corrcoef(centered.T)[0, 1]
    ]


def benchmark_paper(_: Path) -> None:
    names, seeds = ["SVR", "MLP", *VARIANTS], range(3)
    metrics = np.reshape(
        _map_in_parallel(_evaluate_model, [(name, seed) for name in names for seed in seeds]), (len(names), 3, -1)
    )
    print_table(
        ("Model", "NDCG, all", "With a conversion", "Top 1%", "Correlation with the truth"),
        (
            (
                name,
                *(
                    f"{mean:.3f} ± {std:.3f}"
                    for mean, std in zip(model_metrics.mean(0), model_metrics.std(0, ddof=1), strict=True)
                ),
            )
            for name, model_metrics in zip(names, metrics, strict=True)
        ),
    )


def _evaluate_small_account(case):
    ad_count, planted, seed = case
    account = adwhy.simulate_account(ads=ad_count, drafts=20, planted=planted, seed=seed)
    model = adwhy.fit(account.daily, seed=seed)
    beats_baseline = [evaluation.beats_baseline for evaluation in model.backtest.outcomes.values()]
    term_effects = (
        model.explain(account.daily.unique("Ad ID", maintain_order=True)[:100]).advice if beats_baseline[0] else ()
    )
    other_account = adwhy.simulate_account(ads=600, days=1, drafts=20, planted=planted, seed=seed + 10_000)
    coverages = []
    for drafts, truths in (
        (account.drafts, account.draft_truth),
        (other_account.drafts.drop(GROUP_COLUMNS), other_account.draft_truth),
    ):
        predicted = model.predict(drafts)
        coverages += [
            ((predicted[f"{name}_low"] <= truth) & (truth <= predicted[f"{name}_high"])).mean()
            for name, truth in truths.to_dict().items()
        ]
    return (
        beats_baseline[0],
        beats_baseline[1],
        bool(term_effects),
        any("sale" in effect.term for effect in term_effects),
        *coverages,
    )


def _print_small_account_results(name, cases):
    headings = (
        "Skill on clicks",
        "On conversions",
        "Advice",
        "On “sale”",
        "CTR covered",
        "CVR covered",
        "CTR, new ad set",
        "CVR, new ad set",
    )
    print_table(
        ("Accounts", *headings),
        [(name, *(f"{share:.1%}" for share in np.mean(_map_in_parallel(_evaluate_small_account, cases), axis=0)))],
    )


def benchmark_nothing_planted(_: Path) -> None:
    _print_small_account_results(
        "200 of 40 to 150 ads", [((40, 60, 90, 150)[seed % 4], [], 1000 + seed) for seed in range(200)]
    )


def benchmark_one_word_planted(_: Path) -> None:
    _print_small_account_results("30 of 150 ads", [(150, [TrueEffect("sale", 0.5)], 2000 + seed) for seed in range(30)])


def benchmark_usual_words_planted(_: Path) -> None:
    _print_small_account_results(
        "18 of 60 to 600 ads", [((60, 150, 600)[seed % 3], None, 3000 + seed) for seed in range(18)]
    )


if __name__ == "__main__":
    run_parts(
        __doc__,
        [
            benchmark_planted_words,
            benchmark_paper,
            benchmark_nothing_planted,
            benchmark_one_word_planted,
            benchmark_usual_words_planted,
        ],
    )
