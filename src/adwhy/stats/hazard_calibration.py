"""Calibrate hazards under an upper bound: however poorly an ad performs, it is stopped only when someone reviews it."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from adwhy.stats.arrays import Floats
from adwhy.stats.survival import compute_hazard_loss, compute_hazard_residuals

_L2_PENALTY = 10.0
"""Shrinks toward the identity map. It is large because all landmarks of an ad share one event."""


@dataclass(frozen=True)
class HazardCalibrator:
    """An increasing map of hazard logits, which scales them about their mean and saturates at an upper bound."""

    mean_logits: Floats
    """Shape (intervals,)."""
    parameters: Floats
    """The log scale, the shift, and then each interval's ratio of the odds at its mean logit to the maximum odds."""

    def __call__(self, logits: Floats) -> Floats:
        """Calibrate `logits`, shape (rows, intervals)."""
        log_scale, shift, *odds_ratios = self.parameters
        scaled_logits = np.exp(log_scale) * (logits - self.mean_logits) + shift
        return np.asarray(self.mean_logits - np.log(np.exp(-scaled_logits) + odds_ratios))

    @classmethod
    def fit(cls, logits: Floats, events: Floats, survived_fractions: Floats) -> "HazardCalibrator":
        """Fit by penalized maximum likelihood on held-out rows. Every argument has shape (rows, intervals)."""
        mean_logits = logits.sum(axis=0) / max(len(logits), 1)
        centered_logits = logits - mean_logits

        def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
            calibrated = cls(mean_logits, parameters)(logits)
            logit_gradient = -compute_hazard_residuals(calibrated, events, survived_fractions)
            odds = np.exp(calibrated - mean_logits)
            scaled_gradient = logit_gradient * (1 - odds * parameters[2:])
            gradient = [
                np.exp(parameters[0]) * (scaled_gradient * centered_logits).sum(),
                scaled_gradient.sum(),
                *-(logit_gradient * odds).sum(axis=0),
            ]
            loss = compute_hazard_loss(calibrated, events, survived_fractions)
            return loss + _L2_PENALTY * float(parameters @ parameters), gradient + 2 * _L2_PENALTY * parameters

        bounds = [(-1, 1), (-1, 1), *[(0, 1)] * len(mean_logits)]
        return cls(mean_logits, minimize(compute_loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds).x)
