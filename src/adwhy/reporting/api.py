"""The result of `adwhy.report`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import polars as pl
from markupsafe import escape

from adwhy.core.catalogs import LanguageName
from adwhy.core.files import write_text
from adwhy.core.files.output_checks import check_output_file
from adwhy.core.files.output_kinds import HTML_PAGE_OUTPUT, OutputKind
from adwhy.core.messages import use_interface, use_language
from adwhy.reporting.page import build_sections, list_report_tables, render_report_page, render_report_summary
from adwhy.reporting.workbook import WORKBOOK_OUTPUT, write_workbook
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.overview.frames import build_ads_frame

_TABLE_SUFFIXES = (".xlsx", ".xls", ".csv")


def check_report_path(path: str | os.PathLike[str]) -> OutputKind:
    """Return the kind of report that `path` may hold. A path without a suffix, such as a stream's, is a page."""
    kinds = (HTML_PAGE_OUTPUT, WORKBOOK_OUTPUT) if Path(path).suffix.lower() in _TABLE_SUFFIXES else (HTML_PAGE_OUTPUT,)
    return check_output_file(path, *kinds)


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """The weekly report. It prints as what to do this week."""

    _tasks: Mapping[str, Task[Any, Any]]
    _context: TaskContext
    language: LanguageName
    title: str | None

    @property
    def details(self) -> SimpleNamespace:
        """Every number on the page, as one attribute for each task. That of a skipped task is None.

        The built-in ones are `inspection`, `overview`, `changes`, `decide`, `forecast`, `breakdown`, `concepts`,
        `funnel`, `assets`, `brief`, `model`, `analytics`, `drafts`, `running_tests` and `scorecard`.
        """
        return SimpleNamespace(**dict.fromkeys(self._tasks) | dict(self._context.results))

    @property
    def ads(self) -> pl.DataFrame:
        """A row for each running ad, as `adwhy.forecast` gives it; without daily rows of ads, each ad's totals.

        The columns of `adwhy.decide` follow.
        """
        with self._use_page_wording():
            return build_ads_frame(self._context)

    def html(self) -> str:
        """Render the page.

        Returns
        -------
        str
            One HTML document, which has no script and needs no network.

        Examples
        --------
        >>> page = adwhy.report("past.csv").html()
        """
        with self._use_page_wording():
            return render_report_page(build_sections(self._tasks, self._context), self.details.inspection, self.title)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page or, if `path` ends in `.xlsx`, a workbook with a sheet for each table.

        Parameters
        ----------
        path : path
            A new file, or an earlier report.

        Examples
        --------
        >>> adwhy.report("past.csv").save("report.html")
        """
        if check_report_path(path) is WORKBOOK_OUTPUT:
            with self._use_page_wording():
                sections = build_sections(self._tasks, self._context)
                write_workbook(list_report_tables(sections, self.details.inspection, self.title), Path(path))
        else:
            write_text(path, self.html())

    def replace_results(self, **results: Any) -> Self:
        """Return a copy with some attributes of `details` replaced."""
        return replace(self, _context=replace(self._context, results={**self._context.results, **results}))

    def __repr__(self) -> str:
        with use_language(self.language):
            return render_report_summary(build_sections(self._tasks, self._context, is_summary=True))

    def _repr_html_(self) -> str:
        return f'<iframe style="width: 100%; height: 50rem; border: 0" srcdoc="{escape(self.html())}"></iframe>'

    @contextmanager
    def _use_page_wording(self) -> Iterator[None]:
        """The page goes to a client, so its messages name no option and no directory."""
        with use_language(self.language), use_interface("report"):
            yield
