"""Joins of copy, media paths or back-end conversions to an export. No row is lost or duplicated."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from adwhy.core.messages import Message
from adwhy.data.row_groups import count_ads
from adwhy.data.summaries import JoinSummary
from adwhy.data.table import Table
from adwhy.readers.merging.concatenate import get_modification_time
from adwhy.readers.merging.join_attributes import join_attributes, list_attribute_columns, parse_row_dates
from adwhy.readers.merging.join_keys import JoinSource, build_join_source, find_key_roles, match_keys
from adwhy.readers.merging.join_metrics import MetricMatch, join_metrics


def join_tables(table: Table, joined_tables: Sequence[Table]) -> Table:
    """Join all of `joined_tables`. Where they conflict the newer is used, whatever their order."""
    export, sources = table, dict[int, JoinSource]()
    recency_keys = [(*_compute_recency_key(joined_table), index) for index, joined_table in enumerate(joined_tables)]
    pending_indices = sorted(range(len(joined_tables)), key=recency_keys.__getitem__, reverse=True)
    while pending_indices:
        # One table may supply the IDs that another is joined by.
        index = next(
            (index for index in pending_indices if find_key_roles(table, joined_tables[index])), pending_indices[0]
        )
        pending_indices.remove(index)
        sources[index] = build_join_source(table, joined_tables[index])
        table = join_attributes(table.add_notices(*joined_tables[index].notices), sources[index])
    metric_sources = {index: source for index, source in sources.items() if export.is_export and source.metric_roles}
    table, matches = join_metrics(table, list(metric_sources.values()))
    match_by_index = dict(zip(metric_sources, matches, strict=True))
    for index, source in sorted(sources.items()):
        table = _record_join(table, export, source, match_by_index.get(index))
    return table


def _compute_recency_key(joined_table: Table) -> tuple[object, ...]:
    """Rank by the last day, then by the conversions, which rise as late ones arrive, then by modification time."""
    column = joined_table.get_role_column("conversions") if joined_table.is_export else None
    return (
        parse_row_dates(joined_table).max(),
        joined_table.parse_counts(column).sum() if column else 0,
        get_modification_time(joined_table),
    )


def _record_join(table: Table, export: Table, source: JoinSource, match: MetricMatch | None) -> Table:
    """Add the `JoinSummary` of `source` and its notices. `export` is the table before any join."""
    joined_table, roles = source.table, source.metric_roles if match else []
    if match is None:
        keys, joined_keys = source.compute_keys(table), source.compute_keys(joined_table)
        match = MetricMatch(match_keys(keys, joined_keys), int((~match_keys(joined_keys, keys)).sum()))
    headers = [*map(table.find_column, list_attribute_columns(export, joined_table)), *table.list_role_columns(*roles)]
    columns = tuple(header for header in headers if header is not None and header in table.source_by_joined_column)
    summary = JoinSummary(
        file=joined_table.name,
        on=tuple(joined_table.columns_by_role[role][0] for role in source.key_roles),
        columns=columns,
        unmatched_ads=count_ads(table, ~match.is_covered),
        unmatched_spend_share=_compute_spend_share(table, ~match.is_covered),
        unmatched_rows=match.unmatched_row_count,
        totals={role: joined_table.sources[0].computed_totals.get(role) for role in roles},
        export_totals={
            role: float(export.parse_counts(column).sum()) if (column := export.get_role_column(role)) else None
            for role in roles
        },
    )
    is_missing = ~match.is_covered & _find_ads_missing_values(table, source, columns)
    notices = _describe_unmatched_rows(table, summary, is_missing)
    return replace(table, joins=(*table.joins, summary)).add_notices(*notices)


def _find_ads_missing_values(table: Table, source: JoinSource, columns: tuple[str, ...]) -> pl.Series:
    """Return the rows of the ads that have no value in one of `columns`, even from another joined table."""
    is_blank = (pl.col(column).is_null().all().over(source.compute_keys(table)) for column in columns)
    return table.cells.select(pl.any_horizontal(pl.repeat(False, pl.len()), *is_blank)).to_series()


def _compute_spend_share(table: Table, row_mask: pl.Series) -> float | None:
    if not table.is_export or (column := table.get_role_column("spend")) is None:
        return None
    spend = table.parse_counts(column)
    return float(spend.filter(row_mask).sum()) / float(spend.sum()) if spend.sum() else None


def _describe_unmatched_rows(table: Table, summary: JoinSummary, is_missing: pl.Series) -> Iterator[Message]:
    if ad_count := count_ads(table, is_missing):
        spend_share = _compute_spend_share(table, is_missing)
        code = "readers.ads_missing_from_join" if spend_share is None else "readers.ads_with_spend_missing_from_join"
        yield Message(code, source=summary.file, ad_count=ad_count, spend_share=spend_share)
    if summary.unmatched_rows and summary.totals:
        yield Message("readers.unmatched_joined_rows", source=summary.file, count=summary.unmatched_rows)
