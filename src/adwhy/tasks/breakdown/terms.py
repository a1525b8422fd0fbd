"""The outcomes and exposures of each ratio, summed chunk by chunk so that the rows need not fit in memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from adwhy.data.chunked_table import AdRowChunks
from adwhy.data.vocabulary import METRIC_ROLES
from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.tasks.breakdown.design import combine_codes
from adwhy.tasks.breakdown.results import RATIO_BY_METRIC

_ORDER_VALUE_DISPERSION = 1.5
"""The mean square of an order's value over its squared mean. It only sets a lower bound on the variance."""


@dataclass(frozen=True)
class RatioRows:
    """A ratio's terms by row. Both are zero where either is unknown."""

    outcomes: Floats
    exposures: Floats
    dispersion: float
    """The outcome's variance over its mean, from sampling alone."""

    def mask_rows(self, is_kept: Bools) -> "RatioRows":
        if is_kept.all():
            return self
        return RatioRows(self.outcomes * is_kept, self.exposures * is_kept, self.dispersion)


@dataclass(frozen=True)
class TermChunk:
    """Arrays have shape (row_count,). `series` and `periods` are as in `AdRowChunks`."""

    series: Ints
    periods: Ints
    terms: dict[str, RatioRows]
    """By metric."""

    def sum_terms(self, codes: Ints, exposure_factors: Mapping[str, Floats]) -> "TermChunk":
        """Sum the metrics of `exposure_factors` over equal `codes`. Each sum keeps the indices of one of its rows."""
        row_indices, cells = combine_codes(codes)
        terms = {
            metric: RatioRows(
                np.bincount(cells, self.terms[metric].outcomes).astype(float),
                np.bincount(cells, self.terms[metric].exposures * factors).astype(float),
                self.terms[metric].dispersion,
            )
            for metric, factors in exposure_factors.items()
        }
        return TermChunk(self.series[row_indices], self.periods[row_indices], terms)


def concatenate_chunks(chunks: Iterable[TermChunk]) -> TermChunk:
    parts = list(chunks)
    terms = {
        metric: RatioRows(
            np.concatenate([part.terms[metric].outcomes for part in parts]),
            np.concatenate([part.terms[metric].exposures for part in parts]),
            first_terms.dispersion,
        )
        for metric, first_terms in parts[0].terms.items()
    }
    series, periods = np.concatenate([part.series for part in parts]), np.concatenate([part.periods for part in parts])
    return TermChunk(series, periods, terms)


@dataclass(frozen=True)
class TermReader:
    chunks: AdRowChunks

    @cached_property
    def dispersions(self) -> dict[str, float]:
        """The dispersion of each metric that the rows have."""
        rows, dispersions = self.chunks.ad_rows.rows, {}
        for metric in RATIO_BY_METRIC:
            outcomes, exposures = _extract_terms(rows, metric)
            if outcomes.sum() > 0 and exposures.sum() > 0:
                dispersions[metric] = 1.0
                if RATIO_BY_METRIC[metric].outcome == "revenue":
                    frames = self.chunks.iterate_chunks(METRIC_ROLES)
                    revenue_row_count = sum(np.count_nonzero(_extract_terms(frame, metric)[0]) for frame in frames)
                    order_count = max(float(rows["conversions"].sum()), revenue_row_count)
                    dispersions[metric] = _ORDER_VALUE_DISPERSION * outcomes.sum() / order_count
        return dispersions

    def iterate_terms(self, select_rows: Callable[[pl.DataFrame], Bools] | None = None) -> Iterator[TermChunk]:
        """Yield the terms of the rows, or of those in each chunk for which `select_rows` is true."""
        for frame in self.chunks.iterate_chunks(METRIC_ROLES):
            if select_rows and not (is_selected := select_rows(frame)).all():
                frame = frame.filter(is_selected)
            terms = {name: RatioRows(*_extract_terms(frame, name), value) for name, value in self.dispersions.items()}
            series, periods = (frame[name].cast(pl.Int64).to_numpy() for name in ("series", "period"))
            yield TermChunk(series, periods, terms)


def _extract_terms(rows: pl.DataFrame, metric: str) -> tuple[Floats, Floats]:
    outcomes, exposures = (rows[role] for role in RATIO_BY_METRIC[metric][:2])
    if outcomes.has_nulls() or exposures.has_nulls():
        is_known = outcomes.is_not_null() & exposures.is_not_null()
        outcomes, exposures = outcomes.fill_null(0) * is_known, exposures.fill_null(0) * is_known
    return outcomes.to_numpy(), exposures.to_numpy()
