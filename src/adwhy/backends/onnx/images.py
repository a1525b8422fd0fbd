"""Run a frozen vision model and the image statistics as an ONNX graph."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL.Image import Image

from adwhy.backends.onnx.graphs import Graph, load_cached_graph
from adwhy.core import progress
from adwhy.core.messages import Message
from adwhy.core.threads import get_thread_count
from adwhy.preprocessing.encoders import find_first_equal_images
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.stats.arrays import Floats

if TYPE_CHECKING:
    from adwhy.nn.pretrained.image_backbone import VisionBackbone


@dataclass(frozen=True)
class OnnxImageEncoder:
    """Implements `ImageEncoder`. The sizes come from the torch module, since only a fit asks for them."""

    source: PretrainedSource
    load_torch_backbone: Callable[[], "VisionBackbone"]
    prefers_torch: Callable[[], bool]
    dtype_name: str

    def get_image_size(self) -> int:
        return self.load_torch_backbone().get_image_size()

    def get_feature_group_sizes(self) -> tuple[int, ...]:
        return self.load_torch_backbone().get_feature_group_sizes()

    def encode_images(self, images: Sequence[Image]) -> Floats:
        if self.prefers_torch() or not (graph := load_image_graph(self.source)):
            return self.load_torch_backbone().encode_images(images)

        def encode_image(index: int) -> Floats:
            pixels = np.asarray(images[index]).transpose(2, 0, 1) / np.float32(255)
            return np.asarray(graph.compute_outputs([np.ascontiguousarray(pixels)])[0][0], dtype=np.float16)

        first_indices = find_first_equal_images(images)
        distinct_indices = list(dict.fromkeys(first_indices))
        with ThreadPoolExecutor(get_thread_count()) as executor:
            features_by_index = dict(zip(distinct_indices, executor.map(encode_image, distinct_indices), strict=True))
        return np.stack([features_by_index[index] for index in first_indices])


@lru_cache(maxsize=2)
def load_image_graph(source: PretrainedSource) -> Graph | None:
    return load_cached_graph(f"image {source.name} {source.version}", partial(_export_backbone, source))


def _export_backbone(source: PretrainedSource, directory: Path) -> None:
    """The weights stay in float32, since robustness checks measure the effect of barely visible changes."""
    with progress.track_progress(Message("backends.exporting_backbone"), 1):
        import torch

        from adwhy.backends.onnx.export import export_module
        from adwhy.nn.pretrained.image_backbone import ImageFeatureNetwork, VisionBackbone

        backbone = VisionBackbone(source, torch.device("cpu"), torch.float32)
        size, rng = backbone.get_image_size(), np.random.default_rng(0)
        shapes = ((size // 2 + 1, size), (size, size // 3), (size, size), (1, size))
        examples = [[rng.random((3, *shape), dtype=np.float32)] for shape in shapes]
        export_module(ImageFeatureNetwork(backbone), examples, directory)
