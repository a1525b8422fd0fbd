"""Write `stores/1.zip`, a store with exports, pulls, attributes and advice, and what it held in `stores/1.json`."""

import json
import shutil
import tempfile
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

import polars as pl
from daily_rows import MONDAY, make_account, make_ad

import adwhy
from adwhy.readers.stores.writing import add_pulled_rows
from adwhy.store import Account, AccountStore

OUTPUT_DIRECTORY = Path(__file__).parent / "stores"
ACCOUNT = Account("Meta", "1")


def make_rows(days, seed):
    return make_account(make_ad("A", days, seed=seed), make_ad("B", days, cvr=0.005, seed=seed))


def pull_days(store, days):
    first_day, last_day = MONDAY + timedelta(days[0]), MONDAY + timedelta(days[-1])
    pulled_at = datetime.combine(last_day + timedelta(1), time(6), UTC)
    add_pulled_rows(store, ACCOUNT, make_rows(days, seed=days[0]), first_day, last_day, pulled_at=pulled_at)


def main(directory):
    store = AccountStore.create(directory / "store")
    make_rows(range(10), seed=0).write_csv(directory / "export.csv", separator=";", decimal_comma=True)
    adwhy.add(directory / "export.csv", store=store.path)
    pull_days(store, range(7, 14))
    store.update_ad_attributes(ACCOUNT, pl.DataFrame({"Ad ID": "A", "Headline": "Old headline"}), ["Ad ID"])
    adwhy.decide(store.path, target_cpa=12)
    pull_days(store, range(10, 21))
    store.update_ad_attributes(ACCOUNT, pl.DataFrame({"Ad ID": "A", "Headline": "新しい見出し"}), ["Ad ID"])
    days = [str(MONDAY + timedelta(index)) for index in (10, 14, 21)]
    expected = {
        "totals": {day: adwhy.inspect(store.path, as_of=day).totals for day in days},
        "advice": adwhy.scorecard(store.path).to_frame().select("ad", "action").rows(),
    }
    (OUTPUT_DIRECTORY / "1.json").write_text(json.dumps(expected, indent=1) + "\n", encoding="utf-8")
    shutil.make_archive(str(OUTPUT_DIRECTORY / "1"), "zip", store.path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
