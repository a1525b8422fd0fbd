"""Estimate each arm's rate, with the dispersion that users and days add to it."""

import numpy as np

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.experiment_data import ExperimentData
from adwhy.data.experiment_timing import count_row_days, has_delivery_days
from adwhy.stats.experiments.dispersion import estimate_daily_dispersion
from adwhy.stats.experiments.rates import ArmRates, estimate_clustered_rates

_USER_LEVEL_NOISE_PROBABILITY = 1e-4
"""Equal variants with independent users have no daily noise, so only strong evidence adds it."""


def estimate_arm_rates(data: ExperimentData) -> ArmRates:
    """Estimate rates. The dispersion of counts is at least 1, and rises with clustering by user or by day."""
    rates = estimate_clustered_rates(
        data.family, data.outcome_totals, data.exposures, data.unit_indices, data.arm_indices, data.test_indices
    )
    if data.family == "normal":
        if not rates.degrees_of_freedom.any() and data.unit_indices.max() == data.arm_indices.max():
            metric = data.metric_definition.numerator_column
            raise InputError(Message("abtest.variance_unknown", source=data.table.name, metric=metric))
        return rates
    dispersion = np.maximum(rates.dispersion, 1) if data.is_user_level else np.ones(len(data.test_indices))
    if data.day_labels is not None and has_delivery_days(data):
        daily_cells, first_row_indices = data.aggregate_by_stratum([data.day_labels])
        daily_dispersion = estimate_daily_dispersion(
            daily_cells,
            count_row_days(data)[first_row_indices],
            is_binomial=data.family == "binomial",
            noise_probability=_USER_LEVEL_NOISE_PROBABILITY if data.is_user_level else 1,
        )
        dispersion = np.maximum(dispersion, daily_dispersion)
    return rates.replace_dispersion(dispersion)
