"""The audit of attribution methods and of attention."""

import json

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reviews import make_reviews
from scipy import stats
from sklearn.metrics import average_precision_score

import adwhy
from adwhy.data.rationale_spans import compute_rationale_mask, parse_rationale_spans
from adwhy.explain.attribution import AttributionProblem
from adwhy.explain.config import AttributionConfig
from adwhy.nn.pooling import AttentionPooling
from adwhy.readers.reader import read_table
from adwhy.stats.agreement import (
    compute_pearson_correlation,
    compute_precision_recall_areas,
    compute_spearman_correlation,
)
from adwhy.tasks.audit.torch_attention import attack_attention, build_untrained_networks, compute_word_saliencies


def make_gradient_batch(model, table):
    fitted_model = model.fitted_model
    problem = AttributionProblem(
        fitted_model, fitted_model.extract_rows(read_table(table)), fitted_model.get_outcome(None), AttributionConfig()
    )
    return next(problem.iterate_gradient_batches())


def test_command_finds_removal_faithful_stable_and_plausible(review_model, run_cli, tmp_path):
    review_model.save(tmp_path / "model")
    make_reviews(40, 1).write_csv(tmp_path / "test.csv")
    arguments = ("audit", tmp_path / "model", tmp_path / "test.csv", "--rationale", "reason", "--method", "removal")
    exit_code, stdout, _ = run_cli(*arguments, "--json")
    audit = json.loads(stdout)
    removal, random = audit["methods"]["removal"], audit["methods"]["random"]
    assert (exit_code, audit["rows"], audit["seeds"]) == (0, 40, "networks")
    assert removal["average_precision"]["value"] > 0.95 > 0.6 > random["average_precision"]["high"]
    assert removal["comprehensiveness"]["low"] > random["comprehensiveness"]["high"]
    assert removal["sufficiency"]["high"] < random["sufficiency"]["low"]
    assert removal["stability"]["low"] > 0.4 > abs(random["stability"]["value"])
    assert audit["attention"]["attack"]["value"] > audit["attention"]["attack"]["baseline"] > 0
    assert "the words that removal ranks first" in run_cli(*arguments, "--rows", 15)[1]


def test_arbitrary_rationales_agree_no_better_than_random(review_model):
    table = make_reviews(80, 1).with_columns(reason=pl.col("text").str.split(" ").list.first())
    methods = review_model.audit(table, rationale="reason", method="gradient").methods
    assert methods["gradient"].average_precision.low < methods["random"].average_precision.high


def test_max_pooling_model_is_stable_against_itself_and_has_no_attention_audit(fit_reviews):
    model = fit_reviews(make_reviews(60), pooling="max", epochs=2)
    audit = model.audit(make_reviews(5, 1), against=model, method="removal")
    assert (audit.seeds, audit.attention) == ("models", None)
    assert audit.methods["removal"].stability.value == pytest.approx(1)


def test_saliencies_use_gradients_with_detached_attention(review_model, monkeypatch):
    gradient_batch = make_gradient_batch(review_model, make_reviews(1, 1))
    (saliencies,) = compute_word_saliencies(gradient_batch, build_untrained_networks(review_model.fitted_model))
    assert saliencies.attention == pytest.approx(
        [part.attention for part in review_model.explain(make_reviews(1, 1)).rows[0].parts]
    )
    assert saliencies.gradient != pytest.approx(gradient_batch.compute_word_gradients(1.0)[0].abs().numpy(), rel=1e-3)
    compute_scores = AttentionPooling.compute_scores
    monkeypatch.setattr(AttentionPooling, "compute_scores", lambda *arguments: compute_scores(*arguments).detach())
    assert saliencies.gradient == pytest.approx(gradient_batch.compute_word_gradients(1.0)[0].abs().numpy(), abs=1e-6)


def test_peaked_attention_alone_raises_the_untrained_null(review_model, monkeypatch):
    table = make_reviews(30, 1, max_word_count=20)

    def compute_null_correlation(amplitude):
        monkeypatch.setattr(
            AttentionPooling,
            "compute_scores",
            lambda _, parts, __: amplitude * (1.7 * torch.arange(parts.shape[1])).sin().expand(len(parts), -1),
        )
        return review_model.audit(table, method="attention").attention.pearson.baseline

    assert compute_null_correlation(3.0) > 0.6 > 0.2 > abs(compute_null_correlation(0.01))


def test_attack_lowers_score_more_than_random_shifts(review_model):
    gradient_batch = make_gradient_batch(review_model, make_reviews(8, 1))
    torch.manual_seed(0)
    random_scores, adversarial_scores = zip(
        *(map(gradient_batch.compute_scores, attack_attention(gradient_batch)) for _ in range(8)), strict=True
    )
    assert (adversarial_scores[0] < np.min(random_scores, axis=0)).all()


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 6), st.integers(0, 6)), min_size=3, max_size=20))
def test_agreement_metrics_match_scipy_and_scikit_learn(rows):
    labels, first, second = np.array([*rows, (1, 7, 7)]).T
    assert compute_pearson_correlation(first, second) == pytest.approx(stats.pearsonr(first, second)[0])
    assert compute_spearman_correlation(first, second) == pytest.approx(stats.spearmanr(first, second)[0])
    assert compute_precision_recall_areas(labels, first)[1] == pytest.approx(average_precision_score(labels, first))
    assert compute_pearson_correlation(first, np.ones(len(first))) == 0


def test_precision_recall_areas_match_manual_calculation():
    # The annotated word ranks second: precision goes from 0 to 0.5 as recall goes from 0 to 1.
    assert compute_precision_recall_areas(np.array([False, True, False]), np.array([3.0, 2, 1])) == pytest.approx(
        (0.25, 0.5)
    )


@pytest.mark.parametrize(
    ("cell", "expected_indices"),
    [
        ("bad", [3]),
        (" is bad 🙁 ", [2, 3, 4]),
        ("s bad", [2, 3]),
        ("n is", [2]),
        ('["My", "[sic]"]', [0, 5]),
        ("[sic]", [5]),
        ("[[0, 2], [20, 21]]", [0, 4]),
        ('[{"start": 3, "end": 12, "label": "x"}]', [1]),
        ([[13, 19]], [2, 3]),
        ("", []),
    ],
)
def test_rationale_spans_parse_from_quotes_and_offsets(cell, expected_indices):
    text = "My badminton is bad 🙁 [sic]"
    table = pl.DataFrame({"text": [text, "ok"], "why": [cell, [[0, 2]] if isinstance(cell, list) else "ok"]})
    word_spans = [(0, 2), (3, 12), (13, 15), (16, 19), (20, 21), (22, 27)]
    rationale_spans = parse_rationale_spans(read_table(table), "why", "text")[0]
    assert np.flatnonzero(compute_rationale_mask(word_spans, rationale_spans)).tolist() == expected_indices


def capture_audit_error(model, table, **options):
    with pytest.raises(adwhy.InputError) as error:
        model.audit(table, **options)
    return error.value.message


@pytest.mark.parametrize("rationale", ["absent", "[[0, 999]]", "[[[["])
def test_audit_rejects_rationale_outside_the_text(review_model, rationale):
    message = capture_audit_error(
        review_model, make_reviews(3).with_columns(reason=pl.lit(rationale)), rationale="reason"
    )
    assert (message.code, message.parameters["column"]) == ("data.invalid_rationale", "reason")
    assert message.parameters["location"].parameters["row"] == 1


def test_audit_rejects_empty_rationale_column(review_model):
    message = capture_audit_error(review_model, make_reviews(3).with_columns(reason=pl.lit("")), rationale="reason")
    assert message.code == "data.empty_rationales"


@pytest.mark.parametrize(("name", "value"), [("method", "shap"), ("rows", 0)])
def test_audit_rejects_invalid_option(review_model, name, value):
    message = capture_audit_error(review_model, make_reviews(3), **{name: value})
    assert (message.code, message.parameters["name"]) == ("core.invalid_option", name)


def test_audit_rejects_rows_with_too_few_words(review_model):
    message = capture_audit_error(review_model, pl.DataFrame({"text": ["great", ""]}))
    assert (message.code, message.parameters["min_word_count"]) == ("audit.no_rows", 3)


def test_audit_rejects_other_model_with_different_inputs(review_model, model):
    assert capture_audit_error(review_model, make_reviews(3), against=model).code == "audit.different_inputs"
