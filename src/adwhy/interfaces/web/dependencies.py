"""What the routes share: the workbench dependency, and the validation of the drafts in a request."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from fastapi import Depends, Request
from pydantic import Field

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.explain.cells import MAX_ENCODED_WORD_COUNT, count_encoded_words
from adwhy.interfaces.web.state import WorkbenchState
from adwhy.tasks.drafts.results import RowCells

MAX_TEXT_LENGTH = 2000
MAX_REQUEST_ROW_COUNT = 1000

RequestRow = Annotated[
    dict[str, Annotated[str, Field(max_length=MAX_TEXT_LENGTH, coerce_numbers_to_str=True)] | None],
    Field(min_length=1, max_length=200),
]


async def _get_workbench(request: Request) -> WorkbenchState:
    workbench: WorkbenchState = request.app.state.workbench
    return workbench


WorkbenchDependency = Annotated[WorkbenchState, Depends(_get_workbench)]


def check_explanation_cost(rows: Sequence[RequestRow]) -> None:
    """Limit the text of one request, since other requests wait while it is explained."""
    if count_encoded_words(cell for row in rows for cell in row.values() if cell) > MAX_ENCODED_WORD_COUNT:
        raise InputError(Message("web.too_much_text"))


def resolve_media_paths(
    workbench: WorkbenchState, media_columns: tuple[str, ...], rows: Sequence[Mapping[str, str | float | None]]
) -> list[RowCells]:
    """Return `rows` with each media file name replaced by the path of its upload."""
    drafts: list[RowCells] = [{**dict.fromkeys(media_columns), **row} for row in rows]
    if media_cells := [(draft, column) for draft in drafts for column in media_columns if draft[column]]:
        media_store = workbench.workspace.build_media_store()
        for draft, column in media_cells:
            draft[column] = media_store.resolve_path(str(draft[column]))
    return drafts
