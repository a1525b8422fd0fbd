"""Render a view for a terminal. Users' text is never interpreted as markup."""

import io
import re

from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text as RichText

from adwhy.rendering.view import Chart, DataTable, Paragraph, Text, View

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_TEXT_WIDTH = 110


def print_view(view: View) -> None:
    Console(highlight=False).print(_convert_view(view))


def render_text(view: View) -> str:
    console = Console(file=io.StringIO(), record=True, width=_TEXT_WIDTH, highlight=False, force_jupyter=False)
    console.print(_convert_view(view))
    return console.export_text()


def _convert_view(view: View) -> Group:
    blocks = (block for block in view if not isinstance(block, Chart))
    return Group(
        *(_convert_paragraph(block) if isinstance(block, Paragraph) else _convert_table(block) for block in blocks)
    )


def _convert_text(text: Text, style: str = "") -> RichText:
    """Control characters are removed, since they could rewrite the screen."""
    return RichText(_CONTROL_CHARACTERS.sub(" ", str(text)), style)


def _convert_paragraph(paragraph: Paragraph) -> RichText:
    return RichText.assemble(*(_convert_text(span.text, span.style) for span in paragraph.spans))


def _convert_table(data_table: DataTable) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    for index, heading in enumerate(data_table.headings):
        is_text = index < data_table.text_column_count
        table.add_column(_convert_text(heading), justify="left" if is_text else "right", overflow="fold")
    for row in data_table.rows:
        table.add_row(*map(_convert_text, row))
    return table
