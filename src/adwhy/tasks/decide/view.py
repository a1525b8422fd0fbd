"""What the `decide` command prints."""

from collections.abc import Iterator, Sequence

from adwhy.core.messages import Message
from adwhy.rendering.formatters import format_date, format_money
from adwhy.rendering.view import Block, DataTable, Paragraph, Span
from adwhy.tasks.decide import wording
from adwhy.tasks.decide.results import BudgetMove, Decision, DecisionDetails
from adwhy.tasks.monitor import describe_account_event

_MAX_ROW_COUNT = 5
"""For each action, and for the budget moves."""
_INDENT = "  "


def build_decisions_view(details: DecisionDetails) -> Iterator[Block]:
    action_counts = wording.count_actions(details)
    if action_counts:
        counts = [f"{count:,} {action}" for action, count in action_counts.items()]
        code = "decide.action_counts" if details.as_of else "decide.action_counts_undated"
        yield Paragraph(Message(code, as_of=details.as_of and format_date(details.as_of), counts=counts), style="bold")
    if details.inactive_ad_count:
        yield Paragraph(Message("decide.inactive_ads", count=details.inactive_ad_count))
    yield from map(Paragraph, wording.list_limitations(details))
    yield from (Paragraph(describe_account_event(event), style="bold") for event in details.events)
    for action in action_counts:
        if action not in ("keep", "too_early") or action_counts.keys() <= {"keep", "too_early"}:
            yield Paragraph()
            yield from _list_decision_paragraphs([item for item in details.decisions if item.action == action])
    if len(details.moves) > 1 and details.level == "ad":
        yield _build_moves_table(details.moves[:_MAX_ROW_COUNT])
    yield Paragraph()
    yield from (Paragraph(wording.describe_gain(gain)) for gain in details.gains)
    if not details.missing_metric:
        yield Paragraph(wording.describe_record(details.record))


def _list_decision_paragraphs(decisions: Sequence[Decision]) -> Iterator[Paragraph]:
    for decision in decisions[:_MAX_ROW_COUNT]:
        spend, suggested = (
            format_money(amount, decision.currency)
            for amount in (decision.weekly_spend, decision.suggested_weekly_spend)
        )
        code = "decide.same_spend" if spend == suggested else "decide.new_spend"
        amounts = Message(code, spend=spend, suggested=suggested) if decision.weekly_spend else ""
        yield Paragraph(Span(f"{decision.action}  {decision.label}", "bold"), _INDENT, amounts)
        yield Paragraph(_INDENT, wording.describe_decision(decision))
    if len(decisions) > _MAX_ROW_COUNT:
        yield Paragraph(Message("decide.ads_omitted", count=len(decisions) - _MAX_ROW_COUNT), style="dim")


def _build_moves_table(moves: Sequence[BudgetMove]) -> DataTable:
    rows = [
        (
            " / ".join(filter(None, (move.campaign, move.ad_set))),
            format_money(move.weekly_spend, move.currency),
            format_money(move.suggested_weekly_spend, move.currency),
        )
        for move in moves
    ]
    return DataTable([Message(f"decide.column_{name}") for name in ("moves", "weekly_spend", "suggested")], rows)
