"""Fitting with perturbations, fine-tuning and paired pooling, and `perturbed_loss` on a user's model."""

import json

import numpy as np
import polars as pl
import pytest
import torch
from reviews import make_reviews
from safetensors.torch import load_file
from torch import nn
from transformers import AutoModel

import adwhy
from adwhy.core.model_config import ModelConfig
from adwhy.nn.heads import HazardHead
from adwhy.training.epsilon_search import EpsilonSearch
from adwhy.training.loop import TrainingLoopConfig
from adwhy.training.perturbation import PERTURBATION_METHODS

LABEL_OPTIONS = {"text": "text", "label": "label", "encoder": "bilstm"}


@pytest.fixture(autouse=True)
def single_fold_and_network(monkeypatch):
    """These tests concern how one network is trained, so more folds and members would only slow them."""
    monkeypatch.setattr("adwhy.training.ensemble_trainer._WORD_BUDGET", 1)
    monkeypatch.setattr("adwhy.stats.splits._SINGLE_FOLD_MIN_CREATIVE_COUNT", 1)
    monkeypatch.setattr("adwhy.training.network_trainer._MAX_BATCH_SIZE", 32)


def compute_accuracy(model, table):
    return (model.predict(table)["predicted"] == table["label"]).mean()


@pytest.mark.parametrize("name", PERTURBATION_METHODS)
def test_perturbation_method_learns_label(name):
    model = adwhy.fit(make_reviews(240, max_word_count=5), **LABEL_OPTIONS, perturb=name, epochs=4)
    assert compute_accuracy(model, make_reviews(100, 1, max_word_count=5)) > 0.95


@pytest.mark.parametrize("name", ["attention-iat", "word-vat"])
@pytest.mark.parametrize("roles", [{"value": "n"}, {"duration": "n"}, {"clicks": "n", "conversions": "sales"}])
def test_head_learns_under_perturbation_and_depends_on_epsilon(name, roles):
    table, test_table = make_reviews(160), make_reviews(60, 1)
    counts = np.random.default_rng(0).poisson(np.where(table["label"] == "good", 60, 20))
    table = table.select("text", n=counts, sales=counts**2 // 200, impressions=2000)
    options = {"text": "text", "encoder": "bilstm", "terms": False, "epochs": 4, **roles}
    weak_scores, strong_scores = (
        adwhy.fit(table, **options, perturb=name, epsilon=epsilon).predict(test_table)["score"] for epsilon in (1e-3, 3)
    )
    assert np.corrcoef(strong_scores, test_table["label"] == "good")[0, 1] > 0.7
    assert (weak_scores - strong_scores).std() > 1e-3 * strong_scores.std()


def test_forecast_trains_with_perturbation(monkeypatch):
    divergences, compute_divergence = [], HazardHead.compute_divergence

    def record_divergence(*arguments):
        divergences.append(compute_divergence(*arguments))
        return divergences[-1]

    monkeypatch.setattr(HazardHead, "compute_divergence", record_divergence)
    forecast = adwhy.forecast(adwhy.simulate_account(ads=90, seed=1).daily, perturb="attention-vat", epochs=1)
    assert max(divergences) > 0
    assert forecast.ads["stop_7d"].is_between(0, 1).all()


def test_unlabeled_rows_generalize_to_unseen_words():
    synonyms = {"great": "fab", "superb": "fab", "awful": "yuk", "dire": "yuk"}
    word_pairs = {word: f"{word} {synonym}" for word, synonym in synonyms.items()}
    drafts = make_reviews(400, 1, max_word_count=5).select(pl.col("text").str.replace_many(word_pairs))
    test_table = make_reviews(100, 2, max_word_count=5).with_columns(pl.col("text").str.replace_many(synonyms))
    table, options = (
        make_reviews(240, max_word_count=5),
        {**LABEL_OPTIONS, "perturb": "word-vat", "epsilon": 8, "epochs": 12},
    )
    assert compute_accuracy(adwhy.fit(table, **options | {"epochs": 4}), test_table) < 0.7
    assert compute_accuracy(adwhy.fit(table, **options, unlabelled=drafts), test_table) > 0.9


def test_epsilon_search_selects_and_keeps_best_epsilon():
    search, used_epsilons = EpsilonSearch(ModelConfig.from_options(perturb="attention-at", epsilon="1,3,9")), set()

    def compute_objective(network, _, perturbation):
        used_epsilons.add(perturbation and perturbation.epsilon)
        return (network.weight.sum() - (perturbation.epsilon if perturbation else 2.5)) ** 2

    def train_weight():
        used_epsilons.clear()
        return search.train_network(
            nn.Linear(1, 1), compute_objective, lambda: [0] * 200, [0], TrainingLoopConfig(4, 0.3, 9), bool
        ).weight.item()

    assert (train_weight(), search.epsilons, used_epsilons) == (pytest.approx(3, abs=0.6), (3,), {None, 1, 3, 9})
    assert (train_weight(), used_epsilons) == (pytest.approx(3, abs=0.6), {None, 3})


def test_fit_command_reads_unlabeled_rows_and_saves_epsilon(run_cli, tmp_path):
    make_reviews(80).write_csv(tmp_path / "train.csv")
    make_reviews(80, 1).select(pl.col("text") + " novel").write_csv(tmp_path / "drafts.csv")
    options = "--text text --label label --encoder gru --epochs 2 --perturb attention-ivat --epsilon 0.5,2"
    files = (tmp_path / "train.csv", "--unlabelled", tmp_path / "drafts.csv", "--out", tmp_path / "model")
    assert run_cli("fit", *files, *options.split())[0] == 0
    metadata = json.loads((tmp_path / "model" / "model.json").read_text())["model"]
    assert metadata["config"]["training"]["epsilon"] in ([0.5], [2])
    assert metadata["preprocessor"]["lexicon"]["document_frequencies"]["word novel"] == 0


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"perturb": "word-at", "encoder": "any/backbone"}, "models.perturbation_of_frozen_backbone"),
        ({"perturb": "attention-at", "pooling": "max"}, "models.perturbation_without_attention"),
        ({"perturb": "attention-at", "text": None, "field": "reason"}, "models.perturbation_without_text"),
        ({"perturb": "attention-at", "unlabelled": make_reviews(5)}, "models.unlabeled_without_vat"),
        ({"perturb": "attention-vat", "unlabelled": make_reviews(5).drop("text")}, "data.unknown_column"),
        ({"perturb": "attention-at", "epsilon": "1,0"}, "core.invalid_option"),
        ({"epsilon": 2}, "models.epsilon_without_perturbation"),
        ({"fine_tune": True}, "models.fine_tune_without_backbone"),
        ({"pooling": "paired"}, "models.paired_pooling_without_pair"),
    ],
)
def test_incompatible_options_are_rejected(options, code):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.fit(make_reviews(40), **LABEL_OPTIONS | options)
    assert error.value.message.code == code


def test_fine_tuned_backbone_learns_and_saves_without_token_embeddings(tiny_text_backbone, tmp_path):
    test_table = make_reviews(60, 1)
    model = adwhy.fit(make_reviews(160), **LABEL_OPTIONS | {"encoder": tiny_text_backbone}, fine_tune=True, epochs=8)
    assert compute_accuracy(model, test_table) > 0.9
    model.save(tmp_path / "model")
    saved, pretrained = (
        load_file(tmp_path / "model" / "weights.safetensors"),
        AutoModel.from_pretrained(tiny_text_backbone),
    )
    (query,) = [tensor for name, tensor in saved.items() if name.endswith("layer.0.attention.self.query.weight")]
    assert 0 < (query - pretrained.encoder.layer[0].attention.self.query.weight).abs().mean() < 0.01
    assert not any("word_embeddings" in name for name in saved)
    mixed_table = pl.concat([test_table[:3].select("text"), pl.DataFrame({"text": ["", "the film " * 120]})])
    expected = [
        adwhy.load(tmp_path / "model").predict(mixed_table[row])["score"].item() for row in range(len(mixed_table))
    ]
    assert model.predict(mixed_table)["score"].to_list() == pytest.approx(expected, abs=1e-4)


def test_paired_pooling_conditions_attention_on_question():
    def simulate_stories(count, seed):
        rng, rows = np.random.default_rng(seed), []
        for _ in range(count):
            names, locations = rng.permutation(["Ann", "Bob", "Cy"]), rng.permutation(["park", "shop", "barn"])
            asked_index = rng.integers(3)
            story = " ".join(f"{name} {location} ." for name, location in zip(names, locations, strict=True))
            rows.append(
                {
                    "story": story,
                    "question": f"Where is {names[asked_index]} {len(rows)}",
                    "label": locations[asked_index],
                }
            )
        return pl.DataFrame(rows)

    model = adwhy.fit(simulate_stories(500, 0), **LABEL_OPTIONS | {"text": ["story", "question"]}, epochs=10)
    assert compute_accuracy(model, simulate_stories(100, 1)) > 0.95


@pytest.mark.parametrize("name", ["attention-at", "attention-ivat"])
def test_perturbed_loss_trains_custom_attention(name):
    torch.manual_seed(0)
    tokens, mask = torch.randint(2, 20, (256, 8)), torch.ones(256, 8)
    labels = torch.randint(2, (256,))
    tokens[:, 3] = labels
    embedding, query, head = nn.Embedding(20, 8), nn.Linear(8, 1), nn.Linear(8, 2)
    optimizer = torch.optim.Adam(nn.ModuleList([embedding, query, head]).parameters(), 0.05)

    def predict(scores):
        return head((scores.softmax(dim=1)[:, None] @ embedding(tokens))[:, 0])

    for _ in range(60):
        optimizer.zero_grad()
        adwhy.perturbed_loss(query(embedding(tokens))[..., 0], mask, predict, labels, perturb=name).backward()
        optimizer.step()
    scores = query(embedding(tokens))[..., 0]
    assert (predict(scores).argmax(dim=1) == labels).all()
    assert scores.softmax(dim=1)[:, 3].mean() > 0.4
    assert adwhy.perturbed_loss(0 * scores, mask, predict, None, perturb="attention-vat", epsilon=5) > 0.1
    with pytest.raises(adwhy.InputError) as error:
        adwhy.perturbed_loss(scores, mask, predict, None)
    assert error.value.message.code == "training.labels_required"
