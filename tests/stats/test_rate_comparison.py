"""Count comparisons agree with scipy, and recover a planted dispersion."""

import numpy as np
import pytest
from scipy import stats

from adwhy.stats.rate_comparison import compare_counts, estimate_dispersion, find_significance_threshold


@pytest.mark.parametrize("count", [0, 3, 40, 5000])
def test_p_value_and_interval_match_the_negative_binomial_likelihood(count):
    def compute_deviance(mean):
        best, other = (stats.nbinom.logpmf(count, 20, 20 / (20 + value)) for value in (count, mean))
        return 2 * (best - other)

    comparison = compare_counts(np.array([float(count)]), np.array([30.0]), np.array([0.05]))
    ratio = comparison.ratios[0]

    assert comparison.p_values[0] == pytest.approx(stats.chi2.sf(compute_deviance(30), 1))
    assert compute_deviance(30 * ratio.high) == pytest.approx(stats.chi2.ppf(0.9, 1), rel=1e-3)
    assert compute_deviance(30 * ratio.low) == pytest.approx(stats.chi2.ppf(0.9, 1) if count else 0, rel=1e-3)


def test_dispersion_excludes_differences_between_units():
    rng = np.random.default_rng(0)
    unit_ids, exposures = np.arange(300).repeat(7), rng.lognormal(8, 1, 2100)
    means = exposures * rng.lognormal(-4, 1, 300)[unit_ids] * rng.gamma(10, 0.1, 2100)

    assert estimate_dispersion(rng.poisson(means), exposures, unit_ids) == pytest.approx(0.1, rel=0.15)


def test_threshold_matches_benjamini_hochberg():
    p_values = np.random.default_rng(0).random(200) ** 4

    assert np.array_equal(
        p_values <= find_significance_threshold(p_values), stats.false_discovery_control(p_values) <= 0.05
    )
