"""Routes of the main port under `serve --clients`: the portfolio page, its reports, and each client's address."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse

from adwhy.clients.api import PAGE_NAME
from adwhy.core.messages import translate
from adwhy.interfaces.web import views

router = APIRouter(include_in_schema=False)


def _get_client_port(request: Request, name: str) -> int:
    if name not in request.app.state.port_by_client:
        raise HTTPException(404, translate("web.unknown_client", name=name[:60]))
    return int(request.app.state.port_by_client[name])


def _send_page(path: Path) -> FileResponse:
    if not path.is_file():
        raise HTTPException(404, translate("web.no_portfolio"))
    return FileResponse(path)


@router.get("/")
def get_portfolio_page(request: Request) -> HTMLResponse:
    has_portfolio = (request.app.state.output_directory / PAGE_NAME).is_file()
    return HTMLResponse(views.render_page("portfolio", has_portfolio=has_portfolio))


@router.get(f"/reports/{PAGE_NAME}")
def get_portfolio_file(request: Request) -> FileResponse:
    return _send_page(request.app.state.output_directory / PAGE_NAME)


@router.get("/reports/{name}/report.html")
def get_client_report(request: Request, name: str) -> FileResponse:
    _get_client_port(request, name)  # Rejects any other directory name.
    return _send_page(request.app.state.output_directory / name / "report.html")


@router.get("/clients/{name}/{page:path}")
def open_client(request: Request, name: str, page: str) -> RedirectResponse:
    """Give each client an address that stays valid although its port changes between starts."""
    return RedirectResponse(request.url.replace(port=_get_client_port(request, name), path=f"/{page}"))
