"""What `check` prints."""

from collections import Counter
from collections.abc import Iterator

from adwhy.core.messages import Message
from adwhy.rendering.formatters import format_money, format_money_totals, format_quoted_text, shorten_text
from adwhy.rendering.view import Block, DataTable, Paragraph, Span
from adwhy.tasks.check.results import CellFinding, CheckSummary, LiveAds

_MAX_FINDING_COUNT, _MAX_AD_COUNT, _MAX_QUOTED_LENGTH = 30, 20, 60
_STYLE_BY_SEVERITY = {"error": "bold red", "warning": "bold yellow"}


def build_check_view(summary: CheckSummary) -> Iterator[Block]:
    """Show each distinct problem once, errors first."""
    first_rows: dict[tuple[CellFinding, ...], int] = {}
    for number, row in zip(summary.row_numbers, summary.rows, strict=True):
        first_rows.setdefault(row.findings, number)
    findings = [(number, found) for row_findings, number in first_rows.items() for found in row_findings]
    problems = [(number, found) for number, found in findings if found.finding.severity != "info"]
    problem_row_count = sum(any(found.finding.severity != "info" for found in row.findings) for row in summary.rows)
    yield Paragraph(Message("check.summary", count=len(summary.rows), problem_count=problem_row_count), style="bold")
    verdicts = Counter(found.finding.verdict for _, found in findings if found.finding.kind == "claim")
    if verdicts:
        counts = {verdict: verdicts[verdict] for verdict in ("supported", "contradicted", "unknown")}
        yield Paragraph(Message("check.claim_counts", **counts))
    if summary.live_ads:
        yield from build_live_ads_view(summary.live_ads)
    problems.sort(key=lambda problem: (problem[1].finding.severity != "error", -(problem[1].finding.score or 0)))
    for number, found in problems[:_MAX_FINDING_COUNT]:
        finding = found.finding
        location = Message(
            "check.location", row=number, column=found.column, text=format_quoted_text(found.text, _MAX_QUOTED_LENGTH)
        )
        yield Paragraph()
        yield Paragraph(
            Span(Message(f"check.verdict_{finding.verdict}"), _STYLE_BY_SEVERITY[finding.severity]), " ", location
        )
        yield Paragraph(finding.evidence, " ", Span(finding.remedy, "dim"))
    notices = list(summary.notices)
    if len(problems) > _MAX_FINDING_COUNT:
        notices.insert(0, Message("check.omitted", count=len(problems) - _MAX_FINDING_COUNT))
    if notices:
        yield Paragraph()
    yield from (Paragraph(notice, style="dim") for notice in notices)


def build_live_ads_view(live_ads: LiveAds) -> Iterator[Block]:
    yield from (Paragraph(line, style="bold") for line in describe_live_ads(live_ads))
    counts = {"count": live_ads.running_count, "matched_count": live_ads.matched_count}
    yield Paragraph(Message("check.live_ad_counts", **counts, contradicted_count=len(live_ads.ads)))
    if not live_ads.ads:
        return
    spend_heading = Message("check.heading_weekly_spend" if live_ads.has_dates else "check.heading_spend")
    rows = [
        (
            shorten_text(ad.name, _MAX_QUOTED_LENGTH),
            ad.findings[0].finding.evidence
            if ad.is_sold_out and len(ad.findings) == 1
            else _describe_claim(ad.findings[0]),
            format_money(ad.weekly_spend, ad.currency),
        )
        for ad in live_ads.ads[:_MAX_AD_COUNT]
    ]
    yield DataTable([Message("check.heading_ad"), Message("check.heading_evidence"), spend_heading], rows, 2)


def describe_live_ads(live_ads: LiveAds) -> Iterator[Message]:
    """Yield a sentence for the ads of sold-out products, and one for the others."""
    for is_sold_out, code in ((True, "check.live_sold_out"), (False, "check.live_contradicted")):
        if ads := [ad for ad in live_ads.ads if ad.is_sold_out == is_sold_out]:
            amount = format_money_totals((ad.weekly_spend, ad.currency) for ad in ads) or "0"
            spend = Message("check.spend_weekly" if live_ads.has_dates else "check.spend_total", amount=amount)
            yield Message(code, count=len(ads), spend=spend)


def _describe_claim(found: CellFinding) -> Message:
    return Message(
        "check.quoted_claim", text=format_quoted_text(found.text, _MAX_QUOTED_LENGTH), evidence=found.finding.evidence
    )
