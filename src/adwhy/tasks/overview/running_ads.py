"""The page's list of running ads, each with its decision."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from markupsafe import Markup

from adwhy.core.messages import Message, translate
from adwhy.rendering.formatters import compute_optional_ratio, format_period
from adwhy.rendering.sections import join_sentences, render_section_template
from adwhy.tasks.base import TaskContext
from adwhy.tasks.decide import (
    Action,
    Decision,
    DecisionDetails,
    count_actions,
    describe_decision,
    format_metric,
    get_action_label,
)
from adwhy.tasks.overview.frames import get_stop_probabilities
from adwhy.tasks.overview.metric_tiles import get_metric_label
from adwhy.tasks.overview.results import Overview

VISIBLE_ROW_COUNT = 10
"""The rows that are shown until the reader asks for more."""
_PASSIVE_ACTIONS: tuple[Action, ...] = ("keep", "too_early")


def render_running_ads(overview: Overview, context: TaskContext, csv_base64: str) -> Markup:
    details: DecisionDetails = context.results["decide"]
    ad_count, action_counts = len(details.decisions), count_actions(details)
    passive_count = sum(action_counts.get(action, 0) for action in _PASSIVE_ACTIONS)
    periods = {_format_recent_period(decision) for decision in details.decisions}
    return render_section_template(
        "overview/running_ads.html",
        running_ads=overview.running_ads,
        ad_count=ad_count,
        ad_count_by_action=action_counts,
        unprinted_count=passive_count if passive_count < ad_count else 0,
        has_result_types=len({decision.result_type for decision in details.decisions} - {None}) > 1,
        recent_heading=periods.pop() if len(periods) == 1 else translate("overview.column_recent"),
        stop_probabilities=get_stop_probabilities(context),
        footnote=join_sentences(*_list_footnote_sentences(overview, details)),
        csv_base64=csv_base64,
        visible_row_count=VISIBLE_ROW_COUNT,
        featured_ad_indices=_select_featured_ads(details.decisions),
        name_heading=Message(f"overview.level_{details.level.replace(' ', '_')}"),
        compute_recent_metric=_compute_recent_metric,
        describe_reason=_describe_reason,
        format_metric=format_metric,
        format_recent_period=_format_recent_period,
        get_action_label=get_action_label,
        get_metric_label=get_metric_label,
    )


def _select_featured_ads(decisions: Sequence[Decision]) -> set[int]:
    """Return the `ad_index` of the rows that are shown first: each action's in turn, and then those with no action."""
    counts: Counter[str] = Counter()
    sort_keys = []
    for decision in decisions:
        counts[decision.action] += 1
        sort_keys.append((decision.action in _PASSIVE_ACTIONS, counts[decision.action], decision.ad_index))
    return {ad_index for *_, ad_index in sorted(sort_keys)[:VISIBLE_ROW_COUNT]}


def _list_footnote_sentences(overview: Overview, details: DecisionDetails) -> Iterator[Message]:
    if any(decision.money_at_risk for decision in details.decisions):
        yield Message("overview.sort_order")
    if overview.trend_period:
        yield Message("overview.trend_legend", period=format_period(*overview.trend_period))
    if details.inactive_ad_count:
        yield Message("decide.inactive_ads", count=details.inactive_ad_count)
    if omitted_count := len(details.decisions) - len(overview.running_ads):
        listed_counts = Counter(ad.decision.action for ad in overview.running_ads)
        yield Message("overview.actions_truncated", max_count=max(listed_counts.values()), count=omitted_count)


def _format_recent_period(decision: Decision) -> str:
    first_day, last_day = decision.recent.first_day, decision.recent.last_day
    return format_period(first_day, last_day) if first_day and last_day else translate("overview.whole_file")


def _compute_recent_metric(decision: Decision) -> float | None:
    recent = decision.recent
    if decision.metric == "roas":
        return compute_optional_ratio(recent.revenue, recent.spend)
    return compute_optional_ratio(recent.spend, recent.conversions)


def _describe_reason(decision: Decision) -> str:
    """Describe the decision without its expected and recent figures, which have columns of their own."""
    return describe_decision(replace(decision, expected=None, recent=replace(decision.recent, spend=None)))
