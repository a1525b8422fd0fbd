"""Each group's plain sums, and its rates and costs with intervals."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from adwhy.core.results import NORMAL_QUANTILE, Estimate
from adwhy.data.ad_days import sum_or_null
from adwhy.data.vocabulary import METRIC_ROLES
from adwhy.stats.arrays import Bools, Floats, Ints, factorize_values
from adwhy.stats.student_t import compute_t_inflation
from adwhy.tasks.breakdown.results import RATIO_BY_METRIC, TOP_AD_COUNT
from adwhy.tasks.breakdown.terms import TermReader

_MIN_DAY_COUNT = 3
MAX_CELL_COUNT = 2_000_000
"""The number of groups times days that one pass over the rows sums."""


@dataclass(frozen=True)
class Grouping:
    """A row's group ID combines a code of its series with a code of its period."""

    series_codes: Ints
    period_codes: Ints

    @cached_property
    def period_code_count(self) -> int:
        return int(self.period_codes.max()) + 1

    def compute_ids(self, series: Ints | pl.Series, periods: Ints | pl.Series) -> Ints:
        return self.series_codes[series] * self.period_code_count + self.period_codes[periods]


def sum_groups(chunks: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Return `group` in ascending order, with the counts, sums and shares of `Group`. A sum of unknown values is null.

    Each chunk has `group`, `key` and the metrics, and all the rows of its ads.
    """
    sums, top_ads = [], []
    for rows in chunks:
        ad_totals = rows.group_by("group", "key").agg(map(sum_or_null, METRIC_ROLES))
        sums.append(ad_totals.group_by("group").agg(*map(sum_or_null, METRIC_ROLES), ads=pl.count("key")))
        top_ads.append(_select_top_ads(ad_totals))

    def compute_top_share(role: str) -> pl.Expr:
        return pl.when(pl.col(role) > 0).then(pl.col(f"top_{role}") / pl.col(role))

    top_sums = (
        _select_top_ads(pl.concat(top_ads)).group_by("group").agg(pl.sum("conversions", "spend").name.prefix("top_"))
    )
    totals = pl.concat(sums).group_by("group").agg(*map(sum_or_null, METRIC_ROLES), pl.sum("ads"))
    return (
        totals.join(top_sums, on="group")
        .sort("group")
        .select(
            "group",
            pl.col(METRIC_ROLES).round(6),
            "ads",
            top_conversion_share=compute_top_share("conversions"),
            top_spend_share=compute_top_share("spend"),
        )
    )


def _select_top_ads(ad_totals: pl.DataFrame) -> pl.DataFrame:
    ranked_ads = ad_totals.select("group", "key", "conversions", "spend").sort(
        "conversions", "key", descending=True, nulls_last=True
    )
    return ranked_ads.group_by("group").head(TOP_AD_COUNT)


def estimate_metrics(reader: TermReader, grouping: Grouping, group_ids: Ints, days: Ints) -> list[dict[str, Estimate]]:
    """Return the metrics of each of the sorted `group_ids`. `days` holds the day of each period."""
    days = factorize_values(days)
    block_size = max(MAX_CELL_COUNT // (int(days.max()) + 1), 1)
    blocks = (group_ids[start : start + block_size] for start in range(0, len(group_ids), block_size))
    return [
        metrics
        for block in blocks
        for metrics in _estimate_from_days(_sum_days(reader, grouping, block, days), reader.dispersions, len(block))
    ]


def _sum_days(reader: TermReader, grouping: Grouping, group_ids: Ints, days: Ints) -> dict[str, Floats]:
    """Return each metric's outcomes and exposures, shape (2, group_count, day_count), for consecutive `group_ids`."""

    def select_rows(rows: pl.DataFrame) -> Bools:
        ids = grouping.compute_ids(rows["series"], rows["period"])
        return np.asarray((ids >= group_ids[0]) & (ids <= group_ids[-1]))

    day_count = int(days.max()) + 1
    sums = {metric: np.zeros((2, len(group_ids) * day_count)) for metric in reader.dispersions}
    for chunk in reader.iterate_terms(select_rows):
        groups = np.searchsorted(group_ids, grouping.compute_ids(chunk.series, chunk.periods))
        cells = groups * day_count + days[chunk.periods]
        for metric, terms in chunk.terms.items():
            np.add.at(sums[metric][0], cells, terms.outcomes)
            np.add.at(sums[metric][1], cells, terms.exposures)
    return {metric: values.reshape(2, -1, day_count) for metric, values in sums.items()}


def _estimate_from_days(
    day_sums: dict[str, Floats], dispersions: dict[str, float], group_count: int
) -> list[dict[str, Estimate]]:
    """Return each group's metrics. An interval covers sampling noise or, if larger, the variation between days."""
    metrics: list[dict[str, Estimate]] = [{} for _ in range(group_count)]
    for metric, (day_outcomes, day_exposures) in day_sums.items():
        outcomes, exposures = day_outcomes.sum(axis=1), day_exposures.sum(axis=1)
        rates = outcomes / np.where(exposures > 0, exposures, 1)
        squares = ((day_outcomes - rates[:, None] * day_exposures) ** 2).sum(axis=1)
        day_counts = (day_exposures > 0).sum(axis=1)
        for group in np.flatnonzero((exposures > 0) & (outcomes >= 0)):
            outcome, exposure, day_count = float(outcomes[group]), float(exposures[group]), day_counts[group]
            dispersion = dispersions[metric]
            if day_count >= _MIN_DAY_COUNT and outcome > 0:
                variance = squares[group] * day_count / (day_count - 1) * compute_t_inflation(day_count - 1) ** 2
                dispersion = max(dispersion, variance / outcome)
            low, high = (float(bound * dispersion) for bound in _compute_count_bounds(outcome / dispersion))
            if not RATIO_BY_METRIC[metric].is_cost:
                metrics[group][metric] = Estimate(outcome / exposure, low / exposure, high / exposure)
            elif outcome > 0:
                metrics[group][metric] = Estimate(exposure / outcome, exposure / high, exposure / low if low else None)
    return metrics


def _compute_count_bounds(count: float) -> tuple[float, float]:
    """Return Byar's approximation to the exact interval of a Poisson mean."""

    def compute_gamma_quantile(shape: float, z: float) -> float:
        return shape * max(1 - 1 / (9 * shape) + z / (3 * math.sqrt(shape)), 0) ** 3 if shape else 0

    return compute_gamma_quantile(count, -NORMAL_QUANTILE), compute_gamma_quantile(count + 1, NORMAL_QUANTILE)
