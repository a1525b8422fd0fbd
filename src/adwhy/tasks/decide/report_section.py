"""The report's "What to do this week", and the decisions' record. The `overview` task lists the ads themselves."""

from collections.abc import Iterator, Sequence

from adwhy.core.messages import Message
from adwhy.rendering.formatters import format_money, format_money_totals, format_quoted_text
from adwhy.rendering.sections import Section, SectionTable, SummaryLine, TrustCard, join_sentences
from adwhy.tasks.decide import wording
from adwhy.tasks.decide.frames import build_budgets_frame
from adwhy.tasks.decide.results import Action, BudgetMove, Decision, DecisionDetails
from adwhy.tasks.monitor import describe_account_event

_MAX_MOVE_COUNT = 2
"""In each direction."""
_PASSIVE_ACTIONS = ("keep", "too_early")
_JUDGED_REASON_CODES = ("near_reference", "budget_exhausted")
"""The reasons to keep an ad whose cost was compared with a target or with like ads."""


def build_decisions_section(details: DecisionDetails) -> Section:
    limitations = list(wording.list_limitations(details))
    action_lines = list(_list_action_lines(details))
    if not action_lines and any(decision.reason_code in _JUDGED_REASON_CODES for decision in details.decisions):
        action_lines = [SummaryLine("keep", Message("decide.section_no_changes"))]
    footnotes = [Message("decide.section_conversion_lag", lag_days=details.conversion_lag)]
    return Section(
        recommendations=[
            *(SummaryLine("alert", describe_account_event(event)) for event in details.events if not event.until),
            *action_lines,
            *_list_budget_lines(details),
            *(SummaryLine("note", limitation) for limitation in limitations),
        ],
        data_checks=[SummaryLine("note", describe_account_event(event)) for event in details.events if event.until],
        trust_cards=[] if details.missing_metric or not details.decisions else [_build_trust_card(details)],
        trust_footnotes=footnotes if details.conversion_lag and not details.missing_metric else [],
        tables=[SectionTable(Message("decide.section_moves"), build_budgets_frame(details))],
    )


def _list_action_lines(details: DecisionDetails) -> Iterator[SummaryLine]:
    for action in wording.count_actions(details):
        if action not in _PASSIVE_ACTIONS:
            decisions = [decision for decision in details.decisions if decision.action == action]
            yield SummaryLine(action, _describe_action(action, decisions, details.level))


def _describe_action(action: Action, decisions: Sequence[Decision], level: str) -> str:
    """`decisions` all have `action`, and are in descending order of money at risk."""

    def format_total(field_name: str) -> str:
        return format_money_totals((getattr(decision, field_name), decision.currency) for decision in decisions)

    first = max(decisions, key=_get_spend_increase) if action == "scale" else decisions[0]
    name, count = format_quoted_text(first.label), len(decisions)
    ads = Message(f"decide.section_count_{level.replace(' ', '_')}", count=count)
    subject = Message("decide.section_several", ads=ads, name=name) if count > 1 else name
    spend, suggested, at_risk = map(format_total, ("weekly_spend", "suggested_weekly_spend", "money_at_risk"))
    amounts = None
    if action in ("reduce", "scale") and spend and suggested:
        amounts = Message("decide.section_new_spend", spend=spend, suggested=suggested)
    elif at_risk:
        amounts = Message("decide.section_money_at_risk", spend=spend, amount=at_risk)
    elif spend:
        amounts = Message("decide.section_weekly_spend", spend=spend)
    elif total := format_money_totals((item.recent.spend, item.currency) for item in decisions):
        amounts = Message("decide.section_total_spend", spend=total)
    return join_sentences(Message(f"decide.section_action_{action}", subject=subject), amounts)


def _get_spend_increase(item: Decision | BudgetMove) -> float:
    return (item.suggested_weekly_spend or 0) - (item.weekly_spend or 0)


def _list_budget_lines(details: DecisionDetails) -> Iterator[SummaryLine]:
    # Above the ad level, the action lines already name the ad sets or campaigns.
    if details.level == "ad" and len(details.moves) > 1:
        cuts = [move for move in details.moves if _get_spend_increase(move) < 0][:_MAX_MOVE_COUNT]
        raises = [move for move in details.moves if _get_spend_increase(move) > 0][:_MAX_MOVE_COUNT]
        moves = list(map(_describe_move, cuts + raises))
        yield SummaryLine("budget", Message("decide.section_largest_moves", moves=moves))
    yield from (SummaryLine("good", wording.describe_gain(gain)) for gain in details.gains)


def _describe_move(move: BudgetMove) -> Message:
    return Message(
        "decide.section_move",
        name=format_quoted_text(" / ".join(filter(None, (move.campaign, move.ad_set)))),
        spend=format_money(move.weekly_spend, move.currency),
        suggested=format_money(move.suggested_weekly_spend, move.currency),
    )


def _build_trust_card(details: DecisionDetails) -> TrustCard:
    record = details.record
    title, paragraphs = Message("decide.section_card_title"), [wording.describe_record(record)]
    if record is None:
        return TrustCard(title, None, paragraphs)
    beats_rule = record.avoided_share > max(record.rule_avoided_share, 0)
    verdict = Message("decide.section_beats_rule" if beats_rule else "decide.section_matches_rule")
    return TrustCard(title, beats_rule, paragraphs, verdict=verdict)
