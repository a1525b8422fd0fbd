"""Compare saved advice with the days that followed it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np
import polars as pl

from adwhy.core.results import NORMAL_QUANTILE
from adwhy.data.ad_labels import label_ads
from adwhy.data.history import epoch_day_to_date
from adwhy.data.panel import AccountPanel
from adwhy.data.runs import INACTIVITY_THRESHOLD_DAYS
from adwhy.stats.arrays import Bools, Floats
from adwhy.stats.predictive_counts import compute_tail_probability
from adwhy.tasks.decide import HORIZON_DAYS, collect_evidence
from adwhy.tasks.monitor import AccountDiagnostics
from adwhy.tasks.scorecard.results import SPEND_ACTIONS, AdOutcome, Scorecard, WeekScore

MAX_WEEK_COUNT = 12
MIN_DAY_COUNT = 5
"""Advice is scored once this many complete days have followed it."""
_STOPPED_DAY_COUNT = 3
"""A stop was followed if the period's last days have almost no spend, which leaves some days to act."""
_STOPPED_SPEND_SHARE = 0.05
_MIN_PREDICTED_COUNT = 1.0
"""Below this, zero conversions are in every interval, which would flatter the coverage."""
_TAIL_PROBABILITY = 0.05
_COMPLETE_FRACTION = 0.9
_KEY_COLUMNS = ("platform", "currency", "campaign", "ad_set", "ad")


@dataclass(frozen=True)
class _PeriodSums:
    """Arrays have shape (ad_count,)."""

    day_count: int
    spend: Floats
    final_spend: Floats
    """In the last `_STOPPED_DAY_COUNT` days."""
    measured_spend: Floats
    conversions: Floats
    revenue: Floats
    has_stopped: Bools | None


def score_advice(advice: pl.DataFrame, panel: AccountPanel, diagnostics: AccountDiagnostics) -> Scorecard:
    """`advice` comes from `read_advice`."""
    advice = _match_ads(advice.filter(pl.col("level") == panel.ad_rows.level).drop_nulls("weekly_spend"), panel)
    first_day, last_day = map(epoch_day_to_date, (panel.days[0], panel.history.last_complete_day))
    evidence = collect_evidence(panel, diagnostics, np.zeros(panel.shape[0], dtype=bool))
    exposure, weeks = evidence.exposure, []
    for advice_day, day_count in _select_periods(advice["last_day"].unique().to_list(), first_day, last_day):
        start = (advice_day - first_day).days + 1
        days = slice(start, start + day_count)
        spend = panel.get_metric("spend")[:, days]
        sums = _PeriodSums(
            day_count,
            spend.sum(axis=1),
            spend[:, -_STOPPED_DAY_COUNT:].sum(axis=1),
            exposure[:, days].sum(axis=1, dtype=float),
            evidence.conversions[:, days].sum(axis=1, dtype=float),
            evidence.revenue[:, days].sum(axis=1, dtype=float),
            _detect_stops(panel.get_metric("spend")[:, start : (last_day - first_day).days + 1]),
        )
        rows = advice.filter(pl.col("last_day") == advice_day).sort("weekly_spend", "ad_index", descending=True)
        # An ad whose files end earlier has unknown spend, which must not read as a stop.
        rows = rows.filter(pl.col("until") >= panel.days[days][-1])
        if outcomes := tuple(_build_outcome(row, sums, panel) for row in rows.iter_rows(named=True)):
            period = advice_day + timedelta(1), advice_day + timedelta(day_count)
            is_late = bool(diagnostics.reported_fractions[days].min() < _COMPLETE_FRACTION)
            weeks.append(WeekScore(advice_day, *period, outcomes, is_late))
    return Scorecard(tuple(weeks))


def _match_ads(advice: pl.DataFrame, panel: AccountPanel) -> pl.DataFrame:
    """Add each ad's present `ad_index`, `label`, `result_type` and `until`. An ID still matches after a rename."""
    ads = panel.ad_rows.ads.with_row_index("ad_index").with_columns(label=label_ads(panel.history.ads))
    columns = ("ad_index", "label", "result_type", "until")
    advice = advice.with_row_index("advice_index")
    has_id = pl.col("ad").ne_missing(pl.col("name"))
    matches = [
        advice.join(candidates.unique(keys, keep="none").select(*keys, *columns), on=keys, nulls_equal=True)
        for candidates, keys in ((ads, _KEY_COLUMNS), (ads.filter(has_id), ("ad",)))
    ]
    return pl.concat(matches).unique("advice_index", keep="first").unique(["last_day", "ad_index"])


def _select_periods(advice_days: Sequence[date], first_day: date, last_day: date) -> Iterator[tuple[date, int]]:
    """Yield advice days about a week apart, the latest first, each with the number of days to score."""
    for _ in range(MAX_WEEK_COUNT):
        gaps = [(last_day - day).days for day in advice_days if first_day <= day <= last_day - timedelta(MIN_DAY_COUNT)]
        if not gaps:
            return
        gap = min(gaps, key=lambda gap: (abs(gap - HORIZON_DAYS), gap))
        last_day -= timedelta(gap)
        yield last_day, min(gap, HORIZON_DAYS)


def _detect_stops(later_spend: Floats) -> Bools | None:
    """Return whether an inactive week starts within the horizon. `later_spend` starts on the day after the advice."""
    day_count = HORIZON_DAYS + INACTIVITY_THRESHOLD_DAYS
    if later_spend.shape[1] < day_count:
        return None
    weeks = np.lib.stride_tricks.sliding_window_view(later_spend[:, : day_count - 1] > 0, INACTIVITY_THRESHOLD_DAYS, 1)
    return np.asarray(~np.all(weeks.any(axis=2), axis=1))


def _build_outcome(advice: dict[str, Any], sums: _PeriodSums, panel: AccountPanel) -> AdOutcome:
    index, is_roas, expected = advice["ad_index"], advice["metric"] == "roas", advice["expected"]
    spend, measured_spend = float(sums.spend[index]), float(sums.measured_spend[index])
    weekly_spend = spend * HORIZON_DAYS / sums.day_count
    is_comparable = (
        panel.has_metric("revenue")
        if is_roas
        else panel.has_metric("conversions") and advice["conversions_header"] == panel.history.roles.conversions
    )
    is_known = is_comparable and (measured_spend > 0 or not spend)
    results = float((sums.revenue if is_roas else sums.conversions)[index]) if is_known else None
    predicted = measured_spend * (expected if is_roas else 1 / expected) if is_known and expected else None
    is_within_range = None
    if results is not None and predicted and predicted >= _MIN_PREDICTED_COUNT and not is_roas:
        log_std = np.log(advice["expected_high"] / advice["expected_low"]) / (2 * NORMAL_QUANTILE)
        is_within_range = compute_tail_probability(round(results), predicted, log_std) >= _TAIL_PROBABILITY
    final_weekly_spend = float(sums.final_spend[index]) * HORIZON_DAYS / _STOPPED_DAY_COUNT
    return AdOutcome(
        **{name: advice[name] for name in ("ad", "label", "campaign", "currency", "result_type", "action", "metric")},
        is_followed=_is_followed(advice, weekly_spend, final_weekly_spend),
        weekly_spend_before=advice["weekly_spend"],
        suggested_weekly_spend=advice["suggested_weekly_spend"],
        weekly_spend_after=weekly_spend,
        spend=spend,
        target=advice["target"],
        peer_value=advice["peer_value"],
        expected=expected,
        results=results,
        measured_spend=measured_spend,
        predicted_results=predicted,
        baseline_results=None if advice["recent_value"] is None else measured_spend * advice["recent_value"],
        is_within_range=is_within_range,
        stop_probability=advice["stop_probability"],
        has_stopped=None if sums.has_stopped is None else bool(sums.has_stopped[index]),
    )


def _is_followed(advice: dict[str, Any], weekly_spend: float, final_weekly_spend: float) -> bool | None:
    """A move was followed if spend went at least halfway. Whole weeks are compared, since weekdays differ."""
    if advice["action"] not in SPEND_ACTIONS:
        return None
    is_stopped: bool = final_weekly_spend <= _STOPPED_SPEND_SHARE * advice["weekly_spend"]
    midpoint: float = (advice["weekly_spend"] + advice["suggested_weekly_spend"]) / 2
    if advice["action"] == "scale":
        return weekly_spend >= midpoint and not is_stopped
    return is_stopped or (advice["action"] == "reduce" and weekly_spend <= midpoint)
