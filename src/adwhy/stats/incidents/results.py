"""A detected shift."""

from dataclasses import dataclass

from adwhy.stats.arrays import Floats
from adwhy.stats.incidents.hierarchy import Scope

MAX_OUTAGE_RATIO = 0.3


@dataclass(frozen=True)
class Incident:
    """Indices are of periods. Only `observed`, `expected` and `recovery_index` use periods after `alert_index`."""

    scope: Scope
    window: slice
    """The periods that showed the shift."""
    alert_index: int
    ratio: float
    """Observed over expected events in `window`."""
    is_outage: bool
    """Whether the ratio is below `MAX_OUTAGE_RATIO` for every exposure."""
    active_row_count: int
    observed: Floats
    expected: Floats
    """The events from the window's start to the last period, and those at the rows' rates before the window."""
    recovery_index: int | None
    """The first period that is back at the earlier level."""

    @property
    def periods(self) -> slice:
        """From the shift to the recovery, or else to the last period."""
        return slice(self.window.start, self.recovery_index or self.window.start + len(self.observed))
