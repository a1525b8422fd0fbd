from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from adwhy.stats.departures import AccountRegression, fit_departures
from adwhy.stats.families import BinomialFamily, Observations
from adwhy.stats.prior_weights import HeldOutScores, PriorPosterior, compute_stacking_weights, estimate_prior_posterior


def simulate_clicks(effects, rng):
    """Groups of four, with impressions that differ a hundredfold and a random effect for each creative."""
    group_ids = np.arange(len(effects)) // 4
    impressions = np.exp(rng.uniform(np.log(500), np.log(50_000), len(effects))).round()
    links = -4 + rng.normal(0, 0.5, group_ids.max() + 1)[group_ids] + effects + rng.normal(0, 0.3, len(effects))
    return Observations(
        BinomialFamily(), rng.binomial(impressions.astype(int), expit(links)) * 1.0, impressions, group_ids
    )


def estimate_posterior(slope, row_count, seed, is_unseen=True):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=row_count)
    observed = simulate_clicks(slope * scores, rng)
    return estimate_prior_posterior(observed, scores, np.arange(row_count), np.full(row_count, is_unseen), 0.5)


def test_posterior_recovers_planted_slope():
    posterior = estimate_posterior(0.2, 800, seed=0)
    assert (posterior.relevance, posterior.slope) == pytest.approx((1, 0.2), abs=0.03)


def test_posterior_rejects_noise():
    assert np.mean([estimate_posterior(0, 200, seed).relevance < 0.25 for seed in range(20)]) >= 0.75


def test_posterior_ignores_rows_that_the_prior_has_seen():
    assert estimate_posterior(0.5, 200, seed=0, is_unseen=False).relevance == pytest.approx(0.5)


def test_stacking_weights_match_least_squares_and_read_outcomes_only_on_request():
    rng = np.random.default_rng(0)
    prior, other = rng.normal(size=(2, 4000))
    own = 0.1 * prior + 0.2 * other
    observed = simulate_clicks(0.15 * prior + 0.5 * own, rng)
    held_out = HeldOutScores(observed, own, prior, np.arange(4000), np.ones(4000, dtype=bool))
    posterior = PriorPosterior(relevance=1, slope=0.2, effect_std=0.37)

    weights = compute_stacking_weights(posterior, held_out, use_outcomes=True)
    assert (weights.prior, weights.own) == pytest.approx((0.15, 0.5), abs=0.06)
    other_outcomes = replace(held_out, observed=simulate_clicks(-own, rng))
    assert (
        len({compute_stacking_weights(posterior, scores, use_outcomes=False) for scores in (held_out, other_outcomes)})
        == 1
    )


def test_departures_are_found_only_in_the_account_that_has_them():
    rng = np.random.default_rng(0)
    shared_weights, departure = np.linspace(-0.1, 0.1, 8), np.array([0.3, 0, 0, 0, 0, 0, 0, -0.3])
    accounts = [
        AccountRegression.from_observations(
            simulate_clicks(features @ (shared_weights + departure * (index == 0)), rng),
            np.zeros(len(features)),
            features,
        )
        for index, features in enumerate(rng.normal(size=(8, 120, 8)))
    ]
    departing_weights, *other_weights = fit_departures(accounts)

    assert np.corrcoef(departing_weights, departure)[0, 1] > 0.8
    assert np.linalg.norm(other_weights, axis=1).max() < np.linalg.norm(departing_weights) / 2
