"""Show the bubbles and the proposed links."""

from adwhy.core.messages import Message
from adwhy.rendering.formatters import format_count, shorten_text
from adwhy.rendering.view import DataTable, Paragraph, View
from adwhy.tasks.links.results import LinkPlan

_MAX_LINK_COUNT, _MAX_NAME_LENGTH = 15, 60


def build_links_view(plan: LinkPlan) -> View:
    parochial_pages = plan.pages.filter("is_parochial")
    if parochial_pages.is_empty():
        yield Paragraph(Message("links.no_bubbles", threshold=plan.step_count / 2), style="bold")
        return
    before, after = parochial_pages.select("radius", "radius_after").mean().row(0)
    counts = {"parochial_count": len(parochial_pages), "page_count": len(plan.pages), "count": len(plan.links)}
    yield Paragraph(Message("links.summary", before=before, after=after, **counts), style="bold")
    headings = ("group", "pages", "parochial", "dead_ends", "radius", "radius_after")
    rows = [
        (
            group.group,
            *map(format_count, (group.page_count, group.parochial_count, group.dead_end_count)),
            *("–" if radius is None else f"{radius:.2f}" for radius in (group.mean_radius, group.mean_radius_after)),
        )
        for group in plan.groups
    ]
    yield DataTable([Message(f"links.heading_{name}") for name in headings], rows)
    if plan.links:
        yield Paragraph()
        rows = [
            (
                shorten_text(link.source, _MAX_NAME_LENGTH),
                shorten_text(link.target, _MAX_NAME_LENGTH),
                f"{link.gain:.3f}",
            )
            for link in plan.links[:_MAX_LINK_COUNT]
        ]
        yield DataTable([Message(f"links.heading_{name}") for name in ("source", "target", "gain")], rows, 2)
    if omitted_count := len(plan.links[_MAX_LINK_COUNT:]):
        yield Paragraph(Message("links.omitted", count=omitted_count), style="dim")
    yield Paragraph(Message("links.method", step_count=plan.step_count), style="dim")
