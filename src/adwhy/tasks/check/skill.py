"""Whether a check that learns from labels has learned enough to flag a text."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import mannwhitneyu

from adwhy.stats.arrays import Bools, Floats

_MIN_AUC, _MAX_P_VALUE = 0.7, 0.001


@dataclass(frozen=True)
class Skill:
    auc: float
    """On training rows that the model did not see."""
    is_sufficient: bool
    """Whether the model may flag a text."""


def measure_skill(scores: Floats, labels: Bools) -> Skill:
    test = mannwhitneyu(scores[labels], scores[~labels], alternative="greater")
    auc = float(test.statistic / (np.sum(labels) * np.sum(~labels)))
    return Skill(auc, bool(auc >= _MIN_AUC and test.pvalue <= _MAX_P_VALUE))
