"""Monitor an ad account: its alerts, its states, and the rest of its month."""

import numpy as np

from adwhy.core.errors import InsufficientDataError
from adwhy.core.messages import Message
from adwhy.data.panel import AccountPanel
from adwhy.stats.arrays import Floats, divide_or_default
from adwhy.tasks.monitor.alerts import list_account_alerts
from adwhy.tasks.monitor.config import MonitorConfig, convert_to_datetime
from adwhy.tasks.monitor.detection import MIN_HISTORY_DAYS, AccountDetector
from adwhy.tasks.monitor.diagnostics import AccountDiagnostics
from adwhy.tasks.monitor.grid import PeriodGrid
from adwhy.tasks.monitor.hours import find_row_hours
from adwhy.tasks.monitor.pacing import forecast_months
from adwhy.tasks.monitor.results import Monitoring
from adwhy.tasks.monitor.series import build_layout
from adwhy.tasks.monitor.states import summarize_states

_STATE_RATES = {"cpm": ("spend", "impressions"), "ctr": ("clicks", "impressions"), "cvr": ("conversions", "clicks")}


def monitor_account(panel: AccountPanel, diagnostics: AccountDiagnostics, config: MonitorConfig) -> Monitoring:
    if (detector := diagnostics.detector) is None or not panel.ad_rows.has_dates:
        raise InsufficientDataError(Message("monitor.periods_required", source=panel.history.name))
    if panel.history.is_daily and (row_hours := find_row_hours(panel.ad_rows)) is not None:
        detector = AccountDetector(PeriodGrid(detector.grid.rates, row_hours), detector.known_fractions)
    grid, alerts = detector.grid, list_account_alerts(detector)
    first_time = grid.get_start_time(0)
    event_indices = [
        int((convert_to_datetime(alert.since) - convert_to_datetime(first_time)).total_seconds())
        // 3600
        // grid.period_hours
        for alert in alerts
    ]
    layout = build_layout(np.arange(grid.period_count), grid.period_hours)
    state_metrics = _build_state_metrics(grid, diagnostics)
    return Monitoring(
        alerts=tuple(alerts),
        first_time=first_time,
        last_time=grid.get_end_time(grid.period_count - 1),
        since=None,
        pacing=forecast_months(panel, diagnostics, config.monthly_budget),
        states=summarize_states(state_metrics, layout, grid.period_hours, event_indices, config.state_model),
        is_too_short=grid.period_count <= max(grid.count_periods(MIN_HISTORY_DAYS), MIN_HISTORY_DAYS),
    )


def _build_state_metrics(grid: PeriodGrid, diagnostics: AccountDiagnostics) -> dict[str, Floats]:
    """Return the spend and rates of the account with the most ads. A period without exposure gets the mean rate."""
    panel, account_ids = grid.rates.panel, grid.ads["account_id"].to_numpy()
    is_included = account_ids == np.bincount(account_ids).argmax()
    roles = filter(panel.has_metric, ("spend", "impressions", "clicks", "conversions"))
    totals = {role: grid.get_metric(role) @ is_included for role in roles}
    if "conversions" in totals:
        totals["conversions"] /= np.repeat(diagnostics.reported_fractions[grid.rates.columns], grid.count_periods(1))[
            : grid.period_count
        ]
    metrics = {"spend": totals["spend"]} if "spend" in totals else {}
    for name, (numerator, denominator) in _STATE_RATES.items():
        if numerator in totals and denominator in totals and totals[numerator].any() and totals[denominator].any():
            mean_rate = totals[numerator].sum() / totals[denominator].sum()
            metrics[name] = divide_or_default(totals[numerator], totals[denominator], mean_rate) / mean_rate
    return metrics
