import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import quad
from scipy.special import expit

from adwhy.stats.concordance import compute_concordance_index
from adwhy.stats.hazard_calibration import HazardCalibrator
from adwhy.stats.intervals import compute_poisson_bounds
from adwhy.stats.survival import SurvivalCurves, SurvivalData


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans(), st.integers(0, 6)), min_size=1, max_size=70))
def test_concordance_matches_brute_force(rows):
    credits = [
        (1 + np.sign(other_score - score)) / 2
        for duration, has_event, score in rows
        for other_duration, other_has_event, other_score in rows
        if has_event and (other_duration > duration or (other_duration == duration and not other_has_event))
    ]
    concordance = compute_concordance_index(*map(np.array, zip(*rows, strict=True)))
    assert concordance == (pytest.approx(np.mean(credits)) if credits else None)


def simulate_censored_durations(rate, row_count=40_000):
    rng = np.random.default_rng(0)
    event_times, censoring_times = rng.exponential(1 / rate, row_count), rng.uniform(0, 40, row_count)
    return SurvivalData(np.minimum(event_times, censoring_times), event_times <= censoring_times)


def test_kaplan_meier_matches_scipy():
    lifetimes = simulate_censored_durations(0.1, 200)
    lifetimes = SurvivalData(np.ceil(lifetimes.durations), lifetimes.event_mask)
    times = np.arange(30.0)
    expected = stats.ecdf(stats.CensoredData.right_censored(lifetimes.durations, ~lifetimes.event_mask)).sf.evaluate(
        times
    )
    assert lifetimes.compute_kaplan_meier(times) == pytest.approx(expected)


def test_life_table_is_unbiased_by_censoring_within_intervals():
    edges = (10, 30)
    curves = SurvivalCurves.from_logits(edges, simulate_censored_durations(0.02).compute_life_table_logits(edges)[None])
    assert curves.hazard_rates[0] == pytest.approx([0.02, 0.02], rel=0.06)


def test_brier_score_corrects_for_censoring():
    probability = 1 - np.exp(-0.05 * 20)
    assert simulate_censored_durations(0.05).compute_brier_losses(np.array(probability), 20).mean() == pytest.approx(
        probability * (1 - probability), 0.02
    )


@given(st.lists(st.floats(-1e6, 1e6), min_size=5, max_size=5), st.floats(0, 1e4))
def test_survival_curves_are_monotone_and_finite(logits, elapsed):
    head_curves, tail_curves = (
        SurvivalCurves.from_logits((3, 7), np.array([logits[:2]])),
        SurvivalCurves.from_logits((5, 30, 60), np.array([logits[2:]])),
    )
    curves = head_curves.append_tail(tail_curves).condition_on_survival(np.array([elapsed]))
    probabilities = np.concatenate([curves.compute_event_probability(day) for day in (1, 3, 5, 7, 8, 30, 60, 500)])
    assert (np.diff(probabilities) >= 0).all()
    assert 0 < probabilities[0] <= probabilities[-1] <= 1
    assert 0 < curves.compute_restricted_mean()[0] <= 60
    assert np.isfinite(curves.compute_event_log_odds(30)).all()


def test_restricted_mean_equals_area_under_survival_curve():
    curves = SurvivalCurves.from_logits((3, 7, 30), np.array([[-1.0, 0.5, -2.0]]))
    area = quad(lambda day: 1 - curves.compute_event_probability(day)[0], 0, 30, points=(3, 7))[0]
    assert curves.compute_restricted_mean()[0] == pytest.approx(area)
    assert curves.compute_event_probability(3)[0] == pytest.approx(1 / (1 + np.e))


def test_poisson_bounds_have_five_percent_tails():
    low, high = compute_poisson_bounds(np.array([0.0, 7.0]))
    assert low[0] == 0
    assert [stats.poisson.sf(6, low[1]), *stats.poisson.cdf([0, 7], high)] == pytest.approx([0.05] * 3)


@pytest.mark.parametrize("max_hazard", [0.3, 1.0])
def test_hazard_calibrator_recovers_upper_bound(max_hazard):
    rng = np.random.default_rng(0)
    logits = rng.normal(-2, 2, (40_000, 2))
    events = (rng.random(logits.shape) < max_hazard * expit(logits - np.log(max_hazard))) * 1.0
    test_logits = np.linspace(-4, 3, 8)[:, None].repeat(2, axis=1)
    calibrated = expit(HazardCalibrator.fit(logits, events, 1 - events)(test_logits))
    assert calibrated == pytest.approx(max_hazard * expit(test_logits - np.log(max_hazard)), abs=0.02)
