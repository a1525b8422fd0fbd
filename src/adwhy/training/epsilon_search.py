"""Select a perturbation's epsilon by validation loss."""

import copy
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from adwhy.core.model_config import ModelConfig
from adwhy.core.progress import ProgressCallback
from adwhy.training.loop import BatchT, NetworkT, TrainingLoopConfig, train_network
from adwhy.training.perturbation import Perturbation, get_default_epsilon


class EpsilonSearch:
    """Trains the first network once per epsilon, from the same initial weights. Later networks use the best epsilon."""

    def __init__(self, config: ModelConfig) -> None:
        self._candidates: Sequence[Perturbation | None] = [None]
        if config.training.perturb != "none":
            epsilons = config.training.epsilon or (get_default_epsilon(config.training.perturb),)
            self._candidates = [Perturbation(config.training.perturb, epsilon) for epsilon in epsilons]

    @property
    def epsilons(self) -> tuple[float, ...]:
        """The remaining candidates."""
        return tuple(candidate.epsilon for candidate in self._candidates if candidate)

    def train_network(
        self,
        network: NetworkT,
        objective: Callable[[NetworkT, BatchT, Perturbation | None], Tensor],
        sampler: Callable[[], Sequence[BatchT]],
        validation_batches: Sequence[BatchT],
        loop_config: TrainingLoopConfig,
        advance: ProgressCallback,
    ) -> NetworkT:
        """See `loop.train_network`. Validation is never perturbed."""
        candidate_count = len(self._candidates)

        def train_candidate(initial_network: NetworkT, perturbation: Perturbation | None) -> NetworkT:
            def compute_loss(candidate_network: NetworkT, batch: BatchT) -> Tensor:
                return objective(candidate_network, batch, perturbation if candidate_network.training else None)

            return train_network(
                initial_network,
                compute_loss,
                sampler,
                validation_batches,
                loop_config,
                lambda fraction: advance(fraction / candidate_count),
            )

        @torch.no_grad()
        def compute_validation_loss(candidate_network: NetworkT) -> float:
            return sum(float(objective(candidate_network, batch, None)) for batch in validation_batches)

        if candidate_count == 1:
            return train_candidate(network, self._candidates[0])
        results = ((candidate, train_candidate(copy.deepcopy(network), candidate)) for candidate in self._candidates)
        best_candidate, best_network = min(results, key=lambda result: compute_validation_loss(result[1]))
        self._candidates = [best_candidate]
        return best_network
