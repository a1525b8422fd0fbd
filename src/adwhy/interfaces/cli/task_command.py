"""Build a task's command from its config and outputs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer

from adwhy.core.distributed import join_process_group
from adwhy.core.errors import InputError
from adwhy.core.files.output_checks import check_distinct_paths
from adwhy.core.messages import Message
from adwhy.core.option_types import Device
from adwhy.interfaces.cli.parameters import JsonFlag, build_parameter, convert_option, convert_output, set_parameters
from adwhy.readers.config import ReaderConfig
from adwhy.rendering.progress_bars import show_progress
from adwhy.rendering.records import to_json
from adwhy.rendering.terminal import print_view
from adwhy.rendering.view import Paragraph
from adwhy.tasks.base import Task
from adwhy.tasks.model_loading import ModelInputConfig, resolve_model
from adwhy.tasks.registry import load_task

_ModelArgument = Annotated[Path, typer.Argument(help="A directory that `fit` wrote, or `pretrained`.", metavar="MODEL")]
_FilesArgument = Annotated[list[Path], typer.Argument(help="One or more tables.", metavar="FILE...")]


class _ModelLoadingConfig(ModelInputConfig):
    device: Device = "cpu"


def build_command(task_name: str) -> Callable[..., None]:
    task = load_task(task_name)

    def run_command(**arguments: Any) -> None:
        with join_process_group() if task.is_distributed else nullcontext(), show_progress():
            _run_task(task, arguments)

    set_parameters(run_command, _list_parameters(task))
    return run_command


def _list_parameters(task: Task[Any, Any]) -> Iterator[Parameter]:
    """A config's required fields are positional arguments, before the files."""
    fields = task.config_type.list_options() | (_ModelLoadingConfig.list_options() if task.uses_model else {})
    fields |= ReaderConfig.list_options()
    if task.uses_model:
        yield build_parameter("model", _ModelArgument)
    yield from (convert_option(name, field) for name, field in fields.items() if field.is_required)
    yield build_parameter("files", _FilesArgument)
    yield from map(convert_output, task.outputs)
    if task.overrides("build_record"):
        yield build_parameter("as_json", JsonFlag, False)
    yield from (convert_option(name, field) for name, field in fields.items() if not field.is_required)


def _run_task(task: Task[Any, Any], arguments: dict[str, Any]) -> None:
    output_paths = {output.name: path for output in task.outputs if (path := arguments.pop(output.name))}
    _check_outputs(task, output_paths, arguments)
    config = task.config_type.from_matching_options(arguments)
    reader_config = ReaderConfig.from_matching_options(arguments)
    model = None
    if task.uses_model:
        loading_config = _ModelLoadingConfig.from_matching_options(arguments)
        model = resolve_model(arguments["model"], loading_config.device, loading_config.text)

    result = task.run_on_sources(arguments["files"], config, reader_config, model)

    for output in task.outputs:
        if output.name in output_paths:
            output.write_result(result, output_paths[output.name])
    if arguments.get("as_json"):
        sys.stderr.writelines(f"{notice}\n" for notice in task.list_notices(result))
        print(to_json(task.build_record(result)))
    else:
        saved_lines = (Paragraph(Message("tasks.saved", path=path)) for path in output_paths.values())
        print_view([*task.build_view(result), *saved_lines])
    if exit_code := task.get_exit_code(result):
        raise typer.Exit(exit_code)


def _check_outputs(task: Task[Any, Any], output_paths: dict[str, Path], arguments: dict[str, Any]) -> None:
    """Reject, before any work, an output that would overwrite an input. Every other path argument is an input."""
    values = (
        value for argument in arguments.values() for value in (argument if isinstance(argument, list) else [argument])
    )
    check_distinct_paths(output_paths.values(), [value for value in values if isinstance(value, Path)])
    for output in task.outputs:
        if output.name in output_paths:
            output.check_path(output_paths[output.name])
            if output.requires_option and not arguments[output.requires_option]:
                raise InputError(
                    Message("tasks.output_requires_option", output=output.name, required=output.requires_option)
                )
