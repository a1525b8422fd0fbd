"""Differentiate a model's score with respect to its backbone's word states."""

from functools import singledispatch

import numpy as np

from adwhy.data.input_rows import InputRows
from adwhy.explain.gradients import compute_output_gradients, require_gradient_backend
from adwhy.models.fitted_model import FittedModel
from adwhy.models.outcomes import Outcome
from adwhy.models.outcomes.base import get_output_sizes
from adwhy.models.outputs import Scores
from adwhy.models.scorers.account_departures import AccountDepartureScorer
from adwhy.models.scorers.base import Scorer, split_columns
from adwhy.models.scorers.kernel_ridge import KernelRidgeScorer
from adwhy.models.scorers.linear import LinearScorer
from adwhy.models.scorers.network import NetworkScorer
from adwhy.models.scorers.prior import PriorScorer
from adwhy.models.scorers.text_kernel import TextKernelScorer
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.stats.arrays import Floats


def compute_state_gradients(
    model: FittedModel, outcome: Outcome, rows: InputRows, encoded_rows: EncodedRows
) -> list[Floats]:
    """Return shape (word_count, state_size) for each text input, with its words packed in row and column order."""
    ensemble, row_indices = model.ensemble, np.arange(len(rows))
    head_outputs = ensemble.predict_head_outputs(encoded_rows, row_indices).outputs
    unmasked_output = ensemble.join_parent_outputs(head_outputs)[outcome.name]
    output_gradients = compute_output_gradients(
        ensemble, outcome, rows, np.hstack([*head_outputs.values()]), unmasked_output
    )
    gradients_by_kind = {
        scorer.kind: (ensemble.combiner.weights.get(scorer.kind, 1) * output_gradients).astype(np.float32)
        for scorer in ensemble.scorers
    }

    input_count, output_sizes = len(encoded_rows.text_indices), get_output_sizes(ensemble.outcomes)
    mean_gradients = np.zeros((len(rows), input_count * ensemble.preprocessor.state_size), dtype=np.float32)
    for scorer in ensemble.scorers:
        scorer_gradients = split_columns(gradients_by_kind[scorer.kind], output_sizes)
        mean_gradients += _differentiate_scorer(scorer, encoded_rows, scorer_gradients)
    word_counts = (encoded_rows.text_lengths[indices].sum(axis=1) for indices in encoded_rows.text_indices)
    word_gradients = [
        np.repeat(gradients / np.maximum(counts, 1, dtype=np.float32)[:, None], counts, axis=0)
        for gradients, counts in zip(np.split(mean_gradients, input_count, axis=1), word_counts, strict=True)
    ]
    if not ensemble.has_networks:
        return word_gradients
    network_gradients = require_gradient_backend(model.backend).compute_network_state_gradients(
        ensemble, encoded_rows, gradients_by_kind[NetworkScorer.kind]
    )
    return list(map(np.add, word_gradients, network_gradients))


@singledispatch
def _differentiate_scorer(scorer: Scorer, encoded_rows: EncodedRows, output_gradients: Scores) -> Floats | float:
    """Return the gradient for the rows' mean states, shape (row_count, text_input_count * state_size).

    It is zero for a scorer that does not read them.
    """
    return 0.0


def _stack_gradients(output_gradients: Scores, outcome_names: tuple[str, ...]) -> Floats:
    return np.hstack([output_gradients[name] for name in outcome_names])


@_differentiate_scorer.register
def _differentiate_linear(scorer: LinearScorer, encoded_rows: EncodedRows, output_gradients: Scores) -> Floats | float:
    if "states" not in scorer.weights:
        return 0.0
    return _stack_gradients(output_gradients, scorer.outcome_names) @ scorer.weights["states"].T


@_differentiate_scorer.register
def _differentiate_prior(scorer: PriorScorer, encoded_rows: EncodedRows, output_gradients: Scores) -> Floats | float:
    if not scorer.state_encoder.reads_model_states:  # It encodes each shortened text itself.
        return 0.0
    return _stack_gradients(output_gradients, scorer.outcome_names) @ scorer.weights[: scorer.centroids.size].T


@_differentiate_scorer.register
def _differentiate_departures(
    scorer: AccountDepartureScorer, encoded_rows: EncodedRows, output_gradients: Scores
) -> Floats:
    weights = scorer.weights[encoded_rows.category_ids[:, scorer.account_field_index], : scorer.centroids.size]
    return np.asarray(np.einsum("rso,ro->rs", weights, _stack_gradients(output_gradients, scorer.outcome_names)))


@_differentiate_scorer.register
def _differentiate_text_kernel(scorer: TextKernelScorer, encoded_rows: EncodedRows, output_gradients: Scores) -> Floats:
    coefficients = _stack_gradients(output_gradients, scorer.outcome_names) @ scorer.support_weights.T
    return scorer.kernel.compute_gradients(encoded_rows.compute_mean_states(np.arange(len(encoded_rows))), coefficients)


@_differentiate_scorer.register
def _differentiate_kernel_ridge(
    scorer: KernelRidgeScorer, encoded_rows: EncodedRows, output_gradients: Scores
) -> Floats:
    return scorer.compute_state_gradients(encoded_rows, _stack_gradients(output_gradients, tuple(scorer.output_sizes)))
