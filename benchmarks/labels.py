"""Labels: the default model, the best quality, ordered levels, and rationales."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from common import print_table, run_command, run_parts, time_call
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score, log_loss
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import adwhy
from adwhy.core.results import EvaluationMetric


class LabeledDataset(NamedTuple):
    """Splits with the columns `text` and `label`, and optionally `parent` or `rationale`."""

    train: pl.DataFrame
    test: pl.DataFrame


SHORT_TEXT_DATASETS = ("sst2", "clinc150", "massive_ja_en")
TWEET_TRAIN_COUNT, MOVIE_TRAIN_COUNT = 6500, 150
COLUMN_RENAMES = {
    "clinc150": {"intent": "label", "domain": "parent"},
    "massive_ja_en": {"text_ja": "text", "intent": "label", "scenario": "parent"},
    "20newsgroups": {"top": "parent"},
    "movie_rationales": {"eraser_spans": "rationale"},
}


def load_dataset(data_directory: Path, name: str) -> LabeledDataset:
    def read_split(split: str) -> pl.DataFrame:
        (path,) = (data_directory / name).glob(f"{split}.*")
        table = pl.read_csv(path, infer_schema=False) if ".csv" in path.name else pl.read_ndjson(path)
        return table.rename(COLUMN_RENAMES.get(name, {})).select("^(text|label|parent|rationale)$")

    return LabeledDataset(read_split("train"), read_split("test"))


def shuffle_rows(table: pl.DataFrame) -> pl.DataFrame:
    return table.sample(fraction=1, shuffle=True, seed=0)


def format_metrics(dataset: LabeledDataset, predicted: pl.Series | np.ndarray) -> tuple[str, str]:
    """Format the accuracy and macro F1 on the test rows."""
    expected, actual = (pl.Series(labels).cast(pl.String).to_list() for labels in (dataset.test["label"], predicted))
    return f"{accuracy_score(expected, actual):.1%}", f"{f1_score(expected, actual, average='macro'):.3f}"


def predict_with_svm(dataset: LabeledDataset) -> np.ndarray:
    """Fit a linear SVM on TF-IDF of word unigrams and bigrams, plus character n-grams for short texts."""
    vectorizers = [TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)]
    if dataset.train["text"].str.len_chars().mean() < 300:
        vectorizers.append(TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4), min_df=2, sublinear_tf=True))
    model = make_pipeline(make_union(*vectorizers), LinearSVC(C=0.5, random_state=0))
    return model.fit(dataset.train["text"].to_list(), dataset.train["label"].to_list()).predict(
        dataset.test["text"].to_list()
    )


def benchmark_defaults(data_directory: Path) -> None:
    """Measure the whole `fit` command, with an empty cache."""

    def build_row(name: str) -> tuple[object, ...]:
        dataset = load_dataset(data_directory, name)
        with tempfile.TemporaryDirectory() as directory:
            dataset.train.write_csv(train_path := Path(directory, "train.csv"))
            options = ("--text", "text", "--label", "label", "--out", model_directory := Path(directory, "model"))
            usage = run_command("fit", train_path, *options, ADWHY_CACHE=directory)
            accuracy = adwhy.load(model_directory).evaluate(dataset.test).metrics["accuracy"]
        predicted, seconds = time_call(predict_with_svm, dataset)
        accuracy_cell = f"{accuracy.value:.1%} ({accuracy.low:.1%} to {accuracy.high:.1%})"
        return (
            name,
            accuracy_cell,
            f"{usage.seconds:.0f}",
            f"{usage.gigabytes:.1f}",
            format_metrics(dataset, predicted)[0],
            f"{seconds:.0f}",
        )

    headings = ("Data", "Accuracy", "Seconds", "GB", "SVM", "SVM's seconds")
    print_table(headings, map(build_row, SHORT_TEXT_DATASETS))


def build_best_quality_row(data_directory: Path, name: str) -> tuple[str, ...]:
    """The CPU seconds omit whatever the cache holds, so set `ADWHY_CACHE` to an empty directory."""
    dataset, start_time = load_dataset(data_directory, name), time.process_time()
    model = adwhy.fit(dataset.train, text="text", label="label", quality="best")
    seconds = time.process_time() - start_time
    accuracy = model.evaluate(dataset.test).metrics["accuracy"]
    accuracy_cell = f"{accuracy.value:.2%} ({accuracy.low:.1%} to {accuracy.high:.1%})"
    return name, model.fitted_model.metadata.preprocessor.backbone.name, accuracy_cell, f"{seconds:.0f}"


def benchmark_best(data_directory: Path) -> None:
    rows = (build_best_quality_row(data_directory, name) for name in SHORT_TEXT_DATASETS)
    print_table(("Data", "Backbone", "Accuracy", "CPU seconds"), rows)


def benchmark_documents(data_directory: Path) -> None:
    def build_row(name: str) -> tuple[str, ...]:
        dataset = load_dataset(data_directory, name)
        start_time = time.process_time()
        model = adwhy.fit(dataset.train, text="text", label="label")
        seconds = f"{time.process_time() - start_time:.0f}"
        return (
            name,
            format_metrics(dataset, model.predict(dataset.test)["predicted"])[0],
            seconds,
            format_metrics(dataset, predict_with_svm(dataset))[0],
        )

    print_table(("Data", "Accuracy", "CPU seconds", "SVM"), map(build_row, ("20newsgroups",)))


def benchmark_fields(data_directory: Path) -> None:
    letters = pl.read_csv(data_directory / "letter" / "all.csv.gz").rename({"letter": "label"})
    clicks = (
        pl.read_csv(data_directory / "criteo" / f"{split_name}.csv.gz", infer_schema_length=None)
        for split_name in ("train", "test")
    )
    datasets = {
        "letter": LabeledDataset(letters[:16_000], letters[16_000:]),
        "criteo": LabeledDataset(*(split.rename({"click": "label"}) for split in clicks)),
    }

    def build_row(name: str, dataset: LabeledDataset) -> tuple[str, ...]:
        metrics = adwhy.fit(dataset.train, label="label").evaluate(dataset.test).metrics
        train, test = (split.drop("label").cast({pl.String: pl.Categorical}) for split in dataset)
        trees = HistGradientBoostingClassifier(max_iter=500, early_stopping=True, random_state=0)
        trees.fit(train.select(pl.all().to_physical()).to_numpy(), dataset.train["label"])
        probabilities = trees.predict_proba(test.select(pl.all().to_physical()).to_numpy())
        baseline_cells = (
            format_metrics(dataset, trees.classes_[probabilities.argmax(axis=1)])[0],
            f"{log_loss(dataset.test['label'], probabilities):.3f}",
        )
        return name, f"{metrics['accuracy'].value:.1%}", f"{metrics['log_loss'].value:.3f}", *baseline_cells

    print_table(
        ("Data", "Accuracy", "Log loss", "Trees' accuracy", "Trees' log loss"),
        map(build_row, datasets, datasets.values()),
    )


def benchmark_levels(data_directory: Path) -> None:
    dataset = load_dataset(data_directory, "sst5")

    def build_row(name: str, predicted: pl.Series | np.ndarray) -> tuple[str, ...]:
        absolute_errors = (pl.Series(predicted).cast(int) - dataset.test["label"].cast(int)).abs()
        error = f"{absolute_errors.mean():.3f} ± {absolute_errors.std() / len(absolute_errors) ** 0.5:.3f}"
        return name, error, f"{(absolute_errors > 1).mean():.1%}", format_metrics(dataset, predicted)[0]

    def generate_rows() -> Iterator[tuple[str, ...]]:
        yield build_row("SVM", predict_with_svm(dataset))
        for name, ordinal in (("Plain classifier", False), ("Ordinal", True)):
            yield build_row(
                name, adwhy.fit(dataset.train, label="label", ordinal=ordinal).predict(dataset.test)["predicted"]
            )

    print_table(("sst5", "Mean absolute error", "Errors of two levels or more", "Accuracy"), generate_rows())


def _compare_rationales(name: str, dataset: LabeledDataset) -> None:
    """The backtest is on training rows, whose annotations may be sparser than the test rows'."""

    def format_interval(metric: EvaluationMetric) -> str:
        return f"{metric.value:.3f} ({metric.low:.3f} to {metric.high:.3f})"

    def generate_rows() -> Iterator[tuple[str, ...]]:
        model = adwhy.fit(dataset.train, text="text", label="label", rationale="rationale")
        for split_name, metrics in (
            ("test", model.evaluate(dataset.test).metrics),
            ("backtest", model.backtest.metrics),
        ):
            span_metrics = (metrics["span_f1"], metrics["span_auprc"])
            yield f"--rationale, {split_name}", *map(format_interval, (metrics["accuracy"], *span_metrics))
            yield f"Every word, {split_name}", "", *(f"{metric.baseline:.3f}" for metric in span_metrics)
        reason_lengths = model.predict(dataset.test)["reason"].str.replace_all(" … ", " ").str.len_chars()
        print(f"Marked characters: {reason_lengths.sum() / dataset.test['text'].str.len_chars().sum():.0%}")
        plain_model = adwhy.fit(dataset.train, text="text", label="label")
        yield "Plain model, test", format_interval(plain_model.evaluate(dataset.test).metrics["accuracy"]), "", ""

    print_table((name, "Accuracy", "Span F1", "AUPRC"), generate_rows())


def benchmark_tweets(data_directory: Path) -> None:
    """Use positive and negative tweets. Neutral ones are excluded because their rationale is the whole text."""
    table = pl.read_csv(data_directory / "tweet_rationales" / "all.csv.gz").filter(pl.col("sentiment") != "neutral")
    table = shuffle_rows(table.select("text", label="sentiment", rationale="selected_text"))
    _compare_rationales("tweet_rationales", LabeledDataset(table[:TWEET_TRAIN_COUNT], table[-1500:]))


def benchmark_movies(data_directory: Path) -> None:
    train, test = map(shuffle_rows, load_dataset(data_directory, "movie_rationales"))
    _compare_rationales("movie_rationales", LabeledDataset(train[:MOVIE_TRAIN_COUNT], test))


if __name__ == "__main__":
    run_parts(
        __doc__,
        [
            benchmark_defaults,
            benchmark_best,
            benchmark_documents,
            benchmark_fields,
            benchmark_levels,
            benchmark_tweets,
            benchmark_movies,
        ],
    )
