"""Load a pretrained model as a torch module."""

from typing import Any

import torch

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.nn.pretrained.validation import Probe, validate_network
from adwhy.preprocessing.pretrained import PretrainedSource

_SAFETENSORS_FILES = ("model.safetensors", "model.safetensors.index.json")


def load_pretrained_network(
    source: PretrainedSource,
    device: torch.device,
    dtype: torch.dtype,
    error_hint: Message,
    probe: Probe | None = None,
    model_class: Any = None,
) -> Any:
    """Return the frozen network, validated with `probe` if one is given. `model_class` replaces `AutoModel`.

    It runs no code from the hub: neither a pickle nor a GPU kernel, which transformers would fetch.
    """
    from transformers import AutoModel

    options = {"use_safetensors": True, "use_kernels": False, "dtype": dtype}
    options |= {"output_loading_info": True, "ignore_mismatched_sizes": True}
    try:
        model, loading_info = source.load_with_transformers(
            model_class or AutoModel, error_hint, prefer_local_files=True, **options
        )
    except InputError:
        _check_loadable(source, error_hint)
        raise
    network = (model.get_encoder() if model.config.is_encoder_decoder else model).to(device).eval()
    if probe:
        unloaded_names = {*loading_info["missing_keys"], *(key for key, *_ in loading_info["mismatched_keys"])}
        unloaded_tensors = {
            key: tensor
            for key, tensor in model.state_dict().items()
            if key in unloaded_names and tensor.is_floating_point()
        }
        validate_network(source.name, network, unloaded_tensors, probe)
    return network


def _check_loadable(source: PretrainedSource, error_hint: Message) -> None:
    """Raise for the causes that transformers reports with advice that does not apply here."""
    from transformers import CONFIG_MAPPING

    config = source.read_json("config.json", error_hint)
    if "auto_map" in config and config.get("model_type") not in CONFIG_MAPPING:
        raise InputError(Message("nn.custom_code_required", backbone=source.name))
    if not any(source.resolve_file(filename, error_hint) for filename in _SAFETENSORS_FILES):
        raise InputError(Message("nn.safetensors_missing", backbone=source.name))
