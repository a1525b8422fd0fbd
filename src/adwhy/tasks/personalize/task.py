"""The `personalize` task."""

from typing import Any

from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.core.option_types import parse_sequence
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources, log_notices, read_table_without_logging
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.outputs import define_csv_output
from adwhy.tasks.personalize.design import PersonalizationConfig
from adwhy.tasks.personalize.proposal import Personalization, build_personalization
from adwhy.tasks.personalize.response_data import build_response_data
from adwhy.tasks.personalize.view import build_personalization_record, build_personalization_view
from adwhy.tasks.side_tables import read_side_table

PROPOSALS_OUTPUT = define_csv_kind("best_variant", "predicted", "shrinkage")
RESPONSES_OUTPUT = define_csv_kind("variant,predicted")


class PersonalizeTask(Task[PersonalizationConfig, Personalization]):
    """Predict each person's or segment's response to each variant, propose the best, and size the test to confirm it.

    Returns
    -------
    Personalization
        The `verdict`, the `backtest` on held-out subjects, the tables `proposals` and `responses`, and the `test`.

    Examples
    --------
    >>> adwhy.personalize("offers.csv", subject="customer", variant="offer", metric="spend", field="tenure").proposals
    """

    config_type = PersonalizationConfig
    outputs = (
        define_csv_output(
            "out", "Write each subject's best variant, and why.", PROPOSALS_OUTPUT, lambda result: result.proposals
        ),
        define_csv_output(
            "responses_out",
            "Write each subject's predicted response to each variant.",
            RESPONSES_OUTPUT,
            lambda result: result.responses,
        ),
    )

    def read_sources(
        self, sources: Sources, config: PersonalizationConfig, reader_config: ReaderConfig, model: object
    ) -> Table:
        roles = ColumnRoles(value=None if config.per else config.metric, within=(*config.subject, *config.variant))
        return log_notices(read_table_without_logging(sources, roles, reader_config))

    def run_task(self, context: TaskContext, config: PersonalizationConfig) -> Personalization:
        subject_sources = () if config.subjects is None else parse_sequence(config.subjects)
        subject_tables = [read_side_table(source, context.reader_config) for source in subject_sources]
        candidates = config.candidates
        candidate_table = None if candidates is None else read_side_table(candidates, context.reader_config)
        data = build_response_data(context.table, config, subject_tables, candidate_table)
        return build_personalization(data, config)

    def build_view(self, result: Personalization) -> View:
        return build_personalization_view(result)

    def build_record(self, result: Personalization) -> dict[str, Any]:
        return build_personalization_record(result)
