"""Fit a click model to a log that is larger than memory.

A sample determines the roles, the categories that get an embedding, and any crosses. Every row is then encoded once
to disk, and the network is trained from there.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import polars as pl

from adwhy.core import cache, progress
from adwhy.core.errors import InsufficientDataError
from adwhy.core.messages import Message, log_warning
from adwhy.core.model_config import ModelConfig
from adwhy.data.creatives import Creatives, aggregate_creatives
from adwhy.data.input_rows import find_numeric_fields
from adwhy.data.role_resolution import resolve_roles
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.models.backend import Backend, ModelSpec
from adwhy.models.ensemble import Ensemble
from adwhy.models.fitted_model import FittedModel, ModelMetadata
from adwhy.models.mixer_selection import DEFAULT_MIXER, is_impression_log, resolve_mixer
from adwhy.models.outcomes import Outcome, resolve_outcomes
from adwhy.models.outcomes.label_resolution import check_label_options
from adwhy.models.training_checks import check_training_options
from adwhy.preprocessing.disk_dataset import DiskDataset, StructuredArray, to_structured_array
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.readers.parquet_log import ParquetLog
from adwhy.tasks.crosses import fit_crosses
from adwhy.tasks.fit.backtest import summarize_backtest

_MAX_SAMPLE_CELL_COUNT, _MAX_SAMPLE_ROW_COUNT = 10_000_000, 500_000
_MAX_TEST_FRACTION, _MAX_TEST_ROW_COUNT = 0.1, 100_000


def fit_streaming_model(log: ParquetLog, config: ModelConfig, backend: Backend) -> FittedModel | None:
    """Return None unless the outcome is a label, the inputs are fields, and the rows are unweighted."""
    roles = resolve_roles(next(log.iterate_chunks()), log.explicit_roles)
    if not is_impression_log(roles, config) or roles.row_weight:
        log_warning(Message("fit.log_not_streamed"))
        return None
    check_label_options(roles, config)
    source_name = next(iter(log.shape_by_path))
    check_training_options(config, roles, source_name)
    config = resolve_mixer(
        config.replace(mixer=config.architecture.mixer or DEFAULT_MIXER), roles, source_name, log.row_count
    )
    splitter, sample_creatives = _TrainTestSplitter.from_log_sample(log, len(roles.field), config.training.seed)
    outcomes = resolve_outcomes(sample_creatives, config, source_name)
    preprocessor = Preprocessor.fit(sample_creatives.rows.inputs, splitter.roles, None, backend, config)

    from adwhy.training.checkpoints import use_checkpoints

    with use_checkpoints(config, splitter, backend, log.fingerprint):
        preprocessor = fit_crosses(preprocessor, config, outcomes, sample_creatives, backend)
        scaled_encoders = (
            encoder.replace(row_count=encoder.row_count * log.row_count // len(sample_creatives))
            for encoder in preprocessor.categorical_encoders
        )
        preprocessor = preprocessor.replace(categorical_encoders=tuple(scaled_encoders))
        del sample_creatives  # Release its memory before training.
        ensemble, train_row_count, test_creatives = _train_on_log(
            log, splitter, preprocessor, config, outcomes, backend
        )

    encoded_rows = preprocessor.encode(test_creatives.rows.inputs, backend)
    outputs = ensemble.predict_outputs(encoded_rows, np.arange(len(test_creatives))).outputs
    held_out = {outcome.name: outcome.predict_held_out(test_creatives, outputs[outcome.name]) for outcome in outcomes}
    backtest, calibrated = summarize_backtest(
        outcomes, held_out, fold_count=1, test_start_date=splitter.test_start_date, creative_count=train_row_count
    )
    metadata = ModelMetadata(
        roles=splitter.roles,
        config=config,
        preprocessor=preprocessor,
        numeric_fields=splitter.numeric_fields,
        outcomes=tuple(calibrated),
        impression_costs=None,
        backtest=backtest,
    )
    return FittedModel(metadata, ensemble, backend)


@dataclass(frozen=True)
class _TrainTestSplitter:
    """Splits a log's rows. The test rows are those from `test_start_date` on, or else a random sample."""

    roles: ColumnRoles
    numeric_fields: tuple[str, ...]
    test_fraction: float
    """The fraction of the log to test on."""
    test_start_date: date | None = None
    test_sampling_rate: float = 1.0
    """The fraction of the rows from `test_start_date` on that is tested."""
    labels: tuple[str, ...] = ()

    @classmethod
    def from_log_sample(cls, log: ParquetLog, field_count: int, seed: int) -> tuple["_TrainTestSplitter", Creatives]:
        """Return the splitter, and the sample's training rows."""
        sample = log.sample_rows(
            min(_MAX_SAMPLE_ROW_COUNT, _MAX_SAMPLE_CELL_COUNT // field_count), np.random.default_rng(seed)
        )
        roles = resolve_roles(sample, log.explicit_roles)
        splitter = cls(
            roles,
            tuple(sorted(find_numeric_fields(sample, roles))),
            min(_MAX_TEST_FRACTION, _MAX_TEST_ROW_COUNT / log.row_count),
        )
        if roles.date and len(days := sample.parse_dates(roles.date).drop_nulls().sort()):
            start_date = days[int(len(days) * (1 - splitter.test_fraction))]
            if (late_row_count := (days >= start_date).sum()) <= len(days) / 2:
                splitter = replace(
                    splitter,
                    test_start_date=start_date,
                    test_sampling_rate=splitter.test_fraction * len(sample.cells) / late_row_count,
                )
        train_creatives = splitter.build_creatives(sample.take(~splitter.compute_holdout_mask(sample)))
        return replace(splitter, labels=tuple(train_creatives.metrics["label"].unique().sort())), train_creatives

    def compute_holdout_mask(self, table: Table) -> pl.Series:
        if self.test_start_date is None:
            return _hash_rows_to_unit_interval(table) < self.test_fraction
        return (table.parse_dates(str(self.roles.date)) >= self.test_start_date).fill_null(False)

    def split_table(self, table: Table) -> tuple[Table, Table]:
        """Return the training rows and the test rows. A label that the sample lacks has no class, and is dropped."""
        table = table.take(table.get_categories(str(self.roles.label)).is_in(self.labels).fill_null(False))
        is_held_out = self.compute_holdout_mask(table)
        is_sampled = _hash_rows_to_unit_interval(table) < self.test_sampling_rate
        return table.take(~is_held_out), table.take(is_held_out & is_sampled)

    def build_creatives(self, table: Table) -> Creatives:
        return aggregate_creatives(table, self.roles, set(self.numeric_fields))


def _hash_rows_to_unit_interval(table: Table) -> pl.Series:
    """Return uniform values in [0, 1] that do not depend on the chunk in which a row is read."""
    return table.row_metadata.hash_rows() / 2**64


def _train_on_log(
    log: ParquetLog,
    splitter: _TrainTestSplitter,
    preprocessor: Preprocessor,
    config: ModelConfig,
    outcomes: Sequence[Outcome],
    backend: Backend,
) -> tuple[Ensemble, int, Creatives]:
    """Return the ensemble, the number of training rows, and the test rows."""
    from adwhy.training.log_trainer import train_from_disk
    from adwhy.training.network_trainer import choose_mixer_hyperparameters

    rng = np.random.default_rng(config.training.seed)
    batch_size, schedule = choose_mixer_hyperparameters(log.row_count, config.training.epochs)
    validation_chunks, test_chunks = [], []
    # In the cache directory, since the system's temporary directory may be in memory.
    with (
        cache.report_cache_errors(cache.get_cache_directory()),
        tempfile.TemporaryFile(dir=cache.get_cache_directory()) as file,
    ):
        dataset = DiskDataset(file, batch_size, rng)
        with progress.track_progress(Message("fit.progress_reading_log"), log.row_count) as advance:
            for chunk in log.iterate_chunks():
                train_table, test_table = splitter.split_table(chunk)
                test_chunks += [splitter.build_creatives(test_table)] if len(test_table.cells) else []
                if len(train_table.cells):
                    records = _encode_records(splitter.build_creatives(train_table), preprocessor, outcomes, backend)
                    is_validation = rng.random(len(records)) < splitter.test_fraction / 2
                    validation_chunks += [records[is_validation]] if is_validation.any() else []
                    dataset.append(records[~is_validation])
                advance(len(chunk.cells))
        if not test_chunks:
            raise InsufficientDataError(Message("fit.no_test_rows", source=chunk.name, column=splitter.roles.label))
        with progress.track_progress(Message("fit.progress_training"), 1) as advance:
            spec = ModelSpec(preprocessor, config, outcomes)
            ensemble = train_from_disk(spec, dataset, validation_chunks, schedule, backend, advance)
    return ensemble, dataset.row_count, _concatenate_creatives(test_chunks)


def _concatenate_creatives(chunks: Sequence[Creatives]) -> Creatives:
    """Put each row in a duplicate group of its own."""
    rows = replace(
        chunks[0].rows, inputs=pl.concat(chunk.rows.inputs for chunk in chunks), group_columns=pl.DataFrame()
    )
    metrics = pl.concat((chunk.metrics for chunk in chunks), how="diagonal").with_columns(copy=np.arange(len(rows)))
    return Creatives(rows, metrics, pl.DataFrame())


def _encode_records(
    creatives: Creatives, preprocessor: Preprocessor, outcomes: Sequence[Outcome], backend: Backend
) -> StructuredArray:
    encoded_rows = preprocessor.encode(creatives.rows.inputs, backend)
    targets = {outcome.name: outcome.build_targets(creatives, np.zeros((len(creatives), 1))) for outcome in outcomes}
    fields = {"categories": encoded_rows.category_ids.astype(np.int16), "numbers": encoded_rows.numeric_features}
    return to_structured_array(fields | {name: values.astype(np.float32) for name, values in targets.items()})
