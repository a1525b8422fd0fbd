"""Each task through the command, Python and the workbench, against its baseline, on two simulated accounts.

Every measurement runs in a new process with an empty cache.
"""

import compileall
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
import task_baselines
from common import (
    PEAK_MEMORY_EXPRESSION,
    ResourceUsage,
    create_cache_directory,
    print_table,
    run_command,
    run_parts,
    run_workbench_fit,
    start_workbench,
    time_call,
)

import adwhy

TASKS = {
    "inspect": ("past.csv", {}, None),
    "fit": ("past.csv", {}, "model"),
    "predict": ("drafts.csv", {}, "out.csv"),
    "explain": ("drafts_sample.csv", {}, "out.jsonl"),
    "forecast": ("past.csv", {}, "out.csv"),
    "interactions": ("values.csv", {"value": "y"}, None),
    "abtest": ("tests.csv", {"within": "test", "variant": "variant"}, None),
    "report": ("past.csv", {}, "out.html"),
}
"""Each task's input file name, options and output file name."""
MODEL_TASKS = ("predict", "explain")


def write_inputs(directory: Path, ad_count: int) -> None:
    """Write the input files: per ad, one draft, one A/B test and ten interaction rows; 10% of drafts are explained."""
    from adwhy.simulate import SimulationConfig
    from adwhy.simulate.experiments import simulate_daily_tests

    account = adwhy.simulate_account(ads=ad_count, days=90, drafts=ad_count, habits=SimulationConfig(), seed=77)
    # Real headlines seldom repeat, and duplicates are encoded only once, so make them unique.
    unique_headline = pl.format("{} (item {})", "Headline", pl.col("Ad ID").rank("dense"))
    account.daily.with_columns(Headline=unique_headline).write_csv(directory / "past.csv")
    drafts = account.drafts.with_columns(Headline=pl.format("{} (style {})", "Headline", pl.int_range(ad_count)))
    drafts.write_csv(directory / "drafts.csv")
    drafts[-ad_count // 10 :].write_csv(directory / "drafts_sample.csv")
    simulate_daily_tests([0.01] * 4, test_count=ad_count, day_count=7).write_csv(directory / "tests.csv")
    x = np.random.default_rng(77).normal(size=(9, 10 * ad_count))
    values = pl.DataFrame(x[:8].T).with_columns(y=x[0] * np.tanh(x[1]) + np.sin(x[2] + x[3]) + x[4] ** 2 + x[8] / 2)
    values.write_csv(directory / "values.csv")


def measure_command(task: str, directory: Path) -> ResourceUsage:
    input_name, options, output_name = TASKS[task]
    command_line = [task, *[directory / "model"] * (task in MODEL_TASKS), directory / input_name]
    command_line += [
        f"--{name}={value}"
        for name, value in (options | ({"out": directory / output_name} if output_name else {})).items()
    ]
    return run_command(*command_line, ADWHY_CACHE=create_cache_directory(directory))


def _prepare_python_call(task: str, directory: Path) -> task_baselines.Workload:
    """Return the Python call. A model is loaded and warmed up first, because the baseline's encoder is too."""
    input_name, options, _ = TASKS[task]
    receiver = adwhy.load(directory / "model") if task in MODEL_TASKS else adwhy
    if task in MODEL_TASKS:
        receiver.predict(pl.read_csv(directory / "past.csv", n_rows=1))
    return partial(getattr(receiver, task), directory / input_name, **options)


def _measure_workload(prepare: Callable[[Path], task_baselines.Workload], directory: Path) -> ResourceUsage:
    os.environ["ADWHY_CACHE"] = create_cache_directory(directory)
    seconds = time_call(prepare(directory))[1]
    return ResourceUsage(seconds, eval(PEAK_MEMORY_EXPRESSION))


def _measure_in_subprocess(
    prepare: Callable[[Path], task_baselines.Workload], directory: Path
) -> tuple[ResourceUsage, float]:
    """Run the workload in a new process, and return its resource usage and the process's total seconds."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return time_call(lambda: pool.submit(_measure_workload, prepare, directory).result())


def _measure_workbench(directory: Path) -> dict[str, float]:
    """Return the seconds of each task in the workbench, where one request fits, forecasts and reports."""
    with start_workbench() as client:

        def upload_export() -> None:
            client.put(
                "/files", params={"name": "a.csv"}, content=(directory / "past.csv").read_bytes()
            ).raise_for_status()
            client.get("/").raise_for_status()

        def post_drafts(task: str, drafts: pl.DataFrame) -> None:
            for batch in drafts.select("Headline", "Description", "Audience", "Genre").iter_slices(500):
                client.post(f"/api/{task}", json={"rows": batch.to_dicts()}).raise_for_status()

        seconds = {"inspect": time_call(upload_export)[1], "report": time_call(run_workbench_fit, client)[1]}
        post_drafts("explain", pl.read_csv(directory / "past.csv", n_rows=1))
        return seconds | {
            task: time_call(post_drafts, task, pl.read_csv(directory / TASKS[task][0]))[1]
            for task in reversed(MODEL_TASKS)
        }


def _generate_rows(ad_count: int) -> Iterator[tuple[object, ...]]:
    with tempfile.TemporaryDirectory() as name:
        write_inputs(directory := Path(name), ad_count)
        web_seconds = _measure_workbench(directory)
        for task in TASKS:
            adwhy_usages = (
                measure_command(task, directory),
                _measure_in_subprocess(partial(_prepare_python_call, task), directory)[0],
            )
            baseline_usages: tuple[object, ...] = ("", "")
            if prepare_baseline := getattr(task_baselines, f"prepare_{task}", None):
                usage, process_seconds = _measure_in_subprocess(prepare_baseline, directory)
                extrapolated_seconds = (
                    usage.seconds * (ad_count / 10 / task_baselines.SHAP_ROW_COUNT - 1) if task == "explain" else 0
                )
                baseline_usages = (
                    usage._replace(seconds=process_seconds + extrapolated_seconds),
                    usage._replace(seconds=usage.seconds + extrapolated_seconds),
                )
            yield (
                f"`{task}`",
                *adwhy_usages,
                f"{web_seconds[task]:.1f} s" if task in web_seconds else "",
                *baseline_usages,
            )


def _print_comparison(ad_count: int) -> None:
    # pip compiled the baselines' bytecode at installation.
    compileall.compile_dir(Path(adwhy.__file__).parent, quiet=1)
    print_table(
        (f"{ad_count:,} ads", "Command", "Python", "Web", "Baseline script", "Baseline call"), _generate_rows(ad_count)
    )


def benchmark_small(_: Path) -> None:
    _print_comparison(200)


def benchmark_large(_: Path) -> None:
    _print_comparison(2000)


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_small, benchmark_large])
