"""Stores and portfolios: equality with exports, durability, the measured lag, and the time of a week's update."""

import json
import logging
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import unquote_plus, urlsplit

import numpy as np
import polars as pl
from common import print_table, run_command, run_parts, run_script

import adwhy
from adwhy.data.panel import build_panel
from adwhy.data.roles import ColumnRoles
from adwhy.readers.reader import read_table
from adwhy.tasks.monitor import diagnose_account

EXPORT_DIRECTORY = Path(__file__).parents[1] / "tests" / "readers" / "exports"
CLIENT_COUNT, AD_COUNT, DAY_COUNT = 20, 200, 90
LAST_DAY = date.today() - timedelta(2)
PULL_SCRIPT = """
import sys
from datetime import date, timedelta
from pathlib import Path
import polars as pl
from adwhy.readers.stores.writing import Account, AccountStore, add_pulled_rows

store, ad_count, range_count = AccountStore.create(Path(sys.argv[1])), int(sys.argv[2]), int(sys.argv[3])
account = Account("Meta", "1")
ad, day = pl.int_range(ad_count * 30) % ad_count, pl.int_range(ad_count * 30) // ad_count
for index in range(len(store.list_pulled_ranges(account)), range_count):
    first_day = date(2020, 1, 1) + timedelta(30 * index)
    rows = pl.select(
        (pl.lit(first_day) + pl.duration(days=day)).cast(pl.String).alias("Day"),
        (120210000000000001 + ad).cast(pl.String).alias("Ad ID"),
        pl.format("US_video_hook{}", ad).alias("Ad name"),
        pl.format("Audience {}", ad // 5).alias("Ad set name"),
        pl.format("Campaign {}", ad // 50).alias("Campaign name"),
        Impressions=900 + ad * (day + 7) % 9000, Clicks=20 + ad * day % 50, Purchases=ad * day % 3, Spend=12.5,
    )
    add_pulled_rows(store, account, rows, first_day, first_day + timedelta(29))
    print(index + 1, file=sys.stderr, flush=True)
"""


def compute_record(task_name: str, source: Path) -> object:
    """Return the JSON record without what names the source, or the error's code."""
    try:
        record = getattr(adwhy, task_name)(source).to_dict()
    except adwhy.InputError as error:
        return error.message.code
    return json.dumps(record, default=str).replace(str(source), "").replace(source.name, "")


def compare_with_store(path: Path) -> str:
    """Return the tasks whose results differ between the file and a store of it."""
    with tempfile.TemporaryDirectory() as directory:
        try:
            store = adwhy.add(path, store=Path(directory, "the-store")).store
        except adwhy.InputError as error:
            return f"refused: {error.message.code}"
        task_names = ("inspect", "decide", "changes", "breakdown")
        return ", ".join(name for name in task_names if compute_record(name, path) != compute_record(name, store))


def benchmark_equality(data_directory: Path) -> None:
    logging.disable(logging.WARNING)
    paths = [*sorted((data_directory / "ad_panels").glob("*.csv")), *sorted(EXPORT_DIRECTORY.glob("[!.]*"))]
    print_table(["File", "Differences"], ([path.name, compare_with_store(path) or "none"] for path in paths))


def benchmark_million(_: Path) -> None:
    with tempfile.TemporaryDirectory() as store:
        rows = [["Store 12 ranges of 30 days", run_script(PULL_SCRIPT, store, 2778, 12)]]
        rows += [[f"`{command}`", run_command(command, store, "--json")] for command in ("inspect", "decide")]
        megabytes = Path(store, "store.duckdb").stat().st_size / 1e6
    print_table(["1,000,080 rows", "Time and memory"], [*rows, ["On disk", f"{megabytes:.0f} MB"]])


def benchmark_kills(_: Path, kill_count: int = 20) -> None:
    """Kill a writer at random times. The store must hold whole ranges, and every one that the writer reported."""
    rng, range_spend, failure_count = random.Random(0), 500 * 30 * 12.5, 0
    with tempfile.TemporaryDirectory() as store:
        for _index in range(kill_count):
            command_line = [sys.executable, "-c", PULL_SCRIPT, store, "500", "1000"]
            with subprocess.Popen(command_line, stderr=subprocess.PIPE, text=True) as writer:
                reported_counts = [writer.stderr.readline()]
                time.sleep(rng.uniform(0, 0.4))
                writer.kill()
                reported_counts += writer.stderr.readlines()
            range_count = read_table(store).cells["Spend"].sum() / range_spend
            failure_count += range_count - int(reported_counts[-1]) not in (0, 1)
    print_table(["Kills", "Lost or partial ranges"], [[kill_count, failure_count]])


def measure_lag_errors(daily_conversions: float, daily_factor: float, seed: int) -> list[float]:
    """Return the mean absolute error of the last week's reported shares: from the last export, and from the store."""
    rng, days = np.random.default_rng(seed), np.tile(np.arange(49), 5)
    final_counts = rng.poisson(daily_conversions / 5 * rng.lognormal(0, 0.15, 49)[days])
    delays = [rng.geometric(1 - daily_factor, count) for count in final_counts]
    frame = pl.DataFrame(
        {"Day": [date(2026, 1, 1) + timedelta(int(day)) for day in days], "Ad ID": np.arange(245) // 49}
    )
    with tempfile.TemporaryDirectory() as store:
        for known_index in (28, 35, 42, 49):
            counts = [(delay <= known_index - day).sum() for delay, day in zip(delays, days, strict=True)]
            rows = frame.with_columns(Impressions=5000, Clicks=500, Spend=50, Conversions=pl.Series(counts))
            adwhy.add(rows.filter((days < known_index) & (days >= known_index - 28)), store=store)
        tables = read_table(rows), read_table(store)
    expected = 1 - daily_factor ** np.arange(7, 0, -1)
    fractions = (diagnose_account(build_panel(table, ColumnRoles()), None).reported_fractions for table in tables)
    return [float(np.abs(values[-7:] - expected).mean()) for values in fractions]


def benchmark_lag(_: Path) -> None:
    rows = (
        [
            daily_conversions,
            f"{1 - daily_factor:.0%}",
            *np.mean([measure_lag_errors(daily_conversions, daily_factor, seed) for seed in range(8)], 0).round(3),
        ]
        for daily_conversions in (5, 50)
        for daily_factor in (0, 0.5, 0.8)
    )
    print_table(["Conversions a day", "Reported after a day", "Error from one export", "From the store"], rows)


def simulate_meta_account(seed: int) -> tuple[pl.DataFrame, str]:
    """Return the report's records as JSON, by `day`, and the response that lists the ads."""
    daily = adwhy.simulate_account(ads=AD_COUNT, days=DAY_COUNT, seed=seed).daily
    day = pl.col("Day") + (LAST_DAY - pl.max("Day"))
    headers = {"ad_id": "Ad ID", "ad_name": "Ad ID", "adset_name": "Ad set name", "campaign_name": "Campaign name"}
    headers |= {"impressions": "Impressions", "inline_link_clicks": "Link clicks", "spend": "Amount spent (USD)"}
    record = pl.struct(
        **{field: pl.col(header).cast(pl.String) for field, header in headers.items()},
        date_start=day,
        date_stop=day,
        account_currency=pl.lit("USD"),
        actions=pl.concat_list(pl.struct(action_type=pl.lit("purchase"), value=pl.col("Purchases").cast(pl.String))),
    )
    ads = daily.unique("Ad ID").select(id=pl.col("Ad ID").cast(pl.String), creative=pl.struct(title="Headline"))
    return daily.select(day=day, record=record.struct.json_encode()), f'{{"data":{ads.write_json()}}}'


@contextmanager
def start_meta_server() -> Iterator[str]:
    accounts = {str(seed): simulate_meta_account(seed) for seed in range(1, CLIENT_COUNT + 1)}

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self) -> None:
            account, _, endpoint = urlsplit(self.path).path.partition("act_")[2].partition("/")
            records, content = accounts[account][0], accounts[account][1] if endpoint == "ads" else '{"data":[]}'
            if endpoint == "insights":
                days = map(date.fromisoformat, re.findall(r"\d{4}-\d\d-\d\d", unquote_plus(self.path)))
                content = f'{{"data":[{",".join(records.filter(pl.col("day").is_between(*days))["record"])}]}}'
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(content.encode())))
            self.end_headers()
            self.wfile.write(content.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def prepare_last_week(directory: Path, url: str) -> None:
    """Pull each client up to a week ago, and save that week's advice."""
    for account in range(1, CLIENT_COUNT + 1):
        store = directory / "stores" / f"client{account}"
        period = {"since": LAST_DAY - timedelta(DAY_COUNT), "until": LAST_DAY - timedelta(7)}
        adwhy.pull("meta", account=account, store=store, base_url=url, **period)
        adwhy.decide(store, target_cpa=30)


def update_clients(directory: Path, url: str) -> None:
    source = f'platform = "meta", base_url = "{url}", until = {LAST_DAY}'
    tables = (
        f"[clients.client{account}]\ntarget_cpa = 30\nsources = {{ account = {account}, {source} }}\n"
        for account in range(1, CLIENT_COUNT + 1)
    )
    (directory / "clients.toml").write_text("".join(tables), encoding="utf-8")
    seconds = run_command("portfolio", directory / "clients.toml").seconds
    print_table(["Clients", "A week's update"], [[CLIENT_COUNT, f"{seconds:.0f} s"]])


def benchmark_clients(_: Path) -> None:
    os.environ["ADWHY_META_TOKEN"] = "simulated"
    with tempfile.TemporaryDirectory() as directory, start_meta_server() as url:
        prepare_last_week(Path(directory), url)
        update_clients(Path(directory), url)


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_equality, benchmark_million, benchmark_kills, benchmark_lag, benchmark_clients])
