"""Compare two periods of an account."""

import numpy as np

from adwhy.core.errors import InsufficientDataError
from adwhy.core.messages import Message
from adwhy.data.ad_identity import factorize_columns
from adwhy.data.panel import AccountPanel
from adwhy.stats.arrays import Floats
from adwhy.tasks.changes import completeness, frames
from adwhy.tasks.changes.config import ChangesConfig
from adwhy.tasks.changes.contributions import assess_parts, split_change
from adwhy.tasks.changes.decomposition import SOURCES, list_funnel_steps
from adwhy.tasks.changes.noise import ChangeStatistics, estimate_noise
from adwhy.tasks.changes.periods import DEFAULT_DAY_COUNT, Period, select_periods
from adwhy.tasks.changes.results import Completeness, Contribution, Factor, PeriodComparison, PeriodTotals
from adwhy.tasks.changes.scope import OUTCOME_BY_METRIC, STAGES, ScopedRows, select_rows
from adwhy.tasks.monitor import AccountDiagnostics


def compare_periods(panel: AccountPanel, diagnostics: AccountDiagnostics, config: ChangesConfig) -> PeriodComparison:
    """Raise `InsufficientDataError` if the data lacks dates, the metric's columns, or spend in either period."""
    ads, metric, source = panel.ad_rows.ads, config.resolve_metric(), panel.history.name
    if not panel.ad_rows.has_dates:
        raise InsufficientDataError(Message("changes.required_dates", source=source))
    periods = select_periods(panel.history, config)
    rows = select_rows(panel.ad_rows, periods, config)
    sums = np.array([rows.sum_by_ad(period) for period in periods])
    for period, period_sums in zip(periods, sums, strict=True):
        if period_sums[0].sum() <= 0:
            raise InsufficientDataError(Message("changes.no_spend", source=source, **period.dates))
    before, after = _sum_period(rows, periods.before, sums[0]), _sum_period(rows, periods.after, sums[1])
    fraction_by_day = completeness.find_lagging_days(panel, diagnostics)
    projected_sums = completeness.project_sums(rows, periods, sums, fraction_by_day)

    steps = list_funnel_steps(sums.sum(axis=2), STAGES.index(OUTCOME_BY_METRIC[metric]), rows.known_stages)
    statistics = ChangeStatistics(steps, factorize_columns([ads["campaign"]])[1])
    rate_contributions, ad_contributions = split_change(metric, statistics, sums)
    parts = assess_parts(
        statistics,
        statistics.concatenate_parts(rate_contributions, ad_contributions),
        sum(totals.compute_metric(metric) or 0 for totals in (before, after)) / 2,
        sums,
        projected_sums,
        estimate_noise(statistics, rows, periods, sums),
    )
    account_part_count = 1 + len(steps) + len(SOURCES)
    change, *account_parts = (Contribution(*row) for row in parts[:account_part_count].rows())
    amounts = frames.build_amounts_frame(sums, ad_contributions, rows.known_stages)
    campaign_parts, ad_parts = parts[account_part_count : -len(ads)], parts[-len(ads) :]
    lag_day_count = sum(periods.after.start <= day <= periods.after.end for day in fraction_by_day)
    projected_totals = _sum_period(rows, periods.after, projected_sums[1])
    return PeriodComparison(
        metric=metric,
        currency=rows.currency,
        result_type=rows.result_type,
        level=panel.ad_rows.level,
        before=before,
        after=after,
        change=change,
        factors={
            step.factor: Factor(STAGES[step.upstream], STAGES[step.downstream], part)
            for step, part in zip(steps, account_parts, strict=False)
        },
        sources=dict(zip(SOURCES, account_parts[len(steps) :], strict=True)),
        campaigns=frames.build_campaigns_frame(ads, statistics.campaign_ids, amounts, campaign_parts, metric),
        ads=frames.build_ads_frame(ads, amounts, ad_parts, metric),
        is_shortened=not (config.days or config.before_days or config.before_until)
        and after.day_count < DEFAULT_DAY_COUNT
        and panel.history.is_daily,
        completeness=Completeness(
            completeness.find_partial_day(panel, periods.after),
            lag_day_count,
            projected_totals.compute_metric(metric) if lag_day_count else None,
            completeness.count_truncated_ads(panel, periods.after, sums),
            completeness.list_outage_days(panel, diagnostics, periods, sums),
        ),
        exclusions=rows.exclusions,
    )


def _sum_period(rows: ScopedRows, period: Period, sums: Floats) -> PeriodTotals:
    totals = zip(STAGES, sums.sum(axis=1).tolist(), strict=True)
    # Rounding removes the accumulated floating-point error, so that the sums equal the platform's.
    known_totals = {stage: round(total, 8) if stage in rows.known_stages else None for stage, total in totals}
    return PeriodTotals(**period.dates, sums=known_totals)
