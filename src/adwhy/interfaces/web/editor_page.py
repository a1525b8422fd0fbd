"""Routes of the copy editor, whose script posts a draft and receives HTML fragments, and of the API's page."""

from contextlib import suppress
from typing import Annotated, Any

from anyio import from_thread
from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from pydantic import Field
from starlette.requests import ClientDisconnect

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.progress import use_cancellation_check
from adwhy.data.text_limits import find_copy_platform
from adwhy.interfaces.web import editor_views
from adwhy.interfaces.web.dependencies import (
    MAX_REQUEST_ROW_COUNT,
    MAX_TEXT_LENGTH,
    RequestRow,
    WorkbenchDependency,
    check_explanation_cost,
    resolve_media_paths,
)
from adwhy.interfaces.web.state import WorkbenchState
from adwhy.tasks.drafts.draft_cells import has_content, list_unused_values, select_model_columns
from adwhy.tasks.drafts.editor import DraftEditor, DraftEvaluation
from adwhy.tasks.drafts.results import RowCells
from adwhy.tasks.drafts.undo import revert_edit

_MAX_SAVED_DRAFT_COUNT = 24

_TextVersion = Annotated[str, Field(max_length=2 * MAX_TEXT_LENGTH)]
"""An edit or a past ad can be longer than what may be typed."""

router = APIRouter(include_in_schema=False)


def _parse_request_draft(workbench: WorkbenchState, editor: DraftEditor, draft: RequestRow) -> RowCells | None:
    """Return None if `draft` has no content to score."""
    if not has_content(editor.roles, cells := select_model_columns(editor.roles, draft)):
        return None
    check_explanation_cost([draft])
    return resolve_media_paths(workbench, editor.roles.media, [cells])[0]


def _evaluate_request_draft(
    workbench: WorkbenchState, editor: DraftEditor, draft: RequestRow
) -> DraftEvaluation | None:
    return editor.evaluate_draft(cells) if (cells := _parse_request_draft(workbench, editor, draft)) else None


@router.get("/editor")
def get_editor_page(workbench: WorkbenchDependency) -> HTMLResponse:
    inspection = workbench.find_inspection() if workbench.editor else None
    html = editor_views.render_editor_page(
        workbench.get_active_editor(),
        max_text_length=MAX_TEXT_LENGTH,
        is_model_stale=workbench.is_model_stale(),
        platform=find_copy_platform(inspection.platform if inspection else None),
        generation=workbench.copy_tools.generation,
    )
    return HTMLResponse(html)


@router.get("/api")
def get_api_page(workbench: WorkbenchDependency, request: Request) -> HTMLResponse:
    html = editor_views.render_api_page(
        workbench.get_active_editor(),
        base_url=request.base_url,
        max_row_count=MAX_REQUEST_ROW_COUNT,
        max_text_length=MAX_TEXT_LENGTH,
        is_model_stale=workbench.is_model_stale(),
    )
    return HTMLResponse(html)


@router.post("/editor/pretrained")
def open_pretrained_editor(workbench: WorkbenchDependency) -> dict[str, str]:
    workbench.load_pretrained_editor()
    return {}


@router.post("/editor/score")
def score_draft(workbench: WorkbenchDependency, draft: RequestRow) -> dict[str, str]:
    """Takes no lock, so that a keystroke never waits for an explanation."""
    editor = workbench.require_editor()
    cells = _parse_request_draft(workbench, editor, draft)
    return {"html": editor_views.render_draft_score(editor, editor.score_draft(cells) if cells else None)}


@router.post("/editor/appraisal")
def evaluate_draft(workbench: WorkbenchDependency, request: Request, draft: RequestRow) -> dict[str, Any]:
    """The page aborts this request at the next keystroke, which frees the cores for that keystroke's score."""

    def check_connection() -> None:
        if from_thread.run(request.is_disconnected):
            raise ClientDisconnect

    with suppress(ClientDisconnect), workbench.acquire_editor() as editor, use_cancellation_check(check_connection):
        check_connection()
        return editor_views.render_draft_evaluation(editor, _evaluate_request_draft(workbench, editor, draft))
    return {}


@router.post("/editor/edits")
def suggest_edits(workbench: WorkbenchDependency, draft: RequestRow) -> dict[str, str]:
    with workbench.acquire_editor() as editor:
        edits = editor.suggest_edits(cells) if (cells := _parse_request_draft(workbench, editor, draft)) else []
    return {"html": editor_views.render_edits(editor, edits)}


@router.post("/editor/undo")
def revert_edits(versions: list[tuple[_TextVersion, _TextVersion, _TextVersion]]) -> list[str]:
    """Given each text before an edit, after it and now, return it with that edit alone reverted."""
    texts = [text for version in versions if (text := revert_edit(*version)) is not None]
    if len(texts) < len(versions):
        raise InputError(Message("web.undo_conflict"))
    return texts


@router.get("/editor/kept")
def list_saved_drafts(workbench: WorkbenchDependency) -> dict[str, str]:
    drafts = []
    for draft in workbench.workspace.read_saved_drafts():
        with workbench.acquire_editor() as editor:
            try:
                evaluation = _evaluate_request_draft(workbench, editor, draft)
            except InputError:  # Saved for an earlier model, or its media file is gone. It stays removable.
                evaluation = None
        drafts.append(editor_views.SavedDraft(draft, evaluation, list_unused_values(editor.roles, draft)))
    with workbench.acquire_editor() as editor:
        return {"html": editor_views.render_saved_drafts(editor, drafts)}


@router.put("/editor/kept")
def save_draft(workbench: WorkbenchDependency, draft: RequestRow) -> dict[str, str]:
    with workbench.acquire_editor() as editor:
        if _evaluate_request_draft(workbench, editor, draft) is None:
            raise InputError(Message("web.empty_draft"))
    return store_draft(workbench, draft)


@router.post("/editor/kept")
def store_draft(workbench: WorkbenchDependency, draft: RequestRow) -> dict[str, str]:
    """Store `draft` without validation, so that a removed draft is restored even if the model cannot score it."""
    with workbench.workspace_lock:
        if draft not in (drafts := workbench.workspace.read_saved_drafts()):
            if len(drafts) >= _MAX_SAVED_DRAFT_COUNT:
                raise InputError(Message("web.too_many_saved_drafts", max_count=_MAX_SAVED_DRAFT_COUNT))
            workbench.workspace.write_saved_drafts([*drafts, draft])
    return list_saved_drafts(workbench)


@router.delete("/editor/kept")
def delete_saved_draft(workbench: WorkbenchDependency, draft: RequestRow) -> dict[str, str]:
    with workbench.workspace_lock:
        drafts = workbench.workspace.read_saved_drafts()
        workbench.workspace.write_saved_drafts([saved_draft for saved_draft in drafts if saved_draft != draft])
    return list_saved_drafts(workbench)
