"""One-pass estimates of removal effects, and their validation."""

import json
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from reviews import make_reviews
from transformers import AutoModel

import adwhy
from adwhy.explain import method_selection
from adwhy.explain.attribution import AttributionProblem
from adwhy.explain.config import AttributionConfig
from adwhy.explain.game import Query
from adwhy.explain.state_gradients import compute_state_gradients
from adwhy.models.scorers.account_departures import AccountDepartureScorer
from adwhy.models.scorers.prior import STATE_SPACE_FIELDS, PriorScorer, StateEncoder
from adwhy.models.scorers.text_kernel import GaussianKernel, TextKernelScorer
from adwhy.nn.pretrained.context_effects import ContextEffectNetwork
from adwhy.nn.pretrained.text_network import pool_word_states
from adwhy.tasks.drafts.reference_ads import build_draft_table
from adwhy.tasks.explain import InteractiveExplainer, explanation, interactive


def make_ads(count, seed=0):
    reviews, rng = make_reviews(count, seed), np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "Headline": reviews["text"],
            "Description": make_reviews(count, seed + 100)["text"],
            "Region": rng.choice(["north", "south"], count),
            "Impressions": 20_000,
            "Clicks": rng.poisson(200 * np.exp(0.01 * reviews["text"].str.len_chars().to_numpy())),
        }
    )


@pytest.fixture(scope="module")
def rate_model(tiny_text_backbone, tmp_path_factory):
    """Its backbone has no position embeddings: untrained ones make any shift of the words change every state."""
    directory = shutil.copytree(tiny_text_backbone, tmp_path_factory.mktemp("one_pass") / "backbone")
    transformer = AutoModel.from_pretrained(tiny_text_backbone)
    torch.nn.init.zeros_(transformer.embeddings.position_embeddings.weight)
    transformer.save_pretrained(directory)
    return adwhy.fit(make_ads(120), text=["Headline", "Description"], field="Region", encoder=directory)


def compute_effects(model, table, method):
    return np.array([part.effect for row in model.explain(table, method=method).rows for part in row.parts])


def test_backward_pass_equals_autograd_with_renormalized_attention(tiny_text_backbone):
    transformer = AutoModel.from_pretrained(tiny_text_backbone, attn_implementation="eager")
    torch.manual_seed(0)
    ids, pooling_weights = torch.randint(400, (2, 7)), torch.rand(2, 3, 7)
    state_gradients, kept_masks = torch.randn(2, 3, 32), (torch.rand(2, 4, 7) < 0.7).float()
    outputs = transformer(input_ids=ids, output_hidden_states=True, output_attentions=True)
    score = (pool_word_states(outputs.hidden_states, pooling_weights) * state_gradients).sum()

    expected = torch.zeros(2, 4)
    for weights, gradients in zip(outputs.attentions, torch.autograd.grad(score, outputs.attentions), strict=True):
        for index, is_kept in enumerate(kept_masks.unbind(dim=1)):
            renormalized = torch.nn.functional.normalize(weights * is_kept[:, None, None], p=1, dim=3)
            expected[:, index] += torch.einsum("bhqk,bq->b", (weights - renormalized) * gradients, is_kept).detach()

    actual = ContextEffectNetwork(transformer, None)(ids, pooling_weights, state_gradients, kept_masks)
    assert actual.detach().numpy() == pytest.approx(expected.numpy(), abs=1e-4)


def assert_gradients_match_differences(model, table):
    rows = model.extract_rows(build_draft_table(table.to_dicts()))
    outcome, encoded_rows = model.get_outcome(None), model.metadata.preprocessor.encode(rows.inputs, model.backend)
    direction = np.random.default_rng(0).normal(size=encoded_rows.word_states.shape)

    def predict_output(step):
        shifted_rows = replace(encoded_rows, word_states=(encoded_rows.word_states + step * direction).astype("f2"))
        return model.ensemble.predict_outputs(shifted_rows, np.arange(len(rows))).outputs[outcome.name]

    upper, lower = (outcome.compute_scores(rows, predict_output(step), predict_output(0)) for step in (0.01, -0.01))
    derivatives = np.zeros(len(rows))
    input_gradients = compute_state_gradients(model, outcome, rows, encoded_rows)
    for gradients, text_indices in zip(input_gradients, encoded_rows.text_indices, strict=True):
        row_indices = np.repeat(np.arange(len(rows)), encoded_rows.text_lengths[text_indices].sum(axis=1))
        np.add.at(derivatives, row_indices, (gradients * direction[encoded_rows.get_word_indices(text_indices)]).sum(1))
    assert np.linalg.norm(derivatives - (upper - lower) / 0.02) < 0.1 * np.linalg.norm(derivatives)


@pytest.mark.parametrize("kind", ["linear", "text_kernel", "prior", "account_departures"])
def test_state_gradients_of_regressions_match_finite_differences(rate_model, kind):
    model, rng = rate_model.fitted_model, np.random.default_rng(0)
    preprocessor, centroids = model.metadata.preprocessor, np.zeros((2, 32), dtype=np.float32)
    state_space = preprocessor.model_dump(mode="json", include=STATE_SPACE_FIELDS)
    kernel = GaussianKernel(rng.normal(size=(9, 64)).astype(np.float16), np.full(64, 0.1, dtype=np.float32))
    scorers = [
        *model.ensemble.scorers,
        TextKernelScorer(("ctr",), kernel, rng.normal(size=(9, 1))),
        PriorScorer(
            ("ctr",), StateEncoder(preprocessor, state_space, model.backend), (2,), centroids, rng.random((66, 1))
        ),
        AccountDepartureScorer(("ctr",), 0, (0,), centroids, rng.normal(size=(3, 64, 1)), np.zeros((3, 1))),
    ]
    ensemble = replace(model.ensemble, scorers=tuple(scorer for scorer in scorers if scorer.kind == kind))
    assert_gradients_match_differences(replace(model, ensemble=ensemble), make_ads(5, 1))


def test_stacked_label_model_has_correct_gradients_and_estimates(fit_reviews, rate_model):
    table = make_reviews(80).with_columns(second=make_reviews(80, 2)["text"])
    backbone = rate_model.fitted_model.metadata.preprocessor.backbone.name
    model = fit_reviews(table, text=["text", "second"], label="reason", encoder=backbone, epochs=2)
    assert_gradients_match_differences(model.fitted_model, table[:5])
    effects = (compute_effects(model, table[:5], method) for method in ("removal", "one-pass"))
    assert np.corrcoef(*effects)[0, 1] > 0.9


def test_estimates_agree_with_removal_and_improve_on_frozen_states(rate_model, monkeypatch):
    table = pl.concat(
        [make_ads(6, 1), make_ads(2, 2).with_columns(Headline=pl.Series(["great", ""]))], how="vertical_relaxed"
    )
    measured, estimated = (compute_effects(rate_model, table, method) for method in ("removal", "one-pass"))
    monkeypatch.setattr("adwhy.explain.one_pass.OnePassGame._estimate_context_effects", lambda *_: 0)
    frozen = compute_effects(rate_model, table, "one-pass")

    assert np.corrcoef(estimated, measured)[0, 1] > 0.99
    assert np.linalg.norm(estimated - measured) < 0.7 * np.linalg.norm(frozen - measured)


def test_estimates_include_the_shift_of_window_boundaries(rate_model, monkeypatch):
    """Deleting any of the 13 words leaves two windows instead of three."""
    monkeypatch.setattr("adwhy.preprocessing.windows.WINDOW_WORD_COUNT", 6)
    words = " ".join(make_reviews(5, 3)["text"]).split()[:13]
    table = make_ads(1).with_columns(Headline=pl.lit(" ".join(words)))
    measured, estimated = (compute_effects(rate_model, table, method) for method in ("removal", "one-pass"))
    monkeypatch.setattr("adwhy.explain.one_pass.estimate_window_shift_effects", lambda *_: 0)
    unshifted = compute_effects(rate_model, table, "one-pass")

    assert np.linalg.norm(estimated - measured) < np.linalg.norm(unshifted - measured)


def test_word_features_of_shortened_texts_are_exact(rate_model):
    model = rate_model.fitted_model
    linear = next(scorer for scorer in model.ensemble.scorers if scorer.kind == "linear")
    weights = {name: np.random.default_rng(0).random(linear.weights[name].shape) for name in ("lexicon", "copy")}
    model = replace(model, ensemble=replace(model.ensemble, scorers=(replace(linear, weights=weights),)))
    rows = model.extract_rows(build_draft_table(make_ads(3, 1).to_dicts()))
    problem = AttributionProblem(model, rows, model.get_outcome(None), AttributionConfig(phrases=False))
    queries = [
        Query(row_index, tuple(range(start, min(start + length, len(parts)))))
        for row_index, parts in enumerate(problem.word_game.parts)
        for start in range(len(parts))
        for length in (1, 3)
    ]
    assert problem.one_pass_game.score_masked(queries) == pytest.approx(problem.word_game.score_masked(queries))


def test_auto_uses_one_pass_only_for_a_large_table_with_good_agreement(rate_model, monkeypatch, tmp_path):
    table = make_ads(4, 1)
    small = rate_model.explain(table).details
    monkeypatch.setattr(explanation, "MIN_TABLE_WORD_COUNT", 1)
    rate_model.explain(table).save(path := tmp_path / "rows.jsonl")
    rate_model.explain(table).save(page_path := tmp_path / "rows.html")
    monkeypatch.setattr("adwhy.explain.one_pass.OnePassGame.score_masked", lambda _, queries: np.arange(len(queries)))
    rejected = rate_model.explain(table).details

    assert (small.method, small.agreement) == ("removal", None)
    assert json.loads(path.read_text().splitlines()[0])["method"] == "one-pass"
    assert "the estimates correlate" in page_path.read_text(encoding="utf-8")
    assert rejected.agreement < 0.5
    assert rejected.rows == small.rows


@pytest.mark.parametrize(("min_agreement", "expected_method"), [(0.9, "one-pass"), (1.01, "removal")])
def test_editor_uses_one_pass_for_long_drafts_after_validation(rate_model, monkeypatch, min_agreement, expected_method):
    monkeypatch.setattr(interactive, "MIN_AGREEMENT", min_agreement)
    monkeypatch.setattr(method_selection, "_SAMPLE_PART_COUNT", 30)
    ads = make_ads(4, 1).to_dicts()
    explainer = InteractiveExplainer(rate_model.fitted_model, build_draft_table(ads))
    long_draft = build_draft_table([ads[0] | {"Description": " ".join(make_reviews(5, 3)["text"])}])

    assert explainer.explain_row(long_draft).method == "removal"
    explainer.validation_thread.join()
    assert explainer.explain_row(long_draft).method == expected_method
    assert explainer.explain_row(build_draft_table(ads[:1])).method == "removal"


def test_model_without_backbone_is_explained_by_removal(review_model, caplog):
    assert review_model.explain(make_reviews(1), method="one-pass").details.method == "removal"
    assert "removal is used instead" in caplog.text
