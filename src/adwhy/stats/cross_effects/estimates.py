"""The estimates that every method returns, and their test."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from adwhy.stats.arrays import Bools, Floats

_ALPHA = 0.05


@dataclass(frozen=True)
class CrossEffects:
    """Arrays have shape (source_count, target_count). A pair that cannot be estimated has the z-score NaN."""

    log_ratios: Floats
    standard_errors: Floats
    z_scores: Floats
    half_lives: Floats
    """In days."""
    test_count: int
    """The pairs times the half-lives that were tried."""

    @classmethod
    def from_best_half_lives(
        cls, log_ratios: Floats, standard_errors: Floats, z_scores: Floats, half_lives: Floats
    ) -> "CrossEffects":
        """Keep each pair's strongest half-life. The first three arrays have a leading axis for `half_lives`."""
        best = np.argmax(np.nan_to_num(np.abs(z_scores)), axis=0)
        arrays = (np.take_along_axis(item, best[None], axis=0)[0] for item in (log_ratios, standard_errors, z_scores))
        best_ratios, best_errors, best_scores = arrays
        return cls(best_ratios, best_errors, best_scores, half_lives[best], int(np.isfinite(z_scores).sum()))

    def find_significant_pairs(self) -> Bools:
        """Apply Bonferroni's correction, so that 5% of accounts without effects get any claim."""
        threshold = NormalDist().inv_cdf(1 - _ALPHA / 2 / max(self.test_count, 1))
        return np.asarray(np.abs(np.nan_to_num(self.z_scores)) > threshold)


def build_trend_basis(times: Floats, knot_count: int) -> Floats:
    """Return hat functions at the quantiles of `times`, which sum to 1, shape (time_count, at most knot_count)."""
    knots = np.unique(np.quantile(times, np.linspace(0, 1, knot_count)))
    return np.column_stack([np.interp(times, knots, row) for row in np.eye(len(knots))])
