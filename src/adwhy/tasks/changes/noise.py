"""The usual noise of each part of a change.

A part's standard error is the largest of three estimates, since each misses something:

- Poisson sampling error, which is a lower bound when a few days happen to agree.
- A jackknife over the periods' days, which includes overdispersion and day effects.
- The same comparison at earlier dates, which includes drift that lasts longer than a period.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from adwhy.stats.arrays import Floats, Ints, divide_or_default
from adwhy.tasks.changes.decomposition import FunnelStep, compute_source_weights, split_efficiency_change
from adwhy.tasks.changes.periods import Period, PeriodPair
from adwhy.tasks.changes.scope import STAGES, ScopedRows

_MAX_BLOCK_COUNT = 14
_MIN_PLACEBO_COUNT, _MAX_PLACEBO_COUNT = 3, 12
_PLACEBO_PRIOR_COUNT = 4
_MIN_DEGREES_OF_FREEDOM = 2
_NORMAL_MAD_SCALE = 1.4826
_QUADRATURE_POINT_COUNT = 20_000
_CONVERSIONS = STAGES.index("conversions")


@dataclass(frozen=True)
class ChangeStatistics:
    """Computes one scale-free statistic for each part: the total, the steps, the sources, the campaigns and the ads.

    Each is a difference between the periods divided by their mean, so it is defined when one period has no events.
    `sums` has shape (2, len(STAGES), ad_count).
    """

    steps: Sequence[FunnelStep]
    campaign_ids: Ints

    @property
    def _rates(self) -> list[FunnelStep]:
        return [FunnelStep(0, self.steps[-1].downstream), *self.steps]

    def concatenate_parts(self, rate_values: Floats, values_by_source: Floats) -> Floats:
        """Append to `rate_values` the sums of `values_by_source` by source, by campaign and by ad."""
        ad_values = values_by_source.sum(axis=0)
        campaign_values = np.bincount(self.campaign_ids, ad_values)
        return np.concatenate([rate_values, values_by_source.sum(axis=1), campaign_values, ad_values])

    def compute_values(self, sums: Floats) -> Floats:
        totals = sums.sum(axis=2)
        rates = np.array([divide_or_default(totals[:, end], totals[:, start]) for start, end in self._rates]).T
        efficiency_changes = split_efficiency_change(sums[:, 0], sums[:, self.steps[-1].downstream])
        rate_changes = divide_or_default(rates[1] - rates[0], rates.mean(axis=0))
        return self.concatenate_parts(rate_changes, efficiency_changes / (rates[:, 0].mean() or 1))

    def compute_poisson_errors(self, sums: Floats) -> Floats:
        totals, spend, conversions = sums.sum(axis=2), sums[:, 0], sums[:, _CONVERSIONS]
        # Revenue has the sampling error of the conversions behind it.
        event_counts = np.array([totals[:, min(end, _CONVERSIONS)].sum() for _, end in self._rates])
        exposures = np.array([totals[:, start] for start, _ in self._rates])
        expected_counts = exposures * divide_or_default(event_counts, exposures.sum(axis=1))[:, None]
        rate_variances = divide_or_default(np.ones_like(expected_counts), expected_counts).sum(axis=1)
        if not (conversion_rate := conversions.sum() / spend.sum()):
            return np.sqrt(self.concatenate_parts(rate_variances, 0 * compute_source_weights(spend)[:, 0]))
        # An ad without conversions still has the variance of those that its spend would usually buy.
        variances = np.maximum(conversions, spend * conversion_rate) / (conversion_rate * totals[:, :1]) ** 2
        source_variances = (compute_source_weights(spend) ** 2 * variances).sum(axis=(1, 2))
        ad_variances = variances.sum(axis=0)
        campaign_variances = np.bincount(self.campaign_ids, ad_variances)
        all_variances = np.concatenate([rate_variances, source_variances, campaign_variances, ad_variances])
        return np.asarray(np.sqrt(all_variances))


class NoiseEstimate(NamedTuple):
    standard_errors: Floats
    degrees_of_freedom: int


def estimate_noise(
    statistics: ChangeStatistics, rows: ScopedRows, periods: PeriodPair, sums: Floats
) -> NoiseEstimate | None:
    """Return None if there are too few days and earlier periods to measure the noise."""
    errors, degrees_of_freedom = [statistics.compute_poisson_errors(sums)], 0
    replicates = [
        np.array([statistics.compute_values(sample) for sample in _iterate_jackknife_sums(rows, period, index, sums)])
        for index, period in enumerate(periods)
    ]
    if min(map(len, replicates)) > 1:
        errors.append(np.sqrt(sum((len(values) - 1) * values.var(axis=0) for values in replicates)))
        degrees_of_freedom = 2 * (min(map(len, replicates)) - 1)
    placebos = [statistics.compute_values(sample) for sample in _iterate_placebo_sums(rows, periods)]
    if len(placebos) >= _MIN_PLACEBO_COUNT:
        # The median keeps one real change in the past from hiding the next.
        placebo_errors = _NORMAL_MAD_SCALE * np.median(np.abs(placebos), axis=0)
        # A median of few values is imprecise, so it is shrunk toward the jackknife, if there is one.
        weight = len(placebos) / (len(placebos) + _PLACEBO_PRIOR_COUNT * bool(degrees_of_freedom))
        errors.append(weight * placebo_errors + (1 - weight) * errors[-1])
        degrees_of_freedom = degrees_of_freedom + len(placebos) // 2
    if degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM:
        return None
    return NoiseEstimate(np.max(errors, axis=0), degrees_of_freedom)


def _iterate_jackknife_sums(rows: ScopedRows, period: Period, period_index: int, sums: Floats) -> Iterator[Floats]:
    """Yield `sums` without each block of consecutive days of `period` that has spend."""
    boundaries = np.linspace(period.start, period.end + 1, min(period.day_count, _MAX_BLOCK_COUNT) + 1).astype(int)
    blocks = np.array([rows.sum_by_ad(Period(start, stop - 1)) for start, stop in pairwise(boundaries)])
    blocks = blocks[blocks[:, 0].any(axis=1)]
    for block in blocks if len(blocks) > 1 else ():
        sample = sums.copy()
        sample[period_index] = blocks.sum(axis=0) - block
        yield sample


def _iterate_placebo_sums(rows: ScopedRows, periods: PeriodPair) -> Iterator[Floats]:
    """Yield the sums of the same two periods, shifted back by whole weeks so that they keep their weekdays."""
    stride = 7 * ceil(periods.after.day_count / 7)
    for index in range(1, _MAX_PLACEBO_COUNT + 1):
        before, after = (period.shift(-index * stride) for period in periods)
        if before.start < rows.days[0] - rows.rows["day_count"][0] + 1:
            return
        if (sums := np.array([rows.sum_by_ad(before), rows.sum_by_ad(after)]))[:, 0].any(axis=1).all():
            yield sums


def compute_critical_t(alpha: Floats, degrees_of_freedom: int) -> Floats:
    """Return Student's two-sided critical values. Importing SciPy would take longer than the whole command.

    With t = sqrt(df) / tan(angle), the density of the angle is proportional to sin(angle) ** (df - 1).
    """
    angles = np.linspace(0, np.pi / 2, _QUADRATURE_POINT_COUNT + 1)
    tail_areas = np.cumsum(np.sin((angles[:-1] + angles[1:]) / 2) ** (degrees_of_freedom - 1))
    return np.asarray(np.sqrt(degrees_of_freedom) / np.tan(np.interp(alpha, tail_areas / tail_areas[-1], angles[1:])))
