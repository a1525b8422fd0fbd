"""Estimate each group's effects, and decide which are significant."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from adwhy.core.results import NORMAL_QUANTILE, Estimate
from adwhy.stats.arrays import Ints
from adwhy.tasks.breakdown.contrasts import Contrast, fit_cell_model, shrink_log_ratios
from adwhy.tasks.breakdown.design import Design, combine_codes
from adwhy.tasks.breakdown.multiplicity import correlate_metrics, count_effective_tests
from adwhy.tasks.breakdown.results import RATIO_BY_METRIC, Effect
from adwhy.tasks.breakdown.terms import RatioRows

FAMILY_ERROR_RATE = 0.05
"""The probability that a result with no true effect has any significant one."""

Contrasts = dict[str, dict[int, Contrast]]
"""By metric and group code."""


def estimate_contrasts(
    ratio_rows: dict[str, RatioRows], design: Design, groups: Ints, estimated_groups: Sequence[int]
) -> Contrasts:
    """Estimate each contrast under each clustering, and keep the least certain."""
    candidates: dict[tuple[str, int], list[Contrast | None]] = defaultdict(list)
    for clusters in design.clusterings:
        cell_rows, cells = combine_codes(design.strata, clusters, groups)
        cell_codes = design.strata[cell_rows], clusters[cell_rows], groups[cell_rows]
        for metric, terms in ratio_rows.items():
            outcomes, exposures = (
                np.bincount(cells, row_values).astype(float) for row_values in (terms.outcomes, terms.exposures)
            )
            model = fit_cell_model(outcomes, exposures, *cell_codes, terms.dispersion)
            for group in estimated_groups:
                candidates[metric, group].append(model.estimate_contrast(group) if model else None)
    contrasts: Contrasts = defaultdict(dict)
    for (metric, group), estimates in candidates.items():
        if len(known_estimates := list(filter(None, estimates))) == len(estimates):
            selected = max(known_estimates, key=lambda contrast: (contrast.p_value is None, contrast.p_value or 0))
            # Two metrics may select different clusterings, whose scores cannot be paired.
            contrasts[metric][group] = selected if len(estimates) == 1 else selected._replace(cluster_scores=None)
    return contrasts


def count_tests(contrasts: Contrasts, group_count: int) -> int:
    """Count a breakdown's tests. With two groups, the second test mirrors the first."""
    counts = (sum(contrast.p_value is not None for contrast in by_group.values()) for by_group in contrasts.values())
    return sum(min(count, 1) if group_count == 2 else count for count in counts)


def _adjust_p_values(contrasts: Contrasts, bonferroni_factor: float) -> dict[tuple[str, int], float]:
    """Return p-values by metric and group code, with `bonferroni_factor` reduced for a group's correlated metrics."""
    tests_by_group = defaultdict(list)
    for metric, contrast_by_group in contrasts.items():
        for group, contrast in contrast_by_group.items():
            if contrast.p_value is not None:
                tests_by_group[group].append((metric, contrast.p_value, contrast.cluster_scores))
    p_values = {}
    for group, tests in tests_by_group.items():
        correlations = correlate_metrics([scores for *_, scores in tests])
        for metric, p_value, _ in tests:
            factor = bonferroni_factor * count_effective_tests(p_value, correlations) / len(tests)
            p_values[metric, group] = min(p_value * factor, 1.0)
    return p_values


def build_effects(contrasts: Contrasts, group_count: int, bonferroni_factor: float) -> dict[int, list[Effect]]:
    """Shrink each metric's contrasts together, and return the effects by group code."""
    effects = defaultdict(list)
    p_values = _adjust_p_values(contrasts, bonferroni_factor)
    for metric, contrast_by_group in contrasts.items():
        log_ratios, standard_errors = np.array([contrast[:2] for contrast in contrast_by_group.values()]).T
        if group_count == len(log_ratios) == 2:
            (mean,), (deviation,) = shrink_log_ratios(log_ratios[:1], standard_errors[:1])
            means, deviations = np.array([mean, -mean]), np.array([deviation, deviation])
        else:
            means, deviations = shrink_log_ratios(log_ratios, standard_errors)
        sign = -1 if RATIO_BY_METRIC[metric].is_cost else 1
        for group, mean, deviation in zip(contrast_by_group, means, deviations, strict=True):
            lift = Estimate(*(math.expm1(sign * mean + z * deviation) for z in (0, -NORMAL_QUANTILE, NORMAL_QUANTILE)))
            p_value = p_values.get((metric, group), 1.0)
            is_significant = p_value <= FAMILY_ERROR_RATE and abs(mean) > NORMAL_QUANTILE * deviation
            effects[group].append(
                Effect(metric, lift, p_value, "unclear" if not is_significant else "better" if mean > 0 else "worse")
            )
    return effects
