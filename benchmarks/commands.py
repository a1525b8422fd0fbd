"""Every command of the demo, each in a new process on the demo's simulated tables."""

import shlex
import tempfile
from contextlib import chdir
from pathlib import Path

from common import print_table, run_command, run_parts

from adwhy.interfaces.cli.demo_tour import TOUR_COMMANDS

MAIN_COMMANDS = (
    "changes past.csv",
    "decide past.csv --target-cpa 25",
    "brief past.csv --target-cpa 25",
    "predict model drafts.csv --out ranked.csv",
    "explain model drafts.csv --out drafts.html",
    "report past.csv --drafts drafts.csv --model model --target-cpa 25 --out report.html",
    "fit past.csv --encoder gru --out model",
)


def benchmark_commands(_: Path) -> None:
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        rows = [("demo", *run_command("demo", "--out", "."))]
        rows += [(line.split()[0], *run_command(*shlex.split(line))) for line in (*TOUR_COMMANDS, *MAIN_COMMANDS)]
    rows.sort(key=lambda row: row[1])
    print_table(("Command", "Seconds", "GB"), [(name, f"{seconds:.1f}", f"{size:.1f}") for name, seconds, size in rows])


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_commands])
