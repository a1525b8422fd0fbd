import numpy as np
import polars as pl
import pytest

import adwhy

FIT_OPTIONS = {"encoder": "gru", "epochs": 8, "field": "shop"}


@pytest.fixture(scope="module")
def log():
    """Half of shop a's visitors are happy and a fifth of b's. The happy ones are four times as likely to be logged."""
    rng = np.random.default_rng(0)
    shop = rng.choice(["a", "b"], 2500)
    is_happy = rng.random(2500) < np.where(shop == "a", 0.5, 0.2)
    propensity = np.where(is_happy, 0.8, 0.2)
    population = pl.DataFrame({"shop": shop, "happy": is_happy.astype(int), "weight": 1 / propensity})
    return population.filter(rng.random(2500) < propensity)


def test_row_weights_correct_selection_of_values(log):
    shops = pl.DataFrame({"shop": ["a", "b"]})
    model = adwhy.fit(log, value="happy", row_weight="weight", encoder="gru", epochs=8)
    assert model.roles.inputs == ("shop",)
    assert log.group_by("shop").agg(pl.col("happy").mean())["happy"].min() > 0.45
    assert model.predict(shops)["predicted"].to_list() == pytest.approx([0.5, 0.2], abs=0.06)
    assert model.evaluate(log.drop("weight")).metrics["rmse"].value > model.evaluate(log).metrics["rmse"].value


def test_row_weights_correct_selection_of_labels(log):
    predicted = adwhy.fit(log, label="happy", row_weight="weight", **FIT_OPTIONS).predict(pl.DataFrame({"shop": ["b"]}))
    assert predicted["predicted"][0] == 0
    assert predicted["probability"][0] == pytest.approx(0.8, abs=0.08)


def test_row_weights_correct_negative_downsampling():
    ads = pl.DataFrame({"Ad ID": range(20), "shop": ["a", "b"] * 10})
    sampled_counts = pl.DataFrame({"Impressions": [200, 980], "Clicks": [200, 0], "weight": [1, 10]})
    model = adwhy.fit(ads.join(sampled_counts, how="cross"), row_weight="weight", **FIT_OPTIONS)
    assert model.predict(ads[:1])["ctr"][0] == pytest.approx(0.02, rel=0.05)


@pytest.mark.parametrize(
    ("weight", "code"), [(0, "data.all_weights_zero"), (-1, "data.negative_value"), (None, "data.missing_weight")]
)
def test_invalid_row_weights_raise_input_error(log, weight, code):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.fit(
            log.with_columns(weight=pl.lit(weight, pl.Float64)), value="happy", row_weight="weight", **FIT_OPTIONS
        )
    assert error.value.message.code == code
