"""Whole commands beside their peers, alternately in one run, on the simulated accounts of `everything.py`.

Every measurement runs in a new process, and each figure is a median.
"""

import compileall
import os
import tempfile
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path
from statistics import median

import polars as pl
from common import create_cache_directory, print_table, run_command, run_parts, run_script
from everything import measure_command, write_inputs

import adwhy

REPEAT_COUNT = int(os.environ.get("REPEAT_COUNT", "3"))
AD_COUNTS = [int(count) for count in os.environ.get("AD_COUNTS", "200,2000").split(",")]
_PEER_SCRIPT = """import pathlib, sys
sys.path.insert(0, sys.argv[1])
import task_baselines
getattr(task_baselines, f"prepare_{sys.argv[2]}")(pathlib.Path(sys.argv[3]))()"""


def _generate_rows(prepare_measurements: Callable[[Path], list[Callable[[], float]]]) -> Iterator[list[str]]:
    # pip compiled the peers' bytecode at installation.
    compileall.compile_dir(Path(adwhy.__file__).parent, quiet=1)
    for ad_count in AD_COUNTS:
        with tempfile.TemporaryDirectory() as name:
            write_inputs(Path(name), ad_count)
            measurements = prepare_measurements(Path(name))
            repeats = [[measure() for measure in measurements] for _ in range(REPEAT_COUNT)]
        yield [f"{ad_count:,}", *(f"{median(seconds):.2f}" for seconds in zip(*repeats, strict=True))]


def _prepare_task_and_peer(task: str, directory: Path) -> list[Callable[[], float]]:
    return [
        lambda: measure_command(task, directory).seconds,
        lambda: run_script(_PEER_SCRIPT, Path(__file__).parent, task, directory).seconds,
    ]


def benchmark_forecast(_: Path) -> None:
    print_table(("Ads", "`forecast`, s", "LightGBM, s"), _generate_rows(partial(_prepare_task_and_peer, "forecast")))


def benchmark_interactions(_: Path) -> None:
    """The table has ten rows for each ad."""
    rows = _generate_rows(partial(_prepare_task_and_peer, "interactions"))
    print_table(("Ads", "`interactions`, s", "FAST, s"), rows)


def _prepare_reports(directory: Path) -> list[Callable[[], float]]:
    rows = pl.read_csv(directory / "past.csv", try_parse_dates=True)
    rows.filter(pl.col("Day") <= pl.max("Day") - timedelta(7)).write_csv(directory / "last_week.csv")
    rows.drop("Headline", "Description").write_csv(directory / "without_copy.csv")

    def measure_last_report(*names: str) -> float:
        """Write a report of each file with one cache, which starts empty."""
        cache_directory = create_cache_directory(directory)
        return [
            run_command("report", directory / name, "--out", directory / "out.html", ADWHY_CACHE=cache_directory)
            for name in names
        ][-1].seconds

    name_lists = (["past.csv"], ["last_week.csv", "past.csv"], ["without_copy.csv"])
    return [partial(measure_last_report, *names) for names in name_lists]


def benchmark_report(_: Path) -> None:
    print_table(("Ads", "First, s", "After last week's, s", "Without copy, s"), _generate_rows(_prepare_reports))


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_forecast, benchmark_interactions, benchmark_report])
