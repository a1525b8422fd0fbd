"""What `carryover` prints."""

from collections.abc import Iterator

from adwhy.core.messages import Message
from adwhy.rendering.formatters import format_quoted_text, format_relative_change
from adwhy.rendering.view import Block, Paragraph
from adwhy.tasks.carryover.results import Carryover, CrossEffect

_MAX_LINE_COUNT = 12


def build_carryover_view(carryover: Carryover) -> Iterator[Block]:
    claims = [effect for effect in carryover.effects if effect.is_significant]
    code = "carryover.summary" if claims else "carryover.no_effects"
    counts = {"count": len(claims), "pair_count": len(carryover.effects), "creative_count": carryover.creative_count}
    yield Paragraph(Message(code, **counts), style="bold")
    yield from (Paragraph(_describe_effect(effect, carryover.basis)) for effect in claims[:_MAX_LINE_COUNT])
    if len(claims) > _MAX_LINE_COUNT:
        yield Paragraph(Message("carryover.effects_omitted", count=len(claims) - _MAX_LINE_COUNT), style="dim")
    if carryover.omitted_creative_count:
        yield Paragraph(Message("carryover.creatives_omitted", count=carryover.omitted_creative_count), style="dim")
    if claims:
        yield Paragraph(Message(f"carryover.caveat_{carryover.basis}"), style="dim")


def _describe_effect(item: CrossEffect, basis: str) -> Message:
    effect, days = item.effect, item.half_life_days
    change: Message | str = format_relative_change(effect.value)
    if effect.low is not None and effect.high is not None:
        low, high = map(format_relative_change, (effect.low, effect.high))
        change = Message("carryover.change", change=change, low=low, high=high)
    source, target = map(format_quoted_text, (item.source, item.target))
    target_text = Message("carryover.itself") if item.source == item.target else target
    return Message(
        f"carryover.effect_{basis}",
        relation=Message(
            f"carryover.relation_{'helps' if effect.value > 0 else 'tires'}", source=source, target=target_text
        ),
        change=change,
        duration=Message("carryover.days", count=round(days))
        if days >= 1
        else Message("carryover.hours", count=max(round(24 * days), 1)),
    )
