"""Attribute each row's score to its words, regions, frames and fields, and aggregate term effects across the table."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from adwhy.core.messages import Message, log_warning
from adwhy.core.results import Explanation, PartEffect, RowExplanation, TermEffect
from adwhy.data.table import Table
from adwhy.explain.attribution import ATTRIBUTION_METHODS, Attribution, AttributionProblem, resolve_method
from adwhy.explain.config import AttributionConfig, MethodName
from adwhy.explain.input_importance import (
    compute_input_effects,
    compute_input_importances,
    compute_time_interval_importances,
)
from adwhy.explain.method_selection import (
    MIN_AGREEMENT,
    MIN_TABLE_WORD_COUNT,
    is_one_pass_candidate,
    measure_one_pass_agreement,
)
from adwhy.explain.sequences import split_sequence_explanations
from adwhy.explain.term_effects import TermSupport, compute_term_effects
from adwhy.models.fitted_model import FittedModel

_DEFAULT_CONFIG = AttributionConfig()


def explain_rows(
    model: FittedModel,
    table: Table,
    *,
    outcome: str | None,
    method: Literal["auto"] | MethodName = "removal",
    config: AttributionConfig = _DEFAULT_CONFIG,
) -> Explanation:
    """Explain `outcome`, by default the main one. Equal rows are explained once, and share one `RowExplanation`."""
    explained_outcome, metadata = model.get_outcome(outcome), model.metadata
    distinct_rows, distinct_indices = model.extract_rows(table).deduplicate_rows()
    problem = AttributionProblem(model, distinct_rows, explained_outcome, config)
    method, agreement = _select_method(problem, method)
    attribution = ATTRIBUTION_METHODS[method](problem)
    if count := problem.count_rows_in_passages(attribution.game):
        log_warning(
            Message("explain.passages_explained", source=table.name, count=count, word_budget=config.word_budget)
        )
    row_explanations = _build_row_explanations(problem, attribution, method)
    beats_baseline = metadata.backtest.outcomes[explained_outcome.name].beats_baseline
    return Explanation(
        outcome=explained_outcome.name,
        rows=split_sequence_explanations(
            [row_explanations[index] for index in distinct_indices], table, metadata.roles
        ),
        advice=_aggregate_term_effects(problem, attribution if method == "one-pass" else None)
        if beats_baseline
        else (),
        beats_baseline=beats_baseline,
        randomised=metadata.config.outcomes.randomised,
        inputs=compute_input_importances(row_explanations),
        seconds=compute_time_interval_importances(row_explanations),
        method=method,
        agreement=agreement,
    )


def _select_method(
    problem: AttributionProblem, method: Literal["auto"] | MethodName
) -> tuple[MethodName, float | None]:
    """Also return the agreement of one-pass estimates with removal, if it decided the method."""
    if method != "auto":
        return resolve_method(problem.model, method), None
    if not is_one_pass_candidate(problem.model, problem.rows, MIN_TABLE_WORD_COUNT):
        return "removal", None
    agreement = measure_one_pass_agreement(problem)
    return "one-pass" if (agreement or 0) >= MIN_AGREEMENT else "removal", agreement


def _build_row_explanations(
    problem: AttributionProblem, attribution: Attribution, method: MethodName
) -> list[RowExplanation]:
    rows, word_game, grouped_game = problem.rows, problem.word_game, attribution.game
    input_effects = compute_input_effects(
        word_game,
        problem.model.metadata.preprocessor.input_columns,
        [attention.inputs for attention in word_game.attention] or [np.zeros(0)] * len(rows),
    )
    scores = problem.outcome.compute_scores(rows, word_game.output, word_game.output)
    predictions = pl.DataFrame(problem.outcome.build_prediction_columns(rows, word_game.output))

    def build_part_effects(row_index: int) -> tuple[PartEffect, ...]:
        parts, effects = grouped_game.parts[row_index], attribution.effects[row_index].tolist()
        attention_shares = grouped_game.sum_by_part(row_index, word_game.compute_part_attention(row_index))
        return tuple(
            PartEffect(**vars(part), effect=effect, attention=attention)
            for part, effect, attention in zip(parts, effects, attention_shares, strict=True)
        )

    return [
        RowExplanation(
            score=float(scores[row_index]),
            prediction=predictions.row(row_index, named=True) | word_game.get_rationale_columns(row_index),
            texts=dict(grouped_game.texts[row_index]),
            parts=build_part_effects(row_index),
            inputs=input_effects[row_index],
            previews={
                column: replace(media.preview, name=Path(rows.inputs[column][row_index]).name)
                for column, media in word_game.media[row_index].items()
            },
            method=method,
        )
        for row_index in range(len(rows))
    ]


def _aggregate_term_effects(problem: AttributionProblem, estimates: Attribution | None) -> tuple[TermEffect, ...]:
    """Term effects come from removal, or from its one-pass `estimates`, whichever method explains the rows."""
    labels = problem.outcome.get_scored_labels(problem.rows, problem.word_game.output)
    support = TermSupport(problem.model.metadata.lexicon.get_document_frequency, problem.outcome.compute_noise_std())
    return tuple(compute_term_effects(*(estimates or problem.removal_attribution), support, labels))
