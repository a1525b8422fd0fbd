"""Routes of the Data page (uploads, column roles, config and fitting) and of the report."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, HTMLResponse
from starlette.requests import ClientDisconnect

from adwhy.core.errors import InputError
from adwhy.core.files import create_staging_directory, report_write_errors
from adwhy.core.messages import Message, get_language, log_warning
from adwhy.interfaces.web import views
from adwhy.interfaces.web.columns import assign_role
from adwhy.interfaces.web.dependencies import WorkbenchDependency
from adwhy.interfaces.web.migrations import UNVERIFIED_FILE
from adwhy.interfaces.web.report_drafts import check_drafts
from adwhy.interfaces.web.state import NotReadyError, WorkbenchState
from adwhy.interfaces.web.workspace import TableKind, UploadKind, WorkspaceConfig
from adwhy.preprocessing.media_files import MediaFileError, read_image
from adwhy.preprocessing.video_files import read_video

MAX_UPLOAD_BYTES = 500 * 2**20
_CHECK_IMAGE_SIZE, _CHECK_FRAME_COUNT = 32, 16

MediaKind = Literal["image", "video"]

router = APIRouter(include_in_schema=False)


def _get_report_path(workbench: WorkbenchState) -> Path:
    return workbench.workspace.root / "report" / f"{get_language()}.html"


def _get_report_state(workbench: WorkbenchState) -> dict[str, bool]:
    report_path = _get_report_path(workbench)
    return {
        "has_report": report_path.exists(),
        "is_report_stale": workbench.is_report_stale(),
        "is_report_unverified": report_path.with_name(UNVERIFIED_FILE).exists(),
    }


def _inspect_uploads(workbench: WorkbenchState) -> dict[str, Any]:
    """Return the template variables that summarize the uploads, or the error that prevents reading them."""
    try:
        table, inspection = workbench.inspect_exports()
        media_columns = [column for kind in get_args(MediaKind) for column in inspection.roles.get(kind, ())]
        _, draft_notices = check_drafts(workbench.workspace, inspection.roles.get("text", ()), media_columns)
        missing_media = table.list_missing_media(media_columns)
    except InputError as error:
        return {"inspection": None, "read_error": error.message}
    return {"inspection": inspection, "draft_notices": draft_notices, "missing_media": missing_media}


@router.get("/")
def get_data_page(workbench: WorkbenchDependency) -> HTMLResponse:
    with workbench.workspace_lock:
        variables = {
            "uploads": workbench.workspace.list_uploads(),
            "store_link": workbench.workspace.read_store_link(),
            "config": workbench.workspace.read_config(),
            "prior_names": [*workbench.list_priors()],
            "column_groups": workbench.get_column_groups(),
            **_inspect_uploads(workbench),
            "fit": workbench.fit_status.to_record(),
            "has_model": workbench.editor is not None,
            "is_model_stale": workbench.is_model_stale(),
            **_get_report_state(workbench),
        }
    return HTMLResponse(views.render_data_page(**variables))


@router.put("/files", max_body_size=MAX_UPLOAD_BYTES)
async def upload_file(
    workbench: WorkbenchDependency,
    request: Request,
    name: str,
    sketch: bool = False,
    slot: MediaKind | None = None,
    overwrite: bool = False,
) -> dict[str, str]:
    """Store the request body as `name`. `sketch` marks a draft's media file, and `slot` is its column's kind."""
    workbench.workspace.resolve_path("media", name)  # Rejects an invalid name before the body is received.
    try:
        with report_write_errors(Path(name)), create_staging_directory(workbench.workspace.root) as staging_directory:
            with (upload_path := staging_directory / "upload").open("wb") as file:
                async for chunk in request.stream():
                    file.write(chunk)
            if sketch:
                await run_in_threadpool(_check_media, name, upload_path, slot)
            return await run_in_threadpool(_add_upload, workbench, name, upload_path, sketch, overwrite)
    except ClientDisconnect as error:
        message = Message("web.upload_interrupted", name=name)
        log_warning(message)
        raise InputError(message) from error


def _check_media(name: str, path: Path, media_kind: MediaKind | None) -> None:
    if media_kind != "video":
        with suppress(MediaFileError):
            read_image(str(path), _CHECK_IMAGE_SIZE)
            return
    if media_kind != "image":
        with suppress(MediaFileError):
            read_video(str(path), _CHECK_IMAGE_SIZE, _CHECK_FRAME_COUNT)  # One frame would pass a truncated file.
            return
    raise InputError(Message(f"web.unreadable_{media_kind or 'media'}", name=name))


def _add_upload(
    workbench: WorkbenchState, name: str, upload_path: Path, is_draft_media: bool, overwrite: bool
) -> dict[str, str]:
    with workbench.workspace_lock:
        kind, name = workbench.workspace.add_upload(
            name, upload_path, is_draft_media=is_draft_media, overwrite=overwrite
        )
    return {"kind": kind, "name": name}


@router.patch("/files")
def move_file(workbench: WorkbenchDependency, kind: TableKind, name: str, to: TableKind) -> None:
    with workbench.workspace_lock:
        workbench.workspace.move_upload(kind, name, to)


@router.delete("/files")
def remove_files(workbench: WorkbenchDependency, kind: UploadKind, name: str | None = None) -> None:
    with workbench.workspace_lock:
        workbench.workspace.remove_uploads(kind, name)


@router.post("/store")
def move_exports_to_store(workbench: WorkbenchDependency) -> None:
    with workbench.workspace_lock:
        workbench.workspace.move_exports_to_store()


@router.patch("/choices")
def update_config(workbench: WorkbenchDependency, changes: dict[str, Any]) -> None:
    with workbench.workspace_lock:
        config = WorkspaceConfig.from_options(**vars(workbench.workspace.read_config()) | changes)
        config.to_decision_config()  # Validates the combination of targets.
        workbench.resolve_prior(config.prior if "prior" in changes else None)
        workbench.workspace.write_config(config)


@router.put("/role")
def set_column_role(workbench: WorkbenchDependency, column: str, role: str) -> None:
    """Reject a role that makes readable files unreadable. Files that are unreadable already may need several."""
    with workbench.workspace_lock:
        previous_config = workbench.workspace.read_config()
        was_readable = workbench.find_inspection() is not None
        role_overrides = assign_role(previous_config.columns, workbench.get_column_groups(), column, role)
        workbench.workspace.write_config(previous_config.replace(columns=role_overrides))
        try:
            workbench.inspect_exports()
        except InputError:
            if was_readable:
                workbench.workspace.write_config(previous_config)
                raise


@router.post("/fit", status_code=202)
def start_fit(workbench: WorkbenchDependency) -> None:
    workbench.start_fit()


@router.delete("/fit")
def cancel_fit(workbench: WorkbenchDependency) -> None:
    workbench.cancel_fit()


@router.get("/fit")
async def get_fit_status(workbench: WorkbenchDependency) -> dict[str, Any]:
    return workbench.fit_status.to_record()


@router.get("/report")
def get_report_page(workbench: WorkbenchDependency) -> HTMLResponse:
    return HTMLResponse(views.render_page("report", **_get_report_state(workbench)))


@router.get("/report.html")
def get_report_file(workbench: WorkbenchDependency) -> FileResponse:
    if not _get_report_path(workbench).exists():
        raise NotReadyError(Message("web.no_report"))
    return FileResponse(_get_report_path(workbench))
