"""Perturbation training (Kitada and Iyatomi; Miyato et al.; Sato et al.).

Each method adds the loss with a site shifted by a constant vector whose norm in each row is epsilon.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.model_config import PerturbName
from adwhy.nn.perturbation_sites import AttentionScoreSite, PerturbationSite, WordEmbeddingSite
from adwhy.nn.replay import ForwardReplay

HeadOutputs = Mapping[str, Tensor]

_PROBE_NORM = 0.1
"""The norm of the shift at which a divergence is differentiated. The customary 1e-6 is lost to float32 rounding."""


class PerturbationMethod(NamedTuple):
    site_type: type[PerturbationSite]
    direction: Literal["random", "adversarial", "virtual"]
    is_interpretable: bool
    default_epsilon: float
    """The value with the lowest loss on the SST-2 development set."""


PERTURBATION_METHODS: dict[PerturbName, PerturbationMethod] = {
    "attention-rp": PerturbationMethod(AttentionScoreSite, "random", False, 3.0),
    "attention-at": PerturbationMethod(AttentionScoreSite, "adversarial", False, 3.0),
    "attention-iat": PerturbationMethod(AttentionScoreSite, "adversarial", True, 3.0),
    "attention-vat": PerturbationMethod(AttentionScoreSite, "virtual", False, 10.0),
    "attention-ivat": PerturbationMethod(AttentionScoreSite, "virtual", True, 10.0),
    "word-at": PerturbationMethod(WordEmbeddingSite, "adversarial", False, 1.5),
    "word-iat": PerturbationMethod(WordEmbeddingSite, "adversarial", True, 1.5),
    "word-vat": PerturbationMethod(WordEmbeddingSite, "virtual", False, 3.0),
    "word-ivat": PerturbationMethod(WordEmbeddingSite, "virtual", True, 3.0),
}

_DEFAULT_ALIGNMENT_WEIGHT = 3.0
"""The epsilon of `attention-aligned`, whose loss is in `alignment.py`."""


def get_default_epsilon(name: PerturbName) -> float:
    return PERTURBATION_METHODS[name].default_epsilon if name in PERTURBATION_METHODS else _DEFAULT_ALIGNMENT_WEIGHT


@dataclass(frozen=True)
class Perturbation:
    name: PerturbName
    epsilon: float

    @property
    def method(self) -> PerturbationMethod:
        return PERTURBATION_METHODS[self.name]

    def compute_loss(
        self,
        predict: Callable[[], HeadOutputs],
        loss_function: Callable[[HeadOutputs], Tensor] | None,
        divergence_function: Callable[[HeadOutputs, HeadOutputs], Tensor],
    ) -> Tensor:
        """Return the clean loss plus the perturbed loss. Only virtual methods allow `loss_function` to be None.

        `predict` runs the network on one batch. `divergence_function` takes the clean, then the perturbed outputs.
        """
        if self.name not in PERTURBATION_METHODS:  # Only an `AlignedNetwork` has the loss of `attention-aligned`.
            raise InputError(Message("training.no_perturbation_site", method=self.name))
        replay = ForwardReplay(predict, self.method.site_type)
        clean_outputs, zero_shifts = replay.run_unperturbed()
        sites = replay.sites
        if not sites:
            raise InputError(Message("training.no_perturbation_site", method=self.name))
        if self.method.direction == "virtual":
            detached_outputs = {name: output.detach() for name, output in clean_outputs.items()}
            directions: Sequence[Tensor] = list(map(torch.randn_like, zero_shifts))
            probes = [shift.requires_grad_() for shift in self._compute_shifts(sites, directions, _PROBE_NORM)]
            directions = _compute_gradients(divergence_function(detached_outputs, replay.run_shifted(probes)), probes)
            divergence = divergence_function(
                detached_outputs, replay.run_shifted(self._compute_shifts(sites, directions, self.epsilon))
            )
            return loss_function(clean_outputs) + divergence if loss_function else divergence
        if loss_function is None:
            raise InputError(Message("training.labels_required", method=self.name))
        clean_loss = loss_function(clean_outputs)
        is_random = self.method.direction == "random"
        directions = (
            list(map(torch.randn_like, zero_shifts)) if is_random else _compute_gradients(clean_loss, zero_shifts)
        )
        return clean_loss + loss_function(replay.run_shifted(self._compute_shifts(sites, directions, self.epsilon)))

    def _compute_shifts(
        self, sites: Sequence[PerturbationSite], gradients: Sequence[Tensor], norm: float
    ) -> list[Tensor]:
        return [
            norm * site.normalize_shift(site.project_gradient(gradient) if self.method.is_interpretable else gradient)
            for site, gradient in zip(sites, gradients, strict=True)
        ]


def _compute_gradients(loss: Tensor, shifts: Sequence[Tensor]) -> Sequence[Tensor]:
    """Differentiate with respect to `shifts` only, which skips earlier layers and leaves parameter gradients intact."""
    return torch.autograd.grad(loss, shifts, retain_graph=True, materialize_grads=True)
