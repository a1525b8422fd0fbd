"""The second pass: the decisions about a whole source that no partition could take alone.

Total rows are found in a summary that has one row for each combination of labels, summed over the dates. There a total
of each day becomes one total of all days, and still equals the sum of the rows that it covers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from adwhy.core.memory import check_memory
from adwhy.data.ad_days import sum_or_null
from adwhy.data.ad_identity import extract_names
from adwhy.data.table import Table
from adwhy.data.vocabulary import IDENTITY_ROLES, METRIC_ROLES, TIME_ROLES, HeaderVocabulary
from adwhy.readers import limits
from adwhy.readers.chunked.partitioning import PartitionedSource
from adwhy.readers.chunked.spill import detach_frame
from adwhy.readers.config import ReaderConfig
from adwhy.readers.exports import repeated_rows
from adwhy.readers.exports.row_cleaning import check_rows_complete, describe_source, drop_total_rows
from adwhy.readers.exports.source_metadata import exclude_rows, update_source_metadata
from adwhy.readers.exports.total_rows import (
    LEADING_COLUMN_COUNT,
    find_data_cells,
    find_total_rows,
    parse_metric_columns,
)

_LABEL_ROLES = (*IDENTITY_ROLES, "breakdown", "within", "status", "text")
_TOTAL_TOLERANCE = 0.02
_CONSTANT_LABEL = "0"
"""It replaces dates and other data in the summary's columns that identify no ad."""


@dataclass(frozen=True)
class ScreenedSource:
    source: PartitionedSource
    template: Table
    """The sample without its total rows, with the final roles and source metadata."""
    total_label_hashes: dict[int, pl.Series]
    """The hashes of the total rows' labels, for each partition that has some."""
    duplicate_policy: repeated_rows.DuplicatePolicy | None

    def read_partition(self, partition_index: int) -> Table:
        """Return the rows without totals and duplicates. Only those are in its notices and excluded rows."""
        template = update_source_metadata(replace(self.template, notices=()), excluded_rows=(), platform_totals={})
        table = self.source.read_partition(partition_index, template)
        if (label_hashes := self.total_label_hashes.get(partition_index)) is not None:
            is_total = _extract_labels(table, self.source.sample).hash_rows().is_in(label_hashes.implode())
            table = exclude_rows(table, is_total, "total")
        if len(table.cells):
            check_rows_complete(table)
        table = replace(table, row_metadata=table.row_metadata.drop("cell_count"))
        if self.duplicate_policy and (rows := repeated_rows.find_repeated_rows(table)) is not None:
            return self.duplicate_policy.apply_to_rows(table, rows)
        return table


def screen_source(
    source: PartitionedSource, partition_count: int, reader_config: ReaderConfig, vocabulary: HeaderVocabulary
) -> ScreenedSource:
    sample, summaries = source.sample, []
    for partition_index in range(partition_count):
        if len((table := source.read_partition(partition_index, sample)).cells):
            summaries.append(_summarize_labels(table, partition_index))
    summary = _concatenate_summaries(sample, summaries)
    is_total, reported_totals = find_total_rows(summary, keep_all_rows=False)
    is_total |= _find_inexact_totals(summary, ~is_total)
    totals = summary.row_metadata.filter(is_total)
    is_sampled_total = _extract_labels(sample, sample).hash_rows().is_in(totals["label_hash"].implode())
    template = drop_total_rows(sample, is_sampled_total, reported_totals, vocabulary)
    template = describe_source(template, source.notes, reader_config)
    template = update_source_metadata(template, excluded_rows=sample.sources[0].excluded_rows)
    summary = update_source_metadata(summary.take(~is_total), platform_totals=reported_totals)
    return ScreenedSource(
        source,
        template,
        {index: rows["label_hash"] for (index,), rows in totals.group_by("partition")},
        repeated_rows.choose_duplicate_policy(summary, summary.row_metadata),
    )


def _find_inexact_totals(summary: Table, is_counted: pl.Series) -> pl.Series:
    """Return the rows without an ad that nearly equal the sum of several ads under the same labels.

    A daily total may be off on a few days, as with duplicates or deleted ads, and its sum over the days then is too.
    """
    is_total, ad_columns = is_counted & False, summary.list_role_columns("ad_id", "ad_name")
    if not ad_columns:
        return is_total
    has_ad = pl.select(pl.any_horizontal(extract_names(summary, name).is_not_null() for name in ad_columns)).to_series()
    if not (is_candidate := is_counted & ~has_ad).any():
        return is_total
    key_columns = summary.list_role_columns("campaign", "campaign_id", "group", "group_id", "breakdown")
    metrics = parse_metric_columns(summary)
    roles = [role for role in ("impressions", "clicks", "spend") if role in metrics] or metrics.columns
    keys = pl.DataFrame({f"key {index}": extract_names(summary, name) for index, name in enumerate(key_columns)})
    keys = pl.DataFrame({"constant": pl.zeros(len(metrics), eager=True)}).with_columns(keys)
    rows = keys.hstack(metrics.select(roles)).with_row_index()
    is_close = ((pl.col(role) - pl.col(f"{role} sum")).abs() <= _TOTAL_TOLERANCE * pl.col(role) for role in roles)
    condition = pl.all_horizontal(*is_close, pl.col("addend_count") > 1, pl.col(roles[0]) > 0)
    for pattern in keys.filter(is_candidate).select(pl.all().is_not_null()).unique().iter_rows(named=True):
        group_keys = [name for name, is_filled in pattern.items() if is_filled]
        has_pattern = pl.all_horizontal(pl.col(name).is_not_null() == is_filled for name, is_filled in pattern.items())
        sums = (
            rows.filter(is_counted & has_ad)
            .group_by(group_keys)
            .agg(pl.sum(*roles).name.suffix(" sum"), addend_count=pl.len())
        )
        is_total.scatter(
            rows.filter(is_candidate, has_pattern).join(sums, on=group_keys).filter(condition)["index"], True
        )
    return is_total


def _extract_labels(table: Table, sample: Table) -> pl.DataFrame:
    """Return the columns that may mark a total. Where they identify no ad, ordinary data becomes a constant."""
    label_columns = sample.list_role_columns(*_LABEL_ROLES)
    other_columns = [*sample.list_role_columns(*TIME_ROLES), *sample.cells.columns[:LEADING_COLUMN_COUNT]]
    labels = {column: table.cells[column] for column in label_columns}
    for column in dict.fromkeys(other_columns):
        if (
            column not in (*labels, *sample.list_role_columns(*METRIC_ROLES))
            and not sample.cells[column].dtype.is_nested()
        ):
            labels[column] = _replace_data_cells(table, column)
    return pl.DataFrame(labels)


def _replace_data_cells(table: Table, column: str) -> pl.Series:
    cells = table.cells[column]
    distinct_rows = table.take(cells.is_first_distinct())
    texts = distinct_rows.get_texts(column)
    is_data = find_data_cells(distinct_rows, column) & texts.str.contains(r"\d")
    if is_data.all():
        return pl.repeat(_CONSTANT_LABEL, len(cells), eager=True)
    return cells.replace_strict(distinct_rows.cells[column], texts.set(is_data, _CONSTANT_LABEL))


def _summarize_labels(table: Table, partition_index: int) -> Table:
    """Sum the metrics, and the evidence of duplicates, over the rows that have the same labels."""
    labels, metrics = _extract_labels(table, table), parse_metric_columns(table)
    rows = metrics.with_columns(label_hash=labels.hash_rows()).with_row_index("index")
    repeats = repeated_rows.find_repeated_rows(table)
    counts = dict.fromkeys(repeated_rows.COUNT_COLUMNS, pl.lit(0, pl.UInt32))
    if repeats is not None:
        rows = rows.join(repeats.select("index", *counts), on="index", how="left")
        counts = {name: pl.sum(name) for name in counts}
    sums = rows.group_by("label_hash").agg(pl.min("index"), *map(sum_or_null, metrics.columns), **counts)
    cells = labels[sums["index"]].with_columns(
        sums[role].alias(table.columns_by_role[role][0]) for role in metrics.columns
    )
    row_metadata = table.row_metadata[sums["index"]].with_columns(
        *sums.select("label_hash", *counts), partition=partition_index
    )
    return replace(table, cells=detach_frame(cells), row_metadata=row_metadata)


def _concatenate_summaries(sample: Table, summaries: Sequence[Table]) -> Table:
    """Return the rows in file order, with the sample's columns. Those that the summaries lack are null."""
    check_memory(sample.name, limits.BYTES_PER_CELL * sum(len(table.cells) * table.cells.width for table in summaries))
    cells = pl.concat((table.cells for table in summaries), rechunk=True)
    cells = pl.DataFrame(schema=dict.fromkeys(sample.cells.columns, pl.Null)).clear(len(cells)).with_columns(cells)
    row_metadata = pl.concat((table.row_metadata for table in summaries), rechunk=True)
    return replace(sample, cells=cells, row_metadata=row_metadata).take(row_metadata["row"].arg_sort())
