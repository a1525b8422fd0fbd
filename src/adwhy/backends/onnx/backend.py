"""The default backend: ONNX Runtime for inference on the CPU, and torch for everything else."""

import sys
from dataclasses import dataclass
from functools import partial

from adwhy.backends.torch.backend import TorchBackend
from adwhy.core.devices import has_gpu_driver
from adwhy.core.distributed import NamedArrays
from adwhy.explain.gradients import ContextEffectRuntime
from adwhy.models.backend import ModelSpec, Networks
from adwhy.models.decoder import Decoder
from adwhy.preprocessing.encoders import ImageEncoder, LayerGroups
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.preprocessing.text_backbone import WordStateRuntime

_MIN_GPU_WINDOW_COUNT = 2000
"""The CPU encodes fewer texts than this in the time that torch and transformers take to start."""


@dataclass(frozen=True)
class OnnxBackend(TorchBackend):
    """Falls back to torch for a module that has no ONNX graph."""

    def _get_precision_name(self) -> str:
        if self.device_name not in ("auto", "cpu"):
            return super()._get_precision_name()
        return "onnx or gpu" if self.device_name == "auto" and has_gpu_driver() else "onnx"

    def _uses_gpu(self, *, is_large_workload: bool) -> bool:
        if self.device_name == "auto":
            return is_large_workload and has_gpu_driver() and self._resolve_device().type != "cpu"
        return self.device_name != "cpu"

    def _load_word_state_runtime(
        self, source: PretrainedSource, layer_groups: LayerGroups | None, window_count: int
    ) -> WordStateRuntime:
        if not self._uses_gpu(is_large_workload=window_count >= _MIN_GPU_WINDOW_COUNT):
            from adwhy.backends.onnx.text import load_word_state_runtime

            if runtime := load_word_state_runtime(source, layer_groups):
                return runtime
        return super()._load_word_state_runtime(source, layer_groups, window_count)

    def load_context_effect_runtime(
        self, source: PretrainedSource, layer_groups: LayerGroups | None, row_count: int
    ) -> ContextEffectRuntime:
        if not self._uses_gpu(is_large_workload=row_count >= _MIN_GPU_WINDOW_COUNT):
            from adwhy.backends.onnx.context_effects import load_context_effect_runtime

            if runtime := load_context_effect_runtime(source, layer_groups):
                return runtime
        return super().load_context_effect_runtime(source, layer_groups, row_count)

    def load_decoder(self, source: PretrainedSource) -> Decoder:
        if not self._uses_gpu(is_large_workload=False):
            from adwhy.backends.onnx.decoder import load_onnx_decoder

            if decoder := load_onnx_decoder(source):
                return decoder
        return super().load_decoder(source)

    def load_image_encoder(self, source: PretrainedSource) -> ImageEncoder:
        if self._uses_gpu(is_large_workload=False):
            return super().load_image_encoder(source)
        from adwhy.backends.onnx.images import OnnxImageEncoder

        load_torch_backbone = partial(self._load_vision_backbone, source)
        return OnnxImageEncoder(source, load_torch_backbone, self._is_torch_faster, self._get_precision_name())

    def _is_torch_faster(self) -> bool:
        """Once it is imported, as in a fit, torch encodes images faster with a GPU or bfloat16."""
        return is_torch_imported() and (
            self._uses_gpu(is_large_workload=True) or super()._get_precision_name() == "torch.bfloat16"
        )

    def load_networks(self, spec: ModelSpec, member_count: int, weights: NamedArrays) -> Networks:
        """A graph only saves the import of torch, so a process that has imported it uses the modules."""
        load_torch_networks = partial(self._load_torch_networks, spec, member_count, weights)
        if not is_torch_imported() and not self._uses_gpu(is_large_workload=False):
            from adwhy.backends.onnx.networks import OnnxNetworks, load_network_graph

            if graph := load_network_graph(spec, member_count, weights):
                return OnnxNetworks(graph, spec, member_count, weights, load_torch_networks)
        return load_torch_networks()

    def prepare_networks(self, spec: ModelSpec, networks: Networks) -> None:
        from adwhy.backends.onnx.networks import load_network_graph

        load_network_graph(spec, networks.member_count, networks.export_weights())


def is_torch_imported() -> bool:
    return "torch" in sys.modules
