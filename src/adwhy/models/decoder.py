"""The interface of a causal language model whose tokens form a tree, so that texts with one prefix compute it once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from adwhy.core.messages import Message
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.stats.arrays import Floats, Ints

DECODER_ERROR_HINT = Message("models.decoder_hint")
ROOT_NODE = 0
"""The parent of a text's first token. Nothing attends to it."""
_MASKED_SCORE = np.float32(-1e9)


class DecoderInputs(NamedTuple):
    ids: Ints
    """Shape (1, token_count)."""
    positions: Ints
    """Shape (1, token_count): each token's depth in the tree."""
    output_indices: Ints
    """The tokens whose next-token logits are needed."""
    attention_bias: Floats
    """Shape (token_count, node_count + token_count): 0 for the token itself and its ancestors, and else very low."""
    past_states: Floats
    """The earlier nodes' keys and values, shape (2 * layer_count, head_count, node_count, head_size)."""

    def flatten(self) -> list[NDArray[np.generic]]:
        """Each layer's states are a separate input, since a graph would copy its slices."""
        return [*self[:-1], *self.past_states]


class Decoder(Protocol):
    @property
    def state_shape(self) -> tuple[int, ...]:
        """The shape of `past_states` for one node."""

    def compute_outputs(self, inputs: DecoderInputs) -> Sequence[Floats]:
        """Return the logits, shape (output_count, vocabulary_size), and the new tokens' keys and values."""


class DecoderBackend(Protocol):
    def load_decoder(self, source: PretrainedSource) -> Decoder: ...


@dataclass(frozen=True)
class TokenTree:
    """The tokens that a decoder has read. It is immutable, so a prompt's tree serves any number of requests."""

    states: Floats
    ancestor_mask: NDArray[np.bool_]
    """Shape (node_count, node_count): whether the column's node is the row's node or one of its ancestors."""

    @classmethod
    def create_empty(cls, state_shape: Sequence[int]) -> Self:
        return cls(np.zeros(state_shape, dtype=np.float32), np.zeros((1, 1), dtype=bool))

    @property
    def node_count(self) -> int:
        return len(self.ancestor_mask)

    def build_inputs(self, ids: Sequence[int], parents: Sequence[int], output_indices: Sequence[int]) -> DecoderInputs:
        """The new tokens are numbered from `node_count`, and each one's parent must precede it."""
        mask = np.zeros((len(ids), self.node_count + len(ids)), dtype=bool)
        for index, parent in enumerate(parents):
            if parent < self.node_count:
                mask[index, : self.node_count] = self.ancestor_mask[parent]
            else:
                mask[index] = mask[parent - self.node_count]
            mask[index, self.node_count + index] = True
        return DecoderInputs(
            ids=np.array([ids], dtype=np.int64),
            positions=mask.sum(axis=1, dtype=np.int64)[None] - 1,
            output_indices=np.array(output_indices, dtype=np.int64),
            attention_bias=np.where(mask, np.float32(0), _MASKED_SCORE),
            past_states=self.states,
        )

    def add_tokens(
        self, decoder: Decoder, ids: Sequence[int], parents: Sequence[int], output_indices: Sequence[int]
    ) -> tuple[Self, Floats]:
        """Return the larger tree, and the next-token logits after each of `output_indices`, which index `ids`."""
        inputs = self.build_inputs(ids, parents, output_indices)
        logits, states = decoder.compute_outputs(inputs)
        mask = np.vstack([np.pad(self.ancestor_mask, ((0, 0), (0, len(ids)))), inputs.attention_bias == 0])
        return type(self)(np.concatenate([self.states, states], axis=2), mask), logits

    def list_chain_parents(self, token_count: int) -> range:
        """Return the parents of tokens that follow the last node, one after another."""
        return range(self.node_count - 1, self.node_count - 1 + token_count)

    def add_chain(self, decoder: Decoder, ids: Sequence[int]) -> tuple[Self, Floats]:
        """Continue the last node with `ids`. The logits have shape (1, vocabulary_size)."""
        return self.add_tokens(decoder, ids, self.list_chain_parents(len(ids)), [len(ids) - 1])
