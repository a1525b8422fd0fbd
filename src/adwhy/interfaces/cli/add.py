"""The `add` command, which stores its files instead of running a task on them."""

from pathlib import Path
from typing import Annotated, Any

import typer

from adwhy.interfaces.cli.parameters import JsonFlag, build_parameter, convert_option, set_parameters
from adwhy.rendering.records import to_json
from adwhy.tasks.add import AddConfig, add_sources


def run_add(files: list[Path], as_json: bool, **options: Any) -> None:
    summary = add_sources(files, AddConfig.from_options(**options))
    print(to_json(summary.to_dict()) if as_json else summary)


set_parameters(
    run_add,
    [
        build_parameter("files", Annotated[list[Path], typer.Argument(help="One or more exports.", metavar="FILE...")]),
        *(convert_option(*item) for item in AddConfig.list_options().items()),
        build_parameter("as_json", JsonFlag, False),
    ],
)
