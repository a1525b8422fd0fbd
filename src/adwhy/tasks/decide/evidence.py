"""The counts that a forecast rests on, net of conversions that are late, unknown or untracked."""

from dataclasses import dataclass

import numpy as np

from adwhy.data.panel import AccountPanel
from adwhy.stats.arrays import Bools, Floats
from adwhy.tasks.decide.pooling import Grouping, Hierarchy, shrink_rate
from adwhy.tasks.monitor import AccountDiagnostics

_OUTAGE_WINDOW_DAYS = 7
SIGNAL_ROLES = (
    ("clicks",),
    ("landing_page_views",),
    ("adds_to_cart", "checkouts"),
    ("video_plays_3s", "video_plays_2s", "video_plays_6s", "thruplays", "video_plays"),
)
"""Events that precede a conversion. Of each tuple, the first that the files have is used."""


@dataclass(frozen=True)
class Evidence:
    """Arrays are float32 of shape (ad_count, day_count)."""

    spend: Floats
    reported_fractions: Floats
    """The share of each day's conversions that the files hold: 0 where they are unknown or were not tracked."""
    conversions: Floats
    revenue: Floats
    signals: dict[str, Floats]
    """Clicks, funnel steps and video plays, by role."""
    hierarchy: Hierarchy

    @property
    def exposure(self) -> Floats:
        """The spend whose conversions have been reported."""
        return self.spend * self.reported_fractions


def compute_outage_factors(panel: AccountPanel, diagnostics: AccountDiagnostics, rates: Floats) -> Floats:
    """Return the share of the conversions at `rates` that each ad still reports, shape (ad_count,).

    It is 1 without a present outage. With one, the forecast is of what the platform will report if nothing is fixed.
    """
    day_mask = (diagnostics.is_outage_day & diagnostics.has_tracking_outage[:, None])[:, -_OUTAGE_WINDOW_DAYS:]
    conversions, spend = (
        (np.maximum(panel.get_metric(role)[:, -_OUTAGE_WINDOW_DAYS:], 0) * day_mask).sum(axis=1)
        for role in ("conversions", "spend")
    )
    return shrink_rate(1.0, conversions, spend * rates, 0.5)


def collect_evidence(panel: AccountPanel, diagnostics: AccountDiagnostics, is_roas: Bools) -> Evidence:
    """`is_roas`, shape (ad_count,), marks the ads that are judged by revenue."""

    def get_counts(role: str) -> Floats:
        # A refund or a credit can make an amount negative.
        return np.maximum(panel.get_metric(role), 0, dtype=np.float32)

    revenue, conversion_role = get_counts("revenue"), "conversions" if panel.has_metric("conversions") else "revenue"
    conversions = get_counts(conversion_role)
    if conversion_role == "revenue" and revenue.any():
        # A day with revenue has at least one order, so this understates the evidence.
        conversions = np.maximum(revenue / np.median(revenue[revenue > 0]), revenue > 0)
    is_known = ~(diagnostics.is_outage_day | panel.compute_missing_mask(conversion_role))
    is_known &= ~panel.compute_missing_mask("spend")
    if is_roas.any():
        is_known &= ~(is_roas[:, None] & panel.compute_missing_mask("revenue"))
    signal_roles = (next(filter(panel.has_metric, roles), None) for roles in SIGNAL_ROLES)
    columns = ("result_type", "campaign", "ad_set")
    return Evidence(
        spend=get_counts("spend"),
        reported_fractions=np.multiply(is_known, diagnostics.reported_fractions, dtype=np.float32),
        conversions=conversions * is_known,
        revenue=revenue * is_known,
        signals={role: get_counts(role) for role in signal_roles if role},
        hierarchy=Hierarchy([Grouping(panel.history.compute_group_ids(*columns[:depth])) for depth in (1, 2, 3)]),
    )
