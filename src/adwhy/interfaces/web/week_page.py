"""Routes of the This week page, which shows the report's model-free sections before any fit."""

from dataclasses import replace

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from adwhy.core.errors import InputError
from adwhy.core.messages import get_language
from adwhy.interfaces.web import views
from adwhy.interfaces.web.dependencies import WorkbenchDependency

router = APIRouter(include_in_schema=False)


@router.get("/week")
def get_week_page(workbench: WorkbenchDependency) -> HTMLResponse:
    try:
        with workbench.workspace_lock:
            workbench.inspect_exports()
    except InputError as error:
        return HTMLResponse(views.render_page("week", read_error=error.message))
    return HTMLResponse(views.render_page("week"))


@router.get("/week.html")
def get_weekly_report(workbench: WorkbenchDependency) -> HTMLResponse:
    return HTMLResponse(replace(workbench.get_weekly_report(), language=get_language()).html())
