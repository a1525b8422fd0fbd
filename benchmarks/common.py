"""Shared benchmark utilities: argument parsing, timing and Markdown tables."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import httpx2

from adwhy.core.cache import get_graph_directory

Result = TypeVar("Result")


def run_parts(description: str, parts: Sequence[Callable[[Path], None]]) -> None:
    """Run the parts named on the command line, by default all.

    The part `NAME` is the function `benchmark_NAME`, which receives the directory of public data sets.
    """
    parts_by_name = {part.__name__.removeprefix("benchmark_"): part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(parts_by_name)} (default: all)")
    parser.add_argument(
        "--data", type=Path, default=Path("data"), metavar="DATA_DIRECTORY", help="the directory of public data sets"
    )
    arguments = parser.parse_args()
    if unknown_names := [name for name in arguments.parts if name not in parts_by_name]:
        parser.error(f"unknown part {unknown_names[0]!r}; choose from {', '.join(parts_by_name)}")
    for name in arguments.parts or parts_by_name:
        parts_by_name[name](arguments.data)


def time_call(function: Callable[..., Result], *arguments: Any, **options: Any) -> tuple[Result, float]:
    """Return the result of the call and its wall-clock seconds."""
    start_time = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start_time


class ResourceUsage(NamedTuple):
    seconds: float
    gigabytes: float
    """Peak resident memory."""

    def __str__(self) -> str:
        return f"{self.seconds:.{1 if self.seconds < 20 else 0}f} s, {self.gigabytes:.1f} GB"


PEAK_MEMORY_EXPRESSION = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) / 1e6"
"""An expression for a process's peak memory in gigabytes: `wait4` and `getrusage` would include its parent's."""


def run_script(code: str, *arguments: object, **environment: str) -> ResourceUsage:
    """Run `code` in a Python subprocess, and return its time and peak memory."""
    instrumented_code = f"import atexit; atexit.register(lambda: print({PEAK_MEMORY_EXPRESSION}))\n{code}"
    command_line = [sys.executable, "-c", instrumented_code, *map(str, arguments)]
    process, seconds = time_call(
        subprocess.run, command_line, env=os.environ | environment, stdout=subprocess.PIPE, check=True
    )
    return ResourceUsage(seconds, float(process.stdout.split()[-1]))


def run_command(*arguments: object, **environment: str) -> ResourceUsage:
    """Run the `adwhy` command in a subprocess, and return its time and peak memory."""
    return run_script("from adwhy.__main__ import run; run()", *arguments, **environment)


def create_cache_directory(parent_directory: Path) -> str:
    """Return a cache without any encoded text. It shares the user's graphs, which are exported once per backbone."""
    directory = Path(tempfile.mkdtemp(dir=parent_directory))
    (graph_directory := get_graph_directory()).mkdir(exist_ok=True)
    (directory / graph_directory.name).symlink_to(graph_directory.resolve())
    return str(directory)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, flushing each row as soon as it is computed."""
    print(f"\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


@contextmanager
def start_workbench() -> Iterator[httpx2.Client]:
    """Start `adwhy serve` with an empty workspace and cache, and yield an HTTP client for it."""
    with tempfile.TemporaryDirectory() as directory:
        command_line = [sys.executable, "-m", "adwhy", "serve", "--port", "0", "--folder", directory]
        environment = os.environ | {"ADWHY_CACHE": create_cache_directory(Path(directory))}
        with subprocess.Popen(command_line, stdout=subprocess.PIPE, text=True, env=environment) as server:
            try:
                url = next(word for word in server.stdout.readline().split() if word.startswith("http"))
                with httpx2.Client(base_url=url, timeout=120, trust_env=False) as client:
                    yield client
            finally:
                server.terminate()


def run_workbench_fit(client: httpx2.Client) -> None:
    """Start a fit in the workbench, and poll until it ends."""
    client.post("/fit").raise_for_status()
    while client.get("/fit").json()["state"] == "running":
        time.sleep(0.2)
