import numpy as np
import torch

from adwhy.preprocessing.encoded_rows import EncodedRows


def compute_mean_states(word_states, text_lengths):
    row_indices, no_fields = np.arange(len(text_lengths)), np.zeros((len(text_lengths), 0))
    offsets = np.cumsum(text_lengths) - text_lengths
    encoded_rows = EncodedRows((row_indices[:, None],), text_lengths, offsets, None, word_states, no_fields, no_fields)
    return encoded_rows.compute_mean_states(row_indices)


def test_mean_states_equal_float16_embedding_bag():
    """The support vectors of format 1 were computed by `embedding_bag`."""
    rng = np.random.default_rng(0)
    text_lengths = np.append(0, rng.integers(40, size=300))
    word_states = rng.normal(size=(text_lengths.sum(), 16)).astype(np.float16)
    offsets = torch.from_numpy(np.cumsum(text_lengths) - text_lengths)
    expected = torch.nn.functional.embedding_bag(torch.arange(len(word_states)), torch.from_numpy(word_states), offsets)

    np.testing.assert_array_equal(compute_mean_states(word_states, text_lengths), expected.numpy())


def test_mean_state_of_long_text_does_not_overflow():
    word_states = np.full((40_000, 1), -8, dtype=np.float16)

    assert compute_mean_states(word_states, np.array([len(word_states)])).item() == -8
