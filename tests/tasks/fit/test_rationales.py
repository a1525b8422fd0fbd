import itertools
import json

import numpy as np
import polars as pl
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import auc, average_precision_score, precision_recall_curve

import adwhy
from adwhy.nn.rationale import SpanLogits
from adwhy.stats.agreement import compute_precision_recall_areas
from adwhy.stats.softmax_regression import fit_softmax_regression
from adwhy.training.rationale_trainer import choose_recall_threshold, choose_tagger_name
from adwhy.training.span_tagger_trainer import compute_span_losses

RATIONALES_BY_LABEL = {
    "rejected": ["cures every illness", "guaranteed riches"],
    "approved": ["tested by us", "see terms"],
}


def simulate_reviews(row_count, *, is_informative=True):
    rng, rows = np.random.default_rng(0), []
    for verdict in rng.choice(list(RATIONALES_BY_LABEL), row_count).tolist():
        rationale = str(
            rng.choice(RATIONALES_BY_LABEL[verdict if is_informative else rng.choice(list(RATIONALES_BY_LABEL))])
        )
        before, after = ([f"w{word_id}" for word_id in rng.integers(30, size=rng.integers(1, 5))] for _ in range(2))
        rows.append((" ".join([*before, rationale, *after]), rationale, verdict))
    return pl.DataFrame(rows, ["text", "why", "verdict"], orient="row")


@pytest.fixture(scope="module")
def rationale_model(tiny_text_backbone, tmp_path_factory):
    model_directory = tmp_path_factory.mktemp("expred") / "model"
    # A quarter of the rows have no annotation.
    train_rows = simulate_reviews(200)[:160].with_columns(pl.when(pl.int_range(pl.len()) % 4 > 0).then("why"))
    adwhy.fit(train_rows, label="verdict", rationale="why", encoder=tiny_text_backbone, epochs=6).save(model_directory)
    return adwhy.load(model_directory)


def test_rationale_is_extracted_and_determines_label(rationale_model):
    test_rows = simulate_reviews(200)[160:]
    assert rationale_model.roles.inputs == ("text",)
    predicted = rationale_model.predict(test_rows.select("text"))
    assert (predicted["reason"] == test_rows["why"]).mean() > 0.9
    assert all(
        " … ".join(text[start:end] for start, end in spans) == rationale
        for text, *_, rationale, spans in predicted.rows()
    )
    metrics = rationale_model.evaluate(test_rows).metrics
    assert metrics["accuracy"].value == 1
    assert metrics["span_f1"].value > 0.95
    annotated_counts, word_counts = (test_rows[column].str.split(" ").list.len() for column in ("why", "text"))
    assert metrics["span_f1"].baseline == pytest.approx(
        (2 * annotated_counts / (annotated_counts + word_counts)).mean()
    )
    assert metrics["span_auprc"].value > 0.95
    assert metrics["span_auprc"].baseline == pytest.approx((annotated_counts / word_counts).mean())
    assert "span_f1" not in rationale_model.evaluate(test_rows.drop("why")).metrics


def test_words_outside_rationale_have_no_effect(rationale_model):
    drafts = pl.DataFrame({"text": ["w1 w2 guaranteed riches w3", "w9 guaranteed riches w4 w5", ""]})
    first, second, _ = rationale_model.predict(drafts)["score"]
    assert first == pytest.approx(second, abs=1e-5)
    row, *_ = rationale_model.explain(drafts).rows
    assert [part.text for part in row.parts if abs(part.effect) > 1e-4] == [row.prediction["reason"]]


@pytest.mark.usefixtures("single_member_ensemble")
def test_uninformative_annotations_give_no_skill():
    model = adwhy.fit(
        simulate_reviews(160, is_informative=False), label="verdict", rationale="why", encoder="gru", epochs=3
    )
    assert not model.backtest.beats_baseline


def simulate_documents(row_count, *, is_informative=True):
    """Each document has 12 sentences of 9 words. One of them holds the rationale."""
    rng, rows = np.random.default_rng(0), []
    for verdict in rng.choice(list(RATIONALES_BY_LABEL), row_count).tolist():
        sentences = [
            " ".join(f"w{word_id}" for word_id in word_ids) + "." for word_ids in rng.integers(30, size=(12, 8))
        ]
        index, rationale = rng.integers(12), f"it {rng.choice(RATIONALES_BY_LABEL[verdict])} today"
        sentences[index] = f"{rationale} {sentences[index]}" if is_informative else sentences[index]
        rows.append((" ".join(sentences), " ".join(sentences[index].split()[:5]), sentences[index], verdict))
    return pl.DataFrame(rows, ["text", "why", "sentence", "verdict"], orient="row")


def fit_documents(table, encoder):
    return adwhy.fit(table.drop("sentence"), label="verdict", rationale="why", encoder=encoder, epochs=1)


@pytest.mark.usefixtures("single_member_ensemble", "single_backtest_fold")
def test_saved_model_of_long_texts_extracts_whole_sentences(tiny_text_backbone, tmp_path):
    documents = simulate_documents(60)
    fit_documents(documents[:48], tiny_text_backbone).save(tmp_path / "model")
    model, test_rows = adwhy.load(tmp_path / "model"), documents[48:]

    predicted = model.predict(test_rows.select("text"))
    assert predicted["reason"].to_list() == test_rows["sentence"].to_list()
    assert predicted["predicted"].to_list() == test_rows["verdict"].to_list()
    assert model.predict(pl.DataFrame({"text": ["", "w1"]}))["reason"].to_list() == ["", "w1"]
    assert model.predict(pl.DataFrame({"text": [""]}))["reason"].to_list() == [""]


@pytest.mark.usefixtures("single_member_ensemble", "single_backtest_fold")
def test_sentences_are_extracted_when_only_one_label_is_annotated():
    is_rejected = pl.col("verdict") == "rejected"
    documents = simulate_documents(60).with_columns(pl.when(is_rejected).then("why"))
    test_rows = documents[48:].filter(is_rejected)

    predicted = fit_documents(documents[:48], "gru").predict(test_rows.select("text"))
    assert predicted["reason"].to_list() == test_rows["sentence"].to_list()


@pytest.mark.usefixtures("single_member_ensemble", "single_backtest_fold")
def test_random_sentence_annotations_give_no_skill():
    backtest = fit_documents(simulate_documents(48, is_informative=False), "gru").backtest
    assert not backtest.beats_baseline
    assert backtest.metrics["span_auprc"].value < 0.25


@pytest.mark.parametrize(
    ("word_count", "span_length", "expected"), [(200, 8, "sentence"), (200, 2, "span"), (30, 8, "span")]
)
def test_tagger_follows_text_and_annotation_lengths(word_count, span_length, expected):
    masks = [np.arange(word_count) < span_length, np.zeros(5000, dtype=bool)]
    assert choose_tagger_name(masks) == expected


def test_recall_threshold_keeps_most_annotated_words_of_weak_tagger():
    probabilities, mask = np.linspace(0, 0.1, 1001), np.arange(1001) % 10 == 0
    assert choose_recall_threshold([probabilities], [mask]) == pytest.approx(0.02)


def test_span_distribution_matches_enumeration():
    start, end, inside = torch.randn(3, 2, 6, generator=torch.Generator().manual_seed(0))
    lengths, positions = [6, 4], torch.arange(6)
    logits = SpanLogits(start, end, inside, positions < torch.tensor(lengths)[:, None])
    targets = torch.tensor([[0.0, 1, 1, 0, 0, 1], [1, 1, 1, 1, 0, 0]])
    annotated_spans = [[(1, 2), (5, 5)], [(0, 3)]]

    for row, length in enumerate(lengths):
        spans = list(itertools.combinations_with_replacement(range(length), 2))
        members = torch.stack([(positions >= first) & (positions <= last) for first, last in spans]).float()
        boundary_logits = torch.stack([start[row, first] + end[row, last] for first, last in spans])
        log_probabilities = (boundary_logits + members @ inside[row]).log_softmax(dim=0)
        expected_loss = -log_probabilities[list(map(spans.index, annotated_spans[row]))].mean()
        torch.testing.assert_close(logits.compute_marginals()[row], log_probabilities.exp() @ members)
        torch.testing.assert_close(compute_span_losses(logits, targets)[row], expected_loss)


def test_precision_recall_areas_match_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    for mask, scores in zip(rng.random((10, 40)) < 0.3, rng.integers(6, size=(10, 40)) / 6, strict=True):
        precision, recall, _ = precision_recall_curve(mask, scores)
        expected = (auc(recall, precision), average_precision_score(mask, scores))
        assert compute_precision_recall_areas(mask, scores) == pytest.approx(expected)


def test_softmax_regression_matches_scikit_learn():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(200, 6)).astype(np.float32)
    class_ids = (features[:, :3] + features[:, 3:] + rng.gumbel(size=(200, 3))).argmax(axis=1)

    weights = fit_softmax_regression(features[:, :3], sparse.csr_array(features[:, 3:]), class_ids, 3)
    expected = LogisticRegression(fit_intercept=False, tol=1e-8).fit(features, class_ids).coef_.T
    np.testing.assert_allclose(weights, expected, atol=5e-3)


@pytest.mark.parametrize("annotation", ["words of another text", json.dumps([[3, 999]]), json.dumps([[5, 2]])])
def test_invalid_span_error_names_its_row(annotation, run_cli, tmp_path):
    table = simulate_reviews(30)
    table.with_columns(table["why"].scatter(4, annotation)).write_csv(tmp_path / "marks.csv")
    code, _, stderr = run_cli(
        "fit", tmp_path / "marks.csv", "--label=verdict", "--rationale=why", "--out", tmp_path / "m"
    )
    assert code == 2
    assert "marks.csv, row 6, column 'why'" in stderr
