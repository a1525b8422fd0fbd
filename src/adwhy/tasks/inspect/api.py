"""The result of `adwhy.inspect`."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from adwhy.core.files.output_checks import check_distinct_paths
from adwhy.data.roles import ColumnRoles
from adwhy.data.summaries import InspectionSummary
from adwhy.readers.config import ReaderConfig
from adwhy.tasks.task_result import TaskResult


@dataclass(frozen=True)
class InspectResult:
    """The summary, and the options that a saved mapping records."""

    inspection: InspectionSummary
    explicit_roles: ColumnRoles
    reader_config: ReaderConfig


class Inspection(TaskResult[InspectResult]):
    """A summary of the files that were read. None marks a value that they do not contain.

    Attributes
    ----------
    ads : int or None
        The number of distinct ads.
    first_day, last_day : datetime.date or None
        The period that the rows cover.
    currency : str or None
        The ISO code of the currency, if there is exactly one.
    totals : dict from str to float or None
        The sums of `impressions`, `clicks`, `spend` and `conversions`.
    roles : dict from str to tuple of str
        The columns of each role.
    naming : object or None
        The convention of the ad names: its `template`, an `example_name`, and its `tags`.
    uses, model_free_uses : tuple
        For each task that fits a model, and each that needs none: its name (`job`), whether the data is `enough`, and
        the `reason`.
    notices : tuple of str
        Warnings about how the files were read.
    """

    def save_mapping(self, path: str | os.PathLike[str]) -> None:
        """Write the column roles and the reader options, to pass as `mapping` next time.

        Parameters
        ----------
        path : str or path-like
            The TOML file to write.

        Examples
        --------
        >>> adwhy.inspect("export.csv", clicks="Taps").save_mapping("mapping.toml")
        >>> adwhy.inspect("next_export.csv", mapping="mapping.toml")
        """
        mapping_path = self._result.reader_config.mapping
        check_distinct_paths([Path(path)], [mapping_path] if mapping_path else [])
        self._write_output("save_mapping", path)


def stringify_summary(summary: InspectionSummary) -> Any:
    """Return a copy in which every message and path is a `str`, as the public attributes are."""

    def stringify_fields(record: Any, *field_names: str) -> Any:
        return replace(record, **{name: str(getattr(record, name)) for name in field_names})

    notices: Any = tuple(map(str, summary.notices))
    return replace(
        summary,
        files=tuple(stringify_fields(file, "name") for file in summary.files),
        joins=tuple(stringify_fields(join, "file") for join in summary.joins),
        uses=tuple(stringify_fields(use, "job", "reason") for use in summary.uses),
        model_free_uses=tuple(stringify_fields(use, "job", "reason") for use in summary.model_free_uses),
        notices=notices,
    )
