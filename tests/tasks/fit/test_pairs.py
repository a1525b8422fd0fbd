from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit
from training_limits import limit_member_count, use_single_backtest_fold

import adwhy
from adwhy.core.model_config import ModelConfig
from adwhy.data.creatives import aggregate_creatives
from adwhy.data.preferences import compute_ratings
from adwhy.data.role_resolution import resolve_roles
from adwhy.data.roles import ColumnRoles
from adwhy.models.outcomes import HeldOutPredictions, resolve_outcomes
from adwhy.readers.reader import read_table

EFFECT_BY_WORD = {"free": 0.6, "today": 0.3, "boring": -0.6} | {f"word{index}": 0 for index in range(9)}


def make_counts(test_count, seed, words=tuple(EFFECT_BY_WORD)):
    """Return tests of three headlines, with the true log-odds as `truth`."""
    rng = np.random.default_rng(seed)
    headlines = [rng.choice(words, 4, replace=False) for _ in range(3 * test_count)]
    truth = np.array([sum(map(EFFECT_BY_WORD.get, headline)) for headline in headlines])
    return pl.DataFrame(
        {
            "test": [f"{seed}-{index // 3}" for index in range(len(truth))],
            "headline": [" ".join(headline) for headline in headlines],
            "impressions": 5000,
            "clicks": rng.binomial(5000, expit(-3.5 + truth + rng.normal(0, 0.2, len(truth)))),
            "truth": truth,
        }
    )


def make_pairs(counts):
    rows = [
        (test, *(row["headline"] for row in sorted(pair, key=lambda row: -row["clicks"])))
        for (test,), group in counts.group_by("test", maintain_order=True)
        for pair in combinations(group.to_dicts(), 2)
    ]
    return pl.DataFrame(rows, schema=["test", "winner", "loser"], orient="row")


def read_creatives(sources, **explicit_roles):
    table = read_table(sources, ColumnRoles.from_options(**explicit_roles))
    roles = resolve_roles(table, ColumnRoles.from_options(**explicit_roles))
    return aggregate_creatives(table, roles, set()), roles


def fit_quickly(sources):
    with limit_member_count(1), use_single_backtest_fold():
        return adwhy.fit(sources, encoder="gru", epochs=1)


@pytest.fixture(scope="module")
def pair_model():
    return fit_quickly(make_pairs(make_counts(100, seed=0)))


def test_ratings_match_the_closed_form():
    winners, losers = np.array([0, 0, 1, 3, 3, 4]), np.array([1, 2, 2, 4, 4, 3])
    design = np.eye(5)[winners] - np.eye(5)[losers]
    expected = np.linalg.solve(design.T @ design + np.eye(5), design.sum(axis=0))
    assert compute_ratings(winners, losers) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("content", "options", "expected_column"),
    [
        ("winner,loser\na,b\nb ,c\n", {}, "text"),
        ("Old tests\n\nLoser;Winner\nb;a\n;\nc;b\n", {}, "text"),
        ("chosen,rejected\na,b\nb,c\n", {"text": "copy"}, "copy"),
        ("Winning headline,Winner CTR,Losing headline,Loser CTR\na,2%,b,1%\nb,3%,c,2%\n", {}, "headline"),
        ("title_winner,title_loser\na,b\nb,c\n", {}, "title"),
        ("勝ち見出し,負け見出し\na,b\nb,c\n", {}, "見出し"),
        ("Day,Impressions,better,worse\n,9,a,b\n,9,b,c\n", {"winner": "better", "loser": "worse"}, "text"),
    ],
)
def test_pairs_are_read_under_any_headers(write_file, content, options, expected_column):
    creatives, roles = read_creatives(write_file(content), **options)
    assert roles.inputs == (expected_column,)
    assert creatives.rows.inputs[expected_column].to_list() == ["a", "b", "c"]
    assert creatives.metrics["preference"].to_list() == pytest.approx([0.5, 0, -0.5])
    assert np.array(creatives.list_pair_indices()).tolist() == [[0, 1], [1, 2]]


def test_pairs_of_different_tests_are_separate_groups_with_shared_duplicates(write_file, caplog):
    creatives, _ = read_creatives(write_file("test,winner,loser\n1,a,b\n2,b,c\n2,d,d\n2,e,\n"))
    assert creatives.group_ids.tolist() == [0, 0, 1, 1]
    assert creatives.duplicate_group_ids.tolist() == [0, 1, 1, 2]
    assert "2 pairs have a blank side or two equal sides" in caplog.text


@pytest.mark.parametrize(
    ("content", "options", "expected_code"),
    [
        ("a,b\nx,y\n", {"winner": "a"}, "data.unequal_pair_columns"),
        ("a,b\nx,y\n", {"winner": "a", "loser": "zzz"}, "data.unknown_column"),
        ("winner,loser\nx,x\n", {}, "data.no_usable_pairs"),
        ("winner,score\nx,1\n", {}, "data.outcome_required"),
    ],
)
def test_unusable_pairs_are_rejected(write_file, content, options, expected_code):
    with pytest.raises(adwhy.InputError) as error:
        read_creatives(write_file(content), **options)
    assert error.value.message.code == expected_code


def test_pair_model_learns_and_predicts_no_rates(pair_model, tmp_path):
    drafts = make_counts(50, seed=1)
    pair_model.save(tmp_path / "model")
    predictions = adwhy.load(tmp_path / "model").predict(drafts.select("headline"))

    assert pair_model.backtest.beats_baseline
    assert predictions.columns == ["headline", "score", *(f"win_probability{end}" for end in ("", "_low", "_high"))]
    assert np.corrcoef(predictions["score"], drafts["truth"])[0, 1] > 0.9
    assert logit(predictions["win_probability"].to_numpy()) == pytest.approx(predictions["score"].to_numpy())
    with pytest.raises(adwhy.InputError):
        pair_model.predict(drafts, at_impressions=1000)


def test_pair_evaluation_matches_brute_force_and_is_calibrated(pair_model):
    pairs = make_pairs(make_counts(300, seed=2)).filter(pl.col("winner") != pl.col("loser"))
    winner_scores, loser_scores = (pair_model.predict(pairs.select(text=side))["score"] for side in ("winner", "loser"))
    margins = (winner_scores - loser_scores).to_numpy()

    accuracy = pair_model.evaluate(pairs).metrics["pair_accuracy"].value
    assert accuracy == pytest.approx(np.mean(0.5 + 0.5 * np.sign(margins)), abs=0.005)
    assert expit(np.abs(margins)).mean() == pytest.approx(accuracy, abs=0.06)


def test_pair_model_is_evaluated_on_counts_by_order_alone(pair_model):
    evaluation = pair_model.evaluate(make_counts(50, seed=3).drop("truth"))
    assert evaluation.beats_baseline
    assert list(evaluation.metrics) == ["pair_accuracy", "lift"]


def test_pairs_teach_a_rate_model_without_moving_its_level():
    counts = make_counts(60, seed=4, words=tuple(EFFECT_BY_WORD)[1:])
    mixed_model = fit_quickly([counts.drop("truth"), make_pairs(make_counts(80, seed=5))])
    drafts = pl.DataFrame({"headline": ["word0 word1 word2 word3", "free word1 word2 word3"]})
    predictions = mixed_model.predict(drafts)

    assert mixed_model.backtest.outcomes["ctr"].creatives <= len(counts) / 3
    assert predictions["ctr"][0] == pytest.approx(expit(-3.5), rel=0.2)
    assert predictions["score"].diff()[1] == pytest.approx(EFFECT_BY_WORD["free"], abs=0.3)
    assert mixed_model.evaluate(make_pairs(make_counts(50, seed=9))).metrics["pair_accuracy"].value > 0.7


def test_backtest_trains_on_no_pair_that_repeats_a_tested_ad():
    counts = make_counts(20, seed=6).drop("truth")
    creatives, _ = read_creatives([counts, make_pairs(pl.concat([counts, make_counts(5, seed=7).drop("truth")]))])
    for fold in creatives.build_backtest_folds(np.random.default_rng(0)):
        train, test = creatives.take(fold.train_indices), creatives.take(fold.test_indices)
        assert train.is_from_pairs.any()
        assert not test.is_from_pairs.any()
        assert set(train.rows.inputs["headline"]).isdisjoint(test.rows.inputs["headline"])


def test_uninformative_scores_rarely_beat_the_baseline_on_pairs():
    creatives, _ = read_creatives(make_pairs(make_counts(30, seed=8)))
    (outcome,) = resolve_outcomes(creatives, ModelConfig(), "pairs")
    scores = np.random.default_rng(0).normal(size=(60, len(creatives)))
    evaluations = [outcome.evaluate_predictions(HeldOutPredictions(creatives, row, 0 * row, row)) for row in scores]
    assert sum(evaluation.beats_baseline for evaluation in evaluations) <= 6
