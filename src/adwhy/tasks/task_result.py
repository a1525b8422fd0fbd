"""The object that a task's Python function returns."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from adwhy.rendering.terminal import render_text

if TYPE_CHECKING:
    from adwhy.tasks.base import Task

ResultT = TypeVar("ResultT")


class TaskResult(Generic[ResultT]):
    """Exposes a result's fields as attributes, prints what the command prints, and displays itself in a notebook."""

    def __init__(self, task: "Task[Any, ResultT]", result: ResultT, public_fields: object = None) -> None:
        """`public_fields` is the part of `result` whose attributes are exposed; by default, all of it."""
        self._task, self._result, self._public_fields = task, result, public_fields or result

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._public_fields, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(name for name in dir(self._public_fields) if not name.startswith("_"))]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TaskResult) and self._public_fields == other._public_fields

    def __repr__(self) -> str:
        return render_text(self._task.build_view(self._result))

    def _repr_html_(self) -> str:
        from adwhy.rendering.pages import render_view_fragment

        return render_view_fragment(self._task.build_view(self._result))

    def to_dict(self) -> dict[str, Any]:
        """Return what the command prints with `--json`."""
        return self._task.build_record(self._result)

    def _write_output(self, output_name: str, path: str | os.PathLike[str]) -> None:
        output = next(output for output in self._task.outputs if output.name == output_name)
        output.write_result(self._result, Path(path))
