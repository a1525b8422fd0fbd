"""One workbench for each client, and the links between them.

Each has its own port, so a browser tab stays with its client whatever other tabs do, and no request names a client.
"""

import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any

from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from adwhy.clients.client_file import Client
from adwhy.interfaces.web import portfolio_page, views
from adwhy.interfaces.web.app import create_app, create_base_app
from adwhy.interfaces.web.state import WorkbenchState
from adwhy.interfaces.web.store_link import StoreLink
from adwhy.interfaces.web.workspace import Workspace, WorkspaceConfig
from adwhy.readers.mapping import apply_mapping, build_vocabulary

_READER_OPTION_NAMES = ("day_order", "decimal", "encoding", "sheet", "naming")


@dataclass
class ClientWorkbench:
    """It starts on its first request, since loading every client's model would delay them all."""

    title: str
    listening_socket: socket.socket
    create_state: Callable[[], WorkbenchState]
    state: WorkbenchState | None = None
    _app: ASGIApp | None = None
    _lock: Lock = field(default_factory=Lock)

    @property
    def port(self) -> int:
        return int(self.listening_socket.getsockname()[1])

    def get_app(self) -> ASGIApp:
        with self._lock:
            if self._app is None:
                self.state = self.create_state()
                self._app = create_app(self.state)
            return self._app


def apply_client_settings(workspace: Workspace, client: Client) -> None:
    """Link the client's store, and set what the clients file states. Other choices stay as the user left them."""
    creatives = tuple(Path(path).absolute() for path in client.reader_config.creatives)
    workspace.write_store_link(StoreLink(store=client.store.absolute(), creatives=creatives))
    reader_config, saved_headers_by_role = apply_mapping(client.reader_config)
    headers_by_role = build_vocabulary(reader_config, client.report_config.roles, saved_headers_by_role).custom_headers
    roles = {header: role for role, headers in headers_by_role.items() for header in headers if role != "ignore"}
    config, decisions = workspace.read_config(), client.report_config.decisions
    changes: dict[str, Any] = {name: value for name in _READER_OPTION_NAMES if (value := getattr(reader_config, name))}
    if decisions.target_cpa or decisions.target_roas:
        changes |= {"target_cpa": decisions.target_cpa.get(""), "target_roas": decisions.target_roas.get("")}
    if monthly_budget := client.report_config.monthly_budget.get(""):
        changes["monthly_budget"] = monthly_budget
    columns = roles | {header: role for header, role in config.columns.items() if header not in roles}
    changes |= {"title": client.title, "columns": columns, "client_decisions": decisions.model_dump()}
    workspace.write_config(WorkspaceConfig.from_options(**vars(config) | changes))


def create_switch_app(workbenches: Mapping[str, ClientWorkbench], output_directory: Path, port: int) -> ASGIApp:
    """Route each request by its port: `port` has the list of clients, and each other one a client's workbench."""
    portfolio_app = _create_portfolio_app(workbenches, output_directory)
    name_by_port = {workbench.port: name for name, workbench in workbenches.items()}
    titles = {name: workbench.title for name, workbench in workbenches.items()}

    async def route_request(scope: Scope, receive: Receive, send: Send) -> None:
        name = name_by_port.get(scope["server"][1]) if scope["type"] == "http" else None
        app = portfolio_app if name is None else await run_in_threadpool(workbenches[name].get_app)
        with views.use_client_menu(views.ClientMenu(f"http://127.0.0.1:{port}", titles, name)):
            await app(scope, receive, send)

    return route_request


def _create_portfolio_app(workbenches: Mapping[str, ClientWorkbench], output_directory: Path) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        for workbench in workbenches.values():
            if workbench.state:
                workbench.state.cancel_fit()

    app = create_base_app(lifespan)
    app.state.output_directory = output_directory
    app.state.port_by_client = {name: workbench.port for name, workbench in workbenches.items()}
    app.include_router(portfolio_page.router)
    return app
