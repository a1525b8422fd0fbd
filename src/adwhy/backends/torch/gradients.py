"""Differentiate a model's scores through its torch networks, for gradient-based attributions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from adwhy.backends.torch.networks import get_torch_networks
from adwhy.data.input_rows import InputRows
from adwhy.explain.gradients import compute_output_gradients
from adwhy.models.ensemble import Ensemble
from adwhy.models.fitted_model import FittedModel
from adwhy.models.outcomes import Outcome
from adwhy.models.scorers.network import NetworkScorer
from adwhy.nn.batches import Batch, build_batch
from adwhy.nn.creative import CreativeNetwork
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.stats.arrays import Floats, Ints

_CHUNK_ROW_COUNT = 256


@dataclass(frozen=True)
class TorchGradientBatch:
    """A batch of rows to explain. The scorers other than the networks are held at their unmasked outputs."""

    ensemble: Ensemble
    outcome: Outcome
    row_indices: Ints
    """The indices of these rows among all explained rows."""
    rows: InputRows
    batch: Batch
    ensemble_outputs: Floats
    """(row_count, total_output_size): the ensemble's concatenated head outputs for the unmasked rows."""

    @property
    def networks(self) -> list[CreativeNetwork]:
        return get_torch_networks(self.ensemble).members

    def forward(self, batch: Batch | None = None, networks: Sequence[CreativeNetwork] = ()) -> Tensor:
        """Return the networks' contribution to the ensemble's outputs."""
        mean = _compute_mean_head_outputs(networks or self.networks, batch or self.batch)
        weights = self.ensemble.combiner.weights.get(NetworkScorer.kind)
        return mean if weights is None else mean * torch.from_numpy(weights).to(mean)

    @cached_property
    @torch.no_grad()
    def _non_network_outputs(self) -> Floats:
        return np.asarray(self.ensemble_outputs - self.forward().cpu().numpy())

    @cached_property
    def unmasked_output(self) -> Floats:
        """The outcome's output, shape (row_count, output_size)."""
        return self._compute_outcome_output(self.ensemble_outputs)

    def compute_output(self, network_outputs: Tensor) -> Floats:
        """Return the outcome's output with the networks' contribution replaced by `network_outputs`."""
        return self._compute_outcome_output(self._non_network_outputs + network_outputs.detach().cpu().numpy())

    def _compute_outcome_output(self, ensemble_outputs: Floats) -> Floats:
        heads = self.networks[0].heads
        by_head = np.split(ensemble_outputs, np.cumsum([head.out_features for head in heads.values()])[:-1], axis=1)
        return self.ensemble.join_parent_outputs(dict(zip(heads, by_head, strict=True)))[self.outcome.name]

    def compute_scores(self, output: Floats) -> Floats:
        return self.outcome.compute_scores(self.rows, output, self.unmasked_output)

    def compute_gradients(self, network_outputs: Tensor, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Differentiate each row's score, whose function of the outputs is not in torch."""
        head_outputs = self._non_network_outputs + network_outputs.detach().cpu().numpy()
        output_gradients = torch.from_numpy(
            compute_output_gradients(self.ensemble, self.outcome, self.rows, head_outputs, self.unmasked_output)
        ).to(network_outputs)
        return torch.autograd.grad(network_outputs, inputs, output_gradients, retain_graph=True)

    def compute_word_gradients(
        self, input_scale: float, forward: Callable[[Batch], Tensor] | None = None
    ) -> list[Tensor]:
        """Return gradient × input, shape (word_count,) per text input, with all word inputs scaled by `input_scale`."""
        texts = self.batch.texts
        scales = [
            torch.full((len(text.word_feature_ids),), input_scale, device=text.mask.device, requires_grad=True)
            for text in texts
        ]
        scaled = replace(
            self.batch,
            texts=tuple(replace(text, input_scales=scale) for text, scale in zip(texts, scales, strict=True)),
        )
        # The zero term keeps the scales of an empty text in the autograd graph.
        network_outputs = (forward or self.forward)(scaled) + 0 * sum(scale.sum() for scale in scales)
        return list(self.compute_gradients(network_outputs, scales))

    def integrate_word_gradients(
        self, input_scales: Floats, quadrature_weights: Floats
    ) -> Iterator[tuple[int, list[Floats]]]:
        gradients_by_input = zip(*(self.compute_word_gradients(scale) for scale in input_scales.tolist()), strict=True)
        return self.split_by_cell(
            [torch.from_numpy(quadrature_weights).to(steps[0]) @ torch.stack(steps) for steps in gradients_by_input]
        )

    def split_by_cell(self, word_values: Sequence[Tensor]) -> Iterator[tuple[int, list[Floats]]]:
        """Yield each row's index, and its word values for each text column."""
        cells_by_input = [
            values.cpu().split(text.cell_lengths.tolist())
            for values, text in zip(word_values, self.batch.texts, strict=True)
        ]
        for batch_index, row_index in enumerate(self.row_indices.tolist()):
            columns = ((cells, len(cells) // len(self.row_indices)) for cells in cells_by_input)
            yield (
                row_index,
                [
                    cell.numpy()
                    for cells, column_count in columns
                    for cell in cells[batch_index * column_count : (batch_index + 1) * column_count]
                ],
            )

    @contextmanager
    def freeze_network_outputs(self, row_index: int) -> Iterator[None]:
        """Within the block, the networks return their output for row `row_index`, whatever their input."""

        def override_output(frozen_output: Tensor, _head: object, _inputs: object, computed_output: Tensor) -> Tensor:
            return frozen_output.expand_as(computed_output)

        with ExitStack() as hooks:
            for network, outputs in zip(self.networks, self._member_head_outputs, strict=True):
                for name, head in network.heads.items():
                    hooks.enter_context(head.register_forward_hook(partial(override_output, outputs[name][row_index])))
            yield

    @cached_property
    @torch.no_grad()
    def _member_head_outputs(self) -> list[dict[str, Tensor]]:
        return [network(self.batch).head_outputs for network in self.networks]


def iterate_gradient_batches(model: FittedModel, rows: InputRows, outcome: Outcome) -> Iterator[TorchGradientBatch]:
    ensemble, device = model.ensemble, get_torch_networks(model.ensemble).device
    for start in range(0, len(rows), _CHUNK_ROW_COUNT):
        encoded_rows = ensemble.preprocessor.encode(rows.inputs[start : start + _CHUNK_ROW_COUNT], model.backend)
        for chunk in encoded_rows.iterate_chunks(np.arange(len(encoded_rows))):
            ensemble_outputs = np.hstack(list(ensemble.predict_head_outputs(encoded_rows, chunk).outputs.values()))
            batch = build_batch(encoded_rows, chunk, device)
            yield TorchGradientBatch(
                ensemble, outcome, start + chunk, rows.take(start + chunk), batch, ensemble_outputs
            )


def compute_network_state_gradients(
    ensemble: Ensemble, encoded_rows: EncodedRows, output_gradients: Floats
) -> list[Floats]:
    """See `GradientBackend`."""
    networks = get_torch_networks(ensemble)
    batch = build_batch(encoded_rows, np.arange(len(encoded_rows)), networks.device)
    states = [text.word_states.float().requires_grad_() for text in batch.texts if text.word_states is not None]
    texts = (replace(text, word_states=text_states) for text, text_states in zip(batch.texts, states, strict=True))
    outputs = _compute_mean_head_outputs(networks.members, replace(batch, texts=tuple(texts)))
    gradients = torch.autograd.grad(outputs, states, torch.from_numpy(output_gradients).to(outputs))
    return [gradient.cpu().numpy() for gradient in gradients]


def _compute_mean_head_outputs(networks: Sequence[CreativeNetwork], batch: Batch) -> Tensor:
    """Return shape (row_count, total_output_size)."""
    with torch.backends.cudnn.flags(enabled=False):  # cuDNN's recurrent layers have no gradient in eval mode.
        member_outputs = [network(batch).head_outputs for network in networks]
    return torch.stack([torch.cat(list(outputs.values()), dim=1) for outputs in member_outputs]).mean(dim=0)
