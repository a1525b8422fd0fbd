"""The `serve` command, which opens the workbench."""

import sys
import webbrowser
from contextlib import ExitStack, suppress
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from adwhy.core.catalogs import LanguageName
from adwhy.core.config import Config, Include
from adwhy.core.config import Option as ConfigOption
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.model_config import ModelConfig
from adwhy.core.option_types import Device
from adwhy.interfaces.cli.demo_account import TARGET_CPA_BY_LANGUAGE, get_demo_title, simulate_tables, write_tables
from adwhy.interfaces.cli.parameters import convert_option, set_parameters
from adwhy.interfaces.cli.serve_clients import open_client_workbenches
from adwhy.interfaces.web.app import create_app, create_listening_socket, create_server
from adwhy.interfaces.web.copy_tools import CopyTools
from adwhy.interfaces.web.state import WorkbenchState
from adwhy.interfaces.web.store_link import StoreLink
from adwhy.interfaces.web.workspace import STORE_WORKSPACE_NAME, Workspace
from adwhy.store import is_store
from adwhy.tasks.check import load_catalog
from adwhy.tasks.model_loading import PRETRAINED_MODEL_NAME, resolve_model
from adwhy.tasks.write.config import GeneratorOptions

_DEMO_EXPORT_NAME, _DEMO_DRAFTS_NAME = "simulated.csv", "simulated drafts.csv"


class _ServeConfig(Config):
    hyperparameters: Annotated[ModelConfig, Include("encoder", "media_encoder", "epochs", "seed")] = ModelConfig()
    generation: GeneratorOptions = GeneratorOptions()
    catalog: Annotated[Path | None, ConfigOption("A product feed that the editor checks claims against.", "FILE")] = (
        None
    )
    device: Device = "cpu"


def run_serve(
    port: Annotated[int, Option(help="0 takes any free port.", metavar="N", min=0, max=65535)] = 8642,
    folder: Annotated[
        Path | None, Option(help="Where uploads and models are kept; by default adwhy-workbench.", metavar="DIR")
    ] = None,
    store: Annotated[
        Path | None, Option(help="Read this store too, and by default keep the uploads in it.", metavar="DIR")
    ] = None,
    clients: Annotated[
        Path | None, Option(help="Open every client of this TOML file, each with its store.", metavar="FILE")
    ] = None,
    demo: Annotated[bool, Option("--demo", help="Start with a simulated account, fitted. Downloads nothing.")] = False,
    language: Annotated[LanguageName | None, Option(help="The language of the page, and of the demo's ads.")] = None,
    browser: Annotated[bool, Option(help="Open the page, when run in a terminal.")] = True,
    prior: Annotated[
        list[Path] | None, Option(help="Offer this model on the Data page, for a fit to start from.", metavar="MODEL")
    ] = None,
    **options: Any,
) -> None:
    # A fit runs inside the workbench's directory, so a local backbone needs an absolute path.
    for name in ("encoder", "media_encoder"):
        if options[name] and Path(options[name]).is_dir():
            options[name] = Path(options[name]).resolve()
    config = _ServeConfig.from_options(**options)
    _check_sources({"clients": clients, "store": store, "demo": demo}, folder)
    if clients and config.catalog:  # One client's products are not another's.
        raise InputError(Message("cli.serve_options_conflict", name="clients", other_name="catalog"))
    prior_directories = {path.as_posix(): path.resolve() for path in prior or () if str(path) != PRETRAINED_MODEL_NAME}
    for directory in prior_directories.values():
        resolve_model(directory, config.device)  # Raises for a directory that is not a model.
    create_state = partial(
        WorkbenchState,
        model_config=config.hyperparameters,
        device=config.device,
        prior_directories=prior_directories,
        copy_tools=CopyTools(config.generation, load_catalog(config.catalog) if config.catalog else None),
    )
    default_directory = Path(f"adwhy-workbench-demo-{language or 'en'}" if demo else "adwhy-workbench")
    workspace = Workspace((folder or (store / STORE_WORKSPACE_NAME if store else default_directory)).resolve())
    # A second start collides on the port too, but another --port would not help it.
    if not clients and workspace.root.exists():
        with workspace.hold_lock():
            pass
    with create_listening_socket(port) as server_socket, ExitStack() as stack, suppress(KeyboardInterrupt):
        port = server_socket.getsockname()[1]
        if clients:
            app, client_sockets = open_client_workbenches(clients, port, create_state, stack)
        else:
            stack.enter_context(workspace.hold_lock())
            workspace.initialize_directory()
            workspace.write_store_link(StoreLink(store=store.resolve()) if store else None)
            state = create_state(workspace)
            if demo:
                _prepare_demo(state, language or "en")
            app, client_sockets = create_app(state), []
        page, query = "editor" if demo else "", f"?language={language}" if language else ""
        url = f"http://127.0.0.1:{port}/{page}{query}"
        code = "cli.clients_started" if clients else "cli.workbench_started"
        print(Message(code, url=url, path=workspace.root), flush=True)
        if browser and sys.stdout.isatty():
            webbrowser.open(url)
        create_server(app).run([server_socket, *client_sockets])


def _check_sources(sources: dict[str, Path | bool | None], directory: Path | None) -> None:
    names = [name for name, value in sources.items() if value] + ["folder"] * bool(directory and sources["clients"])
    if len(names) > 1:
        raise InputError(Message("cli.serve_options_conflict", name=names[0], other_name=names[1]))
    if sources["store"] and not is_store(sources["store"]):
        raise InputError(Message("cli.not_a_store", path=sources["store"]))


*_named_parameters, _ = signature(run_serve).parameters.values()
set_parameters(
    run_serve, [*_named_parameters, *(convert_option(*item) for item in _ServeConfig.list_options().items())]
)


def _prepare_demo(state: WorkbenchState, language: LanguageName) -> None:
    workspace = state.workspace
    export_names = workspace.list_file_names("exports")
    if _DEMO_EXPORT_NAME not in export_names:
        if export_names or workspace.list_file_names("drafts") or (workspace.root / "model").exists():
            raise InputError(Message("cli.demo_directory_in_use", path=workspace.root))
        paths = (
            workspace.resolve_path("exports", _DEMO_EXPORT_NAME),
            workspace.resolve_path("drafts", _DEMO_DRAFTS_NAME),
        )
        write_tables(dict(zip(paths, simulate_tables(language, seed=0), strict=True)))
        target_cpa, title = TARGET_CPA_BY_LANGUAGE[language], get_demo_title(language)
        workspace.write_config(workspace.read_config().replace(pretrained=False, target_cpa=target_cpa, title=title))
    if state.editor is None:
        print(Message("cli.fitting_demo"), file=sys.stderr)
        state.start_fit()
        state.wait_for_fit()
