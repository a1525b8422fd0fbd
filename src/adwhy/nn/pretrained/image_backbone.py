"""Encode images with a frozen vision model and color and layout statistics."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import isqrt
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad

from adwhy.core import progress
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.nn.devices import resolve_backbone_dtype
from adwhy.nn.pretrained.image_statistics import IMAGE_STATISTIC_GROUP_SIZES, compute_image_statistics
from adwhy.nn.pretrained.loading import load_pretrained_network
from adwhy.preprocessing.encoders import IMAGE_ERROR_HINT, find_first_equal_images
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.stats.arrays import Floats

_DEFAULT_IMAGE_SIZE = 224
_SIZE_MULTIPLE_BY_MODEL_TYPE = {
    "dinov2": 28,
    "dinov2_with_registers": 28,
    "dinov3_vit": 32,
    "resnet": 32,
    "convnext": 32,
}
"""Models that accept any multiple of this many pixels, so that a banner need not be padded to a square."""
_NAFLEX_MODEL_TYPE = "siglip2_vision_model"
"""SigLIP 2 NaFlex takes flattened patches. The fixed-resolution SigLIP 2 models have the type of SigLIP."""
_IMAGENET_NORMALIZATION = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_BATCH_PIXEL_COUNTS = {
    name: count * _DEFAULT_IMAGE_SIZE**2 for name, count in (("cpu", 10), ("cuda", 256), ("mps", 32))
}


def to_image_tensor(image: Image) -> Tensor:
    """Return values from 0 to 1, shape (3, height, width)."""
    return torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous() / 255


def _get_vision_tower(network: Any) -> Any:
    network = getattr(network, "vision_model", network)
    if network.config.model_type == "vit_mae":
        network.config.mask_ratio = 0.0  # It otherwise drops a random 75% of the patches, in evaluation mode too.
    return network


def _get_input_size(config: Any) -> int:
    if config.model_type == _NAFLEX_MODEL_TYPE:
        return int(isqrt(config.num_patches) * config.patch_size)
    size = (
        _DEFAULT_IMAGE_SIZE
        if config.model_type in _SIZE_MULTIPLE_BY_MODEL_TYPE
        else getattr(config, "image_size", _DEFAULT_IMAGE_SIZE)
    )
    return size if isinstance(size, int) else min(size)


def _build_inputs(config: Any, pixels: Tensor) -> dict[str, Tensor]:
    """Return the network's keyword arguments for `pixels` of shape (batch_size, 3, height, width)."""
    if config.model_type not in (_NAFLEX_MODEL_TYPE, "vit_mae"):
        return {"pixel_values": pixels}
    size = config.patch_size
    # (batch_size, row_count, column_count, size, size, 3)
    patches = pixels.unfold(2, size, size).unfold(3, size, size).movedim(1, -1)
    batch_size, row_count, column_count = patches.shape[:3]
    patch_indices = torch.arange(row_count * column_count, device=pixels.device).expand(batch_size, -1)
    if config.model_type == "vit_mae":  # It sorts the patches by `noise`, which is random by default.
        return {"pixel_values": pixels, "noise": patch_indices}
    return {
        "pixel_values": patches.flatten(3).flatten(1, 2),
        "pixel_attention_mask": torch.ones_like(patch_indices),
        "spatial_shapes": torch.tensor([[row_count, column_count]] * batch_size),
    }


class VisionBackbone:
    """Loads its network only when an image must be encoded."""

    def __init__(self, source: PretrainedSource, device: torch.device, dtype: torch.dtype | None = None) -> None:
        self._source, self._device, self._dtype = source, device, dtype or resolve_backbone_dtype(device)
        self.dtype_name = str(self._dtype)

    @cached_property
    def _network(self) -> Any:
        with progress.track_progress(Message("nn.loading_vision_model"), 1):
            network = load_pretrained_network(
                self._source,
                self._device,
                self._dtype,
                IMAGE_ERROR_HINT,
                self._compute_probe_features,
            )
        network = _get_vision_tower(network)
        if not hasattr(network.config, "depths"):
            # A transformer's last layers specialize in its pretraining task. Dropping them is more accurate and faster.
            depth = getattr(network.config, "num_hidden_layers", 0)
            for layers in [
                module for module in network.modules() if isinstance(module, nn.ModuleList) and len(module) == depth
            ]:
                del layers[round(depth * 5 / 6) :]
        return network.requires_grad_(False).to(memory_format=torch.channels_last)

    def _compute_probe_features(self, network: Any) -> Tensor:
        network = _get_vision_tower(network)
        if network.main_input_name != "pixel_values" and not hasattr(network.config, "patch_size"):
            raise InputError(Message("nn.not_vision_model", backbone=self._source.name, fix=IMAGE_ERROR_HINT))
        image_size = _get_input_size(network.config)
        pixels = torch.randn(1, 3, image_size, image_size, generator=torch.Generator().manual_seed(0))
        return torch.cat(self._compute_pooled_states(network, pixels), dim=1)

    @cached_property
    def _normalization(self) -> Tensor:
        """The per-channel mean and standard deviation that the model was trained with, shape (2, 3, 1, 1)."""
        processor_config = self._source.read_json("preprocessor_config.json", IMAGE_ERROR_HINT)
        statistics = [
            np.broadcast_to(processor_config.get(name) or default, 3)
            for name, default in _IMAGENET_NORMALIZATION.items()
        ]
        return torch.tensor(np.array(statistics), dtype=torch.float32)[..., None, None]

    def get_image_size(self) -> int:
        """Return the length in pixels to which an image's longer side is resized."""
        return _get_input_size(self._network.config)

    def get_feature_group_sizes(self) -> tuple[int, ...]:
        """Return the sizes of the backbone's two feature groups, then those of the image statistics."""
        image_size = self.get_image_size()
        pooled_states = self._compute_backbone_features([torch.zeros(3, image_size, image_size)])
        return *(pooled.shape[1] for pooled in pooled_states), *IMAGE_STATISTIC_GROUP_SIZES

    @torch.no_grad()
    def encode_images(self, images: Sequence[Image]) -> Floats:
        """Return (image_count, feature_count) in float16."""
        first_indices = find_first_equal_images(images)
        indices_by_size = defaultdict(list)
        for index in dict.fromkeys(first_indices):
            indices_by_size[self._compute_padded_size(images[index].height, images[index].width)].append(index)
        features_by_index: dict[int, Floats] = {}
        for (height, width), indices in indices_by_size.items():
            batch_count = -(-len(indices) * height * width // _BATCH_PIXEL_COUNTS[self._device.type])
            for batch in np.array_split(indices, min(batch_count, len(indices))):
                features = self.compute_features([to_image_tensor(images[index]) for index in batch])
                features_by_index.update(zip(batch, features.half().numpy(), strict=True))
        return np.stack([features_by_index[index] for index in first_indices])

    def compute_features(self, images: Sequence[Tensor]) -> Tensor:
        """Return differentiable features, shape (image_count, feature_count), of images with one padded size."""
        pooled_states = self._compute_backbone_features(images)
        return torch.cat([*pooled_states, torch.stack([compute_image_statistics(image) for image in images])], dim=1)

    def compute_pixel_gradient(self, image: Image, feature_weights: Floats) -> Floats:
        """Return the gradient of `features @ feature_weights` at `image`, shape (height, width, 3)."""
        pixels = to_image_tensor(image).requires_grad_()
        (gradient,) = torch.autograd.grad(
            self.compute_features([pixels])[0] @ torch.from_numpy(feature_weights).float(), pixels
        )
        return gradient.permute(1, 2, 0).numpy()

    def _compute_padded_size(self, height: int, width: int) -> tuple[int, int]:
        multiple = _SIZE_MULTIPLE_BY_MODEL_TYPE.get(self._network.config.model_type) or self.get_image_size()
        return (height + multiple - 1) // multiple * multiple, (width + multiple - 1) // multiple * multiple

    def _compute_backbone_features(self, images: Sequence[Tensor]) -> list[Tensor]:
        network, pixels = self._network, torch.stack([self._normalize_and_pad(image) for image in images])
        return self._compute_pooled_states(network, pixels)

    def _compute_pooled_states(self, network: Any, pixels: Tensor) -> list[Tensor]:
        """Pool a transformer's first token and its patches, or a convolutional network's middle and last stages."""
        pixels = pixels.to(self._device, next(network.parameters()).dtype, memory_format=torch.channels_last)
        states = network(**_build_inputs(network.config, pixels), output_hidden_states=True).hidden_states
        if states[-1].ndim == 3:
            pooled_states = [states[-1][:, 0].float(), states[-1][:, 1:].float().mean(dim=1)]
        else:
            pooled_states = [stage.float().mean(dim=(2, 3)) for stage in (states[len(states) // 2], states[-1])]
        return [layer_norm(pooled, [int(pooled.shape[1])]).cpu() for pooled in pooled_states]

    def _normalize_and_pad(self, image: Tensor) -> Tensor:
        """Normalize `image`, and center it by padding with the model's mean color. Nothing is cropped."""
        (mean, std), (height, width) = self._normalization, image.shape[1:]
        padded_height, padded_width = self._compute_padded_size(height, width)
        pad_height, pad_width = padded_height - height, padded_width - width
        return pad(
            (image - mean) / std,
            (pad_width // 2, pad_width - pad_width // 2, pad_height // 2, pad_height - pad_height // 2),
        )


class ImageFeatureNetwork(nn.Module):
    """The features of one image of any size, as a module that can be exported."""

    def __init__(self, backbone: VisionBackbone) -> None:
        super().__init__()
        self._backbone, self.network = backbone, backbone._network
        self.network.set_attn_implementation("eager")
        self.eval()

    def forward(self, image: Tensor) -> Tensor:
        return self._backbone.compute_features([image])


@lru_cache(maxsize=2)
def get_shared_vision_backbone(source: PretrainedSource, device: torch.device) -> VisionBackbone:
    """Return the backbone that all models in this process share."""
    return VisionBackbone(source, device)
