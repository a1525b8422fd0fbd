"""Routes of the Bulk file page, where the user chooses decisions and downloads them as the platform's import file."""

import re
from base64 import b64encode
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from pydantic import Base64Bytes, BaseModel, Field

from adwhy.core.errors import InputError
from adwhy.data.role_resolution import mask_unassigned_columns
from adwhy.interfaces.web import views
from adwhy.interfaces.web.dependencies import WorkbenchDependency
from adwhy.rendering.pages import render_template, render_view
from adwhy.tasks import bulk, decide
from adwhy.tasks.base import TaskContext

router = APIRouter(include_in_schema=False)

_DECISION_SCHEMA = {
    **dict.fromkeys(("ad", "name", "campaign", "ad_set", "action"), str),
    **dict.fromkeys(("weekly_spend", "suggested_weekly_spend"), float),
}


class _ChosenDecision(BaseModel):
    ad: str
    name: str | None
    campaign: str | None
    ad_set: str | None
    action: str
    weekly_spend: float | None
    suggested_weekly_spend: float | None


class _AttachedFile(BaseModel):
    """A template or a table of drafts. It is used once and not kept, since its budgets would go out of date."""

    name: str = Field(max_length=1000)
    content: Base64Bytes

    def write_file(self, directory: Path) -> Path:
        directory.mkdir()
        path = directory / (re.sub(r"[^\w .-]", "_", self.name)[-60:].strip(". ") or "table")
        path.write_bytes(self.content)
        return path


class _BulkRequest(BaseModel):
    platform: bulk.PlatformName | None = None
    decisions: list[_ChosenDecision]
    template: _AttachedFile | None = None
    drafts: _AttachedFile | None = None


@router.get("/bulk")
def get_bulk_page(workbench: WorkbenchDependency) -> HTMLResponse:
    try:
        details = workbench.get_weekly_report().details
    except InputError as error:
        return HTMLResponse(views.render_page("bulk", read_error=error.message))
    decisions = details.decide.decisions if details.decide else ()
    rows = [
        (decision, {name: getattr(decision, name) for name in _DECISION_SCHEMA}, decide.describe_decision(decision))
        for decision in decisions
        if decision.action in bulk.EFFECTIVE_ACTIONS
    ]
    platforms = {name: bulk_format.name for name, bulk_format in bulk.FORMATS.items()}
    return HTMLResponse(
        views.render_page(
            "bulk",
            rows=rows,
            platforms=platforms,
            detected_platform=details.inspection.platform,
            get_action_label=decide.get_action_label,
        )
    )


@router.post("/bulk")
def create_bulk_files(workbench: WorkbenchDependency, request: _BulkRequest) -> HTMLResponse:
    """Return the list of changes, with both files as data URLs."""
    with workbench.workspace_lock:
        context = TaskContext(mask_unassigned_columns(workbench.inspect_exports()[0])[0])
    decisions = decide.build_frame([dict(decision) for decision in request.decisions], _DECISION_SCHEMA)
    with TemporaryDirectory() as directory:
        files = {"template": request.template, "drafts": request.drafts}
        paths = {name: file.write_file(Path(directory, name)) for name, file in files.items() if file}
        config = bulk.BulkConfig.from_options(
            platform=request.platform, decisions=decisions if len(decisions) else None, **paths
        )
        plan = (task := bulk.BulkTask()).run_checked(context, config)
    path = Path(f"changes{plan.bulk_format.suffixes[0]}")
    contents = (b64encode(content).decode() for content in bulk.serialize_files(plan, path.suffix))
    downloads = zip((path, bulk.get_undo_path(path)), contents, strict=True)
    summary = render_view(task.build_view(plan))
    return HTMLResponse(render_template("web/bulk_files.html", summary=summary, downloads=list(downloads)))
