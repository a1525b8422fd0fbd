"""Long runs of clicks without a conversion, where no ad has an earlier rate for the detector to compare with."""

import numpy as np

from adwhy.stats.incidents import Incident, MonitoredRate
from adwhy.tasks.monitor.grid import PeriodGrid

_MIN_CLICK_COUNT, _MIN_DAY_COUNT = 500, 7
_MIN_CONVERSION_COUNT = 20
"""The conversions before the run, and those expected in it, unless the account has had none."""


def find_untracked_periods(rate: MonitoredRate, grid: PeriodGrid, incidents: list[Incident]) -> list[Incident]:
    """Return an outage for each such run of an account that none of `incidents` has reported."""
    outages = []
    for scope in (scope for scope in grid.hierarchy.screened_scopes if not scope.depth):
        events, exposure = rate.events[:, scope.rows].sum(axis=1), rate.exposure[:, scope.rows].sum(axis=1)
        clicks = grid.get_metric("clicks")[:, scope.rows].sum(axis=1, where=rate.exposure[:, scope.rows] > 0)
        bounds = np.concatenate([[-1], np.flatnonzero(events), [len(events)]])
        for index in np.flatnonzero(np.diff(bounds) > grid.count_periods(_MIN_DAY_COUNT)):
            start, stop = int(bounds[index]) + 1, int(bounds[index + 1])
            earlier_count = events[:start].sum()
            expected = exposure[start:] * earlier_count / (exposure[:start].sum() + 1e-9)
            is_evident = np.cumsum(clicks[start:]) >= _MIN_CLICK_COUNT
            is_evident &= np.cumsum(exposure[start:] > 0) >= grid.count_periods(_MIN_DAY_COUNT)
            if earlier_count:
                is_evident &= np.minimum(earlier_count, np.cumsum(expected)) >= _MIN_CONVERSION_COUNT
            for end in (start + 1 + np.flatnonzero(is_evident[: stop - start])[:1]).tolist():
                if not any(
                    item.is_outage and scope.contains(item.scope) and start <= item.alert_index < end
                    for item in incidents
                ):
                    window, recovery_index = slice(start, end), stop if stop < len(events) else None
                    row_count = scope.stop - scope.start
                    outages.append(
                        Incident(scope, window, end - 1, 0.0, True, row_count, events[start:], expected, recovery_index)
                    )
    return outages
