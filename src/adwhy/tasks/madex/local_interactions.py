"""The interactions in single predictions: of an adwhy model's rows, or of any callable."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from adwhy.core import progress
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.table import Table
from adwhy.explain.cells import build_word_parts
from adwhy.explain.interactions.results import LocalInteractions
from adwhy.explain.model_game import ModelGame
from adwhy.models.fitted_model import FittedModel
from adwhy.tasks.madex.config import MadexConfig
from adwhy.tasks.madex.function_game import FunctionGame
from adwhy.tasks.madex.instances import SegmentedInstance
from adwhy.tasks.madex.madex import run_madex

MAX_MADEX_ROW_COUNT = 1000


def find_row_interactions(model: FittedModel, table: Table, config: MadexConfig) -> list[LocalInteractions]:
    outcome = model.get_outcome(config.outcome)
    rows, distinct_indices = model.extract_rows(table).deduplicate_rows()
    if len(rows) > MAX_MADEX_ROW_COUNT:
        raise InputError(
            Message("madex.too_many_rows", source=table.name, count=len(rows), max_count=MAX_MADEX_ROW_COUNT)
        )
    word_counts = [len(build_word_parts(cells, model.metadata.roles)) for cells in rows.inputs.iter_rows(named=True)]
    result_by_row = {}
    with progress.track_progress(Message("explain.progress"), len(rows)) as advance:
        # The longest row comes first, so that a row with too many parts fails at once.
        for row_index in np.argsort(word_counts)[::-1]:
            game = ModelGame(model, rows.take(np.array([row_index])), outcome)
            try:
                result_by_row[row_index] = run_madex(game, 0, config)
            except InputError as error:
                location = table.locate_row(int(np.argmax(distinct_indices == row_index)))
                raise InputError(Message("madex.row_error", location=location, cause=error.message)) from error
            advance(1)
    return [replace(result_by_row[index], about=outcome.name) for index in distinct_indices]


def find_function_interactions(
    function: Callable[[Any], Any],
    instance: SegmentedInstance,
    label: int | str | None,
    is_probability: bool | None,
    config: MadexConfig,
) -> LocalInteractions:
    game = FunctionGame(function, instance, label, is_probability)
    result = run_madex(game, 0, config)
    return replace(result, about=game.score_name, segments=instance.segments)
