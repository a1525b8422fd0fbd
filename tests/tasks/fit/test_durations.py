import numpy as np
import polars as pl
import pytest

import adwhy


def simulate_lifetimes(row_count, effect, seed):
    """Simulate randomly censored exponential durations, with a mean of 10 x exp(effect x size)."""
    rng = np.random.default_rng(seed)
    size = rng.normal(size=row_count)
    mean = 10 * np.exp(effect * size)
    end, censoring_time = rng.exponential(mean), rng.uniform(0, 80, row_count)
    table = {
        "size": size,
        "noise": rng.normal(size=row_count),
        "days": np.minimum(end, censoring_time),
        "ended": end < censoring_time,
    }
    return pl.DataFrame(table), mean


@pytest.fixture(scope="module")
def model():
    return adwhy.fit(simulate_lifetimes(1500, 0.7, seed=0)[0], duration="days", event="ended")


def test_expected_durations_match_truth_despite_censoring(model, tmp_path):
    rows, mean = simulate_lifetimes(500, 0.7, seed=1)
    model.save(tmp_path / "model")
    predicted = adwhy.load(tmp_path / "model").predict(rows.select("size", "noise"))
    assert np.median(np.abs(np.log(predicted["expected_duration"].to_numpy() / mean))) < 0.15
    assert predicted["score"].to_numpy() == pytest.approx(np.log(predicted["expected_duration"].to_numpy()))
    evaluation = model.evaluate(rows)
    assert evaluation.beats_baseline
    assert evaluation.metrics["concordance"].low > 0.6
    assert evaluation.metrics["brier"].value < evaluation.metrics["brier"].baseline


def test_duration_is_explained_by_informative_field(model, tmp_path):
    explanation = model.explain(pl.DataFrame({"size": [1.5], "noise": [1.5]}))
    effects = {part.column: part.effect for part in explanation.rows[0].parts}
    assert effects == pytest.approx({"size": 1.0, "noise": 0}, abs=0.3)
    explanation.save(tmp_path / "page.html")
    assert "Expected duration" in (tmp_path / "page.html").read_text()


def test_duration_model_has_no_skill_on_noise():
    models = [adwhy.fit(simulate_lifetimes(120, 0, seed)[0], duration="days", event="ended") for seed in range(8)]
    assert sum(model.backtest.beats_baseline for model in models) <= 1


def test_fully_censored_durations_are_rejected():
    with pytest.raises(adwhy.InputError) as error:
        adwhy.fit(simulate_lifetimes(50, 0, seed=0)[0].with_columns(ended=0), duration="days", event="ended")
    assert error.value.message.code == "models.too_few_events"
    assert error.value.message.parameters["count"] == 0


@pytest.mark.usefixtures("single_backtest_fold")
def test_interaction_is_found_among_irrelevant_fields_without_networks():
    rng = np.random.default_rng(0)
    fields = rng.normal(size=(1300, 8))
    log_mean = np.sign(fields[:, 0]) * fields[:, 1]
    table = pl.DataFrame(fields).with_columns(days=rng.exponential(np.exp(log_mean)))
    model = adwhy.fit(table[:1000], duration="days")
    assert not model.fitted_model.ensemble.has_networks
    assert np.corrcoef(model.predict(table[1000:])["score"], log_mean[1000:])[0, 1] > 0.7


@pytest.mark.usefixtures("single_backtest_fold", "single_member_ensemble")
@pytest.mark.parametrize("dtype", [pl.Int64, pl.String])
def test_each_of_many_categories_gets_its_effect(dtype):
    rng = np.random.default_rng(0)
    effects, codes = rng.normal(size=40), rng.integers(40, size=1200)
    table = pl.DataFrame({"store": pl.Series(codes).cast(dtype), "days": rng.exponential(np.exp(effects[codes]))})
    stores = pl.DataFrame({"store": pl.Series(range(40)).cast(dtype)})
    if dtype == pl.String:
        table, stores = (rows.with_columns(store="s" + pl.col("store")) for rows in (table, stores))
    model = adwhy.fit(table, duration="days", epochs=2)
    assert model.fitted_model.ensemble.has_networks == (dtype == pl.String)
    assert np.corrcoef(model.predict(stores)["score"], effects)[0, 1] > 0.9


@pytest.mark.usefixtures("single_backtest_fold")
@pytest.mark.parametrize("values", [[1.5] * 40, [f"name {index}" for index in range(40)], ["a", "b", None, "a"] * 10])
def test_uninformative_field_predicts_pooled_duration(values):
    table = pl.DataFrame({"tag": values, "days": np.repeat([1.0, 2, 3, 2, 1], 8)})
    model = adwhy.fit(table, duration="days", field=["tag"])
    assert model.predict(table)["expected_duration"].to_numpy() == pytest.approx(1.6, abs=0.5)
