"""The perturbation methods and the hierarchy models, under each of the papers' conditions.

A condition is a comma-separated list of changes to the default network, such as `vectors,wide,search`:

    default        no change
    vectors        pretrained word vectors
    wide           300-dimensional word vectors and 128 units in each direction
    search         the first seed selects epsilon on validation rows, and the other seeds reuse it
    reversed       the perturbation's sign is reversed, as in the released code
    rows=N         the first N shuffled training rows
    words=N        the first N words of each text (20newsgroups has 200 by default)
    dropout=P      the hierarchy models' maximum word dropout
    NAME=VALUE     any option of `fit`, such as word_skip=0 or epochs=4

Each run is appended to `--results`, so an interrupted grid resumes.
"""

import argparse
import json
import multiprocessing
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import polars as pl
import torch
from attention import format_mean_and_std, measure_attention
from common import print_table
from labels import LabeledDataset, load_dataset, predict_with_svm, shuffle_rows
from sklearn.metrics import accuracy_score, f1_score
from text_tasks import TextDataset

from adwhy.models.backend import load_backend
from adwhy.nn import hierarchical
from adwhy.stats.splits import build_grouped_folds
from adwhy.training.perturbation import PERTURBATION_METHODS

PERTURBATIONS = ("none", *PERTURBATION_METHODS)
HIERARCHIES = ("svm", "single", "simple", "stack", "stack-concat")
NEWSGROUP_CONDITIONS = (
    *("vectors", "vectors,word_skip=0", "vectors,wide,word_skip=0", "vectors,word_skip=0,dropout=0"),
    *("word_skip=0,dropout=0", "word_skip=0,dropout=0,rows=4000"),
    *("default", "vectors,wide", "vectors,words=100", "vectors,words=1000", "vectors,pooling=mean"),
)
STUDIES = {
    "sst2": (("vectors,wide,search", "vectors", "default", "wide", "vectors,wide", "vectors,search"), PERTURBATIONS),
    "20newsgroups": (NEWSGROUP_CONDITIONS, HIERARCHIES),
    "clinc150": (("vectors", "default", "word_skip=0,dropout=0"), HIERARCHIES),
    "massive_ja_en": (("default", "word_skip=0,dropout=0"), HIERARCHIES),
}
"""By data set, the conditions and the methods of the full grid."""
EPSILON_FACTORS = (1 / 3, 1, 3)
"""The candidates, as multiples of a method's default epsilon."""


class Configuration(NamedTuple):
    study: str
    condition: str
    method: str


@lru_cache(maxsize=1)
def load_splits(data_directory: Path, study: str, row_count: int | None, word_count: int) -> LabeledDataset:
    train, test = load_dataset(data_directory, study)
    if study == "20newsgroups":
        first_words = pl.col("text").str.extract_all(r"\w+").list.head(word_count).list.join(" ")
        train, test = train.with_columns(first_words), test.with_columns(first_words)
    return LabeledDataset(shuffle_rows(train)[:row_count], test)


def measure_labels(table: pl.DataFrame, predicted) -> dict[str, float]:
    expected = table["label"].to_list()
    return {"Accuracy": accuracy_score(expected, predicted), "Macro F1": f1_score(expected, predicted, average="macro")}


def generate_runs(configuration: Configuration, arguments: argparse.Namespace, finished_runs: dict[int, dict]):
    """Yield the seed and the metrics of each run that is not in `finished_runs`."""
    study, condition, method = configuration
    options = dict(change.partition("=")[::2] for change in condition.split(",") if change != "default")
    row_count, word_count = int(options.pop("rows", 0)) or None, int(options.pop("words", 200))
    train, test = splits = load_splits(arguments.data, study, row_count, word_count)
    if method == "svm":
        if not finished_runs:
            yield 0, measure_labels(test, predict_with_svm(splits).tolist())
        return
    if "vectors" in options:
        options["vectors"] = arguments.vectors
    if options.pop("wide", None) is not None:
        options |= {"embedding_size": 300, "hidden_size": 128}
    options |= {"perturb": method} if study == "sst2" else {"hierarchy": method, "pooling": "max"} | options
    factors = EPSILON_FACTORS if options.pop("search", None) is not None else (1,)
    factors = (-1,) if options.pop("reversed", None) is not None else factors
    epsilon = tuple(
        factor * PERTURBATION_METHODS[method].default_epsilon for factor in factors if method in PERTURBATION_METHODS
    )
    word_dropout = float(options.pop("dropout", hierarchical.MAX_WORD_DROPOUT))
    train = train.drop("parent") if method == "single" else train
    dataset = TextDataset(train, test, backend=load_backend(arguments.device))
    trainer = dataset.build_trainer(dataset.build_config(**options))
    for seed in range(arguments.seeds):
        if seed not in finished_runs:
            config = dataset.build_config(epsilon, **options, seed=seed)
            with patch.object(hierarchical, "MAX_WORD_DROPOUT", word_dropout):
                finished_runs[seed] = measure_training(dataset, replace(trainer, config=config))
            yield seed, finished_runs[seed]
        epsilon = (finished_runs[seed]["Epsilon"],) if epsilon else ()


def measure_training(dataset: TextDataset, trainer) -> dict[str, float]:
    """Train one network. Validation rows are the 20% of the training rows that stop it early."""
    creatives, progress_steps, start_time = dataset.creatives, [], time.process_time()
    ensemble = trainer.train_ensemble(creatives, np.arange(len(creatives)), 1, progress_steps.append)
    seconds, model = time.process_time() - start_time, dataset.build_model(ensemble, trainer.config)
    rng, outcome = np.random.default_rng(trainer.config.training.seed), model.get_outcome(None)
    validation_indices = build_grouped_folds(creatives.duplicate_group_ids, creatives.group_ids, 5, rng)[0].test_indices
    logits = outcome.compute_logits(ensemble.predict_outputs(trainer.encoded_rows, validation_indices).outputs["label"])
    metrics = measure_labels(dataset.test, dataset.predict_test_labels(model).cast(pl.String).to_list())
    metrics["Validation accuracy"] = np.mean(
        logits.argmax(axis=1) == outcome.encode_labels(creatives)[validation_indices]
    )
    if not trainer.config.architecture.hierarchy:
        metrics |= measure_attention(dataset, model)
    if ensemble.epsilon:
        metrics["Epsilon"] = ensemble.epsilon[0]
    # Each candidate epsilon reports progress after each epoch, and once more at its end.
    return metrics | {
        "Epochs": len(progress_steps) - max(1, len(trainer.config.training.epsilon)),
        "CPU seconds": seconds,
    }


def read_results(path: Path) -> dict[Configuration, dict[int, dict]]:
    results: dict[Configuration, dict[int, dict]] = {}
    for line in path.read_text().splitlines() if path.exists() else ():
        *configuration, seed, metrics = json.loads(line)
        results.setdefault(Configuration(*configuration), {})[seed] = metrics
    return results


def run_configuration(arguments: argparse.Namespace, configuration: Configuration) -> None:
    torch.set_num_threads(1)
    finished_runs = read_results(arguments.results).get(configuration, {})
    for seed, metrics in generate_runs(configuration, arguments, finished_runs):
        with arguments.results.open("a") as file:
            file.write(json.dumps([*configuration, seed, metrics]) + "\n")


def print_results(results: dict[Configuration, dict[int, dict]]) -> None:
    for study in dict.fromkeys(configuration.study for configuration in results):
        runs = {key: [*results[key].values()] for key in sorted(results) if key.study == study}
        names = dict.fromkeys(name for seed_metrics in runs.values() for name in seed_metrics[0])
        rows = (
            [condition, method, len(seed_metrics)]
            + [format_mean_and_std([run[name] for run in seed_metrics if name in run]) for name in names]
            for (_, condition, method), seed_metrics in runs.items()
        )
        print_table((study, "Method", "Seeds", *names), rows)


def run_grid() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"any of: {', '.join(STUDIES)} (default: all)")
    parser.add_argument("--conditions", nargs="+", help="default: the study's full list")
    parser.add_argument("--methods", nargs="+", help="default: the study's full list")
    parser.add_argument("--seeds", type=int, default=3, help="the number of seeds; 0 only prints the results")
    parser.add_argument("--vectors", default="minishlab/potion-base-8M", help="a word2vec file, or a model")
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda", "mps"))
    parser.add_argument("--jobs", type=int, default=1, help="the number of configurations to run at once")
    parser.add_argument("--data", type=Path, default=Path("data"), help="the directory of public data sets")
    parser.add_argument("--results", type=Path, default=Path("attention_grid.jsonl"))
    arguments = parser.parse_args()
    configurations = [
        Configuration(study, *combination)
        for study in (arguments.studies or STUDIES if arguments.seeds else ())
        for combination in product(arguments.conditions or STUDIES[study][0], arguments.methods or STUDIES[study][1])
    ]
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as executor:
        futures = [executor.submit(run_configuration, arguments, configuration) for configuration in configurations]
        for configuration, future in zip(configurations, futures, strict=True):
            if error := future.exception():  # One failure must not discard the rest of the grid.
                print(configuration, *traceback.format_exception(error), flush=True)
    print_results(read_results(arguments.results))


if __name__ == "__main__":
    run_grid()
