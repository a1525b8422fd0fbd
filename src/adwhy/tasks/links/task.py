"""The `links` task."""

from typing import TYPE_CHECKING, Any

from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.data.table import Table
from adwhy.readers.config import ReaderConfig
from adwhy.readers.event_logs import read_log_table
from adwhy.readers.reader import Sources
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.links.config import LinksConfig
from adwhy.tasks.links.planning import plan_links
from adwhy.tasks.links.reading import SOURCE_HEADERS, TARGET_HEADERS, read_site
from adwhy.tasks.links.results import LinkPlan
from adwhy.tasks.links.view import build_links_view
from adwhy.tasks.outputs import define_csv_output

if TYPE_CHECKING:
    from adwhy.models.fitted_model import FittedModel

_LINKS_OUTPUT = define_csv_kind("source", "radius_gain")
_RADII_OUTPUT = define_csv_kind("radius_after", "is_parochial")


class LinksTask(Task[LinksConfig, LinkPlan]):
    """Measure how many clicks each page is from the other group's pages, and propose the links that help most.

    Returns
    -------
    TaskResult
        It has `links`, `groups` and `pages`, a frame of radii. `to_frame()` returns a row for each link.

    Examples
    --------
    >>> adwhy.links("links.csv", match="/products/", count=20).to_frame()
    """

    config_type = LinksConfig
    outputs = (
        define_csv_output("out", "Write a row for each proposed link.", _LINKS_OUTPUT, LinkPlan.to_frame),
        define_csv_output("radii_out", "Write each page's bubble radius.", _RADII_OUTPUT, lambda plan: plan.pages),
    )

    def read_sources(
        self, sources: Sources, config: LinksConfig, reader_config: ReaderConfig, model: "FittedModel | None"
    ) -> Table:
        return read_log_table(sources, reader_config, (config.source, config.target, *SOURCE_HEADERS, *TARGET_HEADERS))

    def run_task(self, context: TaskContext, config: LinksConfig) -> LinkPlan:
        return plan_links(read_site(context.table, config, context.reader_config), config)

    def build_view(self, result: LinkPlan) -> View:
        return build_links_view(result)

    def build_record(self, result: LinkPlan) -> dict[str, Any]:
        return {
            "steps": result.step_count,
            "groups": [dict(vars(group)) for group in result.groups],
            "links": result.to_frame().to_dicts(),
            "pages": result.pages.to_dicts(),
        }
