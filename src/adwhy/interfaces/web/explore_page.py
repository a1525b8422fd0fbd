"""Routes of the Explore page: its table, the table as CSV, and thumbnails."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import HTMLResponse

from adwhy.core.errors import InputError
from adwhy.interfaces.web import explore_views, views
from adwhy.interfaces.web.dependencies import WorkbenchDependency
from adwhy.interfaces.web.explorer import ExploreQuery
from adwhy.rendering.records import to_csv_bytes

QueryParameters = Annotated[ExploreQuery, Query()]

router = APIRouter(include_in_schema=False)


@router.get("/explore")
def get_explore_page(workbench: WorkbenchDependency, query: QueryParameters) -> HTMLResponse:
    try:
        explorer = workbench.get_explorer()
    except InputError as error:
        return HTMLResponse(views.render_page("explore", read_error=error.message))
    return HTMLResponse(explore_views.render_explore_page(explorer, query))


@router.get("/explore.csv")
def get_explore_csv(workbench: WorkbenchDependency, query: QueryParameters) -> Response:
    frame = explore_views.build_download_frame(workbench.get_explorer(), query)
    return Response(to_csv_bytes(frame), media_type="text/csv")


@router.get("/explore/thumbnail")
def get_thumbnail(workbench: WorkbenchDependency, key: int) -> Response:
    if (thumbnail := workbench.get_explorer().get_thumbnail(key)) is None:
        raise HTTPException(404)
    return Response(thumbnail, media_type="image/jpeg")
