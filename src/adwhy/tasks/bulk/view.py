"""What the `bulk` command prints, and its result as data."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from adwhy.core.messages import Message
from adwhy.rendering.formatters import format_money
from adwhy.rendering.view import Block, DataTable, Paragraph
from adwhy.tasks.bulk.results import BulkPlan, Change, Omission

_MAX_ROW_COUNT, _MAX_BUDGET_NAME_COUNT = 30, 10


def build_bulk_view(plan: BulkPlan) -> Iterator[Block]:
    counts = Counter(change.kind for change in plan.changes)
    summary = Message(
        "bulk.summary",
        platform=plan.bulk_format.name,
        pause_count=counts["pause"],
        budget_count=counts["budget"],
        create_count=counts["create"],
    )
    yield Paragraph(summary, style="bold")
    headings = [Message(f"bulk.column_{name}") for name in ("change", "name", "budget")]
    yield DataTable(headings, list(map(_list_change_cells, plan.changes[:_MAX_ROW_COUNT])), text_column_count=2)
    if len(plan.changes) > _MAX_ROW_COUNT:
        yield Paragraph(Message("bulk.changes_not_listed", count=len(plan.changes) - _MAX_ROW_COUNT), style="dim")
    yield from map(Paragraph, list_plan_notices(plan))
    yield Paragraph(Message("bulk.next_step_drafts" if counts["create"] else "bulk.next_step"))


def _list_change_cells(change: Change) -> tuple[Message, str, str]:
    amounts = [
        format_money(amount, change.currency, exact=True)
        for amount in (change.daily_budget, change.new_daily_budget)
        if amount is not None
    ]
    level = Message(f"bulk.level_{change.level.replace(' ', '_')}")
    return Message(f"bulk.change_{change.kind}", level=level), change.name, " → ".join(amounts)


def describe_omissions(omissions: tuple[Omission, ...]) -> list[Message]:
    """Return a message for each kind of change and reason, with the names that it concerns."""
    names_by_cause: dict[tuple[str, Message], list[str]] = {}
    for omission in omissions:
        names_by_cause.setdefault((omission.kind, omission.reason), []).append(omission.name)
    messages = []
    for (kind, reason), names in names_by_cause.items():
        # An export without budgets would otherwise list most of its ads, and bury the pauses that need a manual edit.
        listed_names = names[:_MAX_BUDGET_NAME_COUNT] if kind == "budget" else names
        messages.append(Message(f"bulk.omitted_{kind}", names=listed_names, reason=reason))
        if len(names) > len(listed_names):
            messages.append(Message("bulk.names_not_listed", count=len(names) - len(listed_names)))
    return messages


def list_plan_notices(plan: BulkPlan) -> list[Message]:
    return [*describe_omissions(plan.omissions), *plan.notices]


def build_bulk_record(plan: BulkPlan) -> dict[str, Any]:
    return {
        "platform": plan.bulk_format.name,
        "changes": list(map(asdict, plan.changes)),
        "left_out": [{"kind": item.kind, "name": item.name, "reason": str(item.reason)} for item in plan.omissions],
        "notes": list(map(str, plan.notices)),
    }
