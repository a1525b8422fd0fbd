import numpy as np
import pytest

from adwhy.stats.calibration import compute_lift_calibration_bins, compute_probability_calibration_bins
from adwhy.stats.families import FAMILIES, Observations
from adwhy.stats.survival import SurvivalData


def test_lift_bins_match_true_scores_and_are_flat_for_random_scores():
    rng = np.random.default_rng(0)
    group_ids, true_scores, impressions = np.arange(4000) // 10, rng.normal(0, 0.3, 4000), np.full(4000, 20_000.0)
    clicks = rng.poisson(impressions * 0.01 * np.exp(true_scores + rng.normal(0, 0.5, 400)[group_ids]))
    observed = Observations(FAMILIES["binomial"], clicks.astype(float), impressions, group_ids)
    bins = compute_lift_calibration_bins(observed, true_scores)
    assert [score_bin.observed.value for score_bin in bins] == pytest.approx(
        [score_bin.predicted for score_bin in bins], abs=0.01
    )
    assert bins[0].predicted < -0.3 < 0.3 < bins[-1].predicted
    random_bins = compute_lift_calibration_bins(observed, true_scores[::-1])
    assert [score_bin.observed.value for score_bin in random_bins] == pytest.approx([0] * 5, abs=0.04)
    assert compute_lift_calibration_bins(observed.select_rows(np.arange(20)), true_scores[:20]) == ()


def test_probability_bins_match_true_probabilities_under_censoring():
    rng = np.random.default_rng(0)
    rate = np.exp(rng.normal(-3.5, 1.5, 20_000))
    event_times, censoring_times = rng.exponential(1 / rate), rng.uniform(0, 20, len(rate))
    bins = compute_probability_calibration_bins(
        SurvivalData(np.minimum(event_times, censoring_times), event_times <= censoring_times),
        1 - np.exp(-7 * rate),
        7,
        np.arange(len(rate)),
    )
    assert len(bins) == 5
    assert [score_bin.observed.value for score_bin in bins] == pytest.approx(
        [score_bin.predicted for score_bin in bins], abs=0.02
    )
