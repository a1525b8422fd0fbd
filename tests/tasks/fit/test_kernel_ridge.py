import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

import adwhy
from adwhy.models.scorers.kernels import SparseLinearKernel
from adwhy.preprocessing import truncation
from adwhy.preprocessing.ngrams import NgramVectorizer
from adwhy.stats.kernel_ridge import optimize_kernel_mixture, solve_kernel_ridge
from adwhy.stats.stacking import MIN_STACKING_WEIGHT, fit_stacking_weights


def test_leave_one_out_predictions_match_refitting():
    rng = np.random.default_rng(0)
    kernel, targets = rbf_kernel(rng.normal(size=(25, 3))).astype("f"), rng.normal(size=(25, 2)).astype("f")
    ridge = solve_kernel_ridge(kernel.copy(), targets, np.array(0.3))
    oracle = KernelRidge(alpha=0.3, kernel="precomputed")
    assert ridge.dual_coefficients == pytest.approx(oracle.fit(kernel, targets).dual_coef_, abs=1e-4)
    for row, train_mask in enumerate(~np.eye(25, dtype=bool)):
        (expected,) = oracle.fit(kernel[train_mask][:, train_mask], targets[train_mask]).predict(
            kernel[[row]][:, train_mask]
        )
        assert ridge.leave_one_out_predictions[row] == pytest.approx(expected, abs=1e-4)


def test_kernel_mixture_favors_informative_kernel():
    useless, useful = np.random.default_rng(0).normal(size=(2, 200, 2)).astype("f")
    weights, noise = optimize_kernel_mixture([rbf_kernel(useless), rbf_kernel(useful)], np.sin(2 * useful))
    assert weights[1] > 0.8
    assert noise < 0.3


def test_stacking_recovers_planted_weights():
    rng = np.random.default_rng(0)
    logits, log_prior = rng.normal(size=(3, 4000, 3)), np.log([0.5, 0.3, 0.2])
    labels = np.argmax(log_prior + 1.5 * logits[0] + 0.5 * logits[1] + rng.gumbel(size=(4000, 3)), axis=1)
    weights, intercepts = fit_stacking_weights(
        logits, labels, log_prior, weight_prior_mean=1, weight_prior_std=4, bias_prior_std=1
    )
    assert weights == pytest.approx([1.5, 0.5, MIN_STACKING_WEIGHT], abs=0.08)
    assert softmax(intercepts) == pytest.approx(1 / 3, abs=0.03)


def test_sparse_linear_kernel_equals_dense_product():
    rng = np.random.default_rng(0)
    rows = rng.random((200, 40)) * (rng.random((200, 40)) < np.geomspace(0.002, 0.5, 40))
    assert SparseLinearKernel(sparse.csr_array(rows))(slice(5, 50)) == pytest.approx(rows[5:50] @ rows[5:].T)


@given(st.lists(st.text("ab cd。送料Ａ!\n", max_size=12), min_size=1, max_size=6))
def test_ngram_vectors_have_unit_length_in_any_batch(texts):
    ngrams = NgramVectorizer.fit(texts * 2, max_ngram_count=1000)
    vectors = ngrams.transform(texts).toarray()
    assert vectors == pytest.approx(np.vstack([ngrams.transform([text.upper()]).toarray() for text in texts]))
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([min(1, len(text.strip())) for text in texts], abs=1e-5)


def test_fields_alone_learn_curved_boundary_and_are_saved(tmp_path):
    rng = np.random.default_rng(0)
    x, y, shop = *rng.uniform(-1, 1, (2, 900)), rng.choice(["north", "south"], 900)
    frame = pl.DataFrame({"x": x, "y": y, "shop": shop, "in": (x**2 + y**2 < 0.6) == (shop == "north")})
    model = adwhy.fit(frame[:600], label="in", epochs=3)
    assert model.evaluate(frame[600:]).metrics["accuracy"].value > 0.9
    model.save(tmp_path / "model")
    assert adwhy.load(tmp_path / "model").predict(frame[600:]).equals(model.predict(frame[600:]))


@pytest.mark.usefixtures("single_member_ensemble")
def test_duplicate_rows_with_random_labels_do_not_leak(tiny_text_backbone):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{word_id}" for word_id in rng.integers(200, size=6)) for _ in range(260)]
    frame = pl.DataFrame({"text": texts, "kind": rng.choice(list("ab"), 260)})
    model = adwhy.fit(pl.concat([frame[:160]] * 3), text="text", label="kind", encoder=tiny_text_backbone, epochs=2)
    assert not model.backtest.beats_baseline
    assert model.predict(frame[160:])["probability"].max() < 0.65
    assert not model.explain(frame[160:170]).advice


def test_words_after_truncation_affect_the_score(tiny_text_backbone, monkeypatch, caplog):
    monkeypatch.setattr(truncation, "_MAX_TOTAL_WORD_COUNT", 500)
    monkeypatch.setattr(truncation, "_MIN_WORD_COUNT", 5)
    rng = np.random.default_rng(0)
    verdicts = rng.choice(["superb", "dreadful"], 140)
    texts = [" ".join([*(f"word{word_id}" for word_id in rng.integers(40, size=12)), verdict]) for verdict in verdicts]
    frame = pl.DataFrame({"text": texts, "kind": verdicts})
    model = adwhy.fit(frame[:100], label="kind", encoder=tiny_text_backbone, epochs=2)
    assert "first 5 words" in caplog.text
    assert model.evaluate(frame[100:]).metrics["accuracy"].value == 1
    (row,) = model.explain(frame[100], phrases=False).rows
    assert max(row.parts, key=lambda part: part.effect) == row.parts[-1]
    assert [part.attention > 0 for part in row.parts] == [True] * 5 + [False] * 8


@pytest.mark.usefixtures("single_member_ensemble", "single_backtest_fold")
@pytest.mark.parametrize(
    ("labels", "predicted"),
    [(["01", "1", "1.10", "1.1"], ["01", "1", "1.10", "1.1"]), (["1", "1.0", "2", "-3"], [1, 1, 2, -3])],
)
def test_labels_that_look_like_numbers_keep_their_spelling(labels, predicted, tmp_path):
    frame = pl.DataFrame({"shop": list("abcd") * 20, "code": labels * 20})
    frame.write_csv(tmp_path / "codes.csv")
    model = adwhy.fit(tmp_path / "codes.csv", label="code", epochs=2)
    assert model.predict(frame[:4])["predicted"].to_list() == predicted
    assert model.evaluate(frame).metrics["accuracy"].value == 1


def test_rare_label_is_kept_and_unseen_label_is_an_error(caplog):
    frame = pl.DataFrame({"shop": [*"ab" * 20, "c"], "code": [*"12" * 20, "3"]})
    model = adwhy.fit(frame, label="code", epochs=2)
    assert "such as '3', has fewer than 5 rows" in caplog.text
    test_rows = pl.DataFrame({"shop": list("abab"), "code": ["1.0", "2.0", "1.0", "9"]})
    assert model.evaluate(test_rows).metrics["accuracy"].value == 0.75
