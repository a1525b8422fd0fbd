"""The `report` task."""

from pathlib import Path

from adwhy.core.files import output_kinds
from adwhy.rendering.view import Paragraph, View
from adwhy.reporting.api import Report, check_report_path
from adwhy.reporting.builder import build_report
from adwhy.reporting.config import ReportConfig
from adwhy.reporting.workbook import WORKBOOK_OUTPUT
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.outputs import Output, define_csv_output


class _ReportOutput(Output[Report]):
    def check_path(self, path: Path) -> None:
        check_report_path(path)

    def write_result(self, result: Report, path: Path) -> None:
        result.save(path)


class ReportTask(Task[ReportConfig, Report]):
    """Report on an account: what happened and why, what to do this week, what works, and how far to trust it.

    Returns
    -------
    Report
        It prints as what happened and what to do, and `save` writes the page or a workbook.

    Examples
    --------
    >>> adwhy.report("past.csv", drafts="drafts.csv", target_cpa=25).save("report.html")
    """

    config_type = ReportConfig
    outputs = (
        _ReportOutput(
            "out",
            "The page or workbook to write.",
            dict.fromkeys((output_kinds.HTML_PAGE_OUTPUT, WORKBOOK_OUTPUT), Report.save),
            default=Path("report.html"),
        ),
        define_csv_output("ads_out", "Also write the running ads.", output_kinds.ADS_OUTPUT, lambda report: report.ads),
    )

    def run_task(self, context: TaskContext, config: ReportConfig) -> Report:
        return build_report(context.table, config, context.reader_config)

    def build_view(self, result: Report) -> View:
        return map(Paragraph, repr(result).splitlines())

    def build_python_result(self, result: Report) -> Report:
        return result
