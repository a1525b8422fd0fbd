"""The `fit` task."""

from pathlib import Path
from typing import Annotated, Any

from adwhy.core.config import Config, Option
from adwhy.core.model_config import AdaptationConfig, ModelConfig
from adwhy.core.option_types import Device, Prior, SkipBadMedia
from adwhy.data.roles import ColumnRoles
from adwhy.models.backend import load_backend
from adwhy.models.fitted_model import FittedModel
from adwhy.readers.account_files import ACCOUNT_FILE_COLUMN, read_account_files
from adwhy.readers.config import ReaderConfig
from adwhy.readers.parquet_log import ParquetLog
from adwhy.readers.reader import Sources, read_table
from adwhy.rendering import records
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.crosses import list_saved_crosses
from adwhy.tasks.fit.fitting import run_fit
from adwhy.tasks.fit.saving import ModelDirectoryOutput
from adwhy.tasks.fit.streaming import fit_streaming_model
from adwhy.tasks.fit.view import build_fit_view
from adwhy.tasks.model_loading import resolve_model


class FitConfig(Config):
    roles: ColumnRoles = ColumnRoles()
    hyperparameters: ModelConfig = ModelConfig()
    adaptation: AdaptationConfig = AdaptationConfig()
    prior: Prior = None
    account_per_file: Annotated[bool, Option("Each file is another account, named after the file.", panel="Model")] = (
        False
    )
    unlabelled: Annotated[
        Any,
        Option(
            "Rows without an outcome, such as drafts, for a VAT method or for adaptation.",
            "FILE",
            "Model",
            cli_type=list[Path],
            python_type="path, DataFrame or list of these",
        ),
    ] = None
    skip_bad_media: SkipBadMedia = False
    device: Device = "cpu"


class FitTask(Task[FitConfig, FittedModel]):
    """Fit a model to past ads, or to any labeled table, and backtest it.

    A role that is not named is recognized from the headers.

    Returns
    -------
    Model
        The fitted model. Its `backtest` says how far it can be trusted.

    Examples
    --------
    >>> model = adwhy.fit("past.csv")
    >>> print(model.backtest)
    """

    config_type = FitConfig
    depends_on = ("crosses", "evaluate")
    outputs = (ModelDirectoryOutput("out", "The model directory to write.", {}, "MODEL", is_required=True),)
    returns_model = True
    is_distributed = True

    def run_on_sources(
        self, sources: Sources, config: FitConfig, reader_config: ReaderConfig, model: FittedModel | None = None
    ) -> FittedModel:
        """Stream a Parquet click log that is too large to read into memory."""
        if config.account_per_file:
            table = read_account_files(sources, config.roles, reader_config)
            return self.run_checked(TaskContext(table, reader_config), config.replace(account=ACCOUNT_FILE_COLUMN))
        can_stream = config.unlabelled is None and config.prior is None and config.roles.account is None
        can_stream &= not config.adaptation.adapt
        log = ParquetLog.from_sources(sources, config.roles, reader_config) if can_stream else None
        streamed_model = log and fit_streaming_model(log, config.hyperparameters, load_backend(config.device))
        return streamed_model or super().run_on_sources(sources, config, reader_config)

    def run_task(self, context: TaskContext, config: FitConfig) -> FittedModel:
        unlabeled_table = None
        if config.unlabelled is not None:
            unlabeled_table = read_table(config.unlabelled, config.roles, keep_all_rows=True)
        backend = load_backend(config.device)
        return run_fit(
            context.table,
            config.roles,
            config.hyperparameters,
            backend,
            prior=None if config.prior is None else resolve_model(config.prior, config.device),
            unlabeled_table=unlabeled_table,
            adaptation=config.adaptation,
            skip_bad_media=config.skip_bad_media,
        )

    def build_view(self, result: FittedModel) -> View:
        return build_fit_view(result.metadata)

    def build_record(self, result: FittedModel) -> dict[str, Any]:
        metadata = result.metadata
        crosses = list(map(vars, list_saved_crosses(metadata.preprocessor)))
        return records.build_evaluation_record(metadata.backtest) | {
            "roles": metadata.roles.model_dump(),
            "crosses": crosses,
        }
