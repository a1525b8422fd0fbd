"""Simulated customers who each get several offers, and differ in which one makes them spend."""

import numpy as np
import polars as pl

OFFERS = ("discount", "free shipping", "gift")


def simulate_offer_responses(
    customer_count: int = 60,
    rows_per_customer: int = 12,
    *,
    offer_effect: float = 1.0,
    taste_effect: float = 1.5,
    seed: int = 0,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the rows, and each customer's true mean `spend` with each offer.

    Effects are in standard deviations of the skewed noise. Half of a customer's taste follows from `tenure`.
    """
    rng = np.random.default_rng(seed)
    tenure, level = rng.normal(size=(2, customer_count, 1))
    tastes = (tenure * [-1, 0, 1] + rng.normal(size=(customer_count, len(OFFERS)))) / np.sqrt(2)
    means = 10 + level + tenure / 2 + offer_effect * np.array([0, 1, 0.3]) + taste_effect * tastes
    customers = np.tile(np.arange(customer_count), rows_per_customer)
    offers = rng.integers(len(OFFERS), size=len(customers))
    names = np.char.add("C", np.arange(customer_count).astype(str))
    rows = {
        "customer": names[customers],
        "tenure": (24 + 6 * tenure[customers, 0]).round(1),
        "offer": np.array(OFFERS)[offers],
        "spend": (means[customers, offers] + rng.exponential(size=len(customers)) - 1).round(2),
    }
    truth = {"customer": names.repeat(len(OFFERS)), "offer": OFFERS * customer_count, "spend": means.ravel()}
    return pl.DataFrame(rows), pl.DataFrame(truth)
