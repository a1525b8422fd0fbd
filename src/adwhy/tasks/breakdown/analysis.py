"""Compute breakdowns from an export's rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl

from adwhy.core.errors import InputError, InsufficientDataError
from adwhy.core.memory import check_memory
from adwhy.core.messages import Message
from adwhy.data.ad_identity import factorize_columns
from adwhy.data.chunked_table import AdRowChunks
from adwhy.data.vocabulary import METRIC_ROLES
from adwhy.stats.arrays import Floats, Ints
from adwhy.tasks.breakdown.design import AccountStructure, Design, combine_codes
from adwhy.tasks.breakdown.dimensions import WEEKDAYS, Dimensions
from adwhy.tasks.breakdown.effects import (
    Contrasts,
    build_effects,
    count_tests,
    estimate_contrasts,
)
from adwhy.tasks.breakdown.multiplicity import compute_dimension_weight
from adwhy.tasks.breakdown.results import TESTED_METRICS, Breakdown, BreakdownResult, Group
from adwhy.tasks.breakdown.scaling import estimate_day_factors, estimate_level_rates
from adwhy.tasks.breakdown.terms import TermChunk, TermReader, concatenate_chunks
from adwhy.tasks.breakdown.totals import Grouping, estimate_metrics, sum_groups

MAX_DIMENSION_COUNT = 2
_MAX_ESTIMATED_GROUP_COUNT = 60
"""Only the groups with the most ads get effects, which bounds the time and the number of tests."""
_BYTES_PER_GROUP, _BYTES_PER_CELL = 8000, 250
"""The measured peak memory for each group, and for each series and period of a crossed breakdown."""


def compute_breakdowns(
    chunks: AdRowChunks, by: Sequence[str] = (), lexicon_path: Path | None = None
) -> BreakdownResult:
    """Group by one dimension or two crossed ones. Without `by`, return one breakdown for each useful dimension.

    The error rate is divided by weight among the breakdowns that have tests, and then among each one's tests.
    """
    ad_rows = chunks.ad_rows
    dimensions = Dimensions(ad_rows, chunks.period_rows, lexicon_path)
    names = tuple(dict.fromkeys(map(dimensions.resolve_name, by)))
    if len(names) > MAX_DIMENSION_COUNT:
        raise InputError(Message("breakdown.too_many_dimensions", names=names))
    name_tuples = [names] if names else [(name,) for name in dimensions.select_useful_names()]
    if not name_tuples or ad_rows.ads.is_empty():
        raise InsufficientDataError(Message("breakdown.no_dimensions", source=ad_rows.table.name))
    analyzer = _Analyzer(AccountStructure(dimensions), TermReader(chunks))
    analyses = [analyzer.analyze_dimensions(names) for names in name_tuples]
    test_counts = [count_tests(contrasts, len(breakdown.groups)) for breakdown, contrasts in analyses]
    weights = list(map(compute_dimension_weight, name_tuples))
    total_weight = sum(compress(weights, test_counts))
    breakdowns = []
    for (breakdown, contrasts), test_count, weight in zip(analyses, test_counts, weights, strict=True):
        effects = build_effects(contrasts, len(breakdown.groups), test_count * total_weight / weight)
        groups = [replace(group, effects=tuple(effects[code])) for code, group in enumerate(breakdown.groups)]
        breakdowns.append(replace(breakdown, groups=_sort_groups(groups, breakdown.dimensions, dimensions)))
    day = pl.col("day")
    day_range = (
        chunks.period_rows.rows.select(first=(day - pl.col("day_count") + 1).min(), last=day.max()).cast(pl.Date).row(0)
    )
    first_day, last_day = day_range if ad_rows.has_dates else (None, None)
    return BreakdownResult(tuple(breakdowns), ad_rows.level, first_day, last_day, lexicon_path)


@dataclass(frozen=True)
class _Analyzer:
    """Holds the arrays that a result's breakdowns share."""

    structure: AccountStructure
    reader: TermReader

    def analyze_dimensions(self, names: tuple[str, ...]) -> tuple[Breakdown, Contrasts]:
        """Return the breakdown, whose groups are in order of their codes and have no effects yet, and its contrasts."""
        structure, dimensions = self.structure, self.structure.dimensions
        columns = {name: dimensions.extract_values(name) for name in names}
        period_names = list(filter(dimensions.is_period, names))
        codes = {name: factorize_columns([column])[1] for name, column in columns.items()}
        series_rows, series_codes = combine_codes(
            *(codes[name] for name in names if name not in period_names), structure.segment_codes
        )
        period_rows, period_codes = combine_codes(*map(codes.__getitem__, period_names), np.zeros_like(structure.days))
        grouping = Grouping(series_codes, period_codes)
        totals = sum_groups(self._iterate_group_rows(grouping))
        check_memory(dimensions.ad_rows.table.name, _BYTES_PER_GROUP * len(totals))
        group_ids = totals["group"].to_numpy()
        group_series, group_periods = (
            series_rows[group_ids // len(period_rows)],
            period_rows[group_ids % len(period_rows)],
        )
        labels = (column[group_periods if name in period_names else group_series] for name, column in columns.items())
        groups = tuple(
            Group(values, **segment, **group_totals, metrics=metrics)
            for values, segment, group_totals, metrics in zip(
                zip(*labels, strict=True),
                structure.segments[group_series].iter_rows(named=True),
                totals.drop("group").iter_rows(named=True),
                estimate_metrics(self.reader, grouping, group_ids, structure.days),
                strict=True,
            )
        )
        is_period_comparison = len(period_names) == len(names)
        rows = self._sum_by_period(grouping) if is_period_comparison else self._sum_by_series(grouping)
        row_groups = np.searchsorted(group_ids, grouping.compute_ids(rows.series, rows.periods))
        # A name without a tag is a group like any other, but a blank cell could belong to any group.
        is_known = np.ones(len(row_groups), dtype=bool)
        if is_period_comparison:
            design = self._design_period_comparison(names, rows)
        else:
            for name, column in columns.items():
                indices = rows.periods if name in period_names else rows.series
                is_known &= dimensions.is_tag(name) or column.is_not_null().to_numpy()[indices]
            design = structure.select_design(names, rows.series, row_groups, period_codes[rows.periods], is_known)
        ratio_rows = {metric: terms.mask_rows(is_known) for metric, terms in rows.terms.items()}
        estimated_groups = np.argsort(-totals["ads"].to_numpy().astype(int), kind="stable")[:_MAX_ESTIMATED_GROUP_COUNT]
        contrasts = estimate_contrasts(ratio_rows, design, row_groups, estimated_groups.tolist())
        return Breakdown(names, groups, design.compared_within, design.is_format_matched), contrasts

    def _iterate_group_rows(self, grouping: Grouping) -> Iterator[pl.DataFrame]:
        rows = self.structure.dimensions.ad_rows.rows
        if grouping.period_code_count == 1:
            yield rows.with_columns(group=grouping.series_codes)
            return
        for chunk in self.reader.chunks.iterate_chunks(METRIC_ROLES):
            series, periods = chunk["series"], chunk["period"]
            yield chunk.with_columns(key=rows["key"][series], group=grouping.compute_ids(series, periods))

    @cached_property
    def _tested_dispersions(self) -> dict[str, float]:
        return {metric: value for metric, value in self.reader.dispersions.items() if metric in TESTED_METRICS}

    def _iterate_tested_terms(self) -> Iterator[TermChunk]:
        """Yield the terms of the rows that identify an ad."""
        return self.reader.iterate_terms(lambda rows: self.structure.is_identified[rows["series"]])

    @cached_property
    def _day_factors(self) -> dict[str, Floats]:
        structure = self.structure
        _, parent_codes, *_ = structure.codes_by_level.values()
        _, ad_sets = combine_codes(parent_codes, structure.segment_codes)
        return estimate_day_factors(self._iterate_tested_terms, self._tested_dispersions, ad_sets, structure.days)

    def _sum_by_series(self, grouping: Grouping) -> TermChunk:
        """Sum each series within each period code, with the exposures scaled by how good each day was."""
        if grouping.period_code_count == 1:
            return self._series_sums
        ad_rows = self.structure.dimensions.ad_rows
        row_count = int(self.reader.chunks.count_period_rows().sum())
        check_memory(
            ad_rows.table.name, _BYTES_PER_CELL * min(len(ad_rows.rows) * grouping.period_code_count, row_count)
        )
        return self._sum_day_scaled_terms(grouping.period_codes)

    @cached_property
    def _series_sums(self) -> TermChunk:
        return self._sum_day_scaled_terms(np.zeros_like(self.structure.days))

    def _sum_day_scaled_terms(self, period_codes: Ints) -> TermChunk:
        days, code_count = self.structure.days, period_codes.max() + 1
        return concatenate_chunks(
            chunk.sum_terms(
                chunk.series * code_count + period_codes[chunk.periods],
                {metric: factors[days[chunk.periods]] for metric, factors in self._day_factors.items()},
            )
            for chunk in self._iterate_tested_terms()
        )

    def _sum_by_period(self, grouping: Grouping) -> TermChunk:
        """Sum each group's days, with each exposure replaced by the outcome that is expected at its ad's rate."""
        days, ad_keys = self.structure.days, self.structure.ad_keys
        day_count = days.max() + 1
        unit_factors: dict[str, Floats] = dict.fromkeys(self._tested_dispersions, np.ones(day_count))
        ad_rates = estimate_level_rates(self._iterate_tested_terms(), ad_keys, days, unit_factors)
        return concatenate_chunks(
            chunk.sum_terms(
                grouping.compute_ids(chunk.series, chunk.periods) * day_count + days[chunk.periods],
                {metric: rates[ad_keys[chunk.series]] for metric, rates in ad_rates.items()},
            )
            for chunk in self._iterate_tested_terms()
        )

    def _design_period_comparison(self, names: tuple[str, ...], rows: TermChunk) -> Design:
        """Compare each ad with itself. A day moves all ads at once, so days are the units of evidence."""
        days = self.structure.days[rows.periods]
        weeks = days // 7 if names == ("weekday",) else np.zeros_like(days)
        return Design("ad", False, combine_codes(weeks, self.structure.segment_codes[rows.series])[1], (days,))


def _sort_groups(groups: list[Group], names: tuple[str, ...], dimensions: Dimensions) -> tuple[Group, ...]:
    def compute_sort_key(group: Group) -> tuple[object, ...]:
        periods = [
            WEEKDAYS.index(value) if name == "weekday" and value in WEEKDAYS else value or ""
            for name, value in zip(names, group.values, strict=True)
            if dimensions.is_period(name)
        ]
        return (
            *map(str, periods),
            group.currency or "",
            -(group.spend or 0),
            -(group.impressions or 0),
            group.label or "",
        )

    return tuple(sorted(groups, key=compute_sort_key))
