"""Regressions on counts stay stable when rates are heavy-tailed, as those of search ads are."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse, stats
from scipy.special import expit, logit

import adwhy
from adwhy.stats.additive_model import compute_working_response
from adwhy.stats.families import FAMILIES, Observations
from adwhy.stats.gaussian_process import fit_dual_coefficients
from adwhy.stats.group_intercepts import find_step_size
from adwhy.stats.ridge import fit_ridge_effects
from adwhy.stats.sparse_regression import fit_sparse_effects

AD_COUNT, IMPRESSION_COUNT = 300, 5000
HAS_RARE_WORD = (np.arange(AD_COUNT) < 6).astype(float)


def simulate_clicks(true_effect, random_effect_std, seed=0):
    """Six ads have a word that adds `true_effect` to the log-odds of a 1% click rate."""
    rng = np.random.default_rng(seed)
    log_odds = logit(0.01) + true_effect * HAS_RARE_WORD + rng.normal(0, random_effect_std, AD_COUNT)
    clicks = rng.binomial(IMPRESSION_COUNT, expit(log_odds)).astype(float)
    return Observations(
        FAMILIES["binomial"], clicks, np.full(AD_COUNT, IMPRESSION_COUNT), np.zeros(AD_COUNT, dtype=int)
    )


def compute_log_odds_ratio(observed):
    return logit(observed.rate[HAS_RARE_WORD > 0].mean()) - logit(observed.rate[HAS_RARE_WORD == 0].mean())


def fit_sparse(observed):
    return fit_sparse_effects(observed, sparse.csr_array(HAS_RARE_WORD[:, None]), np.ones(1))[0]


def fit_ridge(observed):
    return fit_ridge_effects(observed, np.zeros(AD_COUNT), [HAS_RARE_WORD[:, None]])[0][0]


def fit_kernel(observed):
    kernels = [lambda values: HAS_RARE_WORD * (HAS_RARE_WORD @ values)]
    return fit_dual_coefficients(observed, np.zeros(AD_COUNT), kernels, [0.25])[0] @ HAS_RARE_WORD


@pytest.mark.parametrize("fit_effect", [fit_sparse, fit_ridge, fit_kernel])
@pytest.mark.parametrize("seed", range(3))
def test_regression_recovers_large_effect(fit_effect, seed):
    observed = simulate_clicks(4.0, 1.0, seed)
    # The prior shrinks an effect of six ads by about a seventh. Without a line search, this ratio is 0 or above 4.
    assert 0.75 < fit_effect(observed) / compute_log_odds_ratio(observed) < 1.01


def test_additive_linearization_recovers_large_effect():
    observed = simulate_clicks(4.0, 1.0)
    response, _ = compute_working_response(observed, HAS_RARE_WORD[:, None])
    estimate = response[HAS_RARE_WORD > 0].mean() - response[HAS_RARE_WORD == 0].mean()
    assert estimate == pytest.approx(compute_log_odds_ratio(observed), abs=0.3)


@pytest.mark.parametrize(("multiple", "expected"), [(0.9, 1.0), (4.0, 0.25), (-1.0, 0.0)])
def test_step_size_shortens_only_overshooting_steps(multiple, expected):
    observed = simulate_clicks(1.0, 0.3)
    effect = multiple * compute_log_odds_ratio(observed) * HAS_RARE_WORD
    assert find_step_size(observed, np.zeros(AD_COUNT), effect, 0.3) == pytest.approx(expected, abs=1e-3)


def test_fit_on_search_ads_saves_plausible_rates(public_data, tiny_text_backbone, tmp_path):
    ads = pl.read_csv(public_data / "search_ads" / "ads.csv")
    adwhy.fit(ads, text="text", within="product", encoder=tiny_text_backbone, epochs=1).save(tmp_path / "model")
    rates = adwhy.load(tmp_path / "model").predict(ads)["ctr"]
    assert rates.is_between(0.001, (ads["clicks"] / ads["impressions"]).max()).all()
    assert rates.mean() == pytest.approx((ads["clicks"] / ads["impressions"]).mean(), rel=0.5)


def test_normal_scores_match_the_negative_binomial_quantiles():
    observed = Observations(FAMILIES["poisson"], np.array([0.0, 3, 40]), np.full(3, 100.0), np.zeros(3, dtype=int))
    distribution = stats.nbinom(0.25, 0.25 / 5.25)
    expected = stats.norm.ppf(distribution.cdf(observed.total) - distribution.pmf(observed.total) / 2)
    assert observed.compute_normal_scores(np.log(np.full(3, 0.05)), 2.0) == pytest.approx(expected)


def test_kernel_regression_finds_small_effects_among_hundredfold_rates(monkeypatch):
    rng = np.random.default_rng(0)
    features, effects = rng.normal(size=(AD_COUNT, 40)), rng.normal(0, 0.12, 40)
    clicks = rng.binomial(IMPRESSION_COUNT, expit(-5 + features @ effects + rng.normal(0, 1.3, AD_COUNT)))
    observed = replace(simulate_clicks(0, 1), total=clicks.astype(float))

    def compute_correlation():
        kernels = [lambda values: features @ (features.T @ values)]
        coefficients = fit_dual_coefficients(observed, np.zeros(AD_COUNT), kernels, [0.4])[0]
        return np.corrcoef(features.T @ coefficients, effects)[0, 1]

    correlation = compute_correlation()
    monkeypatch.setattr("adwhy.stats.gaussian_process._HEAVY_TAIL_STD", np.inf)
    assert correlation > max(0.7, compute_correlation() + 0.03)
