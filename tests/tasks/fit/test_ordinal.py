from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import adwhy
from adwhy.data.ordinal_levels import infer_level_values
from adwhy.nn.heads import OrdinalHead

SOURCE_PATH = Path("grades.csv")
GRADES = ["poor", "fair", "good", "excellent"]


@pytest.mark.parametrize(
    ("levels", "level_values"),
    [
        (["-1", "2", "10"], [-1, 2, 10]),
        (["1 star", "2 stars", "10 stars"], [1, 2, 10]),
        (["level-1", "level-2"], [1, 2]),
        (["Low", "MEDIUM", "very_high"], [1, 2, 3]),
        (["悪い", "普通", "良い"], [1, 2, 3]),
        (["★☆☆", "★★☆", "★★★"], [1, 2, 3]),
    ],
)
def test_level_order_is_inferred_from_known_scales(levels, level_values):
    assert list(infer_level_values(levels[::-1], (), SOURCE_PATH).items()) == list(
        zip(levels, level_values, strict=True)
    )


@pytest.mark.parametrize(
    ("levels", "order", "code", "level"),
    [
        (["A", "B", "C"], (), "data.ambiguous_level_order", None),
        (["<10", ">10"], (), "data.ambiguous_level_order", None),
        (["low", "high", "unknown"], (), "data.ambiguous_level_order", None),
        (["A", "B", "C"], ("C", "A"), "data.level_missing_from_order", "B"),
        (["A", "B"], ("B", "a", "A"), "data.duplicate_level", "A"),
    ],
)
def test_ambiguous_level_order_is_rejected(levels, order, code, level):
    with pytest.raises(adwhy.InputError) as error:
        infer_level_values(levels, order, SOURCE_PATH)
    assert error.value.message.code == code
    assert error.value.message.parameters.get("level") == level


@given(st.permutations(["1", "2", "3", "4"]))
def test_explicit_order_overrides_numbers(order):
    level_values = infer_level_values(["1", "2", "4"], order, SOURCE_PATH)
    assert list(level_values) == order
    assert list(level_values.values()) == sorted(level_values.values())


def test_ordinal_loss_sums_threshold_log_losses():
    head, lowest = OrdinalHead(1, torch.zeros(4)), torch.zeros(1, 1)
    losses = [head.compute_loss(3 * torch.eye(4)[[level]], lowest, None) for level in range(4)]
    assert losses == sorted(set(losses))
    probabilities = torch.tensor([[0.1, 0.2, 0.3, 0.4]])
    assert head.compute_loss(probabilities.log(), lowest + 1, None) == pytest.approx(-np.log(0.9 * 0.3 * 0.6))


@pytest.mark.usefixtures("single_member_ensemble")
def test_ordinal_model_learns_levels_with_effects_in_levels(tiny_text_backbone):
    rng = np.random.default_rng(0)
    praised = rng.random((400, 3)) < 0.5
    words = np.where(praised, ["sturdy", "pretty", "cheap"], rng.integers(50, size=(400, 3)).astype(str))
    frame = pl.DataFrame({"text": list(map(" ".join, words)), "grade": np.array(GRADES)[praised.sum(axis=1)]})
    model = adwhy.fit(frame[:300], text="text", label="grade", ordinal=True, encoder=tiny_text_backbone, epochs=8)
    predicted = model.predict(frame[300:])
    errors = [
        abs(GRADES.index(actual) - GRADES.index(prediction))
        for actual, prediction in predicted.select("grade", "predicted").rows()
    ]
    assert model.evaluate(frame[300:]).metrics["mae"].value == pytest.approx(np.mean(errors))
    assert np.mean(errors) < 0.15
    assert np.corrcoef(predicted["score"], praised[300:].sum(axis=1))[0, 1] > 0.95
    term_effects = model.explain(frame[300:], phrases=False).advice
    assert {term_effect.term: term_effect.effect for term_effect in term_effects} == pytest.approx(
        dict.fromkeys(words[praised], 1), abs=0.45
    )


@pytest.fixture(scope="module")
def posts():
    """Every subject has one calm post and one angry post, whose order determines the level. Rows are shuffled."""
    rng, rows = np.random.default_rng(0), []
    for subject in range(200):
        moods = rng.permutation(["calm", "angry", *["plain"] * rng.integers(3)]).tolist()
        risk = "high" if moods.index("angry") > moods.index("calm") else "low"
        for hour, mood in enumerate(moods, 8):
            rows.append((subject, f"2026-03-01 {hour}:30", f"{mood} {rng.integers(40)}", risk))
    return pl.DataFrame(rows, ["user", "when", "post", "risk"], orient="row").sample(fraction=1, shuffle=True, seed=0)


@pytest.mark.usefixtures("single_member_ensemble", "single_backtest_fold")
def test_sequence_is_read_in_order_and_explained_by_row(posts, tmp_path):
    train_rows, test_rows = posts.filter(pl.col("user") < 160), posts.filter(pl.col("user") >= 160)
    options = {"text": "post", "label": "risk", "ordinal": True, "subject": "user", "date": "when"}
    adwhy.fit(train_rows, encoder="gru", epochs=8, **options).save(tmp_path / "model")
    model = adwhy.load(tmp_path / "model")
    predicted = model.predict(test_rows)
    assert model.backtest.creatives == 160
    assert (predicted["predicted"] == test_rows["risk"]).mean() > 0.9
    assert predicted.n_unique(["user", "score"]) == model.evaluate(test_rows).outcomes["level"].creatives == 40
    subject_rows = test_rows.filter(pl.col("user") == 160)
    for index, row in enumerate(model.explain(subject_rows).rows):
        assert [(part.column, part.text) for part in row.parts] == [
            ("post", word) for word in subject_rows["post"][index].split()
        ]
        ablated_rows = subject_rows.with_columns(
            subject_rows["post"].scatter(index, subject_rows["post"][index][row.parts[0].end :])
        )
        assert row.parts[0].effect == pytest.approx(row.score - model.predict(ablated_rows)["score"][index], abs=1e-4)


def test_subject_with_two_levels_is_rejected(posts):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.fit(posts.with_columns(posts["risk"].scatter(9, "medium")), text="post", label="risk", subject="user")
    assert error.value.message.code == "data.inconsistent_subject_label"
