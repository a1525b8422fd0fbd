"""Score encoded rows in chunks, with whichever runtime computes one chunk's outputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from adwhy.models.outputs import ModelOutput, RowAttentionWeights, Scores
from adwhy.preprocessing.batch_arrays import BatchArrays, gather_batch_arrays
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.stats.arrays import Floats, Ints


def predict_in_chunks(
    compute_outputs: Callable[[BatchArrays], Sequence[Floats]],
    head_sizes: Mapping[str, int],
    encoded_rows: EncodedRows,
    row_indices: Ints,
    *,
    return_attention: bool,
) -> ModelOutput:
    """`compute_outputs` returns what `nn.creative.compute_mean_outputs` does."""
    scores: Scores = {name: np.zeros((len(row_indices), size)) for name, size in head_sizes.items()}
    attention_by_row: dict[int, RowAttentionWeights] = {}
    for chunk in encoded_rows.iterate_chunks(row_indices):
        batch = gather_batch_arrays(encoded_rows, row_indices[chunk])
        outputs = compute_outputs(batch)
        for score, head_output in zip(scores.values(), outputs, strict=False):
            score[chunk] = head_output
        if return_attention:
            attention_by_row.update(zip(chunk, _iterate_row_attention(batch, outputs[len(scores) :]), strict=True))
    return ModelOutput(scores, [attention_by_row[index] for index in sorted(attention_by_row)])


def _iterate_row_attention(batch: BatchArrays, attention: Sequence[Floats]) -> Iterator[RowAttentionWeights]:
    frame_start, input_start = len(batch.texts), len(batch.texts) + len(batch.media)
    for row_index in range(len(batch.category_ids)):
        row_weights = [weights[row_index] for weights in attention]
        word_weights = (weights[text.mask[row_index]] for weights, text in zip(row_weights, batch.texts, strict=False))
        yield RowAttentionWeights(
            np.concatenate([np.zeros(0), *word_weights]),
            row_weights[frame_start:input_start],
            np.concatenate([np.zeros(0), *row_weights[input_start:]]),
        )
