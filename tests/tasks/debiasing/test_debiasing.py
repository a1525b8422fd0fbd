import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.optimize import check_grad

import adwhy
from adwhy.simulate.experiments import EXAMINATION_PROBABILITIES, TRUST_BIASES, ranking_log
from adwhy.stats import selection_bias

RELEVANCE = np.random.default_rng(0).uniform(0.05, 0.95, 12)
RANKING_COLUMNS = {"item": "item", "position": "position"}
LOG = ranking_log(RELEVANCE, sessions=30_000)


def test_relevance_matches_hand_calculation():
    log = pl.DataFrame({"item": ["a", "a", "b"], "position": [1, 2, 3], "impressions": 100, "clicks": [40, 20, 0]})
    result = adwhy.correct_positions(log, attention=[0.6, 0.2, 0], trust=[0.1, 0.05, 0], **RANKING_COLUMNS)
    assert result.items["relevance"].to_list() == [pytest.approx((60 - 15) / 80), None]
    assert result.rows["weight"][1] == 0


def test_relevance_is_unbiased_and_covered_under_changing_policies():
    logs = pl.concat(ranking_log(RELEVANCE, seed=seed).with_columns(run=seed) for seed in range(40))
    items = adwhy.correct_positions(
        logs, within="run", attention=EXAMINATION_PROBABILITIES, trust=TRUST_BIASES, **RANKING_COLUMNS
    ).items
    true_relevance = RELEVANCE[items["item"]]
    assert np.mean(items["relevance"].to_numpy() - true_relevance) == pytest.approx(0, abs=0.01)
    assert (
        (items["relevance_low"] < true_relevance) & (items["relevance_high"] > true_relevance)
    ).mean() == pytest.approx(0.9, abs=0.05)


def test_attention_and_trust_are_recovered():
    result = adwhy.correct_positions(LOG, **RANKING_COLUMNS)
    attention = np.array(EXAMINATION_PROBABILITIES) / EXAMINATION_PROBABILITIES[0]
    assert result.positions["attention"].to_numpy() == pytest.approx(attention, abs=0.05)
    assert result.positions["trust"].to_numpy() == pytest.approx(TRUST_BIASES - attention * TRUST_BIASES[0], abs=0.02)
    assert result.positions["trust"][1] < 0
    top_position_rates = EXAMINATION_PROBABILITIES[0] * RELEVANCE[result.items["item"]] + TRUST_BIASES[0]
    assert np.abs(result.items["relevance"].to_numpy() - top_position_rates).mean() < 0.01


def test_unbiased_log_gives_no_position_bias():
    clicks = np.random.default_rng(0).binomial(LOG["impressions"], 0.3 * RELEVANCE[LOG["item"]])
    positions = adwhy.correct_positions(LOG.with_columns(clicks=clicks), **RANKING_COLUMNS).positions
    assert positions["attention"].to_numpy() == pytest.approx(1, abs=0.03)
    assert (positions["trust"] == 0).all()


def test_fit_on_corrected_rows_recovers_relevance():
    rng = np.random.default_rng(0)
    item, position = np.indices((60, 2)).reshape(2, -1)
    is_good = item % 2 == 1
    impressions = np.where(is_good == (position == 1), 4000, 300)
    clicks = rng.binomial(impressions, np.where(is_good, 0.15, 0.1) * np.where(position, 0.3, 1))
    kind = np.where(is_good, "good", "poor")
    log = pl.DataFrame(
        {"item_id": item, "kind": kind, "position": position, "impressions": impressions, "clicks": clicks}
    )
    assert clicks[is_good].sum() < clicks[~is_good].sum()
    rows = adwhy.correct_positions(log, item="item_id", position="position").rows
    model = adwhy.fit(rows, value="relevance", row_weight="weight", encoder="gru", epochs=5)
    assert model.roles.inputs == ("kind",)
    assert model.predict(rows[:2])["predicted"].to_list() == pytest.approx([0.1, 0.15], abs=0.01)


@pytest.mark.parametrize(
    ("log", "options", "code", "parameters"),
    [
        (
            LOG.filter(pl.col("item") % 5 + 1 == pl.col("position")),
            {},
            "disconnected_position",
            {"position": 2, "top_position": 1},
        ),
        (LOG.with_columns(clicks=0), {}, "no_top_position_clicks", {"position": 1}),
        (LOG.with_columns(position=1.5), {}, "invalid_position", {"value": "1.5"}),
        (LOG.with_columns(impressions=1), {}, "clicks_out_of_range", {"column": "clicks"}),
        (LOG.rename({"clicks": "selections"}), {}, "clicks_column_required", {}),
        (LOG, {"attention": [1, 0.5]}, "invalid_attention", {"count": 5}),
        (LOG, {"attention": [0] * 5}, "invalid_attention", {"count": 5}),
    ],
)
def test_invalid_ranking_log_raises_input_error(log, options, code, parameters):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.correct_positions(log, **RANKING_COLUMNS, **options)
    assert error.value.message.code == f"debiasing.{code}"
    assert parameters.items() <= error.value.message.parameters.items()


def test_propensity_weights_are_normalized_and_clipped():
    weighted = adwhy.correct_selection(pl.DataFrame({"weight": 7, "p": [0.5, 0.25, 1, 1]}), propensity="p")
    assert weighted.to_dict(as_series=False) == {"input_weight": [7] * 4, "weight": [1, 2, 0.5, 0.5]}
    clipped = adwhy.correct_selection(pl.DataFrame({"p": [1e-4] + [1.0] * 99}), propensity="p")["weight"]
    assert clipped[0] / clipped[1] == pytest.approx(10 * (10_000 + 99) / 100)


@pytest.mark.parametrize(
    ("propensity", "code"), [(0, "zero_propensity"), (1.2, "invalid_propensity"), (None, "invalid_propensity")]
)
def test_invalid_propensity_raises_input_error(propensity, code):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.correct_selection(pl.DataFrame({"p": [0.5, propensity]}), propensity="p")
    assert error.value.message.code == f"debiasing.{code}"


def simulate_ratings(row_count, seed, selection_factor):
    rng = np.random.default_rng(seed)
    item = rng.integers(20, size=row_count)
    rating = np.clip(np.round(rng.normal(2 + item / 15, 1)), 1, 5)
    return pl.DataFrame({"item": item, "rating": rating}).filter(
        rng.random(row_count) < selection_factor ** (rating - 5)
    )


def test_random_sample_corrects_selection_bias():
    log, population = simulate_ratings(20_000, 0, 1.8), simulate_ratings(20_000, 1, 1)
    weighted = adwhy.correct_selection(log, sample=population[:300], value="rating", field="item")
    assert log["rating"].mean() > population["rating"].mean() + 0.5
    assert (weighted["rating"] * weighted["weight"]).mean() == pytest.approx(population[:300]["rating"].mean(), abs=0.1)
    unbiased = adwhy.correct_selection(population[300:5000], sample=population[:300], value="rating", field="item")
    assert unbiased["weight"].std() < 0.25 < 0.5 < weighted["weight"].std()
    with pytest.raises(adwhy.InputError) as error:
        adwhy.correct_selection(log, sample=population[:300], value="rating", field="rating")
    assert error.value.message.code == "debiasing.outcome_is_field"
    with pytest.raises(adwhy.InputError) as error:
        adwhy.correct_selection(log.filter(pl.col("rating") > 2), sample=population[:300], value="rating")
    assert error.value.message.code == "debiasing.unlogged_outcomes"


def test_ridge_solution_and_gradient_are_exact(monkeypatch):
    rng = np.random.default_rng(0)
    design, response, weight = (
        np.column_stack([np.ones(60), rng.normal(size=(60, 3))]),
        rng.normal(size=60),
        rng.random(60),
    )
    expected = np.linalg.solve((design.T * weight) @ design + np.diag([0, 2, 2, 2]), (design.T * weight) @ response)
    design = sparse.csr_array(design)
    assert selection_bias.fit_sparse_ridge(design, response, weight, 2) == pytest.approx(expected)

    def minimize_with_gradient_check(objective, start, minimize=selection_bias.minimize, **options):
        assert check_grad(lambda point: objective(point)[0], lambda point: objective(point)[1], start + 0.1) < 1e-5
        return minimize(objective, start, **options)

    monkeypatch.setattr(selection_bias, "minimize", minimize_with_gradient_check)
    assert selection_bias.fit_selection_weights(
        design[:40], response[:40], design[40:], response[40:], design[:40], weight[:40]
    ).mean() == pytest.approx(1)
