"""The files that a task's command can write."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import polars as pl

from adwhy.core.files import output_kinds, write_text
from adwhy.core.files.output_checks import check_output_file
from adwhy.core.files.output_kinds import OutputKind
from adwhy.rendering.records import write_csv

ResultT = TypeVar("ResultT")


@dataclass(frozen=True)
class Output(Generic[ResultT]):
    """An option that names a file to write."""

    name: str
    help: str
    writers: Mapping[OutputKind, Callable[[ResultT, Path], None]]
    """The file's suffix selects the kind."""
    metavar: str | None = None
    default: Path | None = None
    is_required: bool = False
    requires_option: str = ""
    """An option without which there is nothing to write."""

    def check_path(self, path: Path) -> None:
        """Raise `InputError` unless `path` is new, empty, or an earlier output of the same kind."""
        check_output_file(path, *self.writers)

    def write_result(self, result: ResultT, path: Path) -> None:
        self.writers[check_output_file(path, *self.writers)](result, path)


def define_csv_output(
    name: str, help: str, kind: OutputKind, build_frame: Callable[[ResultT], pl.DataFrame], requires_option: str = ""
) -> Output[ResultT]:
    return Output(
        name, help, {kind: lambda result, path: write_csv(build_frame(result), path)}, requires_option=requires_option
    )


def define_page_writer(render_page: Callable[[ResultT], str]) -> dict[OutputKind, Callable[[ResultT, Path], None]]:
    return {output_kinds.HTML_PAGE_OUTPUT: lambda result, path: write_text(path, render_page(result))}
