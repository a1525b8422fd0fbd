"""ASGI middleware: the origin check with its security headers, and the language of each request."""

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from adwhy.core.catalogs import LANGUAGES, LanguageName
from adwhy.core.messages import translate, use_interface, use_language

_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class MessageContextMiddleware:
    """Formats each request's messages for the web interface, in the request's language."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        language = _resolve_language(Request(scope)) if scope["type"] == "http" else "en"
        with use_interface("web"), use_language(language):
            await self._app(scope, receive, send)


class OriginCheckMiddleware:
    """Serves only the workbench's own pages and local programs, and forbids pages to load external resources."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        is_trusted = _is_trusted_request(Request(scope))
        app = self._app if is_trusted else JSONResponse({"error": translate("web.untrusted_origin")}, 403)
        await app(scope, receive, send_with_headers)


def _is_trusted_request(request: Request) -> bool:
    """A foreign Host indicates DNS rebinding, and a foreign Origin a cross-site request."""
    headers, port = request.headers, request.scope["server"][1]
    host = headers.get("host", "")
    is_navigation = request.method == "GET" and headers.get("sec-fetch-mode") == "navigate"
    return (
        host in (f"127.0.0.1:{port}".removesuffix(":80"), f"localhost:{port}".removesuffix(":80"))
        and headers.get("origin") in (None, f"http://{host}")
        and (is_navigation or headers.get("sec-fetch-site") in (None, "none", "same-origin"))
    )


def _resolve_language(request: Request) -> LanguageName:
    """Prefer the query parameter, then the cookie, then the browser's language."""
    preferences = (
        request.query_params.get("language"),
        request.cookies.get("adwhy-language"),
        request.headers.get("accept-language", "")[:2],
    )
    return next((language for preference in preferences for language in LANGUAGES if preference == language), "en")
