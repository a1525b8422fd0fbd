"""The cooperative game that explains a forecast by masking words, fields, recent days and metrics."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import polars as pl

from adwhy.core import progress
from adwhy.core.messages import Message
from adwhy.core.results import Part
from adwhy.data.history import epoch_day_to_date
from adwhy.data.roles import ColumnRoles
from adwhy.data.run_days import LANDMARK_WINDOW_DAYS, SERIES_CHANNELS, LandmarkWindows
from adwhy.explain.cells import build_field_parts, build_word_parts, mask_cells
from adwhy.explain.game import Query
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.survival import SurvivalCurves
from adwhy.tasks.forecast.config import HORIZON_DAYS, SurvivalConfig
from adwhy.tasks.forecast.features import LandmarkFeatures, featurize_windows

DAY_COLUMN, METRICS_COLUMN = "(day)", "(figures)"
"""The `column` of the parts that come from an ad's history, as the explanations file spells it."""
_RECENT_DAY_COUNT = 7
_CHUNK_QUERY_COUNT = 8192
_DELIVERED_CHANNEL_INDEX = SERIES_CHANNELS.index("delivered")

EncodedT = TypeVar("EncodedT")


class FeatureForecaster(Protocol[EncodedT]):
    """A model of `LandmarkFeatures` and of the ads' inputs."""

    @property
    def config(self) -> SurvivalConfig: ...

    def uses_part(self, part: Part) -> bool:
        """Return whether a word, file or field can affect a forecast."""

    def encode_inputs(self, inputs: pl.DataFrame, *, write_cache: bool = True) -> EncodedT: ...

    def predict_curves(
        self, landmark_features: LandmarkFeatures, encoded_rows: EncodedT, ad_indices: Ints
    ) -> SurvivalCurves: ...


class ForecastGame:
    """The score is the log-odds of a stop, with a column for each of `HORIZON_DAYS`.

    A masked day is replaced by the ad's mean day, and all trends are recomputed. A masked feature group, such as
    conversions, gets the mean of all ads. Words, media and fields are masked as in any model.
    """

    def __init__(
        self,
        forecaster: FeatureForecaster[Any],
        roles: ColumnRoles,
        inputs: pl.DataFrame,
        windows: LandmarkWindows,
        landmark_days: Ints,
    ) -> None:
        """`inputs`, `windows` and `landmark_days` have a row for each ad."""
        self._forecaster, self._windows, self._input_schema = forecaster, windows, inputs.schema
        self._input_rows = inputs.to_dicts() or [{}] * len(landmark_days)
        self._feature_groups = np.array(featurize_windows(windows, forecaster.config).feature_groups)
        self._window_index_by_part: list[dict[int, int]] = []
        """For each row, the index in the window of each part that is a day."""
        self.parts: list[list[Part]] = []
        metric_parts = [Part(METRICS_COLUMN, group) for group in dict.fromkeys(self._feature_groups.tolist())]
        for cells, day, age in zip(self._input_rows, landmark_days, windows.covariates["age"], strict=True):
            media_parts = [Part(column, Path(cells[column]).name) for column in roles.media if cells[column]]
            parts = [*build_word_parts(cells, roles), *media_parts, *build_field_parts(cells, roles)]
            parts = list(filter(forecaster.uses_part, parts))
            lags = range(min(age, _RECENT_DAY_COUNT) if age > 1 else 0)
            self._window_index_by_part.append({len(parts) + lag: LANDMARK_WINDOW_DAYS - 1 - lag for lag in lags})
            parts += [Part(DAY_COLUMN, str(epoch_day_to_date(day - lag))) for lag in lags]
            self.parts.append(parts + metric_parts if age else parts)

    def score_masked(self, queries: Sequence[Query]) -> Floats:
        """Return the scores, shape (query_count, head_count)."""
        scores = []
        with progress.track_progress(Message("forecast.progress_explaining"), len(queries)) as advance:
            for start in range(0, len(queries), _CHUNK_QUERY_COUNT):
                scores.append(self._score_chunk(queries[start : start + _CHUNK_QUERY_COUNT]))
                advance(len(scores[-1]))
        return np.concatenate(scores)

    def _score_chunk(self, queries: Sequence[Query]) -> Floats:
        row_indices = np.array([query.row_index for query in queries])
        window_values = self._windows.window_values[row_indices]
        is_feature_masked = np.zeros((len(queries), len(self._feature_groups)), dtype=bool)
        # Queries that mask the same cells share one encoded row.
        index_by_masked_input: dict[tuple[int, tuple[Part, ...]], int] = {}
        input_indices = []
        for query_index, (row_index, masked_indices) in enumerate(queries):
            parts = [self.parts[row_index][index] for index in masked_indices]
            window_indices = self._window_index_by_part[row_index]
            if day_indices := [window_indices[index] for index in masked_indices if index in window_indices]:
                window = window_values[query_index]
                window[day_indices] = _compute_mean_delivery_day(window, day_indices)
            for part in parts:
                if part.column == METRICS_COLUMN:
                    is_feature_masked[query_index] |= self._feature_groups == part.text
            cell_parts = tuple(part for part in parts if part.column not in (DAY_COLUMN, METRICS_COLUMN))
            input_indices.append(index_by_masked_input.setdefault((row_index, cell_parts), len(index_by_masked_input)))

        windows = LandmarkWindows(
            window_values, self._windows.pre_window_totals[row_indices], self._windows.covariates[row_indices]
        )
        features = featurize_windows(windows, self._forecaster.config)
        features = replace(features, features=np.where(is_feature_masked, np.nan, features.features))
        masked_rows = [mask_cells(self._input_rows[row_index], parts) for row_index, parts in index_by_masked_input]
        inputs = pl.DataFrame(masked_rows, schema=self._input_schema)
        encoded_rows = self._forecaster.encode_inputs(inputs, write_cache=False)
        curves = self._forecaster.predict_curves(features, encoded_rows, np.array(input_indices))
        return np.column_stack([curves.compute_event_log_odds(days) for days in HORIZON_DAYS.values()])


def _compute_mean_delivery_day(window: Floats, masked_day_indices: list[int]) -> Floats:
    """Average the unmasked days with delivery, shape (channel_count,). Without any, return the masked days as is."""
    day_mask = window[:, _DELIVERED_CHANNEL_INDEX] > 0
    day_mask[masked_day_indices] = False
    return np.asarray(window[day_mask].mean(axis=0) if day_mask.any() else window[masked_day_indices])
