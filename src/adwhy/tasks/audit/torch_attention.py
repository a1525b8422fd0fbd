"""Gradient saliencies with the attention held fixed, and an adversarial attack on the attention."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from adwhy.backends.torch.gradients import TorchGradientBatch, iterate_gradient_batches
from adwhy.backends.torch.networks import get_torch_networks
from adwhy.explain.attribution import AttributionProblem
from adwhy.models.fitted_model import FittedModel
from adwhy.nn.batches import Batch
from adwhy.nn.creative import CreativeNetwork, build_network
from adwhy.nn.devices import use_seed
from adwhy.nn.perturbation_sites import AttentionScoreSite
from adwhy.nn.replay import ForwardReplay
from adwhy.stats.arrays import Floats

ATTACK_NORM = 2.0
"""The norm of the shift in each attention layer's scores. On one word, it would multiply that word's odds by seven."""
_ATTACK_STEP_COUNT = 8


class WordSaliencies(NamedTuple):
    """Saliencies of the words in one row's first text, each of shape (word_count,)."""

    attention: Floats
    gradient: Floats
    """|gradient x input|, with the attention held fixed."""
    untrained_gradient: Floats
    """The same for untrained networks with this attention: the correlation that peaked attention alone causes."""


def build_untrained_networks(model: FittedModel) -> list[CreativeNetwork]:
    metadata, networks = model.metadata, get_torch_networks(model.ensemble)
    untrained_networks = [
        build_network(metadata.preprocessor, metadata.config, metadata.outcomes) for _ in networks.members
    ]
    for head in (head for network in untrained_networks for head in network.heads.values()):
        nn.init.normal_(head.weight, std=head.in_features**-0.5)
    return [network.to(networks.device).eval() for network in untrained_networks]


def compute_word_saliencies(
    gradient_batch: TorchGradientBatch, untrained_networks: Sequence[CreativeNetwork]
) -> Iterator[WordSaliencies]:
    recording = ForwardReplay(gradient_batch.forward, AttentionScoreSite)
    with torch.no_grad():
        recording.run_unperturbed()
        member_attention = [network(gradient_batch.batch).attention.words[0] for network in gradient_batch.networks]
        attention = torch.stack(member_attention).mean(dim=0)

    def compute_gradient_saliency(networks: Sequence[CreativeNetwork]) -> Tensor:
        def forward(batch: Batch) -> Tensor:
            replay = ForwardReplay(lambda: gradient_batch.forward(batch, networks), AttentionScoreSite)
            return replay.run_transformed(lambda site_index, _: recording.sites[site_index].values)

        return gradient_batch.compute_word_gradients(1.0, forward)[0].abs()

    mask = gradient_batch.batch.texts[0].mask
    saliencies = torch.stack(
        [
            attention[mask],
            compute_gradient_saliency(gradient_batch.networks),
            compute_gradient_saliency(untrained_networks),
        ]
    ).cpu()
    return (WordSaliencies(*row.numpy()) for row in saliencies.split(mask.sum(dim=1).tolist(), dim=1))


def attack_attention(gradient_batch: TorchGradientBatch) -> tuple[Floats, Floats]:
    """Return the output under a random shift of the attention, and under the shift that lowers the score most."""
    replay = ForwardReplay(gradient_batch.forward, AttentionScoreSite)
    with torch.no_grad():
        _, shifts = replay.run_unperturbed()
    sites = replay.sites

    def scale_to_attack_norm(directions: Sequence[Tensor]) -> list[Tensor]:
        return [
            (ATTACK_NORM * site.normalize_shift(direction)).detach().requires_grad_()
            for site, direction in zip(sites, directions, strict=True)
        ]

    adversarial_output = gradient_batch.unmasked_output.copy()
    random_shifts = scale_to_attack_norm(list(map(torch.randn_like, shifts)))
    random_output = gradient_batch.compute_output(replay.run_shifted(random_shifts))
    network_output = replay.run_shifted(shifts)
    for _ in range(_ATTACK_STEP_COUNT):
        gradients = scale_to_attack_norm(gradient_batch.compute_gradients(network_output, shifts))
        shifts = scale_to_attack_norm([shift - gradient / 2 for shift, gradient in zip(shifts, gradients, strict=True)])
        network_output = replay.run_shifted(shifts)
        output = gradient_batch.compute_output(network_output)
        is_lower = gradient_batch.compute_scores(output) < gradient_batch.compute_scores(adversarial_output)
        adversarial_output[is_lower] = output[is_lower]
    return random_output, adversarial_output


def probe_attention(problem: AttributionProblem) -> tuple[list[WordSaliencies], Floats]:
    """Return each row's saliencies, and the outputs of `attack_attention`, shape (2, row_count, output_size)."""
    saliencies: list[WordSaliencies] = []
    outputs = np.zeros((2, *problem.word_game.output.shape))
    with use_seed(problem.config.seed, get_torch_networks(problem.model.ensemble).device):
        untrained_networks = build_untrained_networks(problem.model)
        for batch in iterate_gradient_batches(problem.model, problem.rows, problem.outcome):
            saliencies += compute_word_saliencies(batch, untrained_networks)
            outputs[:, batch.row_indices] = attack_attention(batch)
    return saliencies, outputs
