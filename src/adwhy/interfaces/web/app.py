"""The FastAPI application, and the server that runs it on the loopback interface."""

import mimetypes
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Lifespan

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.interfaces.web import api, bulk_page, data_page, editor_page, explore_page, week_page, writing_page
from adwhy.interfaces.web.middleware import MessageContextMiddleware, OriginCheckMiddleware
from adwhy.interfaces.web.state import NotReadyError, WorkbenchState
from adwhy.interfaces.web.workspace import NameConflictError

_MAX_BODY_BYTES = 4 * 2**20
_MEDIA_TYPE_BY_SUFFIX = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".html": "text/html"}
"""These override the Windows registry, which often maps .js to text/plain. Browsers then refuse to run the scripts."""


def create_app(workbench: WorkbenchState) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        workbench.cancel_fit()

    app = create_base_app(lifespan)
    app.state.workbench = workbench
    for module in (data_page, explore_page, week_page, writing_page, bulk_page, editor_page, api):
        app.include_router(module.router)
    return app


def create_base_app(lifespan: Lifespan[FastAPI]) -> FastAPI:
    """Return an application with the origin check, the error handlers and the static files, but no pages."""
    app = FastAPI(
        title="adwhy workbench",
        version=version("adwhy"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # FastAPI's own pages load their scripts from the network.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        max_body_size=_MAX_BODY_BYTES,
        lifespan=lifespan,
        exception_handlers=dict.fromkeys((InputError, RequestValidationError, HTTPException), _handle_error),
    )
    app.add_middleware(OriginCheckMiddleware)
    app.add_middleware(MessageContextMiddleware)
    for suffix, media_type in _MEDIA_TYPE_BY_SUFFIX.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/static", StaticFiles(packages=[(__package__, "static")]))
    return app


async def _handle_error(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        status_code, text = 422, str(_describe_validation_error(error))
    elif isinstance(error, HTTPException):
        status_code, text = error.status_code, error.detail
    else:
        status_code, text = 409 if isinstance(error, NotReadyError | NameConflictError) else 400, str(error)
    # The text may quote a lone surrogate from the request, which UTF-8 cannot encode.
    return JSONResponse({"error": text.encode(errors="replace").decode()}, status_code)


def _describe_validation_error(error: RequestValidationError) -> Message:
    detail = error.errors()[0]
    location = ".".join(str(key)[:60] for key in detail["loc"])
    if detail["type"] == "string_too_long":  # A page's user can cause this one, so it is translated in full.
        return Message("web.text_too_long", location=location, max_length=detail["ctx"]["max_length"])
    return Message("web.invalid_request", location=location, cause=detail["msg"])


def create_listening_socket(port: int) -> socket.socket:
    """Bind to `port` on 127.0.0.1. Port 0 selects any free port."""
    try:
        listening_socket = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(Message("web.port_unavailable", port=port, cause=error.strerror)) from error
    # Without this, every response would wait 40 ms for a delayed ACK.
    listening_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening_socket


def create_server(app: ASGIApp) -> uvicorn.Server:
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", proxy_headers=False, ws="none"))
