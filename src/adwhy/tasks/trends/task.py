"""The `trends` task. It imports its analyses late, so that a report without copy does not pay for them."""

from typing import TYPE_CHECKING, Any

from adwhy.core.config import Config
from adwhy.core.errors import InsufficientDataError
from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.core.messages import Message
from adwhy.data.table import Table
from adwhy.data.text_columns import list_text_columns
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources
from adwhy.rendering.dataclass_records import convert_to_record
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.outputs import Output, define_csv_output
from adwhy.tasks.trends.config import NO_ENCODER, TrendsConfig
from adwhy.tasks.trends.lexicon_file import LEXICON_OUTPUT, write_lexicon

if TYPE_CHECKING:
    from adwhy.models.fitted_model import FittedModel
    from adwhy.rendering.sections import Section
    from adwhy.tasks.trends.analysis import TrendAnalysis
    from adwhy.tasks.trends.api import Trends


class TrendsTask(Task[TrendsConfig, "TrendAnalysis"]):
    """Say which appeals, tags, terms and associations are rising or fading, and which terms explain a rise.

    Returns
    -------
    Trends
        `themes`, `rising_terms`, `associations` and `drift`.

    Examples
    --------
    >>> adwhy.trends("search_terms.csv").rising_terms
    """

    config_type = TrendsConfig
    depends_on = ("breakdown",)
    outputs = (
        define_csv_output(
            "out",
            "Write the share and rates of each need, appeal and tag.",
            define_csv_kind("theme", "log2_change"),
            lambda analysis: analysis.build_theme_frame(),
        ),
        define_csv_output(
            "terms_out",
            "Write the rising terms.",
            define_csv_kind("term", "explained_by"),
            lambda analysis: analysis.build_term_frame(),
        ),
        define_csv_output(
            "associations_out",
            "Write the forming and fading associations.",
            define_csv_kind("source_dimension", "log2_change"),
            lambda analysis: analysis.build_association_frame(),
        ),
        define_csv_output(
            "embeddings_out",
            "Write each entity's embedding in each period.",
            define_csv_kind("entity", "embedding_sd"),
            lambda analysis: analysis.build_embedding_frame(),
        ),
        Output(
            "save_lexicon",
            "Write the lexicon to edit, with the backbone's suggestions.",
            {LEXICON_OUTPUT: lambda analysis, path: write_lexicon(analysis.format_lexicon(), path)},
        ),
    )
    section_title = Message("trends.section_title")
    section_position = 33

    def read_sources(
        self, sources: Sources, config: TrendsConfig, reader_config: ReaderConfig, model: "FittedModel | None"
    ) -> Table:
        columns = filter(None, (*config.roles.field, config.search_term, config.source, config.relation, config.target))
        return super().read_sources(sources, config, reader_config.replace(grouping_columns=tuple(columns)), model)

    def run_task(self, context: TaskContext, config: TrendsConfig) -> "TrendAnalysis":
        if config.requires_texts and not list_text_columns(context.table):
            raise InsufficientDataError(Message("trends.no_texts"))
        from adwhy.tasks.trends.analysis import analyze_trends
        from adwhy.tasks.trends.observations import build_observations

        return analyze_trends(build_observations(context.select_daily_files(), config), config)

    def build_view(self, result: "TrendAnalysis") -> View:
        from adwhy.tasks.trends.view import build_trends_view

        return build_trends_view(result.summary)

    def build_record(self, result: "TrendAnalysis") -> dict[str, Any]:
        return convert_to_record(result.summary)

    def build_python_result(self, result: "TrendAnalysis") -> "Trends":
        from adwhy.tasks.trends.api import Trends

        return Trends(self, result, result.summary)

    def build_report_config(self, report_config: Config) -> TrendsConfig:
        """Leave out the backbone and the embeddings, which take seconds."""
        config = super().build_report_config(report_config)
        roles = config.roles.replace(field=())  # A report's fields are its model's inputs.
        return TrendsConfig(
            roles=roles, lexicon=config.lexicon, encoder=NO_ENCODER, embeddings=False, requires_texts=True
        )

    def build_report_section(self, result: "TrendAnalysis", context: TaskContext) -> "Section":
        from adwhy.tasks.trends.view import build_trends_section

        return build_trends_section(result.summary)

    def build_skipped_section(self, notice: Message) -> "Section":
        from adwhy.rendering.sections import Section

        return Section()
