"""A creative model's prediction, as a prior on each ad's rate."""

from typing import TYPE_CHECKING

import numpy as np

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.panel import AccountPanel
from adwhy.stats.arrays import Floats, center_within_groups

if TYPE_CHECKING:
    from adwhy.models.fitted_model import FittedModel


def compute_prior_factors(panel: AccountPanel, model: "FittedModel") -> Floats | None:
    """Return each ad's predicted conversions per impression over its ad set's, shape (ad_count,).

    Only the outcomes that beat the average in the model's backtest count. Without one, return None.
    """
    from adwhy.tasks.predict import run_prediction

    backtests = {
        name: backtest for name, backtest in model.metadata.backtest.outcomes.items() if name in ("ctr", "cvr")
    }
    if not any(outcome.name in ("ctr", "cvr") for outcome in model.metadata.outcomes):
        raise InputError(Message("decide.rate_model_required"))
    outcomes = [name for name, backtest in backtests.items() if backtest.beats_baseline]
    if not outcomes or panel.ad_rows.level != "ad":
        return None
    row_indices = panel.ad_rows.ads["last_row"].to_numpy()
    ad_table = panel.ad_rows.table.take(np.sort(row_indices))  # Sorting keeps each file's rows consecutive.
    predictions = run_prediction(model, ad_table, outcome_name=None, at_impressions=None, budget=None)
    log_rates = np.log(predictions.select(outcomes).to_numpy()).sum(axis=1)[np.argsort(np.argsort(row_indices))]
    ad_set_ids = panel.history.compute_group_ids("result_type", "campaign", "ad_set")
    return np.exp(center_within_groups(log_rates, np.ones_like(log_rates), ad_set_ids))
