"""What the `forecast` command prints."""

from collections import Counter
from collections.abc import Iterator, Sequence

from adwhy.core.messages import Message
from adwhy.rendering.formatters import format_money, format_probability
from adwhy.rendering.view import Block, DataTable, Paragraph, Span
from adwhy.tasks.forecast.config import HORIZON_DAYS
from adwhy.tasks.forecast.results import AdForecast, ForecastDetails, SurvivalForecast
from adwhy.tasks.forecast.wording import describe_ad_decision, format_top_effects, list_summary_paragraphs
from adwhy.tasks.monitor import describe_account_event

_MAX_ROW_COUNT = 10
_INDENT = "  "


def build_forecast_view(forecast: ForecastDetails) -> Iterator[Block]:
    yield from map(Paragraph, list_summary_paragraphs(forecast))
    yield from (Paragraph(describe_account_event(event), style="bold") for event in forecast.events)
    if any(ad.decision for ad in forecast.ads):
        action_counts = Counter(ad.decision.action for ad in forecast.ads if ad.decision).most_common()
        counts = [f"{count:,} {action}" for action, count in action_counts]
        yield from (Paragraph(), Paragraph(Message("forecast.action_counts", counts=counts), style="bold"), Paragraph())
    for ad in forecast.ads[:_MAX_ROW_COUNT]:
        yield from _build_ad_paragraphs(ad)
    if len(forecast.ads) > _MAX_ROW_COUNT:
        yield Paragraph(Message("forecast.ads_omitted", ad_count=len(forecast.ads) - _MAX_ROW_COUNT), style="dim")
    if forecast.drafts and not forecast.unavailable_reason:
        yield _build_drafts_table(forecast.drafts)


def _build_ad_paragraphs(ad: AdForecast) -> Iterator[Paragraph]:
    heading = Span(f"{ad.decision.action}  {ad.ad}" if ad.decision else ad.ad, "bold")
    if money_at_risk := ad.decision and ad.decision.money_at_risk:
        yield Paragraph(
            heading, _INDENT, Message("forecast.money_at_risk", amount=format_money(money_at_risk, ad.currency))
        )
    else:
        yield Paragraph(heading)
    yield Paragraph(_INDENT, describe_ad_decision(ad))
    if probabilities := _format_stop_probabilities(ad.survival):
        code = "forecast.stop_probabilities" if "long" in probabilities else "forecast.short_stop_probability"
        top_effects = format_top_effects(ad.survival.part_effects.get("short", ()))
        yield Paragraph(_INDENT, Message(code, **probabilities), top_effects and f" ({top_effects})", style="dim")


def _build_drafts_table(drafts: Sequence[SurvivalForecast]) -> DataTable:
    """List the drafts that are expected to run longest."""
    numbered_drafts = sorted(enumerate(drafts, 1), key=lambda item: -(item[1].expected_days or 0))[:_MAX_ROW_COUNT]
    rows = [
        {"draft": str(row_number)}
        | ({} if survival.expected_days is None else {"expected_days": f"{survival.expected_days:.0f}"})
        | _format_stop_probabilities(survival)
        for row_number, survival in numbered_drafts
    ]
    return DataTable([Message(f"forecast.column_{name}") for name in rows[0]], [tuple(row.values()) for row in rows])


def _format_stop_probabilities(survival: SurvivalForecast) -> dict[str, str]:
    """Format the available probabilities, by head."""
    probabilities = {head: survival.stop_probabilities[days] for head, days in HORIZON_DAYS.items()}
    return {head: format_probability(value) for head, value in probabilities.items() if value is not None}
