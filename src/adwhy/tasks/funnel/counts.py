"""Read each row's funnel counts, and choose the counts that define each step."""

from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from adwhy.data.ad_days import AdRows
from adwhy.data.video_plays import HOLD_ROLES, HOOK_ROLES, select_play_roles
from adwhy.tasks.funnel.results import StepName

QUARTILE_ROLES = {percent: f"video_plays_{percent}" for percent in (25, 50, 75, 95, 100)}
VIDEO_ROLES = ("video_plays", *dict.fromkeys((*HOOK_ROLES, *HOLD_ROLES)))
_SITE_ROLES: dict[StepName, str] = {
    "click": "clicks",
    "landing": "landing_page_views",
    "cart": "adds_to_cart",
    "purchase": "conversions",
}


class StepDefinition(NamedTuple):
    name: StepName
    count_role: str
    base_role: str


def define_steps(available_roles: Collection[str]) -> list[StepDefinition]:
    """Define the steps that `available_roles` allow. A step after a missing one starts from the one before that."""
    steps = []
    hook_role, hold_role = select_play_roles(available_roles)
    if hook_role:
        steps.append(StepDefinition("hook", hook_role, "impressions"))
        if hold_role:
            steps.append(StepDefinition("hold", hold_role, hook_role))
    base_role = "impressions"
    for name, role in _SITE_ROLES.items():
        if role in available_roles:
            steps.append(StepDefinition(name, role, base_role))
            base_role = role
    return [step for step in steps if step.base_role in available_roles]


def read_auxiliary_counts(ad_rows: AdRows) -> list[pl.Series]:
    """Return the video and site counts that the table has, by row. A blank is zero if its file has other values."""
    table = ad_rows.table
    counts = {
        role: ad_rows.get_metric(role)
        for role in (*VIDEO_ROLES, "landing_page_views", "adds_to_cart")
        if table.get_role_column(role)
    }
    for percent, role in QUARTILE_ROLES.items():
        if table.get_role_column(f"video_rate_{percent}"):
            rates = ad_rows.get_metric(f"video_rate_{percent}")
            # Google states a share of impressions, which a spreadsheet may have left without its percent sign.
            plays = rates / (100 if (rates > 1).any() else 1) * ad_rows.rows["impressions"]
            counts[role] = counts[role].fill_null(plays) if role in counts else plays
    has_values = pl.all().count().over(table.source_indices) > 0
    return pl.DataFrame(counts).select(pl.when(has_values).then(pl.all().fill_null(0))).get_columns() if counts else []


def read_reach(ad_rows: AdRows) -> pl.Series:
    """Return each row's reach, from the frequency where the export has only that."""
    frequencies, reach = ad_rows.get_metric("frequency"), ad_rows.get_metric("reach")
    return (ad_rows.rows["impressions"] / frequencies.set(frequencies <= 0, None)).fill_null(reach).alias("reach")
