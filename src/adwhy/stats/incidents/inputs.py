"""What the detector monitors, and its settings."""

from collections.abc import Callable
from dataclasses import dataclass

from adwhy.stats.arrays import Floats

FractionEstimator = Callable[[Floats, Floats], Floats]
"""Maps the events and exposure up to a period to the share of each period's events that is reported by then."""


@dataclass(frozen=True)
class MonitoredRate:
    """Arrays are non-negative, have shape (period_count, row_count), and are zero where the rate is unknown."""

    events: Floats
    exposure: Floats
    other_exposure: Floats | None = None
    """A shift must also hold per this: a flood of cheap clicks is no drop in conversions."""
    estimate_fractions: FractionEstimator | None = None
    """None if events are never late."""


@dataclass(frozen=True)
class DetectorSettings:
    """Lengths are in periods."""

    window_lengths: tuple[int, ...]
    """Ascending from 1. Each window is compared with the `baseline_length` periods before it."""
    baseline_length: int
    min_history_length: int
    noise_history_length: int
    settling_length: int
    """After this long, a shift that is no outage is the new level."""
    day_length: int
    has_weekdays: bool
    shared_std: float
    row_std: float
    """The prior relative noise of a period's rate: that which rows share, and each row's own."""
    max_ratio: float
    """A drop must reach this ratio, and a rise its inverse."""
    min_score: float
    """The log-likelihood ratio that a top-level scope needs. Others need more, by the log of their inverse share."""
    recovery_score: float
    is_amount: bool = False
    """Whether the events are a budget, which has no sampling noise and may just move between rows."""
