"""Train one network on encoded rows that are streamed from disk."""

from collections.abc import Sequence

import torch
from torch import Tensor

from adwhy.backends.torch.networks import TorchNetworks
from adwhy.core.progress import ProgressCallback
from adwhy.models.backend import Backend, ModelSpec
from adwhy.models.ensemble import Ensemble
from adwhy.models.scorers.network import NetworkScorer
from adwhy.nn.batches import Batch
from adwhy.nn.creative import CreativeNetwork, build_network
from adwhy.nn.devices import resolve_device, use_seed
from adwhy.preprocessing.disk_dataset import DiskDataset, StructuredArray
from adwhy.training.loop import TrainingLoopConfig, train_network


def train_from_disk(
    spec: ModelSpec,
    dataset: DiskDataset,
    validation_batches: Sequence[StructuredArray],
    loop_config: TrainingLoopConfig,
    backend: Backend,
    advance: ProgressCallback,
) -> Ensemble:
    """Each record has the fields `categories` and `numbers`, and the targets of each outcome under its name."""
    device = resolve_device(backend.device_name)
    with use_seed(spec.config.training.seed, device):
        network = build_network(spec.preprocessor, spec.config, spec.outcomes).to(device)
        network = train_network(network, _compute_loss, lambda: dataset, validation_batches, loop_config, advance)
    return Ensemble(spec.preprocessor, spec.outcomes, (NetworkScorer(TorchNetworks([network], device)),))


def _compute_loss(network: CreativeNetwork, records: StructuredArray) -> Tensor:
    device = next(network.parameters()).device
    columns = {name: torch.from_numpy(records[name].copy()).to(device) for name in records.dtype.names or ()}
    outputs = network(Batch((), columns["categories"].long(), columns["numbers"])).head_outputs
    group_ids = torch.zeros(len(records), dtype=torch.long, device=device)
    return torch.stack(
        [head.compute_loss(outputs[name], columns[name], group_ids) for name, head in network.heads.items()]
    ).sum()
