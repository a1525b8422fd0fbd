"""The architecture for creatives and labeled rows (after Kitada, Iyatomi and Seki, KDD 2019).

texts, media, fields -> concatenation -> trunk (an MLP with a skip connection) -> one head per outcome
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from adwhy.core.model_config import ModelConfig
from adwhy.models.outcomes import Outcome
from adwhy.models.outcomes.head_spec import HeadSpec
from adwhy.nn.aligned import AlignedTrunk
from adwhy.nn.batches import Batch
from adwhy.nn.heads import build_head
from adwhy.nn.hierarchical import HierarchicalTrunk
from adwhy.nn.inputs import AttentionWeights, InputEncoder, TrunkOutput
from adwhy.nn.mixers import FeatureInteractionTrunk
from adwhy.nn.published_video import Ikeda2020Trunk
from adwhy.nn.sequence import SequenceTrunk
from adwhy.preprocessing.preprocessor import Preprocessor

_MLP_HIDDEN_SIZE = 64


class NetworkOutput(NamedTuple):
    head_outputs: dict[str, Tensor]
    """(row_count, output_size) by head name."""
    attention: AttentionWeights


class DefaultTrunk(nn.Module):
    def __init__(self, preprocessor: Preprocessor, config: ModelConfig) -> None:
        super().__init__()
        self.input_encoder = InputEncoder(preprocessor, config)
        self.mlp = nn.Sequential(nn.Linear(self.input_encoder.output_size, _MLP_HIDDEN_SIZE), nn.GELU())
        self.output_size = self.input_encoder.output_size + _MLP_HIDDEN_SIZE

    def forward(self, batch: Batch) -> TrunkOutput:
        vector, attention = self.input_encoder(batch)
        return TrunkOutput(torch.cat([vector, self.mlp(vector)], dim=1), attention)


def _build_trunk(
    preprocessor: Preprocessor, config: ModelConfig
) -> DefaultTrunk | FeatureInteractionTrunk | Ikeda2020Trunk | SequenceTrunk | HierarchicalTrunk | AlignedTrunk:
    if config.training.is_aligned:
        other_inputs = preprocessor.replace(text_inputs=())
        other_trunk = DefaultTrunk(other_inputs, config) if other_inputs.input_columns else None
        return AlignedTrunk(preprocessor, config, other_trunk, other_trunk.output_size if other_trunk else 0)
    if config.architecture.mixer:
        return FeatureInteractionTrunk(preprocessor, config)
    if config.architecture.hierarchy:
        return HierarchicalTrunk(preprocessor, config)
    if preprocessor.is_sequence:
        return SequenceTrunk(preprocessor, config)
    if config.architecture.wiring == "default":
        return DefaultTrunk(preprocessor, config)
    return Ikeda2020Trunk(preprocessor, config)


class CreativeNetwork(nn.Module):
    def __init__(self, preprocessor: Preprocessor, config: ModelConfig, head_specs: Mapping[str, HeadSpec]) -> None:
        super().__init__()
        self.trunk = _build_trunk(preprocessor, config)
        self.heads = {name: build_head(spec, self.trunk.output_size) for name, spec in head_specs.items()}
        self.head_modules = nn.ModuleDict(self.heads)

    def forward(self, batch: Batch) -> NetworkOutput:
        return self._apply_heads(*self.trunk(batch))

    def _apply_heads(self, vector: Tensor, attention: AttentionWeights) -> NetworkOutput:
        head_inputs = vector.expand(len(self.heads), -1, -1)  # A trunk may return a separate vector for each head.
        outputs = {name: head(inputs) for (name, head), inputs in zip(self.heads.items(), head_inputs, strict=True)}
        return NetworkOutput(outputs, attention)


class AlignedNetwork(CreativeNetwork):
    """Its attention is each word's share of the evidence for the first outcome."""

    trunk: AlignedTrunk

    def forward(self, batch: Batch, word_vectors: Sequence[Tensor] = ()) -> NetworkOutput:
        """`word_vectors` are the trunk's for `batch`, if the caller has them."""
        main_head = next(iter(self.heads.values()))
        return self._apply_heads(*self.trunk(batch, word_vectors or self.trunk.encode_words(batch), main_head))


def compute_mean_outputs(members: Sequence[CreativeNetwork], batch: Batch) -> tuple[Tensor, ...]:
    """Return the members' mean of each head's output, then of the attention over words, frames and inputs."""
    member_tensors = []
    for member in members:
        head_outputs, (words, frames, inputs) = member(batch)
        member_tensors.append([*head_outputs.values(), *words, *frames, *([] if inputs is None else [inputs])])
    return tuple(torch.stack(tensors).mean(dim=0) for tensors in zip(*member_tensors, strict=True))


def build_network(preprocessor: Preprocessor, config: ModelConfig, outcomes: Sequence[Outcome]) -> CreativeNetwork:
    network_type = AlignedNetwork if config.training.is_aligned else CreativeNetwork
    return network_type(preprocessor, config, {outcome.name: outcome.build_head_spec() for outcome in outcomes})
