"""Monitor one numeric column of any table."""

from datetime import date

import numpy as np
import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message, log_warning
from adwhy.data.event_log import find_role_header
from adwhy.data.table import Table
from adwhy.data.timestamps import parse_timestamps
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.series_anomalies import MIN_HISTORY_LENGTH, SeriesAnomaly, SeriesLayout, find_series_anomalies
from adwhy.tasks.monitor.config import MonitorConfig
from adwhy.tasks.monitor.results import Alert, AlertChart, Monitoring
from adwhy.tasks.monitor.states import summarize_states

_CYCLE_HOURS = (24, 168)
_CHART_WINDOW_COUNT = 4


def monitor_series(table: Table, column: str, config: MonitorConfig) -> Monitoring:
    column = table.require_column(column)
    rows = _read_rows(table, column, config.roles.date)
    values, hours = rows["value"].to_numpy(), rows["time"].dt.epoch("us").to_numpy() / 3.6e9
    intervals = np.diff(np.unique(hours))
    step_hours = float(np.median(intervals)) if len(intervals) else 24.0
    has_times = (rows["time"] != rows["time"].dt.truncate("1d")).any()
    times: list[date] = (rows["time"] if has_times else rows["time"].dt.date()).to_list()
    layout = build_layout(np.round((hours - hours[0]) / step_hours).astype(int), step_hours)
    is_too_short = len(values) <= MIN_HISTORY_LENGTH
    anomalies = [] if is_too_short else find_series_anomalies(values, layout)
    alerts = tuple(_build_alert(anomaly, column, times, values, layout) for anomaly in anomalies)
    event_indices = [anomaly.window.stop - 1 for anomaly in anomalies]
    states = summarize_states({column: values}, layout, step_hours, event_indices, config.state_model)
    return Monitoring(alerts, times[0], times[-1], None, (), states, is_too_short)


def build_layout(steps: Ints, step_hours: float) -> SeriesLayout:
    cycle_lengths = tuple(length for hours in _CYCLE_HOURS if (length := round(hours / step_hours)) >= 3)
    if step_hours > 6:
        return SeriesLayout(steps, cycle_lengths, (1, 3, 7), 3)
    return SeriesLayout(steps, cycle_lengths, tuple(sorted({1, 4, 24, cycle_lengths[0]})), cycle_lengths[0])


def _read_rows(table: Table, column: str, date_column: str | None) -> pl.DataFrame:
    """Return `time` and `value` in time order. Where most times have several rows, as in an export, they are summed."""
    if not (date_column := date_column or table.get_role_column("date") or find_role_header(table, "date")):
        raise InputError(Message("monitor.date_required", source=table.name))
    if len(table.cells) > 1 and not any(map(str.isdigit, table.get_texts(date_column)[-1])):  # A row of totals.
        table = table.take(np.arange(len(table.cells) - 1))
    rows = pl.DataFrame({"time": parse_timestamps(table, date_column), "value": table.parse_numbers(column)})
    rows = rows.drop_nulls().cast({"value": pl.Float64}).sort("time", maintain_order=True)
    if rows.is_empty():
        raise InputError(Message("monitor.no_values", source=table.name, column=column))
    if 2 * rows["time"].is_duplicated().sum() > len(rows):
        log_warning(Message("monitor.rows_summed", source=table.name, column=column))
        return rows.group_by("time", maintain_order=True).sum()
    return rows


def _build_alert(anomaly: SeriesAnomaly, column: str, times: list[date], values: Floats, layout: SeriesLayout) -> Alert:
    window, margin = anomaly.window, _CHART_WINDOW_COUNT * layout.window_lengths[-1]
    start, stop = max(window.start - margin, 0), min(window.stop + margin // 2, len(values))
    chart_window = slice(window.start - start, window.stop - start)
    chart = AlertChart(
        times[start], times[stop - 1], tuple(values[start:stop].tolist()), chart_window, anomaly.expected
    )
    is_recent = len(values) - window.stop <= margin
    return Alert(
        time=times[window.stop - 1],
        metric=column,
        scope="series",
        since=times[window.start],
        observed=anomaly.observed,
        expected=anomaly.expected,
        status="recovered" if anomaly.recovery_index else "ongoing" if is_recent else "new_level",
        until=times[anomaly.recovery_index - 1] if anomaly.recovery_index else None,
        chart=chart,
    )
