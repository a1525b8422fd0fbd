"""Very large tables, multiple processes, and a CPU without bfloat16. The ads are simulated."""

import os
import subprocess
import sys
import tempfile
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, run_command, run_parts, time_call

import adwhy
from adwhy.core.model_config import DEFAULT_BACKBONE

_DAY_COUNT, _CHUNK_AD_COUNT = 7, 10_000
_SYLLABLES = [consonant + vowel for consonant in "bdklmnrstv" for vowel in "aeio"]


def write_account(directory: Path, ad_count: int) -> np.ndarray:
    """Write `past.csv` (seven rows per ad) and `drafts.csv` (one), and return each ad's true log click rate.

    One account is replicated with new ad sets and random brand names, so that few headlines are duplicates.
    """
    rng, account = np.random.default_rng(0), adwhy.simulate_account(ads=_CHUNK_AD_COUNT, days=1, drafts=0)
    base_ads = account.daily.drop("Day").join(
        account.ad_truth.select("ad", "ctr", "cvr"), left_on="Ad ID", right_on="ad"
    )
    brands = pl.Series(["".join(syllables).title() for syllables in rng.choice(_SYLLABLES, (30_000, 3))])
    with (directory / "past.csv").open("wb") as past_file, (directory / "drafts.csv").open("wb") as drafts_file:
        for chunk_index in range(ad_count // _CHUNK_AD_COUNT):
            chunk = base_ads.with_columns(
                pl.format("{}: {}", pl.lit(brands[rng.integers(len(brands), size=_CHUNK_AD_COUNT)]), "Headline").alias(
                    "Headline"
                ),
                pl.col("Ad set name") + f"-{chunk_index}",
                (pl.col("Ad ID").cast(pl.Int64) + chunk_index * _CHUNK_AD_COUNT).cast(pl.String),
                launch=(date(2026, 1, 1) - date(1970, 1, 1)).days + rng.integers(180, size=_CHUNK_AD_COUNT),
            )
            chunk.select("Ad set name", "Audience", "Genre", "Headline", "Description").write_csv(
                drafts_file, include_header=not chunk_index
            )
            rows = chunk[np.repeat(np.arange(_CHUNK_AD_COUNT), _DAY_COUNT)]
            impressions = rng.poisson(700, len(rows))
            clicks = rng.binomial(impressions, rows["ctr"])
            metrics = {
                "Impressions": impressions,
                "Link clicks": clicks,
                "Purchases": rng.poisson(clicks * rows["cvr"]),
            }
            day = (pl.col("launch") + pl.int_range(len(rows)) % _DAY_COUNT).cast(pl.Date)
            rows = rows.with_columns(**metrics, Day=day).drop("ctr", "cvr", "launch")
            rows.write_csv(past_file, include_header=not chunk_index)
    return np.tile(np.log(base_ads["ctr"].to_numpy()), ad_count // _CHUNK_AD_COUNT)


def _format_correlation(predictions_path: Path, truth: np.ndarray) -> str:
    """Format the correlation with the truth within ad sets. Effects unrelated to the words keep it below 1."""
    table = pl.read_csv(predictions_path, columns=["Ad set name", "score"]).with_columns(truth=truth)
    centered = table.select(pl.col("score", "truth") - pl.col("score", "truth").mean().over("Ad set name"))
    return f"{centered.select(pl.corr('score', 'truth')).item():.3f}"


def _fit_and_predict(encoder: str, ad_counts: list[int]) -> None:
    def build_row(ad_count: int) -> list[str]:
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            truth, model_directory = write_account(directory, ad_count), directory / "model"
            usages = [
                run_command(
                    "fit", directory / "past.csv", "--encoder", encoder, "--out", model_directory, ADWHY_CACHE=name
                ),
                run_command(
                    "predict",
                    model_directory,
                    directory / "drafts.csv",
                    "--out",
                    directory / "out.csv",
                    ADWHY_CACHE=name,
                ),
            ]
            size_cells = f"{ad_count:,}", f"{(directory / 'past.csv').stat().st_size / 1e6:,.0f}"
            return [*size_cells, *map(str, usages), _format_correlation(directory / "out.csv", truth)]

    print_table(("Creatives", "MB", "`fit`", "`predict`", "Correlation with the truth"), map(build_row, ad_counts))


def benchmark_million(_: Path) -> None:
    _fit_and_predict("bilstm", [100_000, 1_000_000])


def benchmark_with_backbone(_: Path) -> None:
    _fit_and_predict(DEFAULT_BACKBONE, [100_000])


def benchmark_processes(_: Path) -> None:
    """Compare process counts, with one thread per process to emulate a machine, and an empty cache for each run."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        truth, output_path = write_account(directory, _CHUNK_AD_COUNT), directory / "out.csv"

        def time_command(process_count: int, *arguments: object) -> str:
            command_line = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
            command_line += ["--nproc-per-node", process_count, "-m", "adwhy", *arguments]
            environment = {"OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1", "ADWHY_CACHE": tempfile.mkdtemp(dir=name)}
            timed_result = time_call(
                subprocess.run,
                list(map(str, command_line)),
                env=os.environ | environment,
                capture_output=True,
                check=True,
            )
            return f"{timed_result[1]:.0f}"

        def build_row(process_count: int) -> tuple[object, ...]:
            fit_seconds = time_command(
                process_count, "fit", directory / "past.csv", "--out", model_directory := directory / "model"
            )
            predict_seconds = time_command(
                process_count, "predict", model_directory, directory / "drafts.csv", "--out", output_path
            )
            return process_count, fit_seconds, predict_seconds, _format_correlation(output_path, truth)

        print_table(("Processes", "`fit`, s", "`predict`, s", "Correlation with the truth"), map(build_row, (1, 2)))


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_million, benchmark_with_backbone, benchmark_processes])
