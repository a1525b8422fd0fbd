"""The `portfolio` command, which updates every client of a clients file."""

from pathlib import Path
from typing import Annotated

import typer

from adwhy.clients.api import portfolio
from adwhy.core.threads import get_thread_count
from adwhy.interfaces.cli.parameters import JsonFlag
from adwhy.rendering.records import to_json
from adwhy.rendering.terminal import print_view

_CLIENT_FAILURE_EXIT_CODE = 1
_MAX_DEFAULT_JOB_COUNT = 4
"""Each process may hold a backbone in memory."""


def run_portfolio(
    file: Annotated[Path, typer.Argument(help="The TOML file that lists the clients.", metavar="CLIENTS")],
    out: Annotated[
        Path | None, typer.Option(help="The output directory; by default, reports beside the file.", metavar="DIR")
    ] = None,
    client: Annotated[
        list[str] | None,
        typer.Option(
            help="Update only this client, and leave the portfolio page as it is. Repeatable.", metavar="NAME"
        ),
    ] = None,
    pull: Annotated[bool, typer.Option(help="Contact the sources. Exports are added either way.")] = True,
    jobs: Annotated[
        int | None,
        typer.Option(help="Clients to update at once; by default one per core, up to 4.", metavar="N", min=1),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    result = portfolio(
        file, out=out, client=client or (), pull=pull, jobs=jobs or min(get_thread_count(), _MAX_DEFAULT_JOB_COUNT)
    )
    if as_json:
        print(to_json(result.to_dict()))
    else:
        print_view(result.build_view())
    if result.failed_clients:
        raise typer.Exit(_CLIENT_FAILURE_EXIT_CODE)
