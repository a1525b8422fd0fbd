"""Build a task's Python function, with a signature and a docstring derived from its config."""

import inspect
import re
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from adwhy.core.config import OptionField
from adwhy.interfaces.option_types import describe_python_type, get_plain_default
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources
from adwhy.rendering.progress_bars import show_progress
from adwhy.tasks.base import Task
from adwhy.tasks.model_loading import ModelInputConfig
from adwhy.tasks.registry import TASKS, load_task

if TYPE_CHECKING:
    from adwhy.interfaces.python.model import Model
    from adwhy.models.fitted_model import FittedModel

_DATA_PARAMETER = "data : path, DataFrame or list of these\n    One or more tables: files, or polars or pandas frames."


@cache
def build_function(task_name: str) -> Callable[..., Any]:
    """Return `function(data, **options)`, or for a task that uses a model, the method `(self, data, **options)`."""
    task = load_task(task_name)

    def call_function(data: Sources, **options: Any) -> Any:
        return _run_task(task, data, options, None)

    def call_method(self: "Model", data: Sources, **options: Any) -> Any:
        text = ModelInputConfig.from_options(text=options.pop("text", None)).text
        options |= {"text": text} if "text" in task.config_type.model_fields else {}
        return _run_task(task, data, options, self.fitted_model.rename_text_column(text))

    function: Any = call_method if task.uses_model else call_function
    fields = task.config_type.list_options() | (ModelInputConfig.list_options() if task.uses_model else {})
    fields |= ReaderConfig.list_options()
    *positional_parameters, _ = inspect.signature(function).parameters.values()
    keyword_parameters = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=get_plain_default(field))
        for name, field in fields.items()
    ]
    untyped_parameters = [parameter.replace(annotation=parameter.empty) for parameter in positional_parameters]
    function.__signature__ = inspect.Signature([*untyped_parameters, *keyword_parameters])
    function.__qualname__ = TASKS[task_name].python_name
    function.__name__, function.__module__ = function.__qualname__.rpartition(".")[2], "adwhy"
    function.__doc__ = _add_parameter_section(inspect.getdoc(task) or "", fields)
    return function  # type: ignore[no-any-return]


@show_progress()
def _run_task(task: Task[Any, Any], sources: Sources, options: dict[str, Any], model: "FittedModel | None") -> Any:
    reader_names = ReaderConfig.list_options().keys()
    config = task.config_type.from_options(**{name: options[name] for name in options.keys() - reader_names})
    result = task.run_on_sources(sources, config, ReaderConfig.from_matching_options(options), model)
    if task.returns_model:
        from adwhy.interfaces.python.model import Model

        return Model(result)
    return task.build_python_result(result)


def _add_parameter_section(docstring: str, fields: dict[str, OptionField]) -> str:
    """Insert a NumPy-style `Parameters` section before the docstring's first section."""
    lines = ["Parameters", "----------", _DATA_PARAMETER]
    for name, field in fields.items():
        default = get_plain_default(field)
        default_note = "optional" if default is None else f"default {default!r}"
        lines.append(f"{name} : {describe_python_type(field)}, {default_note}\n    {field.option.help}")
    summary, *sections = re.split(r"\n\n(?=\w[\w ]*\n-{3,}\n)", docstring, maxsplit=1)
    return "\n\n".join([summary, "\n".join(lines), *sections])
