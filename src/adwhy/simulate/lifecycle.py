"""The lifecycle of simulated ads: stops by an operator, creative fatigue, weekend pauses and campaign ends."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from adwhy.stats.arrays import Bools, Floats, Ints, compute_group_sum, factorize_values

_GRACE_PERIOD_DAYS = 3
_DAILY_DECAY_FACTOR = 0.9
"""The daily decay of the totals on which the operator decides."""
_RANDOM_STOP_PROBABILITY = 0.004
"""The daily probability that an ad is stopped regardless of its metrics."""


@dataclass(frozen=True)
class SimulationConfig:
    """How a simulated account is run. Shares are from 0 to 1."""

    daily_impressions: float = 3000
    stop_probability: float = 0.25
    """The probability that the operator stops an ad with a clearly high CPA on a weekday."""
    fatigued_ad_share: float = 0.4
    """The share of ads whose click rate falls with age."""
    half_life_range: tuple[float, float] = (10, 40)
    """The range of a fatigued ad's click rate half-life, in days."""
    weekend_pause_share: float = 0.3
    """The share of ad sets that are paused on Saturdays and Sundays."""
    ending_campaign_share: float = 0.25
    """The share of campaigns that end on a set day."""
    mean_conversion_delay: float = 1.0
    """The mean number of days until a conversion is reported."""
    day_effect_std: float = 0.1
    """The standard deviation of the day effect on the log of every ad's click rate."""


class StoppingPolicy:
    """Stops ads whose cost per conversion is high relative to their campaign's."""

    def __init__(
        self, config: SimulationConfig, ads: pl.DataFrame, launch_days: Ints, day_count: int, rng: np.random.Generator
    ) -> None:
        """Day 0 is a Monday. This modifies `launch_days` in place, so that no ad starts after its campaign ends."""
        self._config, self._rng, self._launch_days = config, rng, launch_days
        self._campaign_ids = factorize_values(ads["campaign"].to_numpy())
        ad_set_ids = factorize_values(ads["ad_set"].to_numpy())
        self._weekend_pause_mask = (rng.random(ad_set_ids.max() + 1) < config.weekend_pause_share)[ad_set_ids]
        campaign_count = self._campaign_ids.max() + 1
        has_end_day = rng.random(campaign_count) < config.ending_campaign_share
        campaign_end_days = rng.integers(day_count // 3, day_count + 1, campaign_count)
        self.end_days: Ints = np.where(has_end_day, campaign_end_days, np.iinfo(np.int32).max)[self._campaign_ids]
        """Shape (ads,): the first day on which each ad no longer runs."""
        earlier_launch_days = rng.random(len(ads)) * (self.end_days - 1).clip(0, day_count)
        launch_days[:] = np.where(launch_days < self.end_days, launch_days, earlier_launch_days)
        self.is_stopped = np.zeros(len(ads), dtype=bool)
        is_fatigued = rng.random(len(ads)) < config.fatigued_ad_share
        self.half_lives = np.where(is_fatigued, rng.uniform(*config.half_life_range, len(ads)), np.inf)
        self._day_multipliers = np.exp(rng.normal(0, config.day_effect_std, day_count))
        self._decayed_totals, self._totals = np.zeros((2, len(ads))), np.zeros((2, len(ads)))

    def compute_paused_mask(self, day: int) -> Bools:
        return np.asarray(self._weekend_pause_mask & (day % 7 >= 5))

    def compute_ctr_multipliers(self, day: int) -> Floats:
        """Return each ad's click rate on `day` over its initial click rate."""
        age_days = np.maximum(day - self._launch_days, 0)
        return np.asarray(self._day_multipliers[day] * 0.5 ** (age_days / self.half_lives))

    def update_stops(self, day: int, impressions: Ints, reported_conversions: Ints) -> None:
        """Record the day's impressions, a proxy for cost, and its reported conversions, shape (ads,) each; then stop
        ads.
        """
        self._decayed_totals = _DAILY_DECAY_FACTOR * self._decayed_totals + (impressions, reported_conversions)
        self._totals += (impressions, reported_conversions)
        cost, conversions = (
            compute_group_sum(metric, self._campaign_ids)[self._campaign_ids] for metric in self._totals
        )
        expected_conversions = self._decayed_totals[0] * (conversions + 1) / (cost + 4000)
        log_cpa_ratio = np.log((expected_conversions + 1) / (self._decayed_totals[1] + 1))
        cpa_stop_probability = self._config.stop_probability / (1 + np.exp(-6 * (log_cpa_ratio - 0.7)))
        is_reviewed = (day - self._launch_days >= _GRACE_PERIOD_DAYS - 1) & (day + 1 < self.end_days) & (day % 7 < 5)
        stop_mask = is_reviewed & (self._rng.random(len(impressions)) < _RANDOM_STOP_PROBABILITY + cpa_stop_probability)
        self.end_days = np.where(stop_mask, day + 1, self.end_days)
        self.is_stopped |= stop_mask
