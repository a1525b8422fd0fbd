"""Convert config fields and outputs to Typer parameters."""

from collections.abc import Callable, Iterable
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer

from adwhy.core.config import OptionField
from adwhy.interfaces.option_types import derive_cli_type, get_plain_default
from adwhy.tasks.outputs import Output

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def build_parameter(name: str, annotation: Any, default: Any = Parameter.empty) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def convert_option(name: str, field: OptionField) -> Parameter:
    """An option that is not given stays None, so that the config can tell it from its default."""
    option, cli_type, default = field.option, derive_cli_type(field), get_plain_default(field)
    if field.is_required:
        return build_parameter(name, Annotated[cli_type, typer.Argument(help=option.help, metavar=option.metavar)])
    is_switch = cli_type is bool and default is not None
    flags = option.flags or ([f"--{name.replace('_', '-')}"] if default is False else [])
    info = typer.Option(
        *flags,
        help=f"{option.help} Repeatable." if get_origin(cli_type) is list else option.help,
        metavar=option.metavar,
        rich_help_panel=option.panel,
        show_default=is_switch or (default is not None and str(default)),
    )
    return build_parameter(name, Annotated[cli_type | None, info], default if is_switch else None)


def convert_output(output: Output[Any]) -> Parameter:
    metavar = output.metavar or f"OUT{'|'.join(kind.suffix for kind in output.writers)}"
    annotation = Annotated[Path | None, typer.Option(help=output.help, metavar=metavar)]
    return build_parameter(output.name, annotation, Parameter.empty if output.is_required else output.default)


def set_parameters(command: Callable[..., None], parameters: Iterable[Parameter]) -> None:
    """Replace the signature that Typer reads. Values arrive as keyword arguments."""
    signature = Signature(list(parameters))
    command.__signature__ = signature  # type: ignore[attr-defined]
    command.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
