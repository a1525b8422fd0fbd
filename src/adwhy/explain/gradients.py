"""The optional protocol of a backend that can differentiate a model."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from PIL.Image import Image

from adwhy.data.input_rows import InputRows
from adwhy.models.backend import Backend
from adwhy.models.ensemble import Ensemble
from adwhy.models.fitted_model import FittedModel
from adwhy.models.outcomes import Outcome
from adwhy.models.outcomes.base import get_output_sizes
from adwhy.models.scorers.base import split_columns
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.encoders import LayerGroups
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.stats.arrays import Floats, Ints

_FINITE_DIFFERENCE_STEP = 1e-5


class ContextBatch(NamedTuple):
    """Windows with equally many tokens, and the words to remove from each. See `TokenBatch`."""

    ids: Ints
    pooling_weights: Floats
    state_gradients: Floats
    """(window_count, max_word_count, state_size): the gradient of the score with respect to each word's state."""
    kept_masks: Floats
    """(window_count, max_removal_count, token_count): zero for the tokens that a removal deletes, otherwise one."""


class ContextEffectRuntime(Protocol):
    @property
    def batch_token_count(self) -> int:
        """The number of tokens in a batch that runs fastest."""

    def estimate_effects(self, batches: Iterable[ContextBatch]) -> Iterator[Floats]:
        """For each batch, in order, yield each removal's effect on the score through the remaining words' states."""


class GradientBatch(Protocol):
    @property
    def row_indices(self) -> Ints:
        """The indices of the batch's rows among all the explained rows."""

    def integrate_word_gradients(
        self, input_scales: Floats, quadrature_weights: Floats
    ) -> Iterator[tuple[int, list[Floats]]]:
        """Yield each row's index and, for each text column, the gradient x input of its words.

        Gradients are taken with the word inputs scaled by each of `input_scales`, and summed with `quadrature_weights`.
        """

    def freeze_network_outputs(self, row_index: int) -> AbstractContextManager[None]:
        """Make the networks return their output for the row at `row_index` in this batch, whatever their input."""


@runtime_checkable
class GradientBackend(Protocol):
    def iterate_gradient_batches(
        self, model: FittedModel, rows: InputRows, outcome: Outcome
    ) -> Iterator[GradientBatch]: ...

    def compute_network_state_gradients(
        self, ensemble: Ensemble, encoded_rows: EncodedRows, output_gradients: Floats
    ) -> list[Floats]:
        """Backpropagate `output_gradients` through the networks: (word_count, state_size) for each text input."""

    def load_context_effect_runtime(
        self, source: PretrainedSource, layer_groups: LayerGroups | None, row_count: int
    ) -> ContextEffectRuntime:
        """`row_count` is the number of rows to explain."""

    def compute_pixel_gradient(self, source: PretrainedSource, image: Image, feature_weights: Floats) -> Floats:
        """Return the gradient of `features @ feature_weights` at `image`, shape (height, width, 3)."""


def compute_output_gradients(
    ensemble: Ensemble, outcome: Outcome, rows: InputRows, head_outputs: Floats, unmasked_output: Floats
) -> Floats:
    """Differentiate each row's score by central differences.

    `head_outputs` and the result have shape (row_count, total_output_size), with the outcomes concatenated.
    """
    output_sizes = get_output_sizes(ensemble.outcomes)

    def compute_scores(step: Floats) -> Floats:
        output = ensemble.join_parent_outputs(split_columns(head_outputs + step, output_sizes))[outcome.name]
        return outcome.compute_scores(rows, output, unmasked_output)

    steps = _FINITE_DIFFERENCE_STEP * np.eye(head_outputs.shape[1])
    differences = np.column_stack([compute_scores(step) - compute_scores(-step) for step in steps])
    return np.asarray(differences / (2 * _FINITE_DIFFERENCE_STEP))


def require_gradient_backend(backend: Backend) -> GradientBackend:
    if not isinstance(backend, GradientBackend):
        raise TypeError(f"{type(backend).__name__} does not compute gradients. Load the model with the torch backend.")
    return backend
