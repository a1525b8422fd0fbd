"""A simulated order log whose customers buy at their own rates until they leave."""

import numpy as np
import polars as pl

_FIRST_DAY = np.datetime64("2025-01-01")


def simulate_repeat_orders(seed: int, *, customer_count: int = 1000, day_count: int = 540) -> pl.DataFrame:
    """Return `Customer ID`, `Order date` and `Total` from a Pareto/NBD process. Customers arrive in the first year."""
    rng = np.random.default_rng(seed)
    first_days = rng.uniform(0, min(day_count, 365), customer_count)
    lifetimes = np.minimum(rng.exponential(1 / rng.gamma(0.7, 1 / 90, customer_count)), day_count - first_days)
    repeat_counts = rng.poisson(rng.gamma(0.7, 1 / 45, customer_count) * lifetimes)
    customers = np.append(np.arange(customer_count), np.repeat(np.arange(customer_count), repeat_counts))
    ages = lifetimes[customers] * rng.random(len(customers)) * (np.arange(len(customers)) >= customer_count)
    totals = rng.lognormal(3.5, 0.4, customer_count)[customers] * rng.lognormal(0, 0.3, len(customers))
    columns = {
        "Customer ID": np.char.add("C", customers.astype(str)),
        "Order date": _FIRST_DAY + (first_days[customers] + ages).astype(int),
        "Total": totals.round(2),
    }
    return pl.DataFrame(columns).sort("Order date", maintain_order=True)
