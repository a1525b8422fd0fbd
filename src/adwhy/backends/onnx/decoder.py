"""Run a causal language model as an ONNX graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from adwhy.backends.onnx.graphs import Arrays, Graph, load_cached_graph
from adwhy.backends.onnx.text import CALIBRATION_TEXT
from adwhy.core import progress
from adwhy.core.messages import Message
from adwhy.models.decoder import DECODER_ERROR_HINT, DecoderInputs, TokenTree
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.stats.arrays import Floats

_EXAMPLE_TOKEN_COUNTS = ((2, 3), (4, 1), (9, 12))
"""Of past tokens and of new ones."""
_FIRST_STATE_INPUT_INDEX = DecoderInputs._fields.index("past_states")


@dataclass(frozen=True)
class OnnxDecoder:
    """Implements `Decoder`."""

    graph: Graph

    @property
    def state_shape(self) -> tuple[int, ...]:
        state_shapes = self.graph.list_input_shapes()[_FIRST_STATE_INPUT_INDEX:]
        head_count, _, head_size = state_shapes[0]
        return len(state_shapes), int(head_count), 1, int(head_size)

    def compute_outputs(self, inputs: DecoderInputs) -> Sequence[Floats]:
        return self.graph.compute_outputs(inputs.flatten())


@lru_cache(maxsize=1)
def load_onnx_decoder(source: PretrainedSource) -> OnnxDecoder | None:
    """Return None if the model has no graph."""
    graph = load_cached_graph(f"decoder {source.weights_key}", partial(_export_decoder, source))
    return OnnxDecoder(graph) if graph else None


def _export_decoder(source: PretrainedSource, directory: Path) -> None:
    with progress.track_progress(Message("backends.exporting_decoder"), 1):
        import torch

        from adwhy.backends.onnx.export import export_module
        from adwhy.nn.pretrained.decoder_network import load_decoder_network

        network = load_decoder_network(source, torch.device("cpu"))
        ids = source.load_tokenizer(DECODER_ERROR_HINT).encode(CALIBRATION_TEXT).ids

        def build_inputs(past_count: int, token_count: int) -> Arrays:
            tree, _ = TokenTree.create_empty(network.state_shape).add_chain(network, ids[:past_count])
            new_ids = ids[past_count : past_count + token_count]
            return tree.build_inputs(new_ids, tree.list_chain_parents(token_count), range(token_count)).flatten()

        examples = [build_inputs(*counts) for counts in _EXAMPLE_TOKEN_COUNTS]
        export_module(network, examples, directory, build_inputs(1, len(ids) - 1))
