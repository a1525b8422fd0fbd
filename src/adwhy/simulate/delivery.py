"""Simulate a platform that delivers ads day by day, and shifts budget to those that perform well."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from adwhy.simulate.lifecycle import SimulationConfig, StoppingPolicy
from adwhy.stats.arrays import Floats, Ints, compute_group_sum, factorize_values

_FIRST_DAY = np.datetime64(date(2026, 1, 5))
_DAILY_IMPRESSIONS = 700
_PRIOR_CLICK_COUNT = 20
"""The prior for an ad's performance: this many clicks at its ad set's rates."""
_MAX_CONVERSION_DELAY_DAYS = 28


@dataclass(frozen=True)
class DeliveryResult:
    daily: pl.DataFrame
    """A row per ad and day of delivery: the ad's columns, `day`, `impressions`, `clicks`, `conversions`, `spend`."""
    delayed_conversions: pl.DataFrame
    """A row per conversion that was reported late: its `row` index in `daily`, and the day it was `reported`."""
    ad_lifecycles: pl.DataFrame
    """A row per ad: `launch`, `end` (exclusive; null if still running), `stopped` (by the operator), `half_life`."""


def simulate_delivery(
    ads: pl.DataFrame, day_count: int, cpm: float, rng: np.random.Generator, config: SimulationConfig | None = None
) -> DeliveryResult:
    """Deliver `ads`. Without `config`, every ad runs at constant rates for a random number of days."""
    ctr, cvr, ad_set_ids = ads["ctr"].to_numpy(), ads["cvr"].to_numpy(), factorize_values(ads["ad_set"].to_numpy())
    launch_days = rng.integers(max(1, day_count if config else day_count - 7), size=len(ads))
    end_days: Ints = launch_days + rng.integers(10, 45, size=len(ads))
    base_impressions = (config.daily_impressions if config else _DAILY_IMPRESSIONS) * rng.lognormal(0, 0.5, len(ads))
    policy = config and StoppingPolicy(config, ads, launch_days, day_count, rng)
    totals = np.zeros((3, len(ads)))
    reported_conversions = np.zeros((day_count + _MAX_CONVERSION_DELAY_DAYS, len(ads)), dtype=np.int32)
    delivery_blocks, delay_blocks, row_count = [], [np.zeros((2, 0), dtype=int)], 0
    for day in range(day_count):
        end_days = policy.end_days if policy else end_days
        is_unpaused = ~policy.compute_paused_mask(day) if policy else True
        active_indices = np.flatnonzero((launch_days <= day) & (day < end_days) & is_unpaused)
        performance = _compute_relative_performance(totals, ad_set_ids)[active_indices]
        impressions = 1 + rng.poisson(base_impressions[active_indices] * performance**1.5)
        daily_ctr = ctr * policy.compute_ctr_multipliers(day) if policy else ctr
        clicks = rng.binomial(impressions, np.minimum(daily_ctr, 1)[active_indices])
        conversions = rng.poisson(clicks * cvr[active_indices])
        totals[:, active_indices] += (impressions, clicks, conversions)
        delivery_blocks.append(
            np.stack([active_indices, np.full_like(active_indices, day), impressions, clicks, conversions])
        )
        if config and policy:
            row_offsets = np.repeat(np.arange(len(active_indices)), conversions)
            delay = rng.geometric(1 / (1 + config.mean_conversion_delay), len(row_offsets)) - 1
            delay = np.minimum(delay, _MAX_CONVERSION_DELAY_DAYS)
            np.add.at(reported_conversions, (day + delay, active_indices[row_offsets]), 1)
            delay_blocks.append(np.stack([row_count + row_offsets, day + delay])[:, delay > 0])
            policy.update_stops(day, np.bincount(active_indices, impressions, len(ads)), reported_conversions[day])
        row_count += len(active_indices)
    ad_indices, day_offsets, impressions, clicks, conversions = np.concatenate(delivery_blocks, axis=1)
    spend = impressions / 1000 * cpm * rng.lognormal(0, 0.1, len(ad_indices))
    rows: pl.DataFrame = ads[ad_indices]
    daily = rows.with_columns(
        day=pl.Series(_FIRST_DAY + day_offsets),
        impressions=pl.Series(impressions),
        clicks=pl.Series(clicks),
        conversions=pl.Series(conversions),
        spend=pl.Series(spend.round(0 if cpm > 100 else 2)),
    )
    delayed_row_indices, report_days = np.concatenate(delay_blocks, axis=1)
    end_days = policy.end_days if policy else end_days
    lifecycles = {
        "launch": _FIRST_DAY + launch_days,
        "end": pl.Series(_FIRST_DAY + np.minimum(end_days, day_count)).set(pl.Series(end_days >= day_count), None),
        "stopped": (end_days < day_count) & (policy.is_stopped if policy else True),
        "half_life": policy.half_lives if policy else np.full(len(ads), np.inf),
    }
    delayed_conversions = pl.DataFrame({"row": delayed_row_indices, "reported": _FIRST_DAY + report_days})
    return DeliveryResult(daily, delayed_conversions, pl.DataFrame(lifecycles))


def _compute_relative_performance(totals: Floats, ad_set_ids: Ints) -> Floats:
    """Return each ad's performance relative to its ad set. `totals` has rows of impressions, clicks and conversions."""
    prior_totals = np.array([[1000], [12], [0.25]])
    ad_set_totals = np.stack([compute_group_sum(metric, ad_set_ids)[ad_set_ids] for metric in totals]) + prior_totals
    expected_clicks, expected_conversions = totals[0] * ad_set_totals[1:] / ad_set_totals[0]
    click_ratio = (totals[1] + _PRIOR_CLICK_COUNT) / (expected_clicks + _PRIOR_CLICK_COUNT)
    return np.asarray(click_ratio * np.sqrt((totals[2] + 1) / (expected_conversions + 1)))
