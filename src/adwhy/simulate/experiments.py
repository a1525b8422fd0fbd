"""Simulate experiments and ranking logs with a known ground truth."""

from collections.abc import Sequence
from datetime import date, timedelta
from string import ascii_uppercase

import numpy as np
import polars as pl
from scipy.special import expit

from adwhy.stats.arrays import Floats

EXAMINATION_PROBABILITIES, TRUST_BIASES = (0.35, 0.26, 0.17, 0.1, 0.05), (0.12, 0.05, 0.02, 0.01, 0.0)
"""By position in `ranking_log`: P(click) = examination probability x relevance + trust bias."""


def simulate_daily_tests(
    click_rates: Sequence[float],
    *,
    test_count: int = 1,
    day_count: int = 28,
    daily_impressions: int = 1000,
    daily_noise: float = 0,
    seed: int = 0,
) -> pl.DataFrame:
    """Simulate a row per test, variant and day. Variants are named A, B and so on, in the order of `click_rates`.

    `daily_noise` is the standard deviation of each row's log click rate.
    """
    rng = np.random.default_rng(seed)
    test, day, variant = np.indices((test_count, day_count, len(click_rates))).reshape(3, -1)
    impressions = rng.poisson(daily_impressions, len(test))
    multipliers = rng.lognormal(-(daily_noise**2) / 2, daily_noise, len(test)) if daily_noise else 1
    return pl.DataFrame(
        {
            "test": test,
            "date": pl.Series([date(2026, 3, 1) + timedelta(offset) for offset in range(day_count)])[day],
            "variant": pl.Series(list(ascii_uppercase))[variant],
            "impressions": impressions,
            "clicks": rng.binomial(impressions, np.minimum(np.array(click_rates)[variant] * multipliers, 1)),
        }
    )


def simulate_surrogate_tests(
    *, test_count: int = 1, user_count: int = 2000, effect: float = 0, surrogate_bias_std: float = 0, seed: int = 0
) -> pl.DataFrame:
    """Simulate a row per user, in two variants. A latent interest drives the `early` signal and the `late` outcome.

    B raises interest by `effect`. Each variant also shifts the signal alone, with standard deviation
    `surrogate_bias_std`.
    """
    rng = np.random.default_rng(seed)
    test, variant, _ = np.indices((test_count, 2, user_count // 2)).reshape(3, -1)
    interest = rng.normal(effect * variant, 1)
    early = interest + rng.normal(0, surrogate_bias_std, (test_count, 2))[test, variant] + rng.normal(0, 0.5, len(test))
    late = rng.random(len(test)) < expit(2 * interest - 1)
    return pl.DataFrame({"test": test, "variant": pl.Series(["A", "B"])[variant], "early": early, "late": late})


def treated_users(
    *, users: int = 10_000, spread: float = 1, confounding: float = 0, seed: int = 0
) -> tuple[pl.DataFrame, Floats]:
    """Simulate users who respond differently to a treatment.

    Parameters
    ----------
    users : int, default 10,000
        The number of rows.
    spread : float, default 1
        Scales how much the effect varies with `visits` and `plan`. At 0, all users have the same effect.
    confounding : float, default 0
        Scales how much `tenure`, which raises `spend`, also affects who is treated, so that the unadjusted difference
        is largest where the effect is not. At 0, the treatment is randomized.
    seed : int, default 0
        The random seed.

    Returns
    -------
    table : polars.DataFrame
        A row per user, with `visits`, `tenure`, `age`, `plan`, `treated` and `spend`.
    effect : ndarray of shape (users,)
        Each user's true effect on `spend`.

    Examples
    --------
    >>> users, _ = treated_users()
    >>> adwhy.target(users, variant="treated", metric="spend", field=["visits", "plan"]).beats_random
    """
    rng = np.random.default_rng(seed)
    visits, tenure, age = rng.normal(size=(3, users))
    plan = rng.choice(["free", "family", "pro"], users)
    effect = 0.5 + spread * (0.5 * np.tanh(1.5 * visits) + 0.6 * (plan == "family"))
    treated = rng.random(users) < expit(confounding * tenure * np.where(plan == "pro", 1.5, -np.tanh(visits)))
    spend = 10 + 2 * tenure + np.abs(age) + treated * effect + rng.normal(size=users)
    columns = {"visits": visits, "tenure": tenure, "age": age, "plan": plan, "treated": treated, "spend": spend}
    return pl.DataFrame(columns), effect


def ranking_log(
    relevance: Floats, *, policies: int = 4, sessions: int = 2000, learning: bool = True, seed: int = 0
) -> pl.DataFrame:
    """Simulate a log of rankings with position bias. Only the top five items of a ranking are shown.

    Parameters
    ----------
    relevance : ndarray of shape (items,)
        Each item's true relevance, from 0 to 1.
    policies : int, default 4
        The number of successive logging policies. The first is arbitrary, and each later one explores less.
    sessions : int, default 2,000
        The number of rankings shown under each policy.
    learning : bool, default True
        Whether later policies rank by the click rates so far, rather than arbitrarily.
    seed : int, default 0
        The random seed.

    Returns
    -------
    polars.DataFrame
        `impressions` and `clicks` for each `policy`, `item` and `position`.

    Examples
    --------
    >>> log = ranking_log(np.linspace(0.1, 0.9, 12))
    >>> adwhy.correct_positions(log, item="item", position="position").items
    """
    rng = np.random.default_rng(seed)
    item_count, position_count = len(relevance), len(EXAMINATION_PROBABILITIES)
    scores, totals, logs = np.linspace(1, -1, item_count), np.zeros((2, item_count)), []
    for policy in range(policies):
        noisy_scores = scores * (1 + policy) + rng.gumbel(size=(sessions, item_count))
        rankings = np.argsort(-noisy_scores, axis=1)[:, :position_count]
        cell_ids = (rankings * position_count + np.arange(position_count)).ravel()
        impressions = np.bincount(cell_ids, minlength=item_count * position_count).reshape(item_count, position_count)
        clicks = rng.binomial(impressions, np.outer(relevance, EXAMINATION_PROBABILITIES) + TRUST_BIASES)
        item, position = np.nonzero(impressions)
        counts = {"impressions": impressions[item, position], "clicks": clicks[item, position]}
        logs.append(pl.DataFrame({"policy": policy, "item": item, "position": position + 1, **counts}))
        totals += (clicks.sum(axis=1), impressions.sum(axis=1))
        rates = (totals[0] + 0.5) / (totals[1] + 1)
        scores = (rates - rates.mean()) / rates.std() if learning else rng.permutation(scores)
    return pl.concat(logs)
