"""The formatted rows that the terminal and the report both show."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import polars as pl

from adwhy.core.messages import Message, translate
from adwhy.rendering.view import DataTable, Text
from adwhy.tasks.changes import formatting
from adwhy.tasks.changes.results import Contribution, PeriodComparison
from adwhy.tasks.changes.scope import OUTCOME_BY_METRIC
from adwhy.tasks.changes.wording import get_metric_name, is_improvement

_MAX_LISTED_ROW_COUNT = 8


class WaterfallStep(NamedTuple):
    label: Text
    detail: str
    amount: str
    start: float
    end: float
    """Positions on the axis, between 0 and 1."""
    kind: str
    """`level`, `better` or `worse`."""
    is_unusual: bool = False


class ContributorRow(NamedTuple):
    label: str
    status: str
    cells: Sequence[str] = ()
    """Spend, the outcome and the metric, each in both periods."""
    amount: str = ""
    is_unusual: bool = False


class ContributorTable(NamedTuple):
    title: Text
    headings: Sequence[Text]
    """One for each of a row's `cells`."""
    rows: Sequence[ContributorRow]


def build_totals_table(comparison: PeriodComparison) -> DataTable:
    periods, rows = (comparison.before, comparison.after), []
    for stage in comparison.before.sums:
        if None not in (sums := [totals.sums[stage] for totals in periods]):
            cells = [formatting.format_sum(comparison, stage, value) for value in sums]
            rows.append([translate(f"changes.stage_{stage}"), *cells, formatting.format_ratio_change(*sums)])
    levels = [totals.compute_metric(comparison.metric) for totals in periods]
    cells = [formatting.format_metric(comparison, level) for level in levels]
    rows.append([get_metric_name(comparison), *cells, formatting.format_ratio_change(*levels)])
    return DataTable(["", *map(formatting.format_period, periods), Message("changes.heading_change")], rows)


def build_waterfalls(comparison: PeriodComparison) -> dict[Message, list[WaterfallStep]]:
    """Return the waterfalls by title, on one axis. There are none if the metric is undefined in a period."""
    before = comparison.before.compute_metric(comparison.metric)
    if before is None or comparison.change.value is None:
        return {}
    parts_by_title = {
        Message("changes.title_factors"): list(_iterate_factor_parts(comparison)),
        Message("changes.title_sources"): list(_iterate_source_parts(comparison)),
    }
    paths = [
        list(accumulate((part.value or 0 for *_, part in parts), initial=before)) for parts in parts_by_title.values()
    ]
    low, high = min(map(min, paths)), max(map(max, paths))
    waterfalls = {}
    for (title, parts), path in zip(parts_by_title.items(), paths, strict=True):
        positions = [(level - low) / (high - low) if high - low > 1e-9 * abs(high) else 0.5 for level in path]
        first_step, last_step = (
            WaterfallStep(
                formatting.format_period(totals),
                "",
                formatting.format_metric(comparison, totals.compute_metric(comparison.metric)),
                position,
                position,
                "level",
            )
            for totals, position in ((comparison.before, positions[0]), (comparison.after, positions[-1]))
        )
        steps = [
            WaterfallStep(
                label,
                detail,
                formatting.format_contribution(comparison, part.value),
                start,
                end,
                "better" if is_improvement(comparison, part.value or 0) else "worse",
                bool(part.is_unusual),
            )
            for (label, detail, part), (start, end) in zip(parts, pairwise(positions), strict=True)
        ]
        waterfalls[title] = [first_step, *steps, last_step]
    return waterfalls


def _iterate_factor_parts(comparison: PeriodComparison) -> Iterator[tuple[str, str, Contribution]]:
    for factor in comparison.factors.values():
        name = formatting.format_factor_name(factor)
        levels = (
            formatting.format_factor_level(comparison, factor, totals)
            for totals in (comparison.before, comparison.after)
        )
        yield name[0].upper() + name[1:], formatting.format_transition(*levels), factor.contribution


def _iterate_source_parts(comparison: PeriodComparison) -> Iterator[tuple[str, str, Contribution]]:
    for source, part in comparison.sources.items():
        status = source if source in ("new", "stopped") else "continuing"
        if count := len(comparison.ads.filter(status=status)):
            label = translate(f"changes.source_{source}")
            yield label, translate(f"changes.count_{comparison.level.replace(' ', '_')}", count=count), part


def build_contributor_tables(comparison: PeriodComparison) -> Iterator[ContributorTable]:
    """Yield the largest campaigns and ads. A last row sums the others, so that each table sums to the change."""
    stages = ("spend", OUTCOME_BY_METRIC[comparison.metric])
    headings: list[str | Message] = [
        *(Message(f"changes.stage_{stage}") for stage in stages),
        get_metric_name(comparison),
    ]
    frame_by_level = {"campaign": comparison.campaigns.rename({"campaign": "label"}), comparison.level: comparison.ads}
    for level, frame in frame_by_level.items():
        if len(frame) > 1:
            is_listed = (pl.int_range(pl.len()) < _MAX_LISTED_ROW_COUNT) | (pl.len() == _MAX_LISTED_ROW_COUNT + 1)
            rows = [_format_contributor(comparison, stages, row) for row in frame.filter(is_listed).to_dicts()]
            if len(others := frame.filter(~is_listed)):
                rows.append(_format_contributor(comparison, stages, _sum_contributors(comparison, others)))
            yield ContributorTable(Message(f"changes.title_{level.replace(' ', '_')}"), headings, rows)


def _sum_contributors(comparison: PeriodComparison, frame: pl.DataFrame) -> dict[str, Any]:
    sums = frame.select("contribution", pl.col("^(spend|conversions|revenue)_.*$")).sum().row(0, named=True)
    contribution = None if comparison.change.value is None else sums["contribution"]
    return sums | {"label": translate("changes.others", count=len(frame)), "contribution": contribution}


def _format_contributor(comparison: PeriodComparison, stages: Sequence[str], row: dict[str, Any]) -> ContributorRow:
    suffixes, metric = ("before", "after"), comparison.metric
    cells = [
        formatting.format_transition(
            *(formatting.format_sum(comparison, stage, row[f"{stage}_{suffix}"]) for suffix in suffixes)
        )
        for stage in stages
    ]
    levels = [formatting.format_metric(comparison, row.get(f"{metric}_{suffix}")) for suffix in suffixes]
    return ContributorRow(
        row["label"] or "–",
        translate(f"changes.status_{row['status']}") if row.get("status") in ("new", "stopped") else "",
        [*cells, formatting.format_transition(*levels) if "status" in row else ""],
        formatting.format_contribution(comparison, row["contribution"]),
        bool(row.get("is_unusual")),
    )
