"""Run a frozen language model as an ONNX graph."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from adwhy.backends.onnx.graphs import Arrays, Graph, load_cached_graph
from adwhy.core import progress
from adwhy.core.messages import Message
from adwhy.core.threads import get_thread_count
from adwhy.preprocessing.encoders import LayerGroups
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.preprocessing.tokenization import split_words
from adwhy.preprocessing.window_tokenizer import TokenBatch, get_shared_tokenizer
from adwhy.stats.arrays import Floats

CALIBRATION_TEXT = (
    "Free shipping on every order over $50! Why 9 out of 10 runners switched to these shoes, and what happened next. "
    "She Asked One Simple Question. Nobody Could Answer It. the film was slow at first, but i didn't want it to end. "
    "Book a table today: 20% off for new members (terms apply). 今だけ送料無料。"
)
_EXAMPLES = (
    ("Try our new app", 2),
    ("A doctor explains the habit that ruins your sleep.", 1),
    (CALIBRATION_TEXT * 2, 1),
)
"""A text and its number of copies. The long one reveals a trace that omits the mask of a sliding attention window."""
_RESERVED_POSITION_COUNT = 2
"""RoBERTa's positions start after its padding index."""


@dataclass(frozen=True)
class OnnxWordStateRuntime:
    graph: Graph
    batch_token_count: int = 160
    """Larger batches outgrow the CPU's cache."""

    def encode_batches(self, batches: Iterable[TokenBatch]) -> Iterator[Floats]:
        """Batches run in parallel, since the many small operators of one batch leave cores idle."""
        with ThreadPoolExecutor(get_thread_count()) as executor:
            yield from executor.map(self._encode_batch, batches)

    def _encode_batch(self, batch: TokenBatch) -> Floats:
        return self.graph.compute_outputs([batch.ids, batch.pooling_weights])[0].astype(np.float16)


@lru_cache(maxsize=3)
def load_word_state_runtime(source: PretrainedSource, layer_groups: LayerGroups | None) -> OnnxWordStateRuntime | None:
    """Return None if the backbone has no graph."""
    key = f"text {source.weights_key} {layer_groups}"
    graph = load_cached_graph(key, partial(_export_backbone, source, layer_groups))
    return OnnxWordStateRuntime(graph) if graph else None


def build_export_inputs(source: PretrainedSource) -> Iterator[Arrays]:
    """Yield the token IDs and pooling weights of each example that an export verifies, and then of its calibration."""
    tokenizer = get_shared_tokenizer(source)
    token_count = tokenizer.max_token_count - _RESERVED_POSITION_COUNT
    for text, window_count in (*_EXAMPLES, (CALIBRATION_TEXT, 1)):
        window = tuple(f" {word.text}" for word in split_words(text))
        batch = tokenizer.build_token_batch([window] * window_count)
        yield batch.ids[:, :token_count], batch.pooling_weights[..., :token_count]


def _export_backbone(source: PretrainedSource, layer_groups: LayerGroups | None, directory: Path) -> None:
    """The graph omits the layers above the highest one in `layer_groups`, since no output depends on them."""
    with progress.track_progress(Message("backends.exporting_backbone"), 1):
        import torch

        from adwhy.backends.onnx.export import export_module
        from adwhy.nn.pretrained.text_network import WordStateNetwork, load_transformer

        transformer = load_transformer(source, torch.device("cpu"), torch.float32)
        transformer.set_attn_implementation("eager")
        *examples, calibration_inputs = build_export_inputs(source)
        network = WordStateNetwork(transformer, layer_groups)
        export_module(network, examples, directory, calibration_inputs)
