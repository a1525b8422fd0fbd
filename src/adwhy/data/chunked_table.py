"""An export that is too large for memory: its ads and periods in memory, and its rows' metrics on disk."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from adwhy.data.ad_days import AdRows, index_ad_rows, select_daily_files
from adwhy.data.role_resolution import resolve_metric_roles
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.stats.arrays import Ints

ChunkIterator = Callable[[Sequence[str]], Iterator[pl.DataFrame]]
"""Yields frames with `series`, `period`, and a float column for each of the given roles."""


@dataclass(frozen=True)
class ChunkedTable:
    """A star schema. Each row of the export refers to a row of `series` and a row of `periods` by their `id`.

    Both tables have the export's columns, with sums as their metrics. Their row metadata also has `id`, `row_count`,
    and `chunk`, the index of the chunk that holds their rows.
    """

    series: Table
    """One row for each ad and segment, which covers all its days."""
    periods: Table
    """One row for each date range in each chunk."""
    iterate_chunks: ChunkIterator

    def select_daily_files(self) -> "ChunkedTable":
        periods = select_daily_files(self.periods)
        is_daily = self.series.source_indices.is_in(periods.source_indices.unique().implode())
        return replace(self, series=self.series.take(is_daily), periods=periods)


@dataclass(frozen=True)
class AdRowChunks:
    """An export's rows in chunks, each of which has all the rows of its ads. A table in memory is one chunk."""

    ad_rows: AdRows
    """The rows that a chunk's `series` column indexes. Their days may span many rows of the export."""
    period_rows: AdRows
    """The rows that a chunk's `period` column indexes. Only their days and time columns describe the chunk's rows."""
    iterate_chunks: ChunkIterator

    @classmethod
    def from_ad_rows(cls, ad_rows: AdRows) -> "AdRowChunks":
        def iterate_chunks(roles: Sequence[str]) -> Iterator[pl.DataFrame]:
            indices = pl.int_range(len(ad_rows.rows), dtype=pl.UInt32, eager=True)
            metrics = {role: ad_rows.get_metric(role) for role in roles}
            yield pl.DataFrame({"series": indices, "period": indices, **metrics})

        return cls(ad_rows, ad_rows, iterate_chunks)

    @classmethod
    def from_chunked_table(cls, table: ChunkedTable, explicit_roles: ColumnRoles) -> "AdRowChunks":
        metric_roles = resolve_metric_roles(table.periods, explicit_roles)
        ad_rows, period_rows = (index_ad_rows(rows, metric_roles) for rows in (table.series, table.periods))
        series_indices, period_indices = map(_invert_ids, (table.series, table.periods))
        # Files may identify one ad in several ways, as when some of its rows lack the ID.
        is_split_ad = pl.col("key").is_not_null() & (pl.col("chunk").n_unique().over("key") > 1)
        is_split = table.series.row_metadata.with_columns(ad_rows.rows["key"]).select(is_split_ad).to_series()

        def iterate_chunks(roles: Sequence[str]) -> Iterator[pl.DataFrame]:
            split_chunks = []
            for chunk in table.iterate_chunks(roles):
                chunk = chunk.with_columns(
                    series=series_indices.take(chunk["series"], mode="clip"),
                    period=period_indices.take(chunk["period"], mode="clip"),
                ).filter(pl.col("series") >= 0)
                if (is_deferred := is_split[chunk["series"]]).any():
                    split_chunks.append(chunk.filter(is_deferred))
                if not is_deferred.all():
                    yield chunk.filter(~is_deferred)
            if split_chunks:
                yield pl.concat(split_chunks)

        return cls(ad_rows, period_rows, iterate_chunks)

    def count_period_rows(self) -> pl.Series:
        """Return the number of the export's rows that each row of `period_rows` stands for."""
        return get_row_counts(self.period_rows.table)


def get_row_counts(table: Table) -> pl.Series:
    """Return the number of the export's rows that each row stands for: 1, except in a `ChunkedTable`."""
    return table.row_metadata.get_column("row_count", default=pl.ones(len(table.cells), pl.Int64, eager=True))


def _invert_ids(table: Table) -> Ints:
    """Return each ID's row index, or -1 if the table lacks it. The last entry stands for all higher IDs."""
    ids = table.row_metadata["id"].to_numpy()
    indices = np.full(ids.max() + 2, -1)
    indices[ids] = np.arange(len(ids))
    return indices
