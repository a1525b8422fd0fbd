"""The scale and the estimates that the audits of attribution methods and of attention share."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from adwhy.core.results import Estimate
from adwhy.explain.attribution import AttributionProblem
from adwhy.stats.arrays import Floats
from adwhy.stats.intervals import clip_interval, estimate_mean

MIN_WORD_COUNT = 3
"""A ranking of fewer words is not audited."""


def is_label_outcome(problem: AttributionProblem) -> bool:
    """Return whether the score is the log-odds of the predicted label."""
    return problem.outcome.name in ("label", "parent")


def get_score_transform(problem: AttributionProblem) -> Callable[[Floats], Floats]:
    """Labels are audited as probabilities, and other outcomes as scores."""
    return expit if is_label_outcome(problem) else np.asarray


def estimate_clipped_mean(values: Floats, lower_bound: float) -> Estimate:
    """Estimate the mean of values between `lower_bound` and 1."""
    return clip_interval(estimate_mean(values), lower_bound, 1)
