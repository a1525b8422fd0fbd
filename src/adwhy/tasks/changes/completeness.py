"""What the latest days lack: hours of delivery, delayed conversions, or whole files."""

from datetime import date

import numpy as np

from adwhy.data.history import epoch_day_to_date
from adwhy.data.panel import AccountPanel
from adwhy.stats.arrays import Floats
from adwhy.tasks.changes.periods import Period, PeriodPair
from adwhy.tasks.changes.scope import STAGES, ScopedRows
from adwhy.tasks.monitor import AccountDiagnostics

_FIRST_DELAYED_STAGE = STAGES.index("conversions")


def find_lagging_days(panel: AccountPanel, diagnostics: AccountDiagnostics) -> dict[int, float]:
    """Return the reported fraction of the conversions of each day within the conversion lag."""
    is_lagging = panel.days > panel.days[-1] - diagnostics.conversion_lag_days
    is_lagging &= diagnostics.reported_fractions < 1
    return dict(zip(panel.days[is_lagging].tolist(), diagnostics.reported_fractions[is_lagging].tolist(), strict=True))


def list_outage_days(
    panel: AccountPanel, diagnostics: AccountDiagnostics, periods: PeriodPair, sums: Floats
) -> tuple[date, ...]:
    """List the periods' days on which a compared ad spent while its conversions were not tracked."""
    is_untracked = (diagnostics.is_outage_day & (panel.get_metric("spend") > 0))[sums[:, 0].any(axis=0)]
    days = panel.days[is_untracked.any(axis=0)]
    return tuple(epoch_day_to_date(day) for period in periods for day in days if period.start <= day <= period.end)


def project_sums(rows: ScopedRows, periods: PeriodPair, sums: Floats, fraction_by_day: dict[int, float]) -> Floats:
    """Add to `sums` the conversions and revenue that have yet to be reported."""
    projected_sums = sums.copy()
    for index, period in enumerate(periods):
        for day, fraction in fraction_by_day.items():
            if period.start <= day <= period.end and fraction > 0:
                reported = rows.sum_by_ad(Period(day, day))[_FIRST_DELAYED_STAGE:]
                projected_sums[index, _FIRST_DELAYED_STAGE:] += reported * (1 / fraction - 1)
    return projected_sums


def find_partial_day(panel: AccountPanel, after: Period) -> date | None:
    history = panel.history
    is_relevant = history.last_complete_day < history.last_day and after.end >= history.last_complete_day
    return epoch_day_to_date(history.last_day) if is_relevant else None


def count_truncated_ads(panel: AccountPanel, after: Period, sums: Floats) -> int:
    """Count the ads with spend whose files end before `after` does. They would seem to have been stopped."""
    return int(np.sum((panel.ad_rows.ads["until"].to_numpy() < after.end) & sums[:, 0].any(axis=0)))
