"""The Sparse-Interest network (SINE; Tan et al., WSDM 2021)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from adwhy.core.distributed import NamedArrays
from adwhy.core.messages import Message
from adwhy.core.progress import track_progress
from adwhy.nn.devices import use_seed
from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.tasks.recommend.item_graph import ItemGraph
from adwhy.tasks.recommend.scorers import Scorer, select_largest
from adwhy.tasks.recommend.sequences import Queries, Sequences
from adwhy.training.optimizers import AdamW

_HISTORY_LENGTH, _ACTIVE_CONCEPT_COUNT, _ATTENTION_SIZE = 12, 2, 16
_TEMPERATURE = 0.07
_DROPOUT, _COVARIANCE_PENALTY = 0.2, 0.1
_BATCH_SIZE, _MAX_NEGATIVE_COUNT = 512, 2_048
_EPOCH_COUNT, _STEP_COUNT_RANGE = 5, (40, 3_000)
_LEARNING_RATE, _WEIGHT_DECAY = 0.01, 0.05


class _AttentionScores(nn.Sequential):
    def __init__(self, size: int, head_count: int) -> None:
        super().__init__(nn.Linear(size, _ATTENTION_SIZE), nn.Tanh(), nn.Linear(_ATTENTION_SIZE, head_count))


class SineNetwork(nn.Module):
    """Parameters whose names start with `item_` have a row for each item."""

    def __init__(self, item_vectors: Tensor, concepts: Tensor) -> None:
        super().__init__()
        size = item_vectors.shape[1]
        self.item_inputs, self.item_outputs = nn.Parameter(item_vectors.clone()), nn.Parameter(item_vectors.clone())
        self.item_biases = nn.Parameter(torch.zeros(len(item_vectors)))
        self.concepts = nn.Parameter(concepts.clone())
        self.positions = nn.Parameter(torch.zeros(_HISTORY_LENGTH, size))
        self.summary_attention = _AttentionScores(size, 1)
        self.interest_attention = _AttentionScores(size, _ACTIVE_CONCEPT_COUNT)
        self.intent_attention = _AttentionScores(size, 1)
        self.recency_logits = nn.Parameter(-0.3 * torch.arange(_HISTORY_LENGTH).float()[:, None])
        self.interest_norm = nn.LayerNorm(size)

    def forward(self, history: Tensor) -> Tensor:
        """Map past items, shape (batch, length), latest first and padded with -1, to user vectors (batch, size)."""
        items = functional.embedding(history.clamp(min=0), self.item_inputs)
        logit_offsets = self.recency_logits - 1e4 * (history < 0)[:, :, None]

        def attend(scores: Tensor) -> Tensor:
            return (scores + logit_offsets).transpose(1, 2).softmax(dim=2)

        summary = (attend(self.summary_attention(items)) @ items)[:, 0]
        concept_scores, concept_indices = (summary @ self.concepts.T).topk(_ACTIVE_CONCEPT_COUNT)
        # The sigmoid passes a gradient to the choice of concepts.
        concepts = functional.embedding(concept_indices, self.concepts) * concept_scores.sigmoid()[:, :, None]
        assignments = (_normalize(concepts) @ _normalize(items).transpose(1, 2) / _TEMPERATURE).softmax(dim=1)
        weights = assignments * attend(self.interest_attention(items + self.positions))
        interests = self.interest_norm(weights @ items)
        intent_inputs = assignments.transpose(1, 2) @ concepts
        intent = attend(self.intent_attention(intent_inputs + self.positions)) @ intent_inputs
        interest_weights = (_normalize(intent) @ _normalize(interests).transpose(1, 2) / _TEMPERATURE).softmax(dim=2)
        return functional.dropout((interest_weights @ interests)[:, 0], _DROPOUT, self.training)

    def compute_loss(self, history: Tensor, targets: Tensor, negatives: Tensor, log_inclusion: Tensor) -> Tensor:
        """Softmax over the targets and shared uniform negatives, plus the concepts' covariance."""
        items, target_columns = torch.cat([targets, negatives]).unique(return_inverse=True)
        logits = functional.linear(
            self(history), functional.embedding(items, self.item_outputs), self.item_biases[items]
        )
        # A sampled softmax learns the log of the odds against the sampling probability.
        logits = logits - log_inclusion[items]
        similarities = _normalize(self.concepts) @ _normalize(self.concepts).T
        penalty = similarities.triu(1).square().mean()
        return functional.cross_entropy(logits, target_columns[: len(targets)]) + _COVARIANCE_PENALTY * penalty


def _normalize(vectors: Tensor) -> Tensor:
    return functional.normalize(vectors, dim=-1)


@dataclass(frozen=True)
class SineScorer(Scorer):
    graph: ItemGraph
    weights: NamedArrays

    @cached_property
    def _network(self) -> SineNetwork:
        state = {name: torch.tensor(array) for name, array in self.weights.items()}
        network = SineNetwork(state["item_inputs"], state["concepts"])
        network.load_state_dict(state)
        return network.eval().requires_grad_(False)

    def _encode_users(self, queries: Queries) -> Floats:
        return np.asarray(self._network(torch.from_numpy(queries.pad_history(_HISTORY_LENGTH))))

    def retrieve_items(self, queries: Queries, count: int, is_allowed: Bools) -> Ints:
        logits = self._encode_users(queries) @ self.weights["item_outputs"].T
        logits += np.where(is_allowed, self.weights["item_biases"], -np.inf)
        logits[queries.seen_matrix.nonzero()] = -np.inf
        return select_largest(np.broadcast_to(np.arange(logits.shape[1]), logits.shape), logits, count)

    def compute_logits(self, queries: Queries, items: Ints) -> Floats:
        products = self.weights["item_outputs"][items] @ self._encode_users(queries)[:, :, None]
        return np.asarray(products[:, :, 0] + self.weights["item_biases"][items])


def fit_sine(sequences: Sequences, graph: ItemGraph, concepts: Floats, rng: np.random.Generator) -> NamedArrays:
    """Start from the graph's item vectors and from `concepts`, their cluster centers, which keeps concepts apart."""
    queries = sequences.build_step_queries()
    step_count = int(np.clip(_EPOCH_COUNT * len(queries) // _BATCH_SIZE, *_STEP_COUNT_RANGE))
    batch_size = min(_BATCH_SIZE, max(_EPOCH_COUNT * len(queries) // step_count, 1))
    negative_count = min(_MAX_NEGATIVE_COUNT, graph.item_count)
    target_shares = (graph.counts + 1) / (graph.counts + 1).sum()
    inclusion = 1 - (1 - target_shares) ** batch_size * (1 - negative_count / graph.item_count)
    with use_seed(rng), track_progress(Message("recommend.training_sine"), step_count) as advance:
        network = SineNetwork(torch.tensor(graph.vectors), torch.tensor(concepts))
        network.item_outputs.data *= 0.3
        network.item_biases.data = torch.tensor(np.log(target_shares * graph.item_count))
        log_inclusion = torch.tensor(np.log(inclusion))
        optimizer = AdamW(list(network.parameters()), _LEARNING_RATE, _WEIGHT_DECAY)
        averages = {name: tensor.clone() for name, tensor in network.state_dict().items()}
        for step in range(step_count):
            batch = queries.take(rng.integers(len(queries), size=batch_size))
            targets = sequences.items[rng.integers(batch.ends, batch.target_ends)]
            negatives = rng.choice(graph.item_count, negative_count, replace=False)
            network.zero_grad()
            history = torch.from_numpy(batch.pad_history(_HISTORY_LENGTH))
            network.compute_loss(
                history, torch.from_numpy(targets), torch.from_numpy(negatives), log_inclusion
            ).backward()
            optimizer.step()
            for name, tensor in network.state_dict().items():
                averages[name].lerp_(tensor, min(1.0, 4 / (step + 1)))
            advance(1)
    return {name: tensor.numpy() for name, tensor in averages.items()}
