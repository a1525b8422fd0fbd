"""The report's time and size, and the workbench's latency when idle, during a fit and under concurrent load."""

import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import httpx2
import numpy as np
import polars as pl
from common import print_table, run_command, run_parts, run_workbench_fit, start_workbench, time_call

import adwhy
from adwhy.core.model_config import ModelConfig
from adwhy.data.roles import ColumnRoles
from adwhy.models.backend import load_backend
from adwhy.readers.reader import read_table
from adwhy.simulate import SimulatedAccount, SimulationConfig, add_media
from adwhy.tasks.drafts.reference_ads import build_reference_ads, compare_with_reference, rank_past_ads, score_ads
from adwhy.tasks.fit.fitting import run_fit

DRAFT_TEXTS = {
    "English": ("Meet our handmade boots, made to last", "Covered by a two-year warranty. Find yours today."),
    "Japanese": ("長く愛せる手作りのブーツが今週登場", "安心の2年保証つき。お気に入りを見つけよう。"),
    "A body of 20 words": (
        "Meet our handmade boots, made to last",
        "Cut and stitched in our own workshop from leather that softens with the years. Try them at home this week.",
    ),
    "A body of 40 words": (
        "Meet our handmade boots, made to last",
        "Every pair is cut and stitched in our own workshop from leather that softens with the years. Try them at home "
        "for a month, walk wherever you like, and send them back if they are not your favourite boots yet.",
    ),
}


def _simulate_account(ad_count: int = 500) -> SimulatedAccount:
    return adwhy.simulate_account(ads=ad_count, days=90, habits=SimulationConfig())


def _measure_report(name: str, account: SimulatedAccount, directory: Path) -> None:
    """Measure `adwhy report` with default options and an empty feature cache."""
    account.daily.write_csv(export_path := directory / "ads.csv")
    account.drafts.write_csv(drafts_path := directory / "drafts.csv")
    report_path = directory / "report.html"
    usage = run_command(
        "report",
        export_path,
        "--drafts",
        drafts_path,
        "--target-cpa",
        25,
        "--out",
        report_path,
        ADWHY_CACHE=str(directory),
    )
    cells = (
        f"{len(account.daily):,}",
        f"{usage.seconds:.0f}",
        f"{report_path.stat().st_size / 1e6:.2f}",
        f"{usage.gigabytes:.1f}",
    )
    print_table(["Account", "Rows", "Seconds", "Page, MB", "Memory, GB"], [(name, *cells)])


def benchmark_copy(_: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        _measure_report("500 ads, copy", _simulate_account(), Path(directory))


def benchmark_images(_: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        _measure_report(
            "500 ads, copy and an image each",
            add_media(_simulate_account(), directory, images=1, videos=0),
            Path(directory),
        )


def benchmark_demo(_: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        usage = run_command("demo", "--out", directory, ADWHY_CACHE=directory, HF_HOME=directory, HF_HUB_OFFLINE="1")
    print_table(
        ["Command", "Seconds", "Memory, GB"], [("adwhy demo", f"{usage.seconds:.0f}", f"{usage.gigabytes:.1f}")]
    )


def _compare_drafts(seed: int) -> Iterator[tuple[float, bool, bool]]:
    """Compare each draft with the reference ad, where both are in the same ad set.

    Yields the win probability, whether the draft truly wins, and whether the interval covers the true lift.
    """
    account = adwhy.simulate_account(ads=500, days=90, drafts=1000, seed=seed)
    table = read_table(account.daily, ColumnRoles())
    model = run_fit(table, ColumnRoles(), ModelConfig.from_options(encoder="gru", seed=seed), load_backend())
    reference_ads = build_reference_ads(model, table, rank_past_ads(model, table))
    ads = account.daily.unique("Ad ID").join(account.ad_truth, left_on="Ad ID", right_on="ad")
    true_rates = {tuple(key): rate for *key, rate in ads.select("Ad set name", "Headline", "Description", "ctr").rows()}
    drafts = account.drafts.to_dicts()
    for draft, score, rate in zip(drafts, score_ads(model, drafts), account.draft_truth["ctr"], strict=True):
        if (reference_ad := reference_ads.find_best_ad(draft)).cells["Ad set name"] == draft["Ad set name"]:
            comparison = compare_with_reference(model, score, reference_ad, score_ads(model, [reference_ad.cells])[0])
            lift = (
                rate
                / true_rates[draft["Ad set name"], reference_ad.cells["Headline"], reference_ad.cells["Description"]]
                - 1
            )
            yield comparison.win_probability, lift > 0, comparison.lift.low < lift < comparison.lift.high


def benchmark_win_probability(_: Path) -> None:
    """Check the calibration of win probabilities against the simulator's true rates."""
    probabilities, wins, covered = np.array([comparison for seed in range(4) for comparison in _compare_drafts(seed)]).T
    bin_masks = {
        f"{low:.0%} to {high:.0%}": (low <= probabilities) & (probabilities < high)
        for low, high in pairwise((0, 0.1, 0.5, 1))
    }
    print_table(
        ["Stated probability", "Drafts", "Mean stated", "Truly better", "True lift within its interval"],
        (
            (name, mask.sum(), *(f"{values[mask].mean():.1%}" for values in (probabilities, wins, covered)))
            for name, mask in bin_masks.items()
        ),
    )


@contextmanager
def _start_fitted_workbench() -> Iterator[httpx2.Client]:
    """Start a workbench with the default backbone, fitted on the totals of 500 ads."""
    daily = _simulate_account().daily
    totals = daily.group_by(daily.columns[1:8], maintain_order=True).agg(pl.col(daily.columns[8:]).sum())
    with start_workbench() as client:
        client.put("/files", params={"name": "ads.csv"}, content=totals.write_csv()).raise_for_status()
        run_workbench_fit(client)
        yield client


def _simulate_keystrokes(headline: str, description: str, audience: str = "Retirees") -> list[dict[str, str]]:
    """Return the draft after each of the last 30 keystrokes of `description`."""
    ends = range(max(1, len(description) - 29), len(description) + 1)
    return [{"Headline": headline, "Description": description[:end], "Audience": audience} for end in ends]


def benchmark_editing(_: Path) -> None:
    with _start_fitted_workbench() as client:

        def time_requests(path: str, drafts: list[dict[str, str]] | list[None]) -> list[tuple[httpx2.Response, float]]:
            return [time_call(client.request, "POST" if draft else "GET", path, json=draft) for draft in drafts]

        def build_row(name: str, responses: list[tuple[httpx2.Response, float]]) -> tuple[object, ...]:
            median, percentile_95 = np.percentile([1000 * seconds for _, seconds in responses], [50, 95])
            return (
                name,
                len(responses),
                f"{median:.0f}",
                f"{percentile_95:.0f}",
                sum(response.is_error for response, _ in responses),
            )

        def generate_rows() -> Iterator[tuple[object, ...]]:
            for name, texts in DRAFT_TEXTS.items():
                drafts = _simulate_keystrokes(*texts)
                yield build_row(f"A keystroke's score: {name}", time_requests("/editor/score", drafts))
                yield build_row(f"Its word effects: {name}", time_requests("/editor/appraisal", drafts[::6]))
            headline, body = DRAFT_TEXTS["A body of 40 words"]
            drafts = [{"Headline": headline[:end], "Description": body} for end in range(10, len(headline), 3)]
            yield build_row("Word effects: the headline beside 40 words", time_requests("/editor/appraisal", drafts))
            edit_responses = time_requests(
                "/editor/edits", _simulate_keystrokes("Meet our standard boots", DRAFT_TEXTS["English"][1])
            )
            assert all("handmade" in response.text for response, _ in edit_responses)
            yield build_row("Edits to try", edit_responses)
            client_drafts = [
                _simulate_keystrokes(f"Boots for client {index}", "Designed in our own studio.")[-5:]
                for index in range(20)
            ]
            with ThreadPoolExecutor(20) as executor:
                client_responses = executor.map(
                    lambda drafts: time_requests("/editor/score", drafts) + time_requests("/", [None]),
                    client_drafts,
                )
                yield build_row(
                    "Twenty clients at once",
                    [timed_response for responses in client_responses for timed_response in responses],
                )
            client.post("/fit").raise_for_status()
            while client.get("/fit").json()["step"] != "Backtesting":
                time.sleep(0.1)
            keystroke_drafts = _simulate_keystrokes(
                "Looking for washable pillows?", "Packed and sent within a day. See the range.", "Parents"
            )
            yield build_row("A keystroke, during a fit", time_requests("/editor/score", keystroke_drafts))
            yield build_row("The data page, during a fit", time_requests("/", [None] * 30))
            assert client.get("/fit").json()["state"] == "running"

        print_table(["Request", "Count", "Median, ms", "95th percentile, ms", "Errors"], generate_rows())


def benchmark_editing_pretrained(_: Path) -> None:
    """RoBERTa, which is also the default for a large English account."""
    with start_workbench() as client:
        client.post("/editor/pretrained").raise_for_status()

        def time_keystrokes(path: str, text: str, count: int) -> str:
            drafts = [{"headline": text[:-index]} for index in range(1, count + 1)]
            seconds = [
                time_call(lambda draft: client.post(path, json=draft).raise_for_status(), draft)[1] for draft in drafts
            ]
            return f"{1000 * np.median(seconds):.0f}"

        texts = {"A headline": DRAFT_TEXTS["English"][0], "40 words": DRAFT_TEXTS["A body of 40 words"][1]}
        print_table(
            ["Text", "Score, ms", "Word effects, ms"],
            (
                (name, time_keystrokes("/editor/score", text, 9), time_keystrokes("/editor/appraisal", text, 1))
                for name, text in texts.items()
            ),
        )


def benchmark_explore(_: Path) -> None:
    """Each query has its own minimum spend, so that none is answered from the cache of recent queries."""
    with start_workbench() as client:
        export = _simulate_account(2000).daily.write_csv()
        client.put("/files", params={"name": "ads.csv"}, content=export).raise_for_status()

        def time_page(query: str) -> float:
            response, seconds = time_call(client.get, f"/explore?{query}")
            response.raise_for_status()
            return 1000 * seconds

        milliseconds_by_request = {
            "First request": [time_page("")],
            "Another page": [time_page(f"sort_by=cpa&page={index}") for index in range(1, 21)],
            "By ad": [time_page(f"min_spend={index}") for index in range(1, 21)],
            "By campaign": [time_page(f"group_by=campaign&min_spend={index}") for index in range(1, 21)],
        }
    print_table(
        ["Request", "Median, ms", "95th percentile, ms"],
        ((name, *np.percentile(values, [50, 95]).round()) for name, values in milliseconds_by_request.items()),
    )


if __name__ == "__main__":
    run_parts(
        __doc__,
        [
            benchmark_copy,
            benchmark_images,
            benchmark_demo,
            benchmark_win_probability,
            benchmark_editing,
            benchmark_editing_pretrained,
            benchmark_explore,
        ],
    )
