"""Ranking real ad texts: accuracy, time and memory, against off-the-shelf baselines."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, run_command, run_parts, time_call
from scipy import sparse
from scipy.special import logit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.pipeline import make_pipeline, make_union

import adwhy
from adwhy.core.model_config import DEFAULT_BACKBONE, ENGLISH_BACKBONE
from adwhy.stats.arrays import factorize_values
from adwhy.stats.families import BinomialFamily, Observations
from adwhy.stats.ranking import estimate_pair_accuracy, estimate_top_pick_lift

COMPARED_BACKBONES = (
    DEFAULT_BACKBONE,
    "answerdotai/ModernBERT-base",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "FacebookAI/roberta-base",
    "sentence-transformers/all-mpnet-base-v2",
    ENGLISH_BACKBONE,
)
_COMPARISON_ROW_COUNT = 3000
UPWORTHY_ROLES = ("--text", "headline", "--within", "test")


@dataclass
class UpworthyDataset:
    directory: Path

    def __post_init__(self) -> None:
        self.train, self.test = (pl.read_csv(self.directory / name) for name in ("train.csv", "test.csv"))
        self.log_odds = logit((self.train["clicks"] + 0.5) / (self.train["impressions"] + 1)).to_numpy()

    def center_within_tests(self, values):
        """Subtract the mean of each row's test from targets, or from dense or sparse features."""
        test_ids = factorize_values(self.train["test"].to_numpy())
        membership = sparse.csr_array((np.ones(len(test_ids)), (np.arange(len(test_ids)), test_ids)))
        return values - membership @ ((membership / membership.sum(axis=0)).T @ values)

    def evaluate_scores(self, scores: np.ndarray) -> tuple[float, float]:
        """Return the pair accuracy and top-pick lift of `scores` on the test rows."""
        clicks, impressions = self.test.select("clicks", "impressions").cast(float).to_numpy().T
        observed = Observations(BinomialFamily(), clicks, impressions, factorize_values(self.test["test"].to_numpy()))
        return estimate_pair_accuracy(observed, scores).value, estimate_top_pick_lift(observed, scores).value

    def measure_adwhy(self, name: str, *options: object, has_pairs: bool = False) -> tuple:
        """Fit with the cache in `ADWHY_CACHE`. The time includes encoding only if that cache lacks the texts."""
        paths = [self.directory / "train.csv", *[self.directory / "pairs.csv.gz"] * has_pairs]
        with tempfile.TemporaryDirectory() as temporary_directory:
            model_directory = Path(temporary_directory, "model")
            usage = run_command("fit", *paths, *UPWORTHY_ROLES, "--out", model_directory, *options)
            return name, *self.evaluate_model(model_directory), usage.seconds, f"{usage.gigabytes:.1f} GB"

    def evaluate_model(self, model: Path | str) -> tuple[float, float]:
        return self.evaluate_scores(adwhy.load(model).predict(self.test.select("headline"))["score"].to_numpy())

    def measure_baseline(self, name: str, fit: Callable[[list[str]], Callable[[list[str]], np.ndarray]]) -> tuple:
        predict, seconds = time_call(fit, self.train["headline"].to_list())
        return name, *self.evaluate_scores(predict(self.test["headline"].to_list())), seconds, ""


def _print_results(rows: Iterator[tuple]) -> None:
    cells = (
        (name, f"{pair_accuracy:.1%}", f"{lift:.1%}", f"{seconds:.0f} s", peak_memory)
        for name, pair_accuracy, lift, seconds, peak_memory in rows
    )
    print_table(("Model", "Pairs", "Lift", "Fit", "Peak memory"), cells)


def _build_tf_idf():
    return make_union(
        TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True),
    )


def benchmark_upworthy(data_directory: Path) -> None:
    dataset = UpworthyDataset(data_directory / "upworthy")
    _print_results(
        dataset.measure_adwhy(
            f"`--quality {quality}`{', with pairs' * has_pairs}", "--quality", quality, has_pairs=has_pairs
        )
        for quality in ("best", "balanced", "fast")
        for has_pairs in (False, True)
    )
    print("\n`pretrained`: pairs {:.1%}, lift {:.1%}".format(*dataset.evaluate_model("pretrained")))


def benchmark_peers(data_directory: Path) -> None:
    from lightgbm import LGBMRegressor
    from sentence_transformers import SentenceTransformer

    dataset = UpworthyDataset(data_directory / "upworthy")
    target = dataset.center_within_tests(dataset.log_odds)

    def fit_embedding_ridge(texts):
        encoder = SentenceTransformer(DEFAULT_BACKBONE)
        ridge = RidgeCV(np.geomspace(1, 1e4, 9)).fit(dataset.center_within_tests(encoder.encode(texts)), target)
        return lambda texts: ridge.predict(encoder.encode(texts))

    def fit_tf_idf_ridge(texts):
        vectorizer = _build_tf_idf()
        ridge = Ridge(10).fit(dataset.center_within_tests(sparse.csr_array(vectorizer.fit_transform(texts))), target)
        return lambda texts: ridge.predict(vectorizer.transform(texts))

    def fit_lightgbm(texts):
        return make_pipeline(TfidfVectorizer(min_df=2), LGBMRegressor(verbose=-1)).fit(texts, target).predict

    def generate_rows():
        yield dataset.measure_baseline("Ridge on sentence-transformers vectors", fit_embedding_ridge)
        yield dataset.measure_baseline("Ridge on word and character TF-IDF", fit_tf_idf_ridge)
        yield dataset.measure_baseline("LightGBM on TF-IDF", fit_lightgbm)

    _print_results(generate_rows())


def benchmark_backbones(data_directory: Path) -> None:
    """Compare backbones by their backtest on the earliest training rows, so that no test row is read."""
    headlines = pl.read_csv(data_directory / "upworthy" / "train.csv").head(_COMPARISON_ROW_COUNT)

    def generate_rows():
        for name in COMPARED_BACKBONES:
            metrics = adwhy.fit(headlines, text="headline", within="test", encoder=name).backtest.metrics
            yield name, f"{metrics['pair_accuracy'].value:.1%}", f"{metrics['lift'].value:.1%}"

    print_table(("Backbone", "Pairs", "Lift"), generate_rows())


def benchmark_japanese(data_directory: Path) -> None:
    train, test = (pl.read_csv(data_directory / "adparaphrase" / name) for name in ("train.csv.gz", "test.csv.gz"))

    def format_accuracy(scores):
        differences = (
            test.with_columns(score=pl.Series(scores)).group_by("pair").agg(pl.col("votes", "score").diff().last())
        )
        clear_pairs = differences.filter(pl.col("votes").abs() >= 3)
        return (
            f"{(0.5 + 0.5 * (clear_pairs['votes'] * clear_pairs['score']).sign()).mean():.1%} of {len(clear_pairs):,}"
        )

    def predict_with_pairwise_ridge():
        vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), min_df=2, sublinear_tf=True)
        features, vote_shares = vectorizer.fit_transform(train["text"]), (train["votes"] / train["shown"]).to_numpy()
        ridge = Ridge(3, fit_intercept=False).fit(features[::2] - features[1::2], vote_shares[::2] - vote_shares[1::2])
        return ridge.predict(vectorizer.transform(test["text"]))

    model = adwhy.fit(train, text="text", within="pair", impressions="shown", clicks="votes")
    print_table(
        ("Model", "Pairs"),
        [
            ("adwhy", format_accuracy(model.predict(test)["score"])),
            ("Ridge on character TF-IDF differences", format_accuracy(predict_with_pairwise_ridge())),
            ("The longer text", format_accuracy(test["text"].str.len_chars().cast(float))),
        ],
    )


def benchmark_fields_alone(data_directory: Path) -> None:
    roles = {"field": ["age", "gender", "interest"], "within": "xyz_campaign_id", "conversions": "Total_Conversion"}
    backtest = adwhy.fit(data_directory / "facebook_conversions" / "all.csv", **roles).backtest
    print_table(
        ("Outcome", "Beats the baseline", "Pairs"),
        (
            (
                name,
                evaluation.beats_baseline,
                "{0.value:.1%} ({0.low:.1%} to {0.high:.1%})".format(evaluation.metrics["pair_accuracy"]),
            )
            for name, evaluation in backtest.outcomes.items()
        ),
    )


if __name__ == "__main__":
    run_parts(
        __doc__, [benchmark_upworthy, benchmark_peers, benchmark_backbones, benchmark_japanese, benchmark_fields_alone]
    )
