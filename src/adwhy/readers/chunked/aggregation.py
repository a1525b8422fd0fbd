"""Reduce parsed partitions to a `ChunkedTable`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from adwhy.core.memory import check_memory
from adwhy.data.ad_days import sum_or_null
from adwhy.data.chunked_table import ChunkedTable
from adwhy.data.result_types import annotate_secondary_results
from adwhy.data.table import Table
from adwhy.data.vocabulary import (
    ADDITIVE_AUXILIARY_ROLES,
    AUXILIARY_ROLES,
    IDENTITY_ROLES,
    METRIC_ROLES,
    TIME_ROLES,
    HeaderVocabulary,
    is_keyword,
)
from adwhy.readers import limits
from adwhy.readers.chunked.spill import SpillFile, detach_frame

_SERIES_ROLES = (*IDENTITY_ROLES, "breakdown", "within", "text", "field", "image", "video", "result_type")


@dataclass
class PartitionAggregator:
    template: Table
    """A parsed sample of all sources, which has every column and role."""
    vocabulary: HeaderVocabulary
    grouping_columns: Sequence[str]
    """The names of further columns whose values must stay apart."""
    _spill_file: SpillFile = field(default_factory=SpillFile)
    _series: list[Table] = field(default_factory=list)
    _periods: list[Table] = field(default_factory=list)

    def add_partition(self, table: Table) -> None:
        numbers = self._parse_numeric_columns(table)
        requested_columns = list(filter(None, map(table.find_column, self.grouping_columns)))
        time_columns = [column for column in requested_columns if column in table.list_role_columns(*TIME_ROLES)]
        series_columns = {
            *self.template.list_role_columns(*_SERIES_ROLES),
            *(column for column in table.cells.columns if is_keyword("campaign_type", column)),
            *requested_columns,
        }.difference(time_columns)
        # Spend counts toward a cost only in rows whose conversions are known, so such rows are summed apart.
        missing_masks = [table.cells[column].is_null() for column in table.list_role_columns(*METRIC_ROLES)]
        series_keys = [
            *(column for column in table.cells if column.name in series_columns),
            *(mask for mask in missing_masks if mask.any()),
            *table.row_metadata.select("sheet", "currency", "status"),
        ]
        period_keys = [*table.cells.select(time_columns), *table.row_metadata.select("sheet", "first_day", "last_day")]
        additive_columns = [column for column in self._list_additive_columns() if column not in requested_columns]
        table = replace(table, cells=table.cells.with_columns(numbers.select(additive_columns)))
        self._spill_file.append_frame(
            len(self._series),
            numbers.rename(_format_spill_name).with_columns(
                series=_append_groups(self._series, table, series_keys, additive_columns),
                period=_append_groups(self._periods, table, period_keys, additive_columns),
            ),
        )

    def build_table(self, template: Table) -> ChunkedTable:
        """`template` supplies the name, sources and notices."""
        series, periods = (_concatenate_groups(template, groups) for groups in (self._series, self._periods))
        series = annotate_secondary_results(series, self.vocabulary)
        spill_file, chunk_count = self._spill_file, len(self._series)
        secondary_columns = series.row_metadata.sort("id").get_column("secondary_column", default=None)

        def iterate_chunks(roles: Sequence[str]) -> Iterator[pl.DataFrame]:
            for chunk_index in range(chunk_count):
                chunk = spill_file.read_frame(chunk_index)
                metrics = {role: _select_role_values(series, role) for role in roles}
                if "conversions" in roles and secondary_columns is not None:
                    headers = secondary_columns[chunk["series"]]
                    for header in headers.drop_nulls().unique():
                        results = pl.col(_format_spill_name(header)).fill_null(0)
                        metrics["conversions"] = (
                            pl.when(headers == header).then(results).otherwise(metrics["conversions"])
                        )
                yield chunk.select("series", "period", **metrics)

        return ChunkedTable(series, periods, iterate_chunks)

    def _list_additive_columns(self) -> list[str]:
        """List the metrics, and the other columns of conversions, which may hold a campaign's result."""
        template = self.template
        conversion_columns = self.vocabulary.find_role_headers("conversions", template.cells.columns)
        numeric_columns = filter(template.is_numeric, filter(template.has_values, conversion_columns))
        return list(dict.fromkeys([*template.list_role_columns(*METRIC_ROLES), *numeric_columns]))

    def _parse_numeric_columns(self, table: Table) -> pl.DataFrame:
        integer_columns = self.template.list_role_columns(*ADDITIVE_AUXILIARY_ROLES)
        columns = dict.fromkeys([*self._list_additive_columns(), *self.template.list_role_columns(*AUXILIARY_ROLES)])
        return pl.DataFrame(table.try_parse_numbers(name, is_integer=name in integer_columns)[0] for name in columns)


def _format_spill_name(header: str) -> str:
    """Return a column name that cannot collide with `series`, `period` or another name in this module."""
    return f"column {header}"


def _select_role_values(table: Table, role: str) -> pl.Expr:
    header = table.get_role_column(role)
    return pl.lit(None, pl.Float64) if header is None else pl.col(_format_spill_name(header))


def _append_groups(groups: list[Table], table: Table, keys: list[pl.Series], summed_columns: list[str]) -> pl.Series:
    """Append to `groups` a table with one row for each combination of `keys`. Return each row's group ID."""
    hashes = pl.DataFrame({str(index): key for index, key in enumerate(keys)}).hash_rows()
    rows = table.cells.select(summed_columns).rename(_format_spill_name)
    sums = (
        rows.with_columns(*table.row_metadata.select("first_day", "last_day"), hash=hashes)
        .with_row_index()
        .group_by("hash")
        .agg(pl.min("index", "first_day"), pl.max("last_day"), *map(sum_or_null, rows.columns), row_count=pl.len())
        .sort("index")
        .with_row_index("id", sum(len(group.cells) for group in groups))
    )
    first_rows = table.take(sums["index"])
    cells = first_rows.cells.with_columns(sums[_format_spill_name(header)].alias(header) for header in summed_columns)
    row_metadata = first_rows.row_metadata.with_columns(
        *sums.select("first_day", "last_day", "id"), row_count=sums["row_count"].cast(pl.Int64), chunk=len(groups)
    )
    groups.append(replace(table, cells=detach_frame(cells), row_metadata=detach_frame(row_metadata)))
    return hashes.replace_strict(sums["hash"], sums["id"])


def _concatenate_groups(template: Table, groups: list[Table]) -> Table:
    """Return the groups in the order of their first rows."""
    check_memory(template.name, limits.BYTES_PER_CELL * sum(len(table.cells) * table.cells.width for table in groups))
    cells = pl.concat((table.cells for table in groups), how="diagonal_relaxed", rechunk=True)
    row_metadata = pl.concat((table.row_metadata for table in groups), rechunk=True)
    order = row_metadata.select(pl.arg_sort_by("sheet", "row")).to_series()
    return replace(template, cells=cells, row_metadata=row_metadata).take(order)
