"""The time and memory of reading exports, on simulated files with random metrics in Meta's layout."""

import tempfile
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, run_command, run_parts, run_script

_DAY_COUNT = 200
# Minimal scripts: both hard-code the total row and the column types, and validate nothing.
_BASELINE_SCRIPTS = {
    "pandas": """import sys, pandas as pd
rows = pd.read_csv(sys.argv[1], skiprows=[1], dtype={"Ad ID": str}, parse_dates=["Day"], thousands=",")
print(rows["Ad ID"].nunique(), rows["Day"].max(), rows.select_dtypes("number").sum())""",
    "polars": """import sys, polars as pl
rows = pl.read_csv(sys.argv[1], skip_rows_after_header=1, schema_overrides={"Ad ID": pl.String}, try_parse_dates=True)
print(rows["Ad ID"].n_unique(), rows["Day"].max(), rows.select(pl.selectors.numeric()).sum())""",
}
_AGGREGATION_SCRIPT = """import sys
from adwhy.data.creatives import aggregate_creatives
from adwhy.data.role_resolution import resolve_roles
from adwhy.data.roles import ColumnRoles
from adwhy.readers.reader import read_table
table = read_table(sys.argv[1])
aggregate_creatives(table, resolve_roles(table, ColumnRoles()), set())"""


def write_export(path: Path, row_count: int) -> None:
    """Write the export in chunks, because a child process inherits its parent's peak memory."""
    rng, chunk_row_count = np.random.default_rng(0), min(row_count, 100_000)
    with path.open("wb") as file:
        for start in range(0, row_count, chunk_row_count):
            row_indices = pl.int_range(start, start + chunk_row_count, eager=True)
            ad_indices, impressions = (
                row_indices // _DAY_COUNT,
                3000 + rng.permutation(np.arange(chunk_row_count) % 1000 * 2 - 999),
            )
            frame = pl.select(
                pl.lit(row_indices % _DAY_COUNT + (date(2026, 1, 1) - date(1970, 1, 1)).days)
                .cast(pl.Date)
                .alias("Day"),
                pl.format("Campaign {}", pl.lit(ad_indices // 100)).alias("Campaign name"),
                pl.format("Audience {}", pl.lit(ad_indices // 10)).alias("Ad set name"),
                pl.format("UGC | hook{} | 9x16 | {}", pl.lit(ad_indices % 7), pl.lit(ad_indices)).alias("Ad name"),
                pl.lit(ad_indices + 120_200_000_000_000_001).alias("Ad ID"),
                pl.Series("Impressions", impressions),
                pl.Series("Link clicks", rng.binomial(impressions, 0.01)),
                pl.Series("Purchases", rng.poisson(1, chunk_row_count)).replace(0, None),
                pl.Series("Amount spent (USD)", (impressions * rng.uniform(0.005, 0.015, chunk_row_count)).round(2)),
            )
            if not start:
                frame = pl.concat([frame.clear(1).with_columns(Impressions=pl.lit(3000 * row_count, pl.Int64)), frame])
            frame.write_csv(file, include_header=not start)


def _compare_readers(row_counts: list[int]) -> None:
    def build_row(row_count: int) -> list[str]:
        with tempfile.TemporaryDirectory() as directory:
            write_export(path := Path(directory, "export.csv"), row_count)
            usages = [
                run_command("inspect", path, "--json"),
                *(run_script(code, path) for code in (_AGGREGATION_SCRIPT, *_BASELINE_SCRIPTS.values())),
            ]
            return [
                f"{row_count:,}",
                f"{path.stat().st_size / 1e6:,.0f}",
                *(f"{seconds:.2f} s, {gigabytes:.2f} GB" for seconds, gigabytes in usages),
            ]

    print_table(
        ["Rows", "MB", "`adwhy inspect`", "Creatives for `fit`", *_BASELINE_SCRIPTS], map(build_row, row_counts)
    )


def benchmark_startup(_: Path) -> None:
    print_table(
        ["Command", "Best of 5"], [["`adwhy --help`", f"{min(run_command('--help').seconds for _ in range(5)):.2f} s"]]
    )


def benchmark_million(_: Path) -> None:
    _compare_readers([1000, 1_000_000])


def benchmark_ten_million(_: Path) -> None:
    _compare_readers([3_000_000, 10_000_000])


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_startup, benchmark_million, benchmark_ten_million])
