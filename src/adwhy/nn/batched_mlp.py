"""Several small MLPs evaluated in one batched product: ensemble members, or one subnetwork per feature set."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


class BatchedMLP(nn.Module):
    input_mask: Tensor

    def __init__(self, input_mask: Tensor, layer_sizes: Sequence[int], activation: Callable[[Tensor], Tensor]) -> None:
        """`input_mask` has shape (network_count, input_size). The last of `layer_sizes` is the output size."""
        super().__init__()
        self.register_buffer("input_mask", input_mask.float()[:, :, None], persistent=False)
        self._activation = activation
        network_count, input_size = input_mask.shape
        fan_ins = [self.input_mask.sum(dim=1, keepdim=True), *map(torch.tensor, layer_sizes)]
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for (in_size, out_size), fan_in in zip(pairwise([input_size, *layer_sizes]), fan_ins, strict=False):
            self.weights.append((2 * torch.rand(network_count, in_size, out_size) - 1) / fan_in.sqrt())
            self.biases.append((2 * torch.rand(network_count, 1, out_size) - 1) / fan_in.sqrt())

    def get_masked_weights(self) -> list[Tensor]:
        """Return each layer's weights, shape (network_count, in_size, out_size), with masked inputs zeroed."""
        first_weight, *later_weights = self.weights.parameters()
        return [first_weight * self.input_mask, *later_weights]

    def forward(self, inputs: Tensor) -> Tensor:
        """Map ([network_count,] row_count, input_size) to (network_count, row_count, output_size)."""
        hidden = inputs.expand(len(self.input_mask), -1, -1)
        for layer_index, (weight, bias) in enumerate(
            zip(self.get_masked_weights(), self.biases.parameters(), strict=True)
        ):
            hidden = torch.baddbmm(bias, self._activation(hidden) if layer_index else hidden, weight)
        return hidden
