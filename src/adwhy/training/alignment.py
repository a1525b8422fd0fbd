"""The loss of `attention-aligned`: a word's term in the output must equal the measured effect of deleting it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import torch
from torch import Tensor

from adwhy.models.backend import Backend
from adwhy.nn.batches import build_batch
from adwhy.nn.creative import AlignedNetwork
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.preprocessing.tokenization import delete_spans, split_words
from adwhy.stats.arrays import Ints
from adwhy.training.losses import build_divergence_function
from adwhy.training.perturbation import HeadOutputs

_MAX_VARIANTS_PER_ROW, _MAX_WORD_COUNT = 4, 1_000_000
_MAX_BACKBONE_VARIANTS_PER_ROW, _MAX_BACKBONE_WORD_COUNT = 1, 100_000
"""A frozen backbone encodes the variants before training, which costs as much as encoding as many new rows."""
_BATCH_FRACTION = 1 / 6
"""A step encodes variants of this fraction of its rows, which bounds its extra cost."""


@dataclass(frozen=True)
class RemovalVariants:
    """Copies of rows, each with one random word deleted and its text encoded again."""

    encoded_rows: EncodedRows
    source_indices: Ints
    """(variant_count,), ascending: the row that each variant copies."""
    input_indices: Ints
    """(variant_count,): the text input that lost a word."""
    word_indices: Ints
    """(variant_count,): that word's index within the input."""

    @classmethod
    def sample(cls, preprocessor: Preprocessor, rows: EncodedRows, backend: Backend) -> "RemovalVariants":
        """The sample reads no outcome and has a fixed seed, so that every fold finds its backbone states cached."""
        rng, is_frozen = np.random.default_rng(0), rows.word_states is not None
        sources = np.flatnonzero(word_counts := rows.word_counts)
        sources = rng.permutation(
            sources.repeat(_MAX_BACKBONE_VARIANTS_PER_ROW if is_frozen else _MAX_VARIANTS_PER_ROW)
        )
        word_budget = _MAX_BACKBONE_WORD_COUNT if is_frozen else _MAX_WORD_COUNT
        sources = np.sort(sources[: np.searchsorted(np.cumsum(word_counts[sources]), word_budget) + 1])

        text_indices, positions = rows.get_text_indices(sources), rng.integers(word_counts[sources])
        cell_starts = np.pad(np.cumsum(rows.text_lengths[text_indices], axis=1), ((0, 0), (1, 0)))
        cell_indices = (cell_starts[:, 1:] <= positions[:, None]).sum(axis=1)
        cells = [[rows.texts[index] for index in row] for row in text_indices.tolist()]
        for row, starts, cell_index, position in zip(cells, cell_starts, cell_indices, positions, strict=True):
            word = split_words(row[cell_index], int(position - starts[cell_index]) + 1)[-1]
            row[cell_index] = delete_spans(row[cell_index], [(word.start, word.end)])

        schema = {column: pl.String for columns in preprocessor.text_inputs for column in columns}
        text_rows = preprocessor.select_text_inputs().encode(pl.DataFrame(cells, schema, orient="row"), backend)
        first_cell_indices = np.cumsum([0, *map(len, preprocessor.text_inputs)])
        input_indices = np.searchsorted(first_cell_indices, cell_indices, side="right") - 1
        return cls(
            replace(
                text_rows, category_ids=rows.category_ids[sources], numeric_features=rows.numeric_features[sources]
            ),
            sources,
            input_indices,
            positions - cell_starts[np.arange(len(sources)), first_cell_indices[input_indices]],
        )

    def compute_loss(
        self, network: AlignedNetwork, row_indices: Ints, word_vectors: Sequence[Tensor], targets: HeadOutputs
    ) -> Tensor:
        """Return the loss of a batch's rows `row_indices`, estimated from the variants of some of them.

        The error of an effect costs as much as an equal error of an average prediction.
        """
        batch_indices, variant_indices = self._sample_variants(row_indices)
        if not len(batch_indices):
            return word_vectors[0].new_zeros(())
        errors = self.compute_errors(network, [words[batch_indices] for words in word_vectors], variant_indices)
        zeros = {name: torch.zeros_like(error) for name, error in errors.items()}
        return build_divergence_function(network.heads, targets)(zeros, errors) * len(row_indices) / len(batch_indices)

    def compute_errors(
        self, network: AlignedNetwork, source_vectors: Sequence[Tensor], variant_indices: Ints
    ) -> HeadOutputs:
        """Return each measured removal effect minus the deleted word's term, shape (variant_count, output_size)."""
        device = source_vectors[0].device
        variant_vectors = network.trunk.encode_words(build_batch(self.encoded_rows, variant_indices, device))
        differences = []
        for input_index, (source, variant) in enumerate(zip(source_vectors, variant_vectors, strict=True)):
            is_kept = np.arange(source.shape[1]) != self.word_indices[variant_indices, None]
            is_kept |= self.input_indices[variant_indices, None] != input_index
            differences.append((torch.from_numpy(is_kept).to(source)[:, None] @ source)[:, 0] - variant.sum(dim=1))
        difference = torch.cat(differences, dim=1)
        return {name: difference @ head.weight[:, : difference.shape[1]].T for name, head in network.heads.items()}

    def _sample_variants(self, row_indices: Ints) -> tuple[Ints, Ints]:
        """Return indices into `row_indices`, and one variant of each. Checkpoints restore torch's generator."""
        starts, stops = (np.searchsorted(self.source_indices, row_indices + offset) for offset in (0, 1))
        candidates = np.flatnonzero(stops > starts)
        chosen = candidates[torch.randperm(len(candidates)).numpy()[: int(np.ceil(_BATCH_FRACTION * len(row_indices)))]]
        return chosen, starts[chosen] + (torch.rand(len(chosen)).numpy() * (stops - starts)[chosen]).astype(int)
