"""Feature crosses as a view."""

from collections.abc import Sequence

from adwhy.core.messages import Message
from adwhy.explain.interactions.results import RecurringInteraction
from adwhy.rendering.view import DataTable, Paragraph, View


def build_crosses_view(crosses: Sequence[RecurringInteraction]) -> View:
    if not crosses:
        return [Paragraph(Message("crosses.no_interactions"))]
    headings = (Message("crosses.heading_cross"), Message("crosses.heading_share"))
    return [DataTable(headings, [(" × ".join(cross.fields), f"{cross.share:.0%}") for cross in crosses])]
