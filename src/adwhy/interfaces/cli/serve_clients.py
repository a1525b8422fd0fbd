"""The workbenches of `serve --clients`."""

import socket
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from starlette.types import ASGIApp

from adwhy.clients.client_file import Client, read_client_file
from adwhy.clients.isolation import check_stored_accounts, reject_shared_sources
from adwhy.core.errors import InputError
from adwhy.core.messages import Message, log_warning
from adwhy.interfaces.web.app import create_listening_socket
from adwhy.interfaces.web.client_switch import ClientWorkbench, apply_client_settings, create_switch_app
from adwhy.interfaces.web.state import WorkbenchState
from adwhy.interfaces.web.workspace import STORE_WORKSPACE_NAME, Workspace
from adwhy.store import AccountStore


def open_client_workbenches(
    path: Path, port: int, create_state: Callable[[Workspace], WorkbenchState], stack: ExitStack
) -> tuple[ASGIApp, list[socket.socket]]:
    """Return the application and the clients' sockets, which `stack` closes. A client with an error is left out."""
    client_file = reject_shared_sources(read_client_file(path))
    workbenches = {}
    model_directories: dict[str, Path] = {}

    def create_client_state(client_name: str, workspace: Workspace) -> WorkbenchState:
        state = create_state(workspace)
        state.prior_directories |= {name: path for name, path in model_directories.items() if name != client_name}
        return state

    for name, client in client_file.clients.items():
        try:
            if not isinstance(client, Client):
                raise InputError(client)
            check_stored_accounts(client, client_file)
            workspace = Workspace(AccountStore.create(client.store).path.resolve() / STORE_WORKSPACE_NAME)
            stack.enter_context(workspace.hold_lock())
            workspace.initialize_directory()
            apply_client_settings(workspace, client)
        except InputError as error:
            log_warning(Message("clients.client_error", name=name, cause=error.message))
            continue
        listening_socket = stack.enter_context(create_listening_socket(0))
        workbenches[name] = ClientWorkbench(
            client.title, listening_socket, partial(create_client_state, name, workspace)
        )
        model_directories[name] = workspace.root / "model"
    if not workbenches:
        raise InputError(Message("cli.no_usable_client", path=path))
    app = create_switch_app(workbenches, client_file.output_directory.absolute(), port)
    return app, [workbench.listening_socket for workbench in workbenches.values()]
