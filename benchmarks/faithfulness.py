"""How well attention and one-pass estimates agree with removing each word, and what they cost."""

import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, run_parts, time_call
from text_tasks import DATASET_LOADERS
from workbench import DRAFT_TEXTS

import adwhy
from adwhy.backends.torch.networks import TorchNetworks
from adwhy.core.model_config import DEFAULT_BACKBONE, ModelConfig
from adwhy.data.creatives import aggregate_creatives
from adwhy.data.roles import ColumnRoles
from adwhy.explain.attribution import AttributionProblem
from adwhy.explain.config import AttributionConfig
from adwhy.models.backend import ModelSpec, load_backend
from adwhy.models.ensemble import Combiner
from adwhy.models.fitted_model import FittedModel, ModelMetadata
from adwhy.models.outcomes import resolve_outcomes
from adwhy.models.scorers.network import NetworkScorer
from adwhy.nn.creative import build_network
from adwhy.nn.devices import resolve_device, use_seed
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.readers.reader import read_table
from adwhy.stats.agreement import compute_pearson_correlation
from adwhy.tasks.audit.audit import run_audit
from adwhy.tasks.audit.config import AuditConfig
from adwhy.tasks.audit.torch_attention import build_untrained_networks
from adwhy.tasks.drafts.reference_ads import build_draft_table, build_reference_ads, rank_past_ads
from adwhy.tasks.explain import InteractiveExplainer
from adwhy.training.ensemble_trainer import EnsembleTrainer
from adwhy.training.loop import TrainingLoopConfig, train_network
from adwhy.training.network_trainer import NetworkTrainer
from adwhy.training.perturbation import Perturbation

BACKEND = load_backend()
SEEDS = (0,)
TRAININGS = ("none", "attention-aligned")
HEADLINE_ROLES = ColumnRoles(text=["headline"], within=["test"], impressions="impressions", clicks="clicks")
ALIGNMENT_HEADINGS = ("Data", "Training", "Accuracy", "Agreement", "untrained", "AUPRC")


def _read_upworthy(data_directory: Path, split: str) -> pl.DataFrame:
    return pl.read_csv(data_directory / "upworthy" / f"{split}.csv")


def _fit_headline_network(table: pl.DataFrame, **options) -> FittedModel:
    """Train one member of the `adwhy fit --encoder bilstm` ensemble, with its regressions and without the backtest."""
    creatives = aggregate_creatives(read_table(table, HEADLINE_ROLES), HEADLINE_ROLES, set())
    config, row_indices = ModelConfig.from_options(encoder="bilstm", **options), np.arange(len(creatives))
    preprocessor = Preprocessor.fit(creatives.rows.inputs, HEADLINE_ROLES, None, BACKEND, config)
    encoded_rows = preprocessor.encode(creatives.rows.inputs, BACKEND)
    outcomes = resolve_outcomes(creatives, config, Path("train"))
    trainer = EnsembleTrainer(preprocessor, config, outcomes, encoded_rows, BACKEND)
    ensemble = trainer.train_ensemble(creatives, row_indices, 1, lambda _: None)
    outcomes = tuple(ensemble.fit_intercepts(outcomes, creatives, encoded_rows, row_indices))
    metadata = ModelMetadata.model_construct(
        roles=HEADLINE_ROLES, config=config, preprocessor=preprocessor, outcomes=outcomes, numeric_fields=()
    )
    return FittedModel(metadata, ensemble, BACKEND)


def _extract_rows(model: FittedModel, table: pl.DataFrame):
    return model.extract_rows(read_table(table, model.metadata.roles, keep_all_rows=True))


def _correlate_within_tests(model: FittedModel, table: pl.DataFrame) -> float:
    """Return the correlation of scores with log click rates, both centered within each test."""
    scores = model.predict_outputs(_extract_rows(model, table)).outputs["ctr"][:, 0]
    table = table.with_columns(score=scores, rate=((pl.col("clicks") + 1) / pl.col("impressions")).log())
    centered = table.select(pl.col(name) - pl.col(name).mean().over("test") for name in ("score", "rate"))
    return compute_pearson_correlation(*centered.to_numpy().T)


def _measure_attention_agreement(model: FittedModel, table: pl.DataFrame) -> float:
    """Return the mean over texts of the correlation of attention with the whole model's absolute removal effects."""
    rows = _extract_rows(model, table)
    problem = AttributionProblem(model, rows, model.get_outcome(None), AttributionConfig(phrases=False))
    return np.mean(
        [
            compute_pearson_correlation(np.abs(effects), np.array(problem.word_game.compute_part_attention(index)))
            for index, effects in enumerate(problem.removal_attribution.effects)
            if len(effects) > 2
        ]
    )


def _replace_with_untrained_network(model: FittedModel) -> FittedModel:
    with use_seed(0, device := resolve_device("cpu")):
        scorer = NetworkScorer(TorchNetworks(build_untrained_networks(model), device))
    return replace(model, ensemble=replace(model.ensemble, scorers=(scorer,), combiner=Combiner()))


def _measure_alignment(model: FittedModel, table: pl.DataFrame, row_count: int) -> list[float]:
    """Return the agreement, that of an untrained network, and the AUPRC of attention if `table` has rationales."""
    sample = table.sample(row_count, seed=0)
    metrics = [_measure_attention_agreement(item, sample) for item in (model, _replace_with_untrained_network(model))]
    if "rationale" not in table:
        return metrics
    config = AuditConfig.from_options(rationale="rationale", method="attention", rows=200)
    audit = run_audit(model, read_table(table, model.metadata.roles, keep_all_rows=True), config)
    return [*metrics, audit.methods["attention"].auprc.value]


def _format_runs(runs: list[list[float]]) -> list[str]:
    return [", ".join(f"{value:.3f}" for value in column) for column in zip(*runs, strict=True)]


def benchmark_alignment(data_directory: Path) -> None:
    """Train a BiLSTM with each of `SEEDS`. Accuracy is the macro F1, or for Upworthy `_correlate_within_tests`."""
    datasets = {name: DATASET_LOADERS[name](data_directory) for name in ("sst2", "tweets")}
    train, test = (_read_upworthy(data_directory, split) for split in ("train", "test"))

    def measure_run(name: str, **options) -> list[float]:
        if name == "upworthy":
            model = _fit_headline_network(train, **options)
            return [_correlate_within_tests(model, test), *_measure_alignment(model, test, 150)]
        model = datasets[name].fit(**options)
        return [datasets[name].compute_test_f1(model), *_measure_alignment(model, datasets[name].test, 150)]

    rows = (
        (name, perturb, *_format_runs([measure_run(name, perturb=perturb, seed=seed) for seed in SEEDS]))
        for name in ("sst2", "upworthy", "tweets")
        for perturb in TRAININGS
    )
    print_table(ALIGNMENT_HEADINGS, rows)


def benchmark_aligned_backbone(data_directory: Path) -> None:
    """Compare with the default model of labels, a network and a kernel ridge classifier on MiniLM."""
    dataset = DATASET_LOADERS["sst2"](data_directory)
    dataset = replace(dataset, train=dataset.train.sample(2000, seed=0))

    def build_row(perturb: str):
        model = dataset.fit(encoder=DEFAULT_BACKBONE, perturb=perturb)
        agreement = _measure_attention_agreement(model, dataset.test.sample(30, seed=0))
        return "2,000 rows of sst2", perturb, *_format_runs([[dataset.compute_test_f1(model), agreement]])

    print_table(ALIGNMENT_HEADINGS[:4], map(build_row, TRAININGS))


def benchmark_step_cost(data_directory: Path) -> None:
    """Time whole training steps on 128 SST-2 rows, including the optimizer. The two trainings alternate."""
    dataset = DATASET_LOADERS["sst2"](data_directory)
    trainer, row_indices = dataset.bilstm_trainer, np.arange(len(dataset.creatives))
    batches = np.random.default_rng(0).choice(row_indices, (15, 128))

    @cache
    def build_objective(perturb: str):
        spec = ModelSpec(trainer.preprocessor, dataset.build_config(perturb=perturb), trainer.outcomes)
        objective = NetworkTrainer(spec, trainer.encoded_rows, BACKEND)._build_objective
        return build_network(spec.preprocessor, spec.config, spec.outcomes), objective(
            dataset.creatives, row_indices, {}
        )

    def time_steps(perturb: str) -> np.ndarray:
        (network, objective), start_times = build_objective(perturb), []

        def run_step(network, rows):
            start_times.append(time.process_time())
            return objective(network, rows, None if perturb == "none" else Perturbation(perturb, 3))

        train_network(network, run_step, lambda: batches, [], TrainingLoopConfig(1, 6e-4, 1))
        return np.diff(start_times)

    seconds = np.median([[time_steps(perturb) for perturb in TRAININGS] for _ in range(3)], axis=(0, 2))
    print_table(("Plain, ms", "Aligned, ms", "Ratio"), [(*(1000 * seconds).round(1), f"{seconds[1] / seconds[0]:.2f}")])


def _compare_one_pass(name: str, model, table: pl.DataFrame):
    """Return a row of the table. The unshortened texts are cached, as after `fit` or `predict`."""
    model.predict(table)
    model.explain(table.select(model.roles.inputs)[:1], method="one-pass")  # Loads the graph.
    effects, seconds = {}, {}
    for method in ("one-pass", "removal"):
        start_time = time.process_time()
        rows = model.explain(table, method=method, phrases=False).rows
        seconds[method] = (time.process_time() - start_time) / len(table)
        effects[method] = [np.array([part.effect for part in row.parts if part.is_word]) for row in rows]
    correlations = list(map(compute_pearson_correlation, *effects.values()))
    return (
        name,
        len(table),
        f"{np.mean(list(map(len, effects['removal']))):.0f}",
        f"{np.mean(correlations):.3f} ± {np.std(correlations) / len(table) ** 0.5:.3f}",
        *(f"{1000 * seconds[method]:.0f}" for method in ("removal", "one-pass")),
        f"{seconds['removal'] / seconds['one-pass']:.1f}",
    )


ONE_PASS_HEADINGS = ("Model and texts", "Texts", "Words", "Correlation", "Removal, ms", "One pass, ms", "Speedup")


def benchmark_one_pass_rates(data_directory: Path) -> None:
    def generate_rows():
        train, test = (_read_upworthy(data_directory, split) for split in ("train", "test"))
        model = adwhy.fit(train[-3000:], text="headline", within="test", quality="fast")
        yield _compare_one_pass("Upworthy, Gaussian kernel", model, test.sample(60, seed=0))

        ads = pl.read_csv(data_directory / "search_ads" / "ads.csv").sample(fraction=1, shuffle=True, seed=0)
        yield _compare_one_pass("Search ads, linear", adwhy.fit(ads[30:], text="text", within="product"), ads[:30])

        train, test = (pl.read_csv(data_directory / "adparaphrase" / f"{split}.csv.gz") for split in ("train", "test"))
        model = adwhy.fit(train[:1000], text="text", within="pair", impressions="shown", clicks="votes")
        yield _compare_one_pass("Japanese ads, linear", model, test.sample(60, seed=0).select("text"))

    print_table(ONE_PASS_HEADINGS, generate_rows())


def benchmark_one_pass_labels(data_directory: Path) -> None:
    dataset = DATASET_LOADERS["sst2"](data_directory)
    model = adwhy.fit(dataset.train.sample(2000, seed=0), text="text", label="label")
    reviews = pl.read_csv(data_directory / "imdb" / "test.csv.gz").filter(pl.col("text").str.len_chars() < 1000)
    tables = {"SST-2": dataset.test.sample(30, seed=1), "IMDb reviews": reviews.sample(4, seed=0)}
    print_table(ONE_PASS_HEADINGS, (_compare_one_pass(name, model, table) for name, table in tables.items()))


def benchmark_one_pass_pretrained(data_directory: Path) -> None:
    table = _read_upworthy(data_directory, "test").sample(16, seed=0)
    print_table(ONE_PASS_HEADINGS, [_compare_one_pass("Upworthy, RoBERTa-large", adwhy.load("pretrained"), table)])


def benchmark_editor(_: Path) -> None:
    """Time the word effects of a draft with a 40-word body, in wall-clock seconds, for a simulated account."""
    account = adwhy.simulate_account(ads=500, days=90)
    model, table = adwhy.fit(account.daily).fitted_model, read_table(account.daily, ColumnRoles())
    ads = build_reference_ads(model, table, rank_past_ads(model, table)).ads
    explainers = {
        "removal": InteractiveExplainer(model, None),
        "one-pass": InteractiveExplainer(model, build_draft_table([ad.cells for ad in ads])),
    }
    headline, body = DRAFT_TEXTS["A body of 40 words"]
    first_draft, *drafts = (
        build_draft_table([ads[0].cells | {"Headline": headline, "Description": body[: len(body) - count]}])
        for count in range(0, 21, 3)
    )
    for explainer in explainers.values():
        explainer.explain_row(first_draft)
        explainer.validation_thread.join()
    seconds, effects = np.zeros((2, len(drafts))), ([], [])
    for draft_index, draft in enumerate(drafts):
        model.predict_outputs(model.extract_rows(draft), write_cache=False)  # The keystroke's score comes first.
        for index, (method, explainer) in enumerate(explainers.items()):
            row, seconds[index, draft_index] = time_call(explainer.explain_row, draft)
            assert row.method == method
            effects[index].append(np.array([part.effect for part in row.parts if part.is_word]))
    correlation = np.mean(list(map(compute_pearson_correlation, *effects)))
    print_table(ONE_PASS_HEADINGS[3:6], [(f"{correlation:.3f}", *(1000 * np.median(seconds, axis=1)).round())])


if __name__ == "__main__":
    alignment_parts = [benchmark_alignment, benchmark_aligned_backbone, benchmark_step_cost]
    one_pass_parts = [benchmark_one_pass_rates, benchmark_one_pass_labels, benchmark_one_pass_pretrained]
    run_parts(__doc__, [*alignment_parts, *one_pass_parts, benchmark_editor])
