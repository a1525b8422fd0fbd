"""The entry point of the PyTorch backend. Importing torch takes seconds, so each method imports what it needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from PIL.Image import Image

from adwhy.core import threads
from adwhy.core.distributed import NamedArrays
from adwhy.core.option_types import DeviceName
from adwhy.data.input_rows import InputRows
from adwhy.explain.gradients import ContextEffectRuntime, GradientBatch
from adwhy.models.backend import ModelSpec, Networks, RationaleSpec, RationaleTagger
from adwhy.models.decoder import Decoder
from adwhy.models.ensemble import Ensemble
from adwhy.models.fitted_model import FittedModel
from adwhy.models.outcomes import Outcome
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.encoders import ImageEncoder, LayerGroups, TextEncoder
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.preprocessing.text_backbone import TextBackbone, WordStateRuntime
from adwhy.stats.arrays import Floats

if TYPE_CHECKING:
    import torch

    from adwhy.backends.torch.networks import TorchNetworks
    from adwhy.nn.pretrained.image_backbone import VisionBackbone


@dataclass(frozen=True)
class TorchBackend:
    """Implements `Backend` and `GradientBackend`."""

    device_name: DeviceName

    def __post_init__(self) -> None:
        if self.device_name not in ("auto", "cpu"):  # These two are always available.
            self._resolve_device()

    def _resolve_device(self) -> "torch.device":
        from adwhy.nn.devices import resolve_device

        return resolve_device(self.device_name)

    def get_thread_count(self) -> int:
        return threads.get_thread_count()

    def set_thread_count(self, thread_count: int) -> None:
        threads.set_thread_count(thread_count)

    def _get_precision_name(self) -> str:
        from adwhy.nn.devices import resolve_backbone_dtype

        return str(resolve_backbone_dtype(self._resolve_device()))

    def load_text_encoder(self, source: PretrainedSource, layer_groups: LayerGroups | None = None) -> TextEncoder:
        load_runtime = partial(self._load_word_state_runtime, source, layer_groups)
        return TextBackbone(source, layer_groups, self._get_precision_name(), load_runtime)

    def _load_word_state_runtime(
        self, source: PretrainedSource, layer_groups: LayerGroups | None, window_count: int
    ) -> WordStateRuntime:
        from adwhy.nn.pretrained.text_network import WordStateNetwork, get_shared_transformer

        return WordStateNetwork(get_shared_transformer(source, self._resolve_device()), layer_groups)

    def load_decoder(self, source: PretrainedSource) -> Decoder:
        from adwhy.nn.pretrained.decoder_network import get_shared_decoder_network

        return get_shared_decoder_network(source, self._resolve_device())

    def load_image_encoder(self, source: PretrainedSource) -> ImageEncoder:
        return self._load_vision_backbone(source)

    def _load_vision_backbone(self, source: PretrainedSource) -> "VisionBackbone":
        from adwhy.nn.pretrained.image_backbone import get_shared_vision_backbone

        return get_shared_vision_backbone(source, self._resolve_device())

    def load_networks(self, spec: ModelSpec, member_count: int, weights: NamedArrays) -> Networks:
        return self._load_torch_networks(spec, member_count, weights)

    def prepare_networks(self, spec: ModelSpec, networks: Networks) -> None:
        pass

    def _load_torch_networks(self, spec: ModelSpec, member_count: int, weights: NamedArrays) -> "TorchNetworks":
        from adwhy.backends.torch.networks import TorchNetworks

        return TorchNetworks.from_weights(spec, member_count, weights, self._resolve_device())

    def load_rationale_networks(self, spec: RationaleSpec, member_count: int, weights: NamedArrays) -> RationaleTagger:
        from adwhy.backends.torch.networks import TorchRationaleNetworks

        return TorchRationaleNetworks.from_weights(spec, member_count, weights, self._resolve_device())

    def iterate_gradient_batches(
        self, model: FittedModel, rows: InputRows, outcome: Outcome
    ) -> Iterator[GradientBatch]:
        from adwhy.backends.torch.gradients import iterate_gradient_batches

        return iterate_gradient_batches(model, rows, outcome)

    def compute_network_state_gradients(
        self, ensemble: Ensemble, encoded_rows: EncodedRows, output_gradients: Floats
    ) -> list[Floats]:
        from adwhy.backends.torch.gradients import compute_network_state_gradients

        return compute_network_state_gradients(ensemble, encoded_rows, output_gradients)

    def load_context_effect_runtime(
        self, source: PretrainedSource, layer_groups: LayerGroups | None, row_count: int
    ) -> ContextEffectRuntime:
        from adwhy.nn.pretrained.context_effects import ContextEffectNetwork
        from adwhy.nn.pretrained.text_network import get_shared_transformer

        return ContextEffectNetwork(get_shared_transformer(source, self._resolve_device()), layer_groups)

    def compute_pixel_gradient(self, source: PretrainedSource, image: Image, feature_weights: Floats) -> Floats:
        return self._load_vision_backbone(source).compute_pixel_gradient(image, feature_weights)
