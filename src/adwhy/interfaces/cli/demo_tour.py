"""The second part of `adwhy demo`: each remaining command, run once on simulated tables."""

import io
import re
import shlex
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import polars as pl

from adwhy.core.files import write_text
from adwhy.core.files.output_kinds import OutputKind
from adwhy.core.messages import Message
from adwhy.interfaces.cli import build_app
from adwhy.rendering.records import to_csv_bytes
from adwhy.rendering.terminal import print_view
from adwhy.rendering.view import Paragraph
from adwhy.simulate.carryover import simulate_exposure_log
from adwhy.simulate.catalogs import simulate_catalog, simulate_catalog_ads
from adwhy.simulate.experiments import simulate_daily_tests, treated_users
from adwhy.simulate.funnels import simulate_asset_report, simulate_funnel_export
from adwhy.simulate.link_graphs import simulate_site_links
from adwhy.simulate.repeat_orders import simulate_repeat_orders
from adwhy.simulate.responses import simulate_offer_responses
from adwhy.simulate.search_terms import simulate_search_terms
from adwhy.simulate.shop import simulate_shop
from adwhy.tasks.registry import TASKS

_TRANSCRIPT_HEADING = "Output of `adwhy demo`. Every table is simulated.\n"
TRANSCRIPT_OUTPUT = OutputKind(".txt", re.escape(_TRANSCRIPT_HEADING.strip()))
TOUR_COMMANDS = (
    "monitor past.csv",
    "breakdown past.csv",
    "trends tour/searches.csv --encoder none --no-embeddings",
    "forecast past.csv",
    "concepts past.csv",
    "funnel tour/videos.csv",
    "assets tour/assets.csv",
    "inspect past.csv",
    "bulk past.csv --decisions forecast.csv --platform meta --out tour/changes.txt",
    "check tour/product_ads.csv --catalog tour/catalog.csv",
    "write model tour/draft.csv --text Headline --language-model none --out tour/rewrites.csv",
    "plan model drafts.csv",
    "evaluate model past.csv",
    "madex model tour/draft.csv",
    "audit model tour/draft.csv --method removal",
    "abtest tour/test.csv",
    "target tour/users.csv --variant treated --metric spend --field tenure --field visits --field plan",
    "interactions tour/users.csv --value spend --field tenure --field visits --field treated",
    "personalize tour/offers.csv --subject customer --variant offer --metric spend --field tenure --explained-count 5",
    "recommend tour/orders.csv --out tour/recommendations.csv",
    "related tour/orders.csv --out tour/related.csv",
    "links tour/site.csv --match /products/",
    "cohorts tour/repeat_orders.csv",
    "carryover tour/exposures.csv",
)
"""Run in the demo's directory."""
OMITTED_COMMANDS = ("add", "pull", "scorecard", "portfolio", "compare", "crosses", "robustness")


def simulate_tour_tables(drafts: bytes, seed: int) -> dict[str, bytes]:
    """Return CSV files by name. `drafts` is the demo's table of drafts."""
    catalog = simulate_catalog(seed=seed)
    tables = {
        "videos.csv": simulate_funnel_export(seed, weak_step="hook"),
        "assets.csv": simulate_asset_report(seed),
        "catalog.csv": catalog,
        "product_ads.csv": simulate_catalog_ads(catalog, seed=seed).select("Headline"),
        "draft.csv": pl.read_csv(drafts, infer_schema=False, n_rows=1),
        "test.csv": simulate_daily_tests([0.02, 0.03], seed=seed),
        "users.csv": treated_users(users=2000, seed=seed)[0],
        "offers.csv": simulate_offer_responses(seed=seed)[0],
        "searches.csv": simulate_search_terms(seed, day_count=56, rising_term="fan", gift_share_lift=2),
        "orders.csv": simulate_shop(seed=seed).orders,
        "site.csv": simulate_site_links(seed),
        "repeat_orders.csv": simulate_repeat_orders(seed),
        "exposures.csv": simulate_exposure_log(seed, user_count=12_000)[0],
    }
    return {name: to_csv_bytes(table) for name, table in tables.items()}


def run_tour(directory: Path, transcript_path: Path) -> None:
    """Print each command with its purpose, and write its output to `transcript_path`."""
    print_view(
        [Paragraph(), Paragraph(Message("cli.demo_tour", directory=directory, path=transcript_path), style="bold")]
    )
    with chdir(directory):
        transcript = "".join(_run_commands())
    write_text(transcript_path, _TRANSCRIPT_HEADING + transcript)
    print_view([Paragraph(), Paragraph(Message("cli.demo_omitted", names=OMITTED_COMMANDS)), Paragraph()])


def _run_commands() -> Iterator[str]:
    for command_line in TOUR_COMMANDS:
        arguments = shlex.split(command_line)
        with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()):
            build_app(arguments[0])(arguments, prog_name="adwhy", standalone_mode=False)
        print_view([Paragraph(f"$ adwhy {command_line}", style="bold cyan"), Paragraph(TASKS[arguments[0]].summary)])
        yield f"\n$ adwhy {command_line}\n\n{output.getvalue()}"
