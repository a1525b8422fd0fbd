"""The multi-critic, multi-gate mixture of experts (M3oE; Xie et al., WSDM 2021)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from adwhy.nn.devices import use_seed
from adwhy.stats.arrays import Floats
from adwhy.tasks.related.config import ExpertName
from adwhy.tasks.related.features import PairInputs
from adwhy.training.optimizers import AdamW

_FIELD_SIZE, _EXPERT_SIZE, _GATE_COUNT = 8, 16, 4
_BATCH_SIZE, _EPOCH_COUNT, _MIN_STEP_COUNT = 128, 2, 60
_LEARNING_RATE, _WEIGHT_DECAY = 0.005, 0.1
_SCORING_BATCH_SIZE = 256


def _build_mlp(input_size: int) -> nn.Module:
    return nn.Sequential(nn.Linear(input_size, 2 * _EXPERT_SIZE), nn.ReLU(), nn.Linear(2 * _EXPERT_SIZE, _EXPERT_SIZE))


class M3oeNetwork(nn.Module):
    def __init__(self, code_count: int, example: PairInputs, expert_names: Sequence[ExpertName]) -> None:
        super().__init__()
        field_count = example.seed_fields.shape[2]
        self.fields = nn.Parameter(0.1 * torch.randn(code_count, _FIELD_SIZE))
        self.sides = nn.Parameter(0.1 * torch.randn(2 * field_count, _FIELD_SIZE))
        self.attention_projection = nn.Linear(_FIELD_SIZE, 3 * _FIELD_SIZE)
        input_sizes = {
            "interaction": 2 * field_count * _FIELD_SIZE,
            "similarity": field_count * (_FIELD_SIZE + 1) + example.similarities.shape[2],
            "information_gain": example.information_gains.shape[2],
        }
        self.experts = nn.ModuleDict({name: _build_mlp(input_sizes[name]) for name in expert_names})
        self.gates = nn.Linear(
            field_count * _FIELD_SIZE + example.seed_features.shape[1], _GATE_COUNT * len(expert_names)
        )
        self.gate_attention = nn.Linear(_EXPERT_SIZE, 1)
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(_EXPERT_SIZE, 1))

    def forward(self, inputs: PairInputs) -> Tensor:
        """Return logits of shape (seeds, candidates)."""
        seed_codes, candidate_codes, similarities, information_gains, seed_features = map(torch.from_numpy, inputs)
        seeds, candidates = (functional.embedding(codes, self.fields) for codes in (seed_codes, candidate_codes))
        products = seeds * candidates
        expert_inputs = {
            "similarity": torch.cat([products.flatten(2), products.sum(dim=3), similarities], dim=2),
            "information_gain": information_gains,
        }
        if "interaction" in self.experts:
            tokens = torch.cat([seeds.expand_as(candidates), candidates], dim=2) + self.sides
            queries, keys, values = self.attention_projection(tokens).chunk(3, dim=3)
            expert_inputs["interaction"] = (tokens + (queries @ keys.mT).softmax(dim=3) @ values).flatten(2)
        outputs = torch.stack([expert(expert_inputs[name]) for name, expert in self.experts.items()], dim=2)
        gates = self.gates(torch.cat([seeds.flatten(1), seed_features], dim=1)).view(len(seeds), 1, _GATE_COUNT, -1)
        mixtures = gates.softmax(dim=3) @ outputs
        logits: Tensor = self.head((self.gate_attention(mixtures).softmax(dim=2) * mixtures).sum(dim=2))[:, :, 0]
        return logits

    @torch.no_grad()
    def score_pairs(self, inputs: PairInputs) -> Floats:
        starts = range(0, len(inputs.seed_fields), _SCORING_BATCH_SIZE)
        return np.concatenate(
            [self(inputs.take(slice(start, start + _SCORING_BATCH_SIZE))).numpy() for start in starts]
        )


def fit_m3oe(inputs: PairInputs, code_count: int, expert_names: Sequence[ExpertName], seed: int) -> M3oeNetwork:
    """Each seed's first candidate was taken next, and the others are sampled negatives."""
    rng, seed_count = np.random.default_rng(seed), len(inputs.seed_fields)
    with use_seed(seed):
        network = M3oeNetwork(code_count, inputs, expert_names)
    optimizer = AdamW(list(network.parameters()), _LEARNING_RATE, _WEIGHT_DECAY)
    for _ in range(max(_EPOCH_COUNT * seed_count // _BATCH_SIZE, _MIN_STEP_COUNT)):
        logits = network(inputs.take(rng.integers(seed_count, size=_BATCH_SIZE)))
        network.zero_grad()
        # The logistic loss makes scores comparable between seeds, which a softmax would not.
        labels = (torch.arange(logits.shape[1]) == 0).float().expand_as(logits)
        functional.binary_cross_entropy_with_logits(logits, labels).backward()
        optimizer.step()
    return network
