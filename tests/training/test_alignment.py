"""`attention-aligned`: attention that agrees with the effect of removing each word."""

import numpy as np
import polars as pl
import pytest
import torch
from reviews import PLANTED, make_reviews

import adwhy
from adwhy.backends.onnx.graphs import GRAPH_FILENAME
from adwhy.backends.onnx.network_export import export_networks
from adwhy.backends.torch.networks import TorchNetworks, get_torch_networks
from adwhy.core.errors import InputError
from adwhy.models.backend import ModelSpec
from adwhy.nn.batches import build_batch
from adwhy.nn.creative import build_network
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.training.alignment import RemovalVariants


@pytest.fixture(scope="module")
def label_model(fit_reviews):
    return fit_reviews(make_reviews(240, max_word_count=5), perturb="attention-aligned", epochs=4)


@pytest.fixture(scope="module")
def rate_model(fit_reviews):
    """A positive word doubles the click rate, and so does the north."""
    reviews, rng = make_reviews(120, max_word_count=5), np.random.default_rng(0)
    is_north = rng.random(120) < 0.5
    table = reviews.select(
        "text",
        second=make_reviews(120, 2, max_word_count=4)["text"],
        region=np.where(is_north, "north", "south"),
        impressions=20_000,
        clicks=rng.poisson(200 * (1 + (reviews["label"] == "good").to_numpy()) * (1 + is_north)),
    )
    options = {"text": ["text", "second"], "field": "region", "label": None, "encoder": "gru"}
    return fit_reviews(table, **options, perturb="attention-aligned", epochs=5), table


def test_attention_agrees_with_removal_and_finds_the_planted_word(label_model):
    table = make_reviews(20, 1, max_word_count=5)
    audit = label_model.audit(table, method="attention", rationale="reason")

    assert (label_model.predict(table)["predicted"] == table["label"]).all()
    assert audit.methods["attention"].agreement.value > 0.95
    assert audit.methods["attention"].average_precision.value == 1
    assert audit.attention.attack.value > 0
    assert all(
        max(row.parts, key=lambda part: part.attention).text in PLANTED for row in label_model.explain(table).rows
    )


def test_rate_model_distills_its_regressions_and_survives_saving(rate_model, tmp_path):
    model, table = rate_model
    model.save(tmp_path / "model")
    scores = adwhy.load(tmp_path / "model").predict(table)["score"]

    assert [scorer.kind for scorer in model.fitted_model.ensemble.scorers] == ["network"]
    assert scores.to_numpy() == pytest.approx(model.predict(table)["score"].to_numpy(), abs=1e-4)
    assert np.corrcoef(scores, table["clicks"].log())[0, 1] > 0.8  # Either effect alone gives 0.71.


def test_errors_are_measured_effects_minus_the_deleted_words_terms(rate_model):
    model, table = rate_model[0].fitted_model, rate_model[1]
    preprocessor, network = model.metadata.preprocessor, get_torch_networks(model.ensemble).members[0]
    rows = preprocessor.encode(table[:8].with_columns(second=pl.Series(["", *table["second"][1:8]])), model.backend)
    variants = RemovalVariants.sample(preprocessor, rows, model.backend)
    variant_indices, device = np.arange(len(variants.source_indices)), network.heads["ctr"].weight.device
    batch = build_batch(rows, variants.source_indices, device)
    with torch.no_grad():
        word_vectors = network.trunk.encode_words(batch)
        errors = variants.compute_errors(network, word_vectors, variant_indices)["ctr"]
        for index, (input_index, word_index) in enumerate(
            zip(variants.input_indices, variants.word_indices, strict=True)
        ):
            word_vectors[input_index][index, word_index] = 0
            source_words = table["second" if input_index else "text"][int(variants.source_indices[index])].split()
            variant_text = variants.encoded_rows.texts[variants.encoded_rows.text_indices[input_index][index, 0]]
            assert variant_text.split() == source_words[:word_index] + source_words[word_index + 1 :]
        without_terms = network(batch, word_vectors).head_outputs["ctr"]
        encoded_again = network(build_batch(variants.encoded_rows, variant_indices, device)).head_outputs["ctr"]

    assert set(variants.input_indices) == {0, 1}
    assert errors.cpu().numpy() == pytest.approx((without_terms - encoded_again).cpu().numpy(), abs=1e-5)


def test_traced_network_on_a_backbone_has_the_same_outputs(label_model, tmp_path):
    metadata = label_model.fitted_model.metadata
    config = metadata.config.replace(encoder="backbone")
    preprocessor = metadata.preprocessor.replace(backbone=PretrainedSource(name="backbone", version=""), state_size=8)
    network = build_network(preprocessor, config, metadata.outcomes)
    torch.nn.init.normal_(network.heads["label"].weight)
    weights = TorchNetworks([network], torch.device("cpu")).export_weights()

    export_networks(ModelSpec(preprocessor, config, metadata.outcomes), 1, weights, tmp_path)  # Raises if they differ.
    assert (tmp_path / GRAPH_FILENAME).is_file()


@pytest.mark.parametrize("options", [{"pooling": "paired", "text": ["text", "reason"]}, {"mixer": "dcn"}])
def test_other_architectures_are_rejected(fit_reviews, options):
    with pytest.raises(InputError, match="has its own architecture"):
        fit_reviews(make_reviews(40), perturb="attention-aligned", **options)
