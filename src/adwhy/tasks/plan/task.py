"""The `plan` task."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from adwhy.core.config import Config, Option
from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.core.option_types import SkipBadMedia
from adwhy.readers.reader import log_notices, read_table_without_logging
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.drafts import PlanOptions
from adwhy.tasks.outputs import define_csv_output
from adwhy.tasks.plan.planning import ExperimentPlan, build_experiment_plan
from adwhy.tasks.plan.view import build_plan_frame, build_plan_view

PLAN_OUTPUT = define_csv_kind("draft", "probability_best", "planned_size")


class PlanConfig(Config):
    options: PlanOptions = PlanOptions()
    past: Annotated[
        Any,
        Option(
            "The account's export, whose best running ads become the controls.",
            "FILE",
            cli_type=list[Path],
            python_type="path, DataFrame or list of these",
        ),
    ] = None
    skip_bad_media: SkipBadMedia = False


class PlanTask(Task[PlanConfig, ExperimentPlan]):
    """Choose the drafts that would teach the most in an A/B test, and compute the traffic that the test needs.

    Returns
    -------
    ExperimentPlan
        `tests`, one for each audience and the most valuable first, each with its `drafts`, `planned_size` and `days`.

    Examples
    --------
    >>> model.plan_tests("drafts.csv", past="past.csv").tests[0].planned_size
    """

    config_type = PlanConfig
    depends_on = ("drafts",)
    outputs = (define_csv_output("out", "Write a row for each draft to test.", PLAN_OUTPUT, build_plan_frame),)
    uses_model = True
    keeps_every_row = True

    def run_task(self, context: TaskContext, config: PlanConfig) -> ExperimentPlan:
        model, past_table = context.require_model(skip_bad_media=config.skip_bad_media), None
        if config.past is not None:
            reader_config = context.reader_config
            past_table = log_notices(read_table_without_logging(config.past, model.metadata.roles, reader_config))
        return build_experiment_plan(model, context.table, past_table, config.options)

    def build_view(self, result: ExperimentPlan) -> View:
        return build_plan_view(result)

    def build_record(self, result: ExperimentPlan) -> dict[str, Any]:
        return asdict(result)
