"""Find when a rate shifted, and when it returns to its earlier level."""

from typing import NamedTuple

import numpy as np

from adwhy.stats.arrays import Floats

_MIN_RATIO = 0.1
"""Late and stray events still arrive in an outage."""
_POOLED_EXPOSURE_SHARE = 0.02


class Recovery(NamedTuple):
    first_index: int
    """The first period at the earlier level."""
    confirmation_index: int
    """The period in which that became evident."""


def predict_events(baseline_events: Floats, baseline_exposure: Floats, exposure: Floats) -> Floats:
    """Return each period's events at the rows' baseline rates. A row without a baseline gets the pooled rate."""
    row_events, row_exposure = baseline_events.sum(axis=0), baseline_exposure.sum(axis=0)
    weight = _POOLED_EXPOSURE_SHARE / max(int(np.count_nonzero(row_exposure)), 1)
    rates = (row_events + weight * row_events.sum()) / (row_exposure + weight * row_exposure.sum() + 1e-12)
    return np.asarray(exposure @ rates)


def find_recovery(
    observed: Floats, expected: Floats, ratio: float, variance: float, min_score: float
) -> Recovery | None:
    """Run a CUSUM test on negative binomial counts that were at `ratio` times `expected`."""
    sums = _sum_baseline_scores(observed, expected, ratio, variance)
    for end in np.flatnonzero(sums - np.minimum.accumulate(sums) > min_score)[:1].tolist():
        return Recovery(end - 1 - int(np.argmin(sums[:end][::-1])), end - 1)
    return None


def find_onset(observed: Floats, expected: Floats, variance: float) -> int:
    """Return the period from which a window's shift is most likely. Its first periods may still be at `expected`."""
    ratio = float(observed.sum() / (expected.sum() + 1e-9))
    return int(np.argmax(_sum_baseline_scores(observed, expected, ratio, variance)[:-1]))


def _sum_baseline_scores(observed: Floats, expected: Floats, ratio: float, variance: float) -> Floats:
    """Return the running log-likelihood ratio of the level `expected` against `ratio` times it, starting from 0."""
    ratio, shape = max(ratio, _MIN_RATIO), 1 / variance
    scores = (observed + shape) * np.log((ratio * expected + shape) / (expected + shape)) - observed * np.log(ratio)
    return np.append(0, np.cumsum(scores * (expected > 0)))
