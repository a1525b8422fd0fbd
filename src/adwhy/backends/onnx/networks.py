"""Run a model's trained networks as one ONNX graph."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from adwhy.backends.network_outputs import predict_in_chunks
from adwhy.backends.onnx.graphs import Graph, load_cached_graph
from adwhy.core.distributed import NamedArrays
from adwhy.models.backend import ModelSpec, Networks
from adwhy.models.outputs import ModelOutput
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.stats.arrays import Ints

if TYPE_CHECKING:
    from adwhy.backends.torch.networks import TorchNetworks


@dataclass(frozen=True)
class OnnxNetworks:
    """Implements `Networks`."""

    graph: Graph
    spec: ModelSpec
    member_count: int
    weights: NamedArrays
    load_torch_networks: Callable[[], "TorchNetworks"]

    @cached_property
    def torch_networks(self) -> "TorchNetworks":
        return self.load_torch_networks()

    def predict_outputs(
        self, encoded_rows: EncodedRows, row_indices: Ints, *, return_attention: bool = False
    ) -> ModelOutput:
        if "torch_networks" in vars(self):  # A gradient method may have hooked the modules.
            return self.torch_networks.predict_outputs(encoded_rows, row_indices, return_attention=return_attention)
        return predict_in_chunks(
            lambda batch: self.graph.compute_outputs(batch.flatten_inputs()),
            {outcome.name: outcome.build_head_spec().output_size for outcome in self.spec.outcomes},
            encoded_rows,
            row_indices,
            return_attention=return_attention,
        )

    def select_member(self, member_index: int) -> Networks:
        return self.torch_networks.select_member(member_index)

    def export_weights(self) -> NamedArrays:
        return self.weights


def load_network_graph(spec: ModelSpec, member_count: int, weights: NamedArrays) -> Graph | None:
    """Return None if the networks have no graph. Raise `ValueError` if `weights` do not match `spec`."""
    preprocessor = spec.preprocessor
    # Recurrent and fine-tuned encoders batch their texts in Python, which a trace cannot record. A mixer scores long
    # logs, where importing torch is a small part of the time.
    has_trained_encoder = preprocessor.text_inputs and (preprocessor.is_fine_tuned or not preprocessor.backbone)
    if has_trained_encoder or preprocessor.is_sequence or spec.config.architecture.mixer:
        return None
    head_sizes = [(outcome.name, outcome.build_head_spec().output_size) for outcome in spec.outcomes]
    hasher = hashlib.sha256(f"{preprocessor.model_dump_json()} {spec.config} {head_sizes} {member_count}".encode())
    for name, array in sorted(weights.items()):
        hasher.update(f"{name} {array.shape} {array.dtype}".encode() + array.tobytes())
    return load_cached_graph(f"networks {hasher.hexdigest()}", partial(_export_networks, spec, member_count, weights))


def _export_networks(spec: ModelSpec, member_count: int, weights: NamedArrays, directory: Path) -> None:
    from adwhy.backends.onnx.network_export import export_networks

    export_networks(spec, member_count, weights, directory)
