"""The bucketed recurrent layer matches torch's."""

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from adwhy.nn.recurrent import BidirectionalRNN


@pytest.mark.parametrize("layer_type", [nn.LSTM, nn.GRU])
def test_bidirectional_rnn_matches_torch_on_packed_sequences(layer_type):
    torch.manual_seed(0)
    reference, lengths = layer_type(4, 3, bidirectional=True), torch.tensor([3, 0, 40, 1, 17, 40, 9])
    torch.manual_seed(0)
    layer, packed = BidirectionalRNN(layer_type, 4, 3), torch.randn(int(lengths.sum()), 4, requires_grad=True)
    sequences = pack_sequence(
        [tensor for tensor in packed.split(lengths.tolist()) if len(tensor)], enforce_sorted=False
    )
    results = layer(packed, lengths), torch.cat(unpack_sequence(reference(sequences)[0]))
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(tensor.square().sum(), packed) for tensor in results))
