"""The `predict` task."""

from dataclasses import dataclass
from typing import Annotated

import polars as pl

from adwhy.core.config import Config, Option
from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.core.option_types import ScoredOutcome, SkipBadMedia
from adwhy.core.results import Backtest
from adwhy.data.roles import ColumnRoles
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.outputs import define_csv_output
from adwhy.tasks.predict.prediction import run_prediction
from adwhy.tasks.predict.view import build_predictions_view

PREDICTIONS_OUTPUT = define_csv_kind(
    "score", "(?:ctr|cvr|hook_rate|hold_rate|win_probability)_low|predicted|expected_duration"
)


class PredictConfig(Config):
    outcome: ScoredOutcome = None
    at_impressions: Annotated[float | None, Option("Add expected counts at this many impressions.", "N")] = None
    budget: Annotated[float | None, Option("Add expected counts at this spend on each row.", "AMOUNT")] = None
    skip_bad_media: SkipBadMedia = False


@dataclass(frozen=True)
class Predictions:
    frame: pl.DataFrame
    roles: ColumnRoles
    backtest: Backtest
    outcome_name: str | None


class PredictTask(Task[PredictConfig, Predictions]):
    """Score rows, which need only the model's input columns.

    Returns
    -------
    polars.DataFrame
        The rows in their order, plus `score` and each outcome's prediction with its 90% interval.

    Examples
    --------
    >>> model.predict("drafts.csv").sort("score", descending=True)
    """

    config_type = PredictConfig
    outputs = (define_csv_output("out", "The CSV file to write.", PREDICTIONS_OUTPUT, lambda result: result.frame),)
    uses_model = True
    keeps_every_row = True
    is_distributed = True

    def run_task(self, context: TaskContext, config: PredictConfig) -> Predictions:
        model = context.require_model(skip_bad_media=config.skip_bad_media)
        frame = run_prediction(
            model,
            context.table,
            outcome_name=config.outcome,
            at_impressions=config.at_impressions,
            budget=config.budget,
        )
        return Predictions(frame, model.metadata.roles, model.metadata.backtest, config.outcome)

    def build_view(self, result: Predictions) -> View:
        return build_predictions_view(result.frame, result.roles, result.backtest, result.outcome_name)

    def build_python_result(self, result: Predictions) -> pl.DataFrame:
        return result.frame
