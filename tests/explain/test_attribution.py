"""The attribution methods on fitted models."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from reviews import PLANTED, make_reviews

import adwhy
from adwhy.backends.torch.networks import get_torch_networks
from adwhy.explain.attribution import ATTRIBUTION_METHODS
from adwhy.nn.batches import build_batch
from adwhy.preprocessing.tokenization import delete_spans


def compute_effects(model, table, method, **options):
    return [[part.effect for part in row.parts] for row in model.explain(table, method=method, **options).rows]


@pytest.mark.parametrize("method", [name for name in ATTRIBUTION_METHODS if name != "attention"])
def test_method_ranks_planted_word_first_and_accepts_empty_text(review_model, method):
    table = pl.concat([make_reviews(6, 1).select("text"), pl.DataFrame({"text": [""]})])
    *rows, empty_row = review_model.explain(table, method=method).rows
    assert all(max(row.parts, key=lambda part: part.effect).text in PLANTED for row in rows)
    assert empty_row.parts == ()


def test_attention_apportions_the_effect_of_the_whole_text(review_model):
    by_attention, by_shapley = (
        review_model.explain(make_reviews(1, 1), method=name).rows[0] for name in ("attention", "shapley")
    )
    text_effect = sum(part.effect for part in by_shapley.parts)
    assert [part.effect / text_effect for part in by_attention.parts] == pytest.approx(
        [part.attention for part in by_attention.parts]
    )


def test_gradient_methods_agree_with_captum_for_three_labels(fit_reviews):
    from captum import attr

    table = make_reviews(200).with_columns(label=pl.col("reason").replace("dire", "awful"))
    model = fit_reviews(table)
    fitted_model, row = model.fitted_model, make_reviews(1, 1)
    del get_torch_networks(fitted_model.ensemble).members[1:]
    (network,), label = get_torch_networks(fitted_model.ensemble).members, fitted_model.get_outcome(None)
    batch = build_batch(
        fitted_model.metadata.preprocessor.encode(row, fitted_model.backend), np.arange(1), torch.device("cpu")
    )
    label_index = list(label.frequencies).index(model.predict(row)["predicted"].item())
    word_embedding = network.trunk.input_encoder.encoder.word_embedding
    vectors = word_embedding(batch.texts[0]).detach()[None]

    def compute_log_odds(vectors):
        with word_embedding.register_forward_hook(lambda *_: vectors[0]):
            logits = label.shrinkage * network(batch).head_outputs["label"] + network.heads["label"].log_prior
        return logits[:, label_index] - logits[:, torch.arange(3) != label_index].logsumexp(dim=1)

    captum_attributions = {
        "integrated-gradients": attr.IntegratedGradients(compute_log_odds).attribute(vectors, internal_batch_size=1),
        "gradient": attr.InputXGradient(compute_log_odds).attribute(vectors.requires_grad_()),
    }
    for method, expected in captum_attributions.items():
        assert compute_effects(model, row, method)[0] == pytest.approx(expected[0].sum(dim=1).tolist(), abs=1e-4)


def test_gradient_methods_include_other_scorers_and_remove_fields(model, account):
    """In a small account the networks contribute little to a score."""
    drafts = account.drafts[:8]
    by_removal, by_gradients = (
        np.concatenate(compute_effects(model, drafts, name)) for name in ("removal", "integrated-gradients")
    )
    is_field = np.array([part.is_field for row in model.explain(drafts).rows for part in row.parts])
    assert by_gradients[is_field] == pytest.approx(by_removal[is_field], abs=1e-5)
    assert np.corrcoef(by_removal[~is_field], by_gradients[~is_field])[0, 1] > 0.95


@pytest.mark.parametrize(
    ("options", "outcome"),
    [({"parent_label": "label"}, "parent"), ({"order": "dire,awful,great,superb"}, None)],
)
def test_gradient_methods_support_kernel_ridge_parent_and_ordinal_outcomes(
    fit_reviews, tiny_text_backbone, options, outcome
):
    model = fit_reviews(make_reviews(160), label="reason", encoder=tiny_text_backbone, epochs=3, **options)
    by_removal, by_gradients = (
        np.concatenate(compute_effects(model, make_reviews(6, 1), name, outcome=outcome))
        for name in ("removal", "integrated-gradients")
    )
    assert np.corrcoef(by_removal, by_gradients)[0, 1] > 0.9
    assert model.audit(make_reviews(6, 1), outcome=outcome, method="gradient").attention.attack.value >= 0


def test_integrated_gradients_of_tuned_backbone_sum_to_score_change(fit_reviews, tiny_text_backbone):
    model, row = (
        fit_reviews(make_reviews(60), encoder=tiny_text_backbone, fine_tune=True, terms=False, epochs=2),
        make_reviews(1, 1),
    )
    fitted_model = model.fitted_model
    batch = build_batch(
        fitted_model.metadata.preprocessor.encode(row, fitted_model.backend), np.arange(1), torch.device("cpu")
    )
    zeroed_batch = replace(
        batch, texts=(replace(batch.texts[0], input_scales=torch.zeros(len(batch.texts[0].word_feature_ids))),)
    )
    with torch.no_grad():
        full_output, zeroed_output = (
            np.mean(
                [
                    network(inputs).head_outputs["label"]
                    for network in get_torch_networks(fitted_model.ensemble).members
                ],
                axis=0,
            )
            for inputs in (batch, zeroed_batch)
        )
    change = np.subtract(
        *(
            fitted_model.get_outcome(None).compute_scores(None, output, full_output)
            for output in (full_output, zeroed_output)
        )
    )
    assert sum(compute_effects(model, row, "integrated-gradients")[0]) == pytest.approx(change.item(), rel=0.02)


def test_long_text_is_explained_by_passages_within_word_budget(review_model, run_cli, tmp_path, caplog):
    text = "the plot was quite this scene " * 40 + "superb cast and ending"
    review_model.save(tmp_path / "model")
    pl.DataFrame({"text": [text]}).write_csv(tmp_path / "long.csv")
    arguments = (tmp_path / "model", tmp_path / "long.csv", "--out", tmp_path / "out.jsonl")
    assert run_cli("explain", *arguments, "--word-budget", 20_000)[0] == 0
    (warning,) = (record.msg for record in caplog.records if record.name == "adwhy")
    assert (warning.code, warning.parameters["count"]) == ("explain.passages_explained", 1)
    row = json.loads((tmp_path / "out.jsonl").read_text())
    assert len(row["parts"]) < 20_000 / 244
    assert " ".join(part["text"] for part in row["parts"]) == text
    assert max(row["parts"], key=lambda part: abs(part["effect"]))["text"] == "superb"
    passage = next(part for part in row["parts"] if " " in part["text"])
    masked_prediction = review_model.predict(
        pl.DataFrame({"text": [delete_spans(text, [(passage["start"], passage["end"])])]})
    )
    assert passage["effect"] == pytest.approx(row["score"] - masked_prediction["score"].item(), abs=1e-5)


def test_explain_rejects_unknown_method(review_model):
    with pytest.raises(adwhy.InputError) as error:
        review_model.explain(make_reviews(2), method="shap")
    message = error.value.message
    assert (message.code, message.parameters["name"]) == ("core.invalid_option", "method")
    assert message.parameters["value"] == "'shap'"
