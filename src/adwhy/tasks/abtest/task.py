"""The `abtest` task."""

from pathlib import Path
from typing import Annotated, Any

from adwhy.core.config import Config, Include, Option
from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.data.experiment_design import ExperimentDesign
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources, log_notices, read_table_without_logging
from adwhy.rendering.view import View
from adwhy.tasks.abtest import results, view
from adwhy.tasks.abtest.analysis import run_abtest
from adwhy.tasks.abtest.api import Experiments
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.outputs import Output, define_csv_output, define_page_writer

TEST_SEGMENTS_OUTPUT = define_csv_kind("variant", "column", "raw_lift")
TEST_VARIANTS_OUTPUT = define_csv_kind("variant", "verdict", "standing")


class AbtestConfig(Config):
    design: ExperimentDesign = ExperimentDesign()
    roles: Annotated[ColumnRoles, Include("date", "impressions", "clicks", "conversions", "spend")] = ColumnRoles()
    past: Annotated[
        Any,
        Option(
            "Finished tests to learn the surrogate from.",
            "FILE",
            "Design",
            cli_type=list[Path],
            python_type="path, DataFrame or list of these",
        ),
    ] = None


def _render_page(result: results.AbtestResult) -> str:
    return view.render_html(result, is_full_page=True)


class AbtestTask(Task[AbtestConfig, results.AbtestResult]):
    """Give a verdict on each test in an export, a table of variants, or a table of users.

    The tests are sequential, so the function may be called every day.

    Returns
    -------
    Experiments
        `tests`, each with its `verdict` and `winner`, and the tables `variants` and `segments`.

    Examples
    --------
    >>> adwhy.abtest("arms.csv", within="test", variant="arm").tests[0].winner
    """

    config_type = AbtestConfig
    outputs = (
        define_csv_output("out", "Write a row for each variant.", TEST_VARIANTS_OUTPUT, view.build_variants_frame),
        define_csv_output(
            "segments_out",
            "Write a row for each segment.",
            TEST_SEGMENTS_OUTPUT,
            view.build_segments_frame,
        ),
        Output("page_out", "Write an offline page with charts.", define_page_writer(_render_page)),
    )

    def read_sources(self, sources: Sources, config: AbtestConfig, reader_config: ReaderConfig, model: object) -> Table:
        return log_notices(
            read_table_without_logging(sources, config.design.build_reader_roles(config.roles), reader_config)
        )

    def run_task(self, context: TaskContext, config: AbtestConfig) -> results.AbtestResult:
        past = None if config.past is None else self.read_sources(config.past, config, context.reader_config, None)
        return run_abtest(context.table, config.design, config.roles, past)

    def build_view(self, result: results.AbtestResult) -> View:
        return view.build_abtest_view(result)

    def build_record(self, result: results.AbtestResult) -> dict[str, Any]:
        return view.build_abtest_record(result)

    def build_python_result(self, result: results.AbtestResult) -> Experiments:
        return Experiments(self, result)
