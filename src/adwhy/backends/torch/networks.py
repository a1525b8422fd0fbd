"""Run trained torch networks on encoded rows, and convert their weights to and from NumPy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from adwhy.backends.network_outputs import predict_in_chunks
from adwhy.core.distributed import NamedArrays
from adwhy.models.backend import ModelSpec, RationaleSpec
from adwhy.models.ensemble import Ensemble
from adwhy.models.outputs import ModelOutput
from adwhy.nn.batches import build_batch, convert_batch_arrays
from adwhy.nn.creative import CreativeNetwork, build_network, compute_mean_outputs
from adwhy.nn.rationale import SpanTaggerNetwork, WordTaggerNetwork
from adwhy.preprocessing.batch_arrays import BatchArrays
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.stats.arrays import Floats, Ints

ModuleT = TypeVar("ModuleT", bound=nn.Module)


@dataclass(frozen=True)
class TorchNetworks:
    members: list[CreativeNetwork]
    device: torch.device

    @property
    def member_count(self) -> int:
        return len(self.members)

    @torch.no_grad()
    def predict_outputs(
        self, encoded_rows: EncodedRows, row_indices: Ints, *, return_attention: bool = False
    ) -> ModelOutput:
        def compute_outputs(arrays: BatchArrays) -> list[Floats]:
            outputs = compute_mean_outputs(self.members, convert_batch_arrays(arrays, self.device))
            return [tensor.cpu().numpy() for tensor in outputs]

        head_sizes = {name: head.out_features for name, head in self.members[0].heads.items()}
        return predict_in_chunks(
            compute_outputs, head_sizes, encoded_rows, row_indices, return_attention=return_attention
        )

    def select_member(self, member_index: int) -> Self:
        return replace(self, members=[self.members[member_index]])

    def export_weights(self) -> NamedArrays:
        return _export_weights(self.members)

    @classmethod
    def from_weights(cls, spec: ModelSpec, member_count: int, weights: NamedArrays, device: torch.device) -> Self:
        def build_member() -> CreativeNetwork:
            return build_network(spec.preprocessor, spec.config, spec.outcomes)

        return cls(_load_members(build_member, member_count, weights, device), device)


def get_torch_networks(ensemble: Ensemble) -> TorchNetworks:
    """Return the modules of an `ensemble` that has networks."""
    networks = ensemble.network_scorer.networks
    networks = getattr(networks, "torch_networks", networks)  # A graph's modules are loaded on demand.
    assert isinstance(networks, TorchNetworks)
    return networks


@dataclass(frozen=True)
class TorchRationaleNetworks:
    members: Sequence[WordTaggerNetwork]
    device: torch.device

    @torch.no_grad()
    def predict_probabilities(self, encoded_rows: EncodedRows, row_indices: Ints) -> list[Floats]:
        probabilities_by_row: dict[int, Floats] = {}
        for chunk in encoded_rows.iterate_chunks(row_indices):
            (text,) = build_batch(encoded_rows, row_indices[chunk], self.device).texts
            probabilities = _average_members([network.compute_probabilities(text) for network in self.members])
            row_starts = np.cumsum(text.cell_lengths.numpy())[:-1]
            probabilities_by_row.update(zip(chunk, np.split(probabilities, row_starts), strict=True))
        return [probabilities_by_row[index] for index in range(len(row_indices))]

    def export_weights(self) -> NamedArrays:
        return _export_weights(self.members)

    @classmethod
    def from_weights(cls, spec: RationaleSpec, member_count: int, weights: NamedArrays, device: torch.device) -> Self:
        def build_member() -> WordTaggerNetwork:
            network_type = SpanTaggerNetwork if spec.tagger_name == "span" else WordTaggerNetwork
            return network_type(spec.preprocessor, spec.config, spec.label_count)

        return cls(_load_members(build_member, member_count, weights, device), device)


def _export_weights(members: Sequence[nn.Module]) -> NamedArrays:
    return {name: tensor.cpu().numpy() for name, tensor in nn.ModuleList(members).state_dict().items()}


def _load_members(
    build_member: Callable[[], ModuleT], member_count: int, weights: NamedArrays, device: torch.device
) -> list[ModuleT]:
    with torch.random.fork_rng(devices=[]):  # Loading must not advance the caller's random state.
        members = [build_member() for _ in range(member_count)]
    try:
        nn.ModuleList(members).load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    except RuntimeError as error:
        raise ValueError("The weights do not match the network architecture.") from error
    return [member.to(device).eval() for member in members]


def _average_members(member_tensors: Sequence[Tensor]) -> Floats:
    return torch.stack(list(member_tensors)).mean(dim=0).cpu().numpy()
