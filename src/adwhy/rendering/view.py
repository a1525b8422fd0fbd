"""A view: what a result shows, as blocks that render to a terminal or to HTML."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from adwhy.core.messages import Message

Text = str | Message


@dataclass(frozen=True)
class Span:
    """Text in one style: a rich style such as `bold`, `dim` or `bold blue`."""

    text: Text
    style: str = ""


class Paragraph:
    """A line or paragraph. Without spans, it is a blank line."""

    def __init__(self, *spans: Text | Span, style: str = "") -> None:
        self.spans = tuple(span if isinstance(span, Span) else Span(span, style) for span in spans)


@dataclass(frozen=True)
class DataTable:
    headings: Sequence[Text]
    rows: Iterable[Sequence[Text]]
    text_column_count: int = 1
    """The leading columns that hold text. The others hold numbers, and are aligned to the right."""


@dataclass(frozen=True)
class Chart:
    """An SVG chart, which a terminal omits."""

    svg: Markup


Block = Paragraph | DataTable | Chart
View = Iterable[Block]
