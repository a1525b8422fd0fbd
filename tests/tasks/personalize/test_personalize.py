import json

import numpy as np
import polars as pl
import pytest

import adwhy
from adwhy.simulate.responses import simulate_offer_responses

OPTIONS = {"subject": "customer", "variant": "offer", "metric": "spend", "explained_count": 0}
ROWS, TRUTH = simulate_offer_responses()


@pytest.fixture(scope="module")
def result():
    return adwhy.personalize(ROWS, **OPTIONS | {"explained_count": 3}, field="tenure")


def test_proposals_gain_about_what_is_promised(result):
    chosen = TRUTH.join(result.proposals, left_on=["customer", "offer"], right_on=["customer", "best_variant"])
    true_gain = chosen["spend"].mean() - TRUTH.filter(offer="free shipping")["spend"].mean()

    assert (result.verdict, result.variants["variant"][0]) == ("personalize", "free shipping")
    assert true_gain > 0.3
    assert result.test.expected_gain == pytest.approx(true_gain, rel=0.3)
    assert result.backtest.later_rows_after_first_rows.low > result.backtest.later_rows_without_history.high


def test_shapley_values_sum_to_the_prediction_from_a_baseline_near_the_mean(result):
    explained = result.proposals.drop_nulls("baseline")
    terms = explained.select("baseline", "^effect_.*$", "shrinkage")

    assert len(explained) == 3
    np.testing.assert_allclose(terms.sum_horizontal(), explained["predicted"])
    np.testing.assert_allclose(explained["baseline"], ROWS["spend"].mean(), atol=0.8)


def test_abtest_has_the_planned_power_at_the_planned_size(result):
    rng, size, test_count = np.random.default_rng(0), result.test.planned_size, 100
    is_treated = np.arange(size * test_count) % 2
    outcomes = rng.choice(ROWS["spend"], len(is_treated)) + result.test.expected_gain * is_treated
    arms = np.array(["control", "proposals"])[is_treated]
    users = pl.DataFrame({"test": np.arange(len(arms)) // size, "variant": arms, "spend": outcomes})

    tests = adwhy.abtest(users, metric="spend", planned_size=size).tests

    assert 0.68 < np.mean([test.winner == "proposals" for test in tests]) < 0.92


@pytest.mark.parametrize(("offer_effect", "expected_verdict"), [(0, "no_difference"), (1, "one_for_all")])
def test_skewed_noise_and_unequal_levels_are_not_personalized(offer_effect, expected_verdict):
    rows, _ = simulate_offer_responses(offer_effect=offer_effect, taste_effect=0)

    result = adwhy.personalize(rows, **OPTIONS, field="tenure", lower_is_better=True)

    assert result.verdict == expected_verdict
    assert set(result.proposals["best_variant"]) == {"discount" if offer_effect else None}


def test_subjects_who_keep_to_one_variant_give_no_proposal():
    """A subject's level then resembles its variant's effect, as where each ad group runs one video."""
    rows, _ = simulate_offer_responses(offer_effect=0, taste_effect=0)
    rows = rows.with_columns(offer=pl.format("video {}", pl.col("customer").rank("dense") % 20))

    assert adwhy.personalize(rows, **OPTIONS).verdict == "no_difference"


def test_wide_table_is_screened_and_predicts_subjects_without_rows():
    subjects = ROWS.select("customer", "tenure").unique(maintain_order=True)
    noise = pl.DataFrame(np.random.default_rng(0).integers(2, size=(60, 100)))
    is_new = pl.col("customer").is_in(subjects.sort("tenure")["customer"][[0, -1]].implode())

    result = adwhy.personalize(ROWS.filter(~is_new), **OPTIONS, subjects=subjects.hstack(noise))

    assert result.wide_column_count == 101
    assert "tenure" in result.screened_columns
    assert len(result.screened_columns) < 5
    responses = result.responses.filter(is_new, variant="gift").join(subjects, on="customer").sort("tenure")
    assert responses["predicted"].diff()[1] > 1


def test_command_divides_counts_and_keeps_identifiers_out_of_its_report(run_cli, tmp_path):
    rng = np.random.default_rng(0)
    sent = rng.integers(200, 2000, len(ROWS))
    rows = ROWS.with_columns(sent=sent, orders=rng.binomial(sent, ROWS["spend"].to_numpy() / 200)).drop("spend")
    rows.write_csv(tmp_path / "rows.csv", separator=";")
    arguments = (
        f"--subject Customer --variant offer --metric orders --per sent --explained-count 1 --out {tmp_path}/o.csv"
    )

    _, stdout, _ = run_cli("personalize", tmp_path / "rows.csv", *arguments.split(), "--json")

    assert json.loads(stdout)["variants"][0]["mean_predicted"] == pytest.approx(11.1 / 200, rel=0.05)
    assert json.loads(stdout)["denominator"] == "sent"
    assert "C59" not in stdout
    assert len(pl.read_csv(tmp_path / "o.csv")) == 60


@pytest.mark.parametrize(
    ("rows", "options", "expected_message"),
    [
        (ROWS, {"metric": None}, "name the person or segment"),
        (ROWS, {"field": "spend"}, "only one of"),
        (ROWS.head(30), {}, "30 usable rows"),
        (ROWS.with_columns(spend=1), {}, "the same 'spend'"),
        (ROWS, {"per": "tenure"}, "not a whole number"),
        (ROWS.with_columns(offer="customer"), {}, "nothing to choose from"),
        (ROWS, {"subjects": ROWS}, "several rows for one subject"),
        (ROWS, {"subjects": pl.DataFrame({"customer": ["X"], "age": [1]})}, "none of the subjects"),
        (ROWS, {"candidates": pl.DataFrame({"offer": ["gift", "coupon"]})}, "'coupon' is not among"),
    ],
)
def test_unusable_input_names_its_cause(rows, options, expected_message):
    with pytest.raises(adwhy.InputError, match=expected_message):
        adwhy.personalize(rows, **OPTIONS | options)
