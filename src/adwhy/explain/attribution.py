"""Methods that attribute a row's score to its parts, all in units of the score."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from adwhy.core import progress
from adwhy.core.errors import InputError
from adwhy.core.messages import Message, log_warning
from adwhy.data.input_rows import InputRows
from adwhy.explain.config import AttributionConfig, MethodName
from adwhy.explain.game import Game, Query
from adwhy.explain.gradients import GradientBatch, require_gradient_backend
from adwhy.explain.grouped_game import GroupedGame
from adwhy.explain.lime import compute_lime_effects
from adwhy.explain.model_game import ModelGame
from adwhy.explain.one_pass import OnePassGame, supports_one_pass
from adwhy.explain.passages import group_into_passages
from adwhy.explain.phrase_units import iterate_phrase_ranges
from adwhy.explain.removal import compute_leave_one_out_effects, compute_removal_effects
from adwhy.explain.shapley import compute_shapley_values
from adwhy.models.fitted_model import FittedModel
from adwhy.models.outcomes import Outcome
from adwhy.preprocessing.phrases import PhraseSegmenter
from adwhy.stats.arrays import Floats

_MIN_QUERY_COUNT = 24
_SAMPLE_COUNT, _SAMPLE_COUNT_PER_PART = 1024, 4
_INTEGRATION_STEP_COUNT = 32


class Attribution(NamedTuple):
    game: GroupedGame
    effects: list[Floats]
    """One array per row, shape (part_count,), for the parts of `game`."""


@dataclass(frozen=True)
class AttributionProblem:
    """What is explained: one outcome of a model, for some rows."""

    model: FittedModel
    rows: InputRows
    outcome: Outcome
    config: AttributionConfig

    @cached_property
    def word_game(self) -> ModelGame:
        return ModelGame(self.model, self.rows, self.outcome)

    @cached_property
    def phrase_game(self) -> GroupedGame:
        """The game with the finest parts that are explained: words and phrases."""
        metadata = self.model.metadata
        segmenter = metadata.lexicon.phrases if self.config.phrases else PhraseSegmenter()
        texts = [{column: cells[column] for column in metadata.roles.text} for cells in self.rows.inputs.to_dicts()]
        part_ranges = [
            list(iterate_phrase_ranges(parts, cells, segmenter))
            for parts, cells in zip(self.word_game.parts, texts, strict=True)
        ]
        return GroupedGame(self.word_game, texts, part_ranges)

    @cached_property
    def query_budgets(self) -> list[int]:
        """The number of queries that `word_budget` allows for each row. A query encodes all of the row's words."""
        word_counts = (sum(part.is_word for part in parts) for parts in self.word_game.parts)
        return [max(self.config.word_budget // max(count, 1), _MIN_QUERY_COUNT) for count in word_counts]

    @cached_property
    def budgeted_game(self) -> GroupedGame:
        """The game with few enough parts that each can be removed within the query budget."""
        return group_into_passages(self.phrase_game, self.query_budgets)

    @cached_property
    def removal_attribution(self) -> Attribution:
        return Attribution(self.budgeted_game, compute_leave_one_out_effects(self.budgeted_game))

    @cached_property
    def one_pass_game(self) -> GroupedGame:
        """`phrase_game`, with estimated scores. The model must pass `supports_one_pass`."""
        return replace(self.phrase_game, word_game=OnePassGame(self.word_game, self.model, self.rows, self.outcome))

    def count_rows_in_passages(self, game: GroupedGame) -> int:
        return sum(
            len(ranges) < len(phrase_ranges)
            for ranges, phrase_ranges in zip(game.part_ranges, self.phrase_game.part_ranges, strict=True)
        )

    def iterate_gradient_batches(self) -> Iterator[GradientBatch]:
        return require_gradient_backend(self.model.backend).iterate_gradient_batches(
            self.model, self.rows, self.outcome
        )


def supports_method(model: FittedModel, method: MethodName) -> bool:
    """Return whether `ATTRIBUTION_METHODS[method]` can explain `model`."""
    if method in ("attention", "gradient", "integrated-gradients"):
        return model.ensemble.has_networks or model.rationale_extractor is not None
    return method != "one-pass" or supports_one_pass(model)


def resolve_method(model: FittedModel, method: MethodName) -> MethodName:
    """Return `method`, or warn and return removal if `model` does not support it."""
    if supports_method(model, method):
        return method
    code = "explain.one_pass_unsupported" if method == "one-pass" else "explain.networks_required"
    log_warning(Message(code, method=method))
    return "removal"


def _attribute_in_one_pass(problem: AttributionProblem) -> Attribution:
    game = group_into_passages(problem.one_pass_game, problem.query_budgets)
    return Attribution(game, compute_leave_one_out_effects(game))


def _attribute_by_sampling(
    estimate_effects: Callable[[Game, int, int, np.random.Generator], Floats], problem: AttributionProblem
) -> Attribution:
    max_part_counts = [budget // _SAMPLE_COUNT_PER_PART for budget in problem.query_budgets]
    game = group_into_passages(problem.phrase_game, max_part_counts)
    effects = []
    with progress.track_progress(Message("explain.progress"), len(game.parts)) as advance:
        for row_index, (parts, budget) in enumerate(zip(game.parts, problem.query_budgets, strict=True)):
            query_count = min(budget, max(_SAMPLE_COUNT, 2 * _SAMPLE_COUNT_PER_PART * len(parts)))
            # One generator per row, so that a row's effects do not depend on the other rows in its table.
            effects.append(estimate_effects(game, row_index, query_count, np.random.default_rng(problem.config.seed)))
            advance(1)
    return Attribution(game, effects)


def _attribute_by_attention(problem: AttributionProblem) -> Attribution:
    """Attention has no sign or unit, so it apportions the effect of removing its whole text."""
    word_game, text_inputs = problem.word_game, problem.model.metadata.preprocessor.text_inputs
    text_removals = [
        Query(row_index, tuple(index for index, part in enumerate(parts) if part.column in columns))
        for row_index, parts in enumerate(word_game.parts)
        for columns in text_inputs
    ]
    word_effects = [
        np.array([share or 0 for share in word_game.compute_part_attention(row_index)], float)
        for row_index in range(len(word_game.parts))
    ]
    text_effects = compute_removal_effects(word_game, text_removals)
    for (row_index, word_indices), effect in zip(text_removals, text_effects, strict=True):
        word_effects[row_index][list(word_indices)] *= effect
    return _aggregate_word_effects(problem.phrase_game, word_effects)


def _attribute_by_path_gradients(input_scales: Floats, weights: Floats, problem: AttributionProblem) -> Attribution:
    """Compute gradient x input with the word inputs scaled by each of `input_scales`, and sum with `weights`.

    Gradients reach only the networks. A word's effect through the other scorers is measured by removing it.
    """
    if problem.model.rationale_extractor:
        raise InputError(Message("explain.rationale_not_differentiable"))
    word_game, has_other_scorers = problem.word_game, len(problem.model.ensemble.scorers) > 1
    game = problem.budgeted_game if has_other_scorers else problem.phrase_game
    word_effects = [np.zeros(len(parts)) for parts in word_game.parts]
    scorer_effects: list[Floats] = [np.zeros(len(parts)) for parts in game.parts]
    text_columns = [column for columns in problem.model.metadata.preprocessor.text_inputs for column in columns]
    with progress.track_progress(Message("explain.progress"), len(word_effects)) as advance:
        for batch in problem.iterate_gradient_batches() if text_columns else ():
            row_gradients = batch.integrate_word_gradients(input_scales, weights)
            for batch_index, (row_index, column_gradients) in enumerate(row_gradients):
                part_counts = Counter(part.column for part in word_game.parts[row_index])
                column_starts = np.cumsum([0, *(part_counts[column] for column in text_columns)])
                for start, gradients in zip(column_starts, column_gradients, strict=False):
                    word_effects[row_index][start : start + len(gradients)] = gradients
                if has_other_scorers:
                    with batch.freeze_network_outputs(batch_index):
                        scorer_effects[row_index] = _compute_word_removal_effects(game, row_index)
            advance(len(batch.row_indices))
    network_effects = _aggregate_word_effects(game, word_effects).effects
    return Attribution(game, list(map(np.add, network_effects, scorer_effects)))


def _compute_word_removal_effects(game: Game, row_index: int) -> Floats:
    """Return shape (part_count,), with zero for parts that are not words."""
    removals = (Query(row_index, (index,) if part.is_word else ()) for index, part in enumerate(game.parts[row_index]))
    scores = game.score_masked([Query(row_index, ()), *removals])
    return np.asarray(scores[0] - scores[1:])


def _aggregate_word_effects(game: GroupedGame, word_effects: Sequence[Floats]) -> Attribution:
    """Sum the word effects within each part. Fields, regions and frames get the effect of their removal."""
    effects = [
        np.array(game.sum_by_part(row_index, row_effects.tolist()), dtype=float)
        for row_index, row_effects in enumerate(word_effects)
    ]
    removals = [
        Query(row_index, (part_index,))
        for row_index, parts in enumerate(game.parts)
        for part_index, part in enumerate(parts)
        if not part.is_word
    ]
    for (row_index, (part_index,)), effect in zip(removals, compute_removal_effects(game, removals), strict=True):
        effects[row_index][part_index] = effect
    return Attribution(game, effects)


_QUADRATURE_NODES, _QUADRATURE_WEIGHTS = np.polynomial.legendre.leggauss(_INTEGRATION_STEP_COUNT)

ATTRIBUTION_METHODS: dict[MethodName, Callable[[AttributionProblem], Attribution]] = {
    "removal": lambda problem: problem.removal_attribution,
    "one-pass": _attribute_in_one_pass,
    "attention": _attribute_by_attention,
    "gradient": partial(_attribute_by_path_gradients, np.ones(1), np.ones(1)),
    "integrated-gradients": partial(_attribute_by_path_gradients, (_QUADRATURE_NODES + 1) / 2, _QUADRATURE_WEIGHTS / 2),
    "lime": partial(_attribute_by_sampling, compute_lime_effects),
    "shapley": partial(_attribute_by_sampling, compute_shapley_values),
}
