"""A bidirectional recurrent layer over packed sequences."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from adwhy.stats.arrays import Ints

_MIN_LENGTH_RATIO = 0.5
"""Relative to a bucket's longest sequence. More buckets would cost more in steps than they save in padding."""


class BidirectionalRNN(nn.Module):
    """Equivalent to torch's bidirectional layer on a `PackedSequence`, which is several times slower on a CPU.

    Sequences are bucketed by length, and both directions process the padding last.
    """

    def __init__(self, layer_type: type[nn.LSTM | nn.GRU], input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.output_size = 2 * hidden_size
        self.forward_layer = layer_type(input_size, hidden_size)
        self.backward_layer = layer_type(input_size, hidden_size)

    def train(self, mode: bool = True) -> Self:
        """Stay in training mode, which cuDNN requires for gradients. Without dropout, the output is the same."""
        return super().train()

    def forward(self, packed: Tensor, lengths: Tensor) -> Tensor:
        """Map (item_count, input_size) to (item_count, output_size). `lengths` must be on the CPU."""
        if not len(packed):
            return packed.new_zeros(0, self.output_size)
        counts = lengths.numpy()
        starts, buckets = np.cumsum(counts) - counts, _bucket_by_length(counts)
        steps = [np.minimum(np.arange(counts[bucket[0]])[:, None], counts[bucket] - 1) for bucket in buckets]
        forward_indices = [starts[bucket] + step for bucket, step in zip(buckets, steps, strict=True)]
        backward_indices = [(starts + counts - 1)[bucket] - step for bucket, step in zip(buckets, steps, strict=True)]
        return torch.cat(
            [
                _run_layer(self.forward_layer, packed, forward_indices),
                _run_layer(self.backward_layer, packed, backward_indices),
            ],
            dim=1,
        )


def _bucket_by_length(lengths: Ints) -> list[Ints]:
    """Return buckets of the indices of nonempty sequences, longest first."""
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    buckets: list[Ints] = []
    while len(order):
        size = np.count_nonzero(lengths[order] >= _MIN_LENGTH_RATIO * lengths[order[0]] - 2)
        buckets.append(order[:size])
        order = order[size:]
    return buckets


def _run_layer(layer: nn.RNNBase, packed: Tensor, bucket_indices: list[Ints]) -> Tensor:
    """Each bucket has shape (step_count, sequence_count). Padding repeats the last item, whose first state is kept."""
    layer.flatten_parameters()  # A copied layer's weights are not contiguous, so cuDNN would copy them at every call.
    item_indices = np.concatenate([bucket.ravel() for bucket in bucket_indices])
    gathered = packed.index_select(0, torch.from_numpy(item_indices).to(packed.device)).split(
        [bucket.size for bucket in bucket_indices]
    )
    states = [
        layer(inputs.view(*bucket.shape, -1))[0].flatten(0, 1)
        for inputs, bucket in zip(gathered, bucket_indices, strict=True)
    ]
    return torch.cat(states).index_select(
        0, torch.from_numpy(np.unique(item_indices, return_index=True)[1]).to(packed.device)
    )
