"""The weekly commands on simulated exports that are larger than memory. Each part needs 10 GB of free disk space."""

import tempfile
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, run_command, run_parts

_ROW_COUNT = 50_000_000
_SIMULATED_DAY_COUNT = 5
"""The metrics of these days repeat, so that writing an export takes less time than reading it."""
_LAST_DATE = date(2026, 12, 31)


def simulate_days(series_count: int, segment_count: int) -> Iterator[pl.DataFrame]:
    """Yield days in Meta's layout, dated `_LAST_DATE`, on each of which every ad runs in every segment."""
    rng = np.random.default_rng(0)
    ad_indices, segment_indices = np.divmod(np.arange(series_count), segment_count)
    conversion_rates = rng.gamma(6, 0.05 / 6, series_count)[ad_indices]
    ad, segment = pl.lit(pl.Series(ad_indices)), pl.lit(pl.Series(segment_indices))
    segments = {"Placement": pl.format("Surface {}", segment // 10), "Region": pl.format("Area {}", segment % 10)}
    columns = {
        "Day": pl.lit(_LAST_DATE),
        "Campaign name": pl.format("Campaign {}", ad // 100),
        "Ad set name": pl.format("Audience {}", ad // 10),
        "Ad name": pl.format("UGC | hook{} | 9x16 | {}", ad % 7, ad),
        "Ad ID": ad + 120_200_000_000_000_001,
    }
    labels = pl.select(**columns, **(segments if segment_count > 1 else {}))
    for _ in range(_SIMULATED_DAY_COUNT):
        impressions = rng.integers(1000, 5000, series_count)
        clicks = rng.poisson(0.01 * impressions)
        yield labels.with_columns(
            pl.Series("Impressions", impressions),
            pl.Series("Link clicks", clicks),
            pl.Series("Purchases", rng.poisson(clicks * conversion_rates)).replace(0, None),
            pl.Series("Amount spent (USD)", impressions * rng.uniform(0.005, 0.015, series_count)).round(2),
        )


def write_export(path: Path, row_count: int, day_count: int, segment_count: int) -> None:
    """Write at least `row_count` rows, sorted by day."""
    frames = list(simulate_days(-(-row_count // day_count), segment_count))
    dates = [_LAST_DATE - timedelta(age) for age in reversed(range(day_count))]
    if path.suffix == ".parquet":
        pl.concat(frame.lazy().with_columns(Day=day) for day, frame in zip(dates, cycle(frames))).sink_parquet(path)
        return
    contents = [frame.write_csv(include_header=False).encode() for frame in frames]
    with path.open("wb") as file:
        file.write(frames[0].clear().write_csv().encode())
        for day, content in zip(dates, cycle(contents)):
            file.write(content.replace(str(_LAST_DATE).encode(), str(day).encode()))


def _measure_commands(file_name: str, day_count: int, segment_count: int, dimension: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        write_export(path := Path(directory, file_name), _ROW_COUNT, day_count, segment_count)
        commands = {
            "inspect": ["--json"],
            "decide": ["--target-cpa", 25, "--out", Path(directory, "decisions.csv")],
            "breakdown": ["--by", dimension, "--json"],
        }
        rows = ([name, run_command(name, path, *options)] for name, options in commands.items())
        print_table([f"{file_name}, {path.stat().st_size / 1e9:.1f} GB", "Time, peak memory"], rows)


def benchmark_many_ads(_: Path) -> None:
    _measure_commands("export.csv", day_count=365, segment_count=1, dimension="campaign")


def benchmark_segments(_: Path) -> None:
    _measure_commands("export.parquet", day_count=180, segment_count=50, dimension="Placement")


def benchmark_columns(_: Path) -> None:
    """Add numeric and categorical columns to 500 rows, of which three are repeated."""
    rng, rows = np.random.default_rng(0), next(simulate_days(500, segment_count=1))

    def build_row(column_count: int) -> list[object]:
        values = pl.DataFrame(rng.integers(0, 1000, (len(rows), column_count)))
        frame = rows.hstack(
            values.with_columns(pl.format("v{}", pl.col(name) % 5).alias(name) for name in values.columns[::4])
        )
        with tempfile.TemporaryDirectory() as directory:
            pl.concat([frame, frame.head(3)]).write_csv(path := Path(directory, "export.csv"))
            return [column_count, *(run_command(name, path) for name in ("inspect", "decide", "breakdown"))]

    print_table(["Extra columns", "`inspect`", "`decide`", "`breakdown`"], map(build_row, (1000, 2000, 4000)))


def benchmark_weekly(_: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        write_export(path := Path(directory, "export.csv"), 2000 * 90, day_count=90, segment_count=1)
        commands = {"inspect": [], "decide": ["--out", Path(directory, "ads.csv")], "changes": [], "breakdown": []}
        rows = (
            [name, f"{min(run_command(name, path, *options).seconds for _ in range(3)):.2f} s"]
            for name, options in commands.items()
        )
        print_table(["2,000 ads over 90 days", "Best of 3"], rows)


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_many_ads, benchmark_segments, benchmark_columns, benchmark_weekly])
