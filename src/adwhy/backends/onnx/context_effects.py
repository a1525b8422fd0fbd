"""Run a backbone's forward and backward pass for one-pass explanations as an ONNX graph."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from adwhy.backends.onnx.graphs import Graph, load_cached_graph
from adwhy.backends.onnx.text import build_export_inputs
from adwhy.core import progress
from adwhy.core.messages import Message
from adwhy.core.threads import get_thread_count
from adwhy.explain.gradients import ContextBatch
from adwhy.preprocessing.encoders import LayerGroups
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.stats.arrays import Floats


@dataclass(frozen=True)
class OnnxContextEffectRuntime:
    graph: Graph
    batch_token_count: int = 160

    def estimate_effects(self, batches: Iterable[ContextBatch]) -> Iterator[Floats]:
        with ThreadPoolExecutor(get_thread_count()) as executor:
            yield from (outputs[0] for outputs in executor.map(self.graph.compute_outputs, batches))


@lru_cache(maxsize=2)
def load_context_effect_runtime(
    source: PretrainedSource, layer_groups: LayerGroups | None
) -> OnnxContextEffectRuntime | None:
    """Return None if the backbone has no graph."""
    key = f"context effects {source.weights_key} {layer_groups}"
    graph = load_cached_graph(key, partial(_export_network, source, layer_groups))
    return OnnxContextEffectRuntime(graph) if graph else None


def _export_network(source: PretrainedSource, layer_groups: LayerGroups | None, directory: Path) -> None:
    with progress.track_progress(Message("backends.exporting_backbone"), 1):
        import torch

        from adwhy.backends.onnx.export import export_module
        from adwhy.nn.pretrained.context_effects import ContextEffectNetwork
        from adwhy.nn.pretrained.text_network import load_transformer

        network = ContextEffectNetwork(load_transformer(source, torch.device("cpu"), torch.float32), layer_groups)
        gradient = np.random.default_rng(0).standard_normal(network.state_size, dtype=np.float32)
        *examples, calibration_batch = (
            ContextBatch(ids, weights, np.tile(gradient, (*weights.shape[:2], 1)), (weights == 0).astype(np.float32))
            for ids, weights in build_export_inputs(source)
        )
        export_module(network, examples, directory, calibration_batch)
