"""The `adwhy` command. Only the invoked command is imported, so that `--help` stays fast."""

import sys
from collections.abc import Callable
from importlib import import_module

import typer

from adwhy.core.errors import InputError
from adwhy.core.messages import use_interface
from adwhy.interfaces.cli.streams import configure_standard_streams
from adwhy.tasks.registry import TASKS, WEEKLY

_SETUP = "Setup"
_STANDALONE_COMMANDS = {
    "add": (WEEKLY, "Add exports to an account's store, which goes wherever a FILE does."),
    "pull": (WEEKLY, "Read a Meta, Google or TikTok account, or a SQL table, into a store."),
    "portfolio": (WEEKLY, "Pull and report on every client of a TOML file, and rank them by money at risk."),
    "serve": (WEEKLY, "Open the workbench: upload exports, read the report and edit copy."),
    "demo": (_SETUP, "Run the weekly work, then the other commands, on simulated data. Downloads nothing."),
    "cache": (_SETUP, "Show or clear the cache of encoded texts, media and checkpoints."),
}
"""Commands that run no task. Each is `run_<name>` in the module of that name."""


def main(arguments: list[str] | None = None) -> None:
    configure_standard_streams()
    invoked_names = (sys.argv[1:] if arguments is None else arguments)[:1]
    with use_interface("cli"):
        try:
            # Given None, Typer expands wildcards on Windows, whose shells do not.
            build_app(*invoked_names)(arguments, prog_name="adwhy")
        except InputError as error:
            print(f"adwhy: {error}", file=sys.stderr)
            sys.exit(2)


def build_app(invoked_name: str | None = None) -> typer.Typer:
    """List every command, and load the one that is invoked."""
    app = typer.Typer(
        help="Which ad creatives will work, and why, learned from your own exports.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    commands = {name: (task.group, task.summary) for name, task in TASKS.items() if task.group} | _STANDALONE_COMMANDS
    for name, (group, summary) in commands.items():
        command = _load_command(name) if name == invoked_name else lambda: None
        app.command(name, help=summary, rich_help_panel=group)(command)
    return app


def _load_command(name: str) -> Callable[..., None]:
    if name in TASKS:
        from adwhy.interfaces.cli.task_command import build_command

        return build_command(name)
    command: Callable[..., None] = getattr(import_module(f"{__name__}.{name}"), f"run_{name}")
    return command
