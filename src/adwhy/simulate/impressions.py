"""Simulate a log of impressions in which a few fields interact."""

import numpy as np
import polars as pl
from scipy.special import expit

TRUE_CROSSES = (("hook", "audience"), ("site", "device"), ("placement", "hour"), ("region", "offer", "weekday"))
_FIELD_CARDINALITIES = {
    "hook": 12,
    "audience": 8,
    "site": 200,
    "device": 4,
    "placement": 6,
    "region": 5,
    "offer": 3,
    "weekday": 7,
    "app": 1000,
    "browser": 10,
    "language": 20,
    "hour": 24,
}
_MAIN_EFFECT_STD, _INTERACTION_EFFECT_STD = 0.25, 0.4
"""Standard deviations on the link scale."""


def simulate_impression_log(row_count: int, *, seed: int = 0, has_interactions: bool = True) -> pl.DataFrame:
    """Simulate 14 fields, `click`, and the true `log_odds`. The effects are the same for every seed."""
    effect_rng, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    frequencies = {name: 1 / np.arange(2, size + 2) for name, size in _FIELD_CARDINALITIES.items()}
    codes = {name: rng.choice(len(values), row_count, p=values / values.sum()) for name, values in frequencies.items()}
    frequency, bid = rng.poisson(3, row_count), rng.lognormal(0, 1, row_count)
    log_odds = -1.8 - 0.1 * frequency + 0.2 * np.log(bid)
    for name, size in _FIELD_CARDINALITIES.items():
        log_odds += effect_rng.normal(0, _MAIN_EFFECT_STD, size)[codes[name]]
    for fields in TRUE_CROSSES if has_interactions else ():
        effects = effect_rng.normal(0, 1, [_FIELD_CARDINALITIES[name] for name in fields])
        for axis, name in enumerate(fields):  # Remove every lower-order interaction.
            effects -= np.average(effects, axis, frequencies[name], keepdims=True)
        row_effects = effects[tuple(codes[name] for name in fields)]
        log_odds += _INTERACTION_EFFECT_STD * row_effects / row_effects.std()
    columns = {name: f"{name}_" + pl.Series(values).cast(pl.String) for name, values in codes.items()}
    numeric_columns = {"hour": codes["hour"], "frequency": frequency, "bid": bid.round(3)}
    clicks = (rng.random(row_count) < expit(log_odds)).astype(int)
    return pl.DataFrame(columns | numeric_columns | {"click": clicks, "log_odds": log_odds})
