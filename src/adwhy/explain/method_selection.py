"""Use one-pass estimates where removal is slow, if they agree with it on a sample of the rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adwhy.core.model_config import ENGLISH_BACKBONE
from adwhy.data.input_rows import InputRows
from adwhy.explain.attribution import AttributionProblem
from adwhy.explain.game import Query
from adwhy.explain.one_pass import supports_one_pass
from adwhy.explain.removal import compute_removal_effects
from adwhy.models.fitted_model import FittedModel
from adwhy.preprocessing.tokenization import split_words
from adwhy.preprocessing.windows import WINDOW_WORD_COUNT
from adwhy.stats.agreement import compute_pearson_correlation

MIN_AGREEMENT = 0.9
MIN_TABLE_WORD_COUNT, MIN_DRAFT_WORD_COUNT = 200_000, 600
"""Removal is replaced where it would encode this many words: minutes for a table, and 0.2 s for an editor's draft."""
_SAMPLE_PART_COUNT, _MAX_ROW_PART_COUNT, _MIN_ROW_PART_COUNT = 512, 64, 3
_MAX_SAMPLE_ROW_COUNT = 100


def is_one_pass_candidate(model: FittedModel, rows: InputRows, min_word_count: int) -> bool:
    """Return whether one-pass estimates are worth validating for `rows`.

    With RoBERTa-large they correlate only about 0.7 with removal, so its costly export is not attempted.
    """
    backbone, columns = model.metadata.preprocessor.backbone, model.metadata.roles.text
    if backbone is None or backbone.name == ENGLISH_BACKBONE:
        return False
    texts = {text for column in columns for text in rows.inputs[column]}
    word_counts = np.array([len(split_words(text)) for text in texts])
    return bool(word_counts @ np.minimum(word_counts, WINDOW_WORD_COUNT) >= min_word_count) and supports_one_pass(model)


def measure_one_pass_agreement(problem: AttributionProblem) -> float | None:
    """Return the mean, over a sample of the rows, of the correlation of estimated and measured word effects.

    It is None if no row has enough words. Nothing is fitted to these rows, so any of them can validate.
    """
    rng = np.random.default_rng(problem.config.seed)
    sample = replace(problem, rows=problem.rows.take(rng.permutation(len(problem.rows))[:_MAX_SAMPLE_ROW_COUNT]))
    removals_by_row: list[Sequence[Query]] = []
    for row_index, parts in enumerate(sample.phrase_game.parts):
        part_indices = rng.permutation([index for index, part in enumerate(parts) if part.is_word]).tolist()
        if len(part_indices) >= _MIN_ROW_PART_COUNT and sum(map(len, removals_by_row)) < _SAMPLE_PART_COUNT:
            removals_by_row.append([Query(row_index, (index,)) for index in part_indices[:_MAX_ROW_PART_COUNT]])
    if not removals_by_row:
        return None
    removals = [removal for row_removals in removals_by_row for removal in row_removals]
    row_starts = np.cumsum(list(map(len, removals_by_row)))[:-1]
    estimated, measured = (
        np.split(compute_removal_effects(game, removals), row_starts)
        for game in (sample.one_pass_game, sample.phrase_game)
    )
    return float(np.mean(list(map(compute_pearson_correlation, estimated, measured))))
