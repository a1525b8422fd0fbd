"""Perturbation training and attribution on public text: accuracy, agreement with gradients and rationales, cost."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from common import print_table, run_parts
from scipy.special import comb
from text_tasks import DATASET_LOADERS, TextDataset

import adwhy
from adwhy.backends.torch.networks import get_torch_networks
from adwhy.core.model_config import DEFAULT_BACKBONE
from adwhy.explain.attribution import ATTRIBUTION_METHODS, AttributionProblem
from adwhy.explain.config import AttributionConfig
from adwhy.explain.lime import score_masks
from adwhy.models.fitted_model import FittedModel
from adwhy.nn.creative import build_network
from adwhy.nn.replay import ForwardReplay
from adwhy.preprocessing.tokenization import split_words
from adwhy.readers.reader import read_table
from adwhy.tasks.audit.attention import audit_attention
from adwhy.tasks.audit.audit import run_audit
from adwhy.tasks.audit.config import AuditConfig
from adwhy.training.loop import TrainingLoopConfig, train_network
from adwhy.training.perturbation import PERTURBATION_METHODS, Perturbation

SEEDS = (0, 1, 2)
OTHER_DATASETS = ("imdb", "ag_news", "20newsgroups", "sick", "jsick", "babi")
VIRTUAL_METHODS = [name for name, method in PERTURBATION_METHODS.items() if method.direction == "virtual"]
ATTENTION_HEADINGS = ("Pearson", "Pearson, untrained", "Rank", "Rank, untrained", "Flipped by the attack")


def measure_attention(dataset: TextDataset, model: FittedModel) -> dict[str, float]:
    """Audit the attention on 400 test rows."""
    rows = model.extract_rows(read_table(dataset.test.sample(400, seed=0), dataset.roles, keep_all_rows=True))
    audit = audit_attention(AttributionProblem(model, rows, model.get_outcome(None), AttributionConfig()))
    agreement = [value for metric in (audit.pearson, audit.rank) for value in (metric.value, metric.baseline)]
    return dict(zip(ATTENTION_HEADINGS, [*agreement, audit.flipped.value], strict=True))


def _get_max_epoch_count(name: str) -> int:
    """Return the epoch limit. bAbI is solved within five, but its loss keeps falling, so it never stops early."""
    return 5 if name == "babi" else 30


def format_mean_and_std(values: Sequence[float]) -> str:
    """Format one metric over seeds."""
    if not values:
        return ""
    return f"{np.mean(values):.3f}" + (f" ± {np.std(values, ddof=1):.3f}" if len(values) > 1 else "")


def benchmark_other_sets(data_directory: Path) -> None:
    def generate_rows(name: str):
        dataset = DATASET_LOADERS[name](data_directory)
        for perturb in ("none", "attention-at", "attention-iat"):
            model = dataset.fit(perturb=perturb, epochs=_get_max_epoch_count(name))
            metrics = dataset.compute_test_f1(model), *measure_attention(dataset, model).values()
            yield name, perturb, *(f"{metric:.3f}" for metric in metrics)

    headings = ("Data", "Method", "Macro F1", *ATTENTION_HEADINGS)
    print_table(headings, (row for name in OTHER_DATASETS for row in generate_rows(name)))


def benchmark_two_texts(data_directory: Path) -> None:
    """Compare poolings on text pairs that must be matched, and on news items split in two, which need not be."""
    news, words = DATASET_LOADERS["ag_news"](data_directory), pl.col("text").str.extract_all(r"\S+")
    halves = {"text": words.list.slice(10).list.join(" "), "second": words.list.head(10).list.join(" ")}
    datasets = {name: DATASET_LOADERS[name](data_directory) for name in ("sick", "jsick", "babi")}
    datasets["ag_news in two"] = TextDataset(news.train.with_columns(**halves), news.test.with_columns(**halves))

    def measure_f1(name: str, pooling: str) -> str:
        dataset = datasets[name]
        return f"{dataset.compute_test_f1(dataset.fit(pooling=pooling, epochs=_get_max_epoch_count(name))):.3f}"

    print_table(
        ("Data", "Plain pooling", "Paired pooling"),
        ((name, measure_f1(name, "plain"), measure_f1(name, "paired")) for name in datasets),
    )


def _compare_unlabeled_rows(dataset: TextDataset, unlabeled: pl.DataFrame, seeds: tuple[int, ...]) -> None:
    variants = dataset, replace(dataset, unlabeled=unlabeled.select("text"))

    def build_row(name: str):
        runs = [
            [
                variant.compute_test_f1(variant.fit(perturb=name, seed=seed))
                for variant in variants[: 1 + (name != "none")]
            ]
            for seed in seeds
        ]
        return name, *map(format_mean_and_std, zip(*runs, strict=True))

    print_table(("Method", "Macro F1", "with unlabeled rows"), map(build_row, ("none", *VIRTUAL_METHODS)))


def benchmark_few_labels(data_directory: Path) -> None:
    """Keep the labels of 500 SST-2 training rows, and use the rest as unlabeled rows."""
    dataset = DATASET_LOADERS["sst2"](data_directory)
    shuffled = dataset.train.sample(fraction=1, shuffle=True, seed=0)
    _compare_unlabeled_rows(replace(dataset, train=shuffled[:500]), shuffled[500:], SEEDS)


def benchmark_all_labels(data_directory: Path) -> None:
    """Keep all SST-2 labels, and use sentences of IMDb reviews as unlabeled rows."""
    sentence = pl.col("text").str.to_lowercase().str.extract_all(r"[^.!?<>]{30,200}[.!?]").explode().drop_nulls()
    sentences = pl.read_csv(data_directory / "imdb" / "train.csv.gz").select(sentence).sample(10_000, seed=0)
    _compare_unlabeled_rows(DATASET_LOADERS["sst2"](data_directory), sentences, SEEDS[:1])


def _compare_with_rationales(dataset: TextDataset, trainings: dict[str, tuple[str, ...]], **options) -> None:
    def generate_rows(perturb: str, methods: tuple[str, ...]):
        model: FittedModel = dataset.fit(perturb=perturb)
        table = read_table(dataset.test, dataset.roles, keep_all_rows=True)
        audit = run_audit(model, table, AuditConfig.from_options(rationale="rationale", method=methods, **options))
        f1 = dataset.compute_test_f1(model)
        for name, method_audit in audit.methods.items():
            metrics = (
                method_audit.auprc,
                method_audit.average_precision,
                method_audit.comprehensiveness,
                method_audit.sufficiency,
            )
            yield (
                perturb,
                f"{f1:.3f}",
                name,
                *(f"{metric.value:.3f} ± {(metric.high - metric.low) / 2:.3f}" for metric in metrics),
            )

    headings = ("Training", "Macro F1", "Attribution", "AUPRC", "Average precision", "Comprehensiveness", "Sufficiency")
    print_table(headings, (row for training in trainings.items() for row in generate_rows(*training)))


def benchmark_tweets(data_directory: Path) -> None:
    other_trainings = ("attention-at", "attention-iat", "attention-vat", "attention-ivat", "word-at")
    fast_methods = ("attention", "gradient", "integrated-gradients", "removal")
    _compare_with_rationales(
        DATASET_LOADERS["tweets"](data_directory),
        {"none": tuple(ATTRIBUTION_METHODS), **dict.fromkeys(other_trainings, fast_methods)},
        rows=200,
    )


def benchmark_movies(data_directory: Path) -> None:
    other_trainings = dict.fromkeys(("attention-at", "attention-iat"), ("attention", "gradient"))
    _compare_with_rationales(
        DATASET_LOADERS["movies"](data_directory),
        {"none": tuple(ATTRIBUTION_METHODS), **other_trainings},
        rows=50,
        word_budget=60_000,
    )


def benchmark_step_cost(data_directory: Path) -> None:
    """Time whole training steps, including the optimizer. Variants are interleaved; the median ratio is reported."""

    def build_row(name: str, dataset: TextDataset, batch_size: int, step_count: int):
        trainer, row_indices = dataset.bilstm_trainer, np.arange(len(dataset.creatives))
        network = build_network(trainer.preprocessor, trainer.config, trainer.outcomes)
        objective = trainer._build_objective(dataset.creatives, row_indices, {})
        attention_at = Perturbation("attention-at", 3)
        batches, start_times = np.random.default_rng(0).choice(row_indices, (step_count, batch_size)), []

        def run_step(network, step_input):
            variant, rows = step_input
            start_times.append(time.perf_counter())
            with (
                patch.object(ForwardReplay, "_compute_once", lambda _, compute, *inputs: compute(*inputs))
                if variant == "uncached"
                else nullcontext()
            ):
                return objective(network, rows, None if variant == "plain" else attention_at)

        # An untimed warm-up step caches the kernels for each batch's shapes.
        step_inputs = [(variant, rows) for rows in batches for variant in ("plain", "plain", "cached", "uncached")]
        train_network(network, run_step, lambda: [*step_inputs, step_inputs[0]], [], TrainingLoopConfig(1, 6e-4, 1))
        _, plain_seconds, cached_seconds, uncached_seconds = np.diff(start_times).reshape(-1, 4).T
        ratios = (f"{np.median(seconds / plain_seconds):.2f}" for seconds in (cached_seconds, uncached_seconds))
        return (
            f"{name}, {trainer.encoded_rows.word_counts.mean():.0f} words",
            batch_size,
            f"{1000 * np.median(plain_seconds):.1f}",
            *ratios,
        )

    short_texts, long_texts = DATASET_LOADERS["sst2"](data_directory), DATASET_LOADERS["20newsgroups"](data_directory)
    cases = (
        ("sst2", short_texts, 128, 40),
        ("sst2", short_texts, 32, 40),
        ("20newsgroups", long_texts, 128, 6),
        ("20newsgroups", long_texts, 32, 15),
    )
    print_table(
        ("Texts", "Batch", "Plain, ms", "Attention AT", "with two passes"), (build_row(*case) for case in cases)
    )


def benchmark_fine_tuning(data_directory: Path) -> None:
    full_dataset = DATASET_LOADERS["sst2"](data_directory)
    dataset = replace(full_dataset, train=full_dataset.train.sample(1500, seed=0))

    def build_row(name: str, **options):
        start_time = time.process_time()
        model = dataset.fit(encoder=DEFAULT_BACKBONE, **options)
        seconds = time.process_time() - start_time
        return name, f"{dataset.compute_test_f1(model):.3f}", f"{seconds:.0f}"

    print_table(
        ("Backbone", "Macro F1", "Core-seconds"), (build_row("frozen"), build_row("tuned", fine_tune=True, epochs=2))
    )


def benchmark_upworthy(data_directory: Path) -> None:
    """Fit the default click-rate ensemble with and without attention AT."""

    def build_row(name: str):
        model = adwhy.fit(data_directory / "upworthy" / "train.csv", text="headline", within="test", perturb=name)
        pair_accuracy = model.evaluate(data_directory / "upworthy" / "test.csv").metrics["pair_accuracy"]
        return name, f"{model.backtest.metrics['pair_accuracy'].value:.1%}", f"{pair_accuracy.value:.1%}"

    print_table(("Method", "Pairs in the backtest", "Pairs in the test"), map(build_row, ("none", "attention-at")))


def _attribute_by_captum(problem: AttributionProblem) -> np.ndarray:
    from captum.attr import IntegratedGradients

    (gradient_batch,), (network,) = (
        problem.iterate_gradient_batches(),
        get_torch_networks(problem.model.ensemble).members,
    )
    sign = np.sign(np.diff(problem.outcome.compute_logits(gradient_batch.ensemble_outputs))).item()

    word_embedding = network.trunk.input_encoder.encoder.word_embedding
    vectors = word_embedding(gradient_batch.batch.texts[0]).detach()[None]

    def score_vectors(input_vectors):
        with word_embedding.register_forward_hook(lambda *_: input_vectors[0]):
            return sign * network(gradient_batch.batch).head_outputs["label"].diff(dim=1)[:, 0]

    return IntegratedGradients(score_vectors).attribute(vectors, internal_batch_size=1)[0].sum(dim=1).numpy()


def _attribute_by_enumeration(problem: AttributionProblem) -> np.ndarray:
    word_count = len(problem.word_game.parts[0])
    masks = (np.arange(2**word_count)[:, None] >> np.arange(word_count)) % 2 == 1
    scores, subset_sizes = score_masks(problem.word_game, 0, masks), masks.sum(axis=1)
    subsets_without_word = [np.flatnonzero(~column) for column in masks.T]
    marginal_gains = [
        (scores[subset_indices + 2**word_index] - scores[subset_indices])
        / comb(word_count - 1, subset_sizes[subset_indices])
        for word_index, subset_indices in enumerate(subsets_without_word)
    ]
    return np.sum(marginal_gains, axis=1) / word_count


def benchmark_oracles(data_directory: Path) -> None:
    """Compare attributions with reference implementations: Captum and exhaustive enumeration."""
    dataset = DATASET_LOADERS["sst2"](data_directory)
    model, word_counts = dataset.fit(), dataset.test["text"].map_elements(lambda text: len(split_words(text)), pl.Int64)

    def build_row(method: str, oracle, min_word_count: int, max_word_count: int, row_count: int):
        rows = model.extract_rows(
            read_table(
                dataset.test.filter(word_counts.is_between(min_word_count, max_word_count)),
                dataset.roles,
                keep_all_rows=True,
            )
        )
        problems = [
            AttributionProblem(model, rows.take([index]), model.get_outcome(None), AttributionConfig(phrases=False))
            for index in range(row_count)
        ]
        actual, expected = np.hstack(
            [(ATTRIBUTION_METHODS[method](problem).effects[0], oracle(problem)) for problem in problems]
        )
        magnitudes = f"{np.abs(expected).max():.2f}", f"{np.abs(actual - expected).max():.1e}"
        return (
            method,
            oracle.__name__.removeprefix("_attribute_").replace("_", " "),
            row_count,
            f"{min_word_count} to {max_word_count}",
            *magnitudes,
        )

    cases = (
        ("integrated-gradients", _attribute_by_captum, 5, 40, 10),
        ("shapley", _attribute_by_enumeration, 5, 10, 10),
        ("shapley", _attribute_by_enumeration, 12, 13, 4),
    )
    print_table(
        ("Method", "Oracle", "Rows", "Words", "Max effect", "Max absolute error"), (build_row(*case) for case in cases)
    )


if __name__ == "__main__":
    trainings = [
        benchmark_other_sets,
        benchmark_two_texts,
        benchmark_few_labels,
        benchmark_all_labels,
        benchmark_upworthy,
        benchmark_fine_tuning,
        benchmark_step_cost,
    ]
    run_parts(__doc__, [*trainings, benchmark_tweets, benchmark_movies, benchmark_oracles])
