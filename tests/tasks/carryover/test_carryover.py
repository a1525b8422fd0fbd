"""Cross-effects from exposure logs and daily rows."""

import numpy as np
import polars as pl
import pytest

import adwhy
from adwhy.simulate.carryover import HALF_LIFE_DAYS, simulate_exposure_log, simulate_interacting_ads
from adwhy.stats.cross_effects.exposure_logs import Exposures
from adwhy.tasks.registry import load_task


def get_pair(effect):
    return int(effect.source[-1]), int(effect.target[-1])


@pytest.fixture(scope="module")
def planted_log():
    return simulate_exposure_log(0, creative_count=3, effect_count=2, launch_together=True)


def test_log_effects_have_planted_size_and_half_life(planted_log):
    rows, log_ratios = planted_log
    claims = [effect for effect in adwhy.carryover(rows).effects if effect.is_significant]
    assert sorted(map(get_pair, claims)) == list(map(tuple, np.argwhere(log_ratios)))
    for effect in claims:
        assert np.log1p(effect.effect.value) == pytest.approx(log_ratios[get_pair(effect)], abs=0.2)
        assert effect.half_life_days == HALF_LIFE_DAYS


def test_embeddings_learn_strongest_effect(planted_log):
    rows, log_ratios = planted_log
    effects = adwhy.carryover(rows.filter(pl.col("user") < 1500), method="embeddings").effects
    assert log_ratios[get_pair(max(effects, key=lambda effect: effect.effect.value))] > 0


def test_daily_effects_have_planted_signs_and_report_section():
    rows, log_ratios = simulate_interacting_ads(0)
    result = adwhy.carryover(rows.with_columns(pl.lit("123-456").alias("Customer ID")))
    signs = {get_pair(effect): np.sign(effect.effect.value) for effect in result.effects if effect.is_significant}
    assert len(signs) >= 3
    assert signs == {pair: np.sign(log_ratios[pair]) for pair in signs}
    assert "“Creative 4” tires “Creative 2”" in load_task("carryover").build_report_section(result, None).body


@pytest.mark.parametrize("seed", range(2))
def test_joint_launch_without_effects_gets_no_claim(seed):
    options = {"creative_count": 4, "effect_count": 0, "launch_together": True}
    for rows, _ in (simulate_exposure_log(seed, user_count=1500, **options), simulate_interacting_ads(seed, **options)):
        assert not load_task("carryover").build_report_section(adwhy.carryover(rows), None).body


def test_stocks_match_brute_force():
    rng = np.random.default_rng(0)
    users, creatives, days = np.sort(rng.integers(4, size=30)), rng.integers(3, size=30), np.sort(rng.uniform(0, 9, 30))
    is_earlier = np.tri(30, k=-1) * (users[:, None] == users)
    expected = (is_earlier * 0.5 ** ((days[:, None] - days) / 2)) @ np.eye(3)[creatives]
    assert Exposures(users, creatives, days, np.zeros(30), 3).compute_stocks(2) == pytest.approx(expected, abs=1e-5)


def test_insufficient_inputs_name_their_cause(planted_log):
    daily_rows = simulate_interacting_ads(0)[0].sort("Day").head(60)
    cases = {"response_required": planted_log[0].drop("clicked"), "too_few_responses": planted_log[0].head(90)}
    for code, rows in (cases | {"too_few_days": daily_rows}).items():
        with pytest.raises(adwhy.InputError) as error:
            adwhy.carryover(rows)
        assert error.value.message.code == f"carryover.{code}"
