"""Simulated creatives that tire or help each other, as an exposure log and as daily rows."""

import numpy as np
import polars as pl

from adwhy.stats.arrays import Floats

_FIRST_DAY = np.datetime64("2026-03-02", "ms")
_MILLISECONDS_PER_DAY = 86_400_000
HALF_LIFE_DAYS = 2.0


def draw_effects(rng: np.random.Generator, creative_count: int, effect_count: int, size: float) -> Floats:
    """Return log rate ratios by source and target. `effect_count` off the diagonal are plus or minus `size`."""
    effects = np.zeros((creative_count, creative_count))
    pairs = rng.choice(np.flatnonzero(~np.eye(creative_count, dtype=bool)), effect_count, replace=False)
    effects.flat[pairs] = np.resize([-size, size], effect_count)
    return effects


def _draw_launch_days(rng: np.random.Generator, creative_count: int, day_count: int, together: bool) -> Floats:
    """The first two creatives run from the start, and the others launch in the first third of the days."""
    return np.append(
        [0, 0], rng.integers(day_count // 3, size=1 if together else creative_count - 2) * np.ones(creative_count - 2)
    )


def simulate_exposure_log(
    seed: int, *, user_count: int = 4000, creative_count: int = 6, effect_count: int = 4, launch_together: bool = False
) -> tuple[pl.DataFrame, Floats]:
    """Return 30 days of `user`, `creative`, `time` and `clicked`, and the effect of one exposure on the next ones.

    Heavy users click less, users prefer some creatives' audiences, and each creative decays with its age.
    """
    rng, day_count = np.random.default_rng(seed), 30
    effects = draw_effects(rng, creative_count, effect_count, 0.5)
    launch_days = _draw_launch_days(rng, creative_count, day_count, launch_together)
    activity, preferences = rng.normal(0, 0.6, user_count), rng.gumbel(0, 0.7, (user_count, creative_count))
    levels = -2.4 - 0.6 * activity + rng.normal(0, 0.5, user_count)
    qualities, decays = rng.normal(0, 0.3, creative_count), rng.uniform(0, 0.04, creative_count)
    day_effects = rng.normal(0, 0.1, day_count)
    days, stocks, frames = np.zeros(user_count), np.zeros((user_count, creative_count)), list[pl.DataFrame]()
    while True:
        gaps = rng.exponential(3 * np.exp(-activity))
        days, stocks = days + gaps, stocks * 0.5 ** (gaps / HALF_LIFE_DAYS)[:, None]
        if not len(users := np.flatnonzero(days < day_count)):
            return pl.concat(frames).sort("time"), effects
        utilities = preferences[users] + rng.gumbel(size=(len(users), creative_count))
        creatives = np.argmax(np.where(days[users, None] >= launch_days, utilities, -np.inf), axis=1)
        log_rates = levels[users] + qualities[creatives] - decays[creatives] * (days[users] - launch_days[creatives])
        log_rates += day_effects[days[users].astype(int)] + (stocks[users] * effects.T[creatives]).sum(axis=1)
        stocks[users, creatives] += 1
        columns = {
            "user": users,
            "creative": np.char.add("Creative ", creatives.astype(str)),
            "time": _FIRST_DAY + (days[users] * _MILLISECONDS_PER_DAY).astype("timedelta64[ms]"),
            "clicked": 1 * (rng.random(len(users)) < np.exp(log_rates)),
        }
        frames.append(pl.DataFrame(columns))


def simulate_interacting_ads(
    seed: int, *, creative_count: int = 6, effect_count: int = 4, launch_together: bool = False
) -> tuple[pl.DataFrame, Floats]:
    """Return 120 days of an export, and the effect of each ad's mean delivery on the others' click rates.

    Each ad wears out with its age and drifts, all share each day's market, and delivery follows yesterday's rate.
    """
    rng, shape = np.random.default_rng(seed), (creative_count, 120)
    effects = draw_effects(rng, creative_count, effect_count, 0.4)
    ages = np.arange(shape[1]) - _draw_launch_days(rng, *shape, launch_together)[:, None]
    shocks = rng.normal(0, 0.07, shape) + rng.normal(0, 0.015, shape).cumsum(axis=1)
    log_rates = (
        shocks + rng.normal(0, 0.1, shape[1]) + rng.uniform(0, 0.6, (creative_count, 1)) * np.exp(-ages.clip(0) / 30)
    )
    log_volumes = rng.normal(0, 0.4, shape) + rng.normal(0, 0.15, shape[1]) + np.roll(shocks, 1, axis=1)
    volumes = np.exp(log_volumes) * (ages >= 0)
    lags = np.subtract.outer(np.arange(shape[1]), np.arange(shape[1]))
    kernel = 0.5 ** (lags.clip(0) / HALF_LIFE_DAYS) * (lags > 0)
    impressions = (volumes * rng.lognormal(10.5, 0.5, (creative_count, 1))).astype(int)
    clicks = rng.poisson(0.01 * impressions * np.exp(log_rates + effects.T @ volumes @ kernel.T / kernel[-1].sum()))
    creatives, days = np.nonzero(impressions)
    columns = {
        "Day": _FIRST_DAY.astype("datetime64[D]") + days,
        "Ad name": np.char.add("Creative ", creatives.astype(str)),
        "Impressions": impressions[creatives, days],
        "Clicks": clicks[creatives, days],
    }
    return pl.DataFrame(columns), effects
