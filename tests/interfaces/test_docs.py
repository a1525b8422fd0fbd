"""Run the documentation's examples on small simulated tables, and check its links and headline results."""

import re
import runpy
import shlex
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from reviews import make_reviews
from writing_stubs import StubGenerator, replace_downloads

import adwhy
from adwhy.data.creatives import Creatives
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.simulate import SimulationConfig, add_media, simulate_account
from adwhy.simulate.carryover import simulate_exposure_log, simulate_interacting_ads
from adwhy.simulate.catalogs import simulate_catalog
from adwhy.simulate.creator_posts import simulate_creator_posts
from adwhy.simulate.experiments import ranking_log, simulate_daily_tests, simulate_surrogate_tests, treated_users
from adwhy.simulate.funnels import simulate_asset_report
from adwhy.simulate.impressions import simulate_impression_log
from adwhy.simulate.link_graphs import simulate_site_links
from adwhy.simulate.repeat_orders import simulate_repeat_orders
from adwhy.simulate.responses import simulate_offer_responses
from adwhy.simulate.search_terms import simulate_search_terms
from adwhy.simulate.shop import simulate_shop
from adwhy.simulate.tagged_accounts import simulate_tagged_account
from adwhy.training.ensemble_trainer import EnsembleTrainer
from adwhy.training.loop import TrainingLoopConfig

ROOT = Path(__file__).parents[2]
PAGES = {path.relative_to(ROOT).as_posix(): path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
CODE_BLOCK_PATTERN = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read_page(page_name):
    return PAGES[page_name].read_text("utf-8")


@cache
def build_account():
    return simulate_account(ads=36, days=40, drafts=4, habits=SimulationConfig())


@cache
def build_media_account():
    return add_media(build_account(), Path.cwd() / "generated_media", images=0.8, videos=0.15)


def build_ad_table(file_name):
    account = build_account()
    if file_name == "copy.csv":
        return account.daily.select("Ad ID", "Headline").unique()
    if file_name.startswith("week-"):
        dutch_headers = {
            "Day": "Dag",
            "Impressions": "Vertoningen",
            "Link clicks": "Klikken",
            "Amount spent (USD)": "Uitgaven",
            "Ad ID": "Advertentie",
            "Campaign name": "Campagnenaam",
        }
        return account.daily.rename(dutch_headers)
    return account.drafts if file_name == "drafts.csv" else account.daily


def build_media_table(file_name):
    return build_media_account().drafts if file_name == "drafts.csv" else build_media_account().daily


def build_labeled_table(file_name):
    row_count = {"drafts.csv": 3, "new.csv": 3, "test.csv": 14}.get(file_name, 60)
    row_index = pl.int_range(pl.len())
    level = (pl.col("label") == "good") * 2 + row_index % 2
    return make_reviews(row_count).select(
        **dict.fromkeys(("review", "copy", "post", "story", "question"), "text"),
        **dict.fromkeys(("verdict", "sentiment", "genre", "answer"), "label"),
        **dict.fromkeys(("reason", "marked_words", "sub-genre"), "reason"),
        **dict.fromkeys(("stars", "price", "months"), level + 1),
        risk=row_index // 4 % 3,
        grade=level.replace_strict(dict(enumerate("DCBA"))),
        user=(row_index // 4).cast(pl.String) + pl.col("label"),
        posted=pl.date(2026, 1, 1 + row_index % 28),
        cancelled=row_index % 3 > 0,
    )


def build_default_table(file_name):
    is_labeled = Path(file_name).stem in ("reviews", "questions", "houses", "customers", "new")
    return build_labeled_table(file_name) if is_labeled else build_ad_table(file_name)


def build_experiment_table(file_name):
    if file_name == "export.csv":
        return build_ad_table(file_name)
    if file_name == "arms.csv":
        return simulate_daily_tests([0.02, 0.03], test_count=2).rename({"variant": "arm"})
    users = simulate_surrogate_tests(user_count=600, effect=0.3, seed=len(file_name))
    columns = {"retention_1": pl.col("early") > 0, "retention_7": pl.col("late") > pl.mean("late"), "rounds": "early"}
    return users.select(**columns, **{"version" if file_name == "users.csv" else "variant": "variant"})


def build_customer_table(_):
    users = treated_users(users=800)[0]
    return users.with_columns(mail="treated", used_feature="treated", visit="spend", recency="tenure", channel="plan")


def build_check_table(file_name):
    builders = {"feed.csv": simulate_catalog, "posts.csv": lambda: simulate_creator_posts(4)}
    return builders[file_name]() if file_name in builders else build_default_table(file_name)


def build_shop_table(file_name):
    shop = simulate_shop(customers=40, items=16)
    return shop.catalog if file_name == "products.csv" else shop.orders


def build_biased_log(file_name):
    if file_name == "shown.csv":
        return ranking_log(np.linspace(0.1, 0.9, 14)).with_columns(headline=pl.format("Offer {}", "item"))
    user_ids, item_ids, ratings = np.random.default_rng(len(file_name)).integers(1, 6, (3, 150))
    return pl.DataFrame({"user_id": user_ids, "item_id": item_ids, "rating": ratings, "chance_logged": ratings / 10})


def build_link_table(file_name):
    links = simulate_site_links(page_count=20)
    pages = links.select(page=pl.col("Source"), kind=pl.col("Source").str.contains("products"))
    return pages if file_name == "pages.csv" else links


def build_carryover_table(file_name):
    if file_name == "daily.csv":
        return simulate_interacting_ads(0, creative_count=3)[0]
    return simulate_exposure_log(0, user_count=200, creative_count=3)[0]


TABLE_BUILDERS_BY_PAGE = {
    "docs/guides/abtest.md": build_experiment_table,
    "docs/guides/assets.md": lambda _: simulate_asset_report(0),
    "docs/guides/biased-logs.md": build_biased_log,
    "docs/guides/breakdown.md": lambda _: simulate_tagged_account(0),
    "docs/guides/carryover.md": build_carryover_table,
    "docs/guides/cohorts.md": lambda _: simulate_repeat_orders(0, customer_count=80),
    "docs/guides/check.md": build_check_table,
    "docs/guides/click-models.md": lambda _: simulate_impression_log(1600).drop("log_odds"),
    "docs/guides/explanations.md": build_labeled_table,
    "docs/guides/labels.md": build_labeled_table,
    "docs/guides/links.md": build_link_table,
    "docs/guides/media.md": build_media_table,
    "docs/guides/personalize.md": lambda _: simulate_offer_responses(8, 6)[0],
    "docs/guides/recommend.md": build_shop_table,
    "docs/guides/targeting.md": build_customer_table,
    "docs/guides/trends.md": lambda _: simulate_search_terms(day_count=14, query_count=30),
}


@pytest.fixture
def minimal_training(monkeypatch, tiny_text_backbone, tiny_vision_backbone):
    """Use small accounts and local backbones, and train one network for one epoch on one backtest fold."""
    resolve_backbone, build_folds = PretrainedSource.from_name, Creatives.build_backtest_folds
    initialize_loop_config = TrainingLoopConfig.__init__

    def resolve_tiny_backbone(name, *args, **kwargs):
        return resolve_backbone(str(tiny_vision_backbone if "dino" in name else tiny_text_backbone), *args, **kwargs)

    def simulate_small_account(**options):
        return simulate_account(**options | {"ads": 36, "days": 40})

    def initialize_with_one_epoch(self, max_epoch_count, *args, **kwargs):
        initialize_loop_config(self, 1, *args, **kwargs)

    replace_downloads(monkeypatch, tiny_text_backbone, StubGenerator())
    monkeypatch.setattr(PretrainedSource, "from_name", resolve_tiny_backbone)
    monkeypatch.setattr(adwhy, "simulate_account", simulate_small_account)
    monkeypatch.setattr(EnsembleTrainer, "choose_member_count", lambda *_: 1)
    monkeypatch.setattr(Creatives, "build_backtest_folds", lambda *args: build_folds(*args)[:1])
    monkeypatch.setattr(TrainingLoopConfig, "__init__", initialize_with_one_epoch)


def write_input_tables(code, build_table):
    """Write each table that `code` reads, unless an earlier example has written it."""
    code_without_outputs = re.sub(r"--[\w-]*(out|advice|csv) \S+", "", code)
    for file_name in re.findall(r"[\w-]+\.(?:csv|xlsx|parquet)", code_without_outputs):
        if not (path := Path(file_name)).exists():
            file_format = {".csv": "csv", ".xlsx": "excel", ".parquet": "parquet"}[path.suffix]
            getattr(build_table(file_name), f"write_{file_format}")(path)


@pytest.mark.parametrize("page_name", [name for name in PAGES if CODE_BLOCK_PATTERN.search(read_page(name))])
def test_page_examples_run(page_name, run_cli, tmp_path, monkeypatch, minimal_training):
    monkeypatch.chdir(tmp_path)
    namespace = {"adwhy": adwhy}
    for language, code in CODE_BLOCK_PATTERN.findall(read_page(page_name)):
        write_input_tables(code, TABLE_BUILDERS_BY_PAGE.get(page_name, build_default_table))
        if language == "python":
            exec(code, namespace)
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line, comments=True) or [""]
            if program == "adwhy" and arguments[0] not in ("serve", "demo"):  # These have their own tests.
                exit_code, _, stderr = run_cli(*arguments)
                assert exit_code == 0, f"{line}\n{stderr}"


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page_name", PAGES)
def test_page_links_resolve(page_name):
    page_path = PAGES[page_name]
    for relative_path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", read_page(page_name)):
        target_path = page_path.parent / relative_path if relative_path else page_path
        assert target_path.exists(), relative_path
        assert not anchor or anchor in list_anchors(target_path), f"{relative_path}#{anchor}"


def find_decimals(text):
    return set(re.findall(r"\d+\.\d+%?", text))


def test_readme_results_appear_in_linked_benchmark_pages():
    results_section = read_page("README.md").partition("\n## Results\n")[2].partition("\n## ")[0]
    rows = [line for line in results_section.splitlines() if line.startswith("|")][2:]

    assert rows
    for row in rows:
        page_name, cells = re.search(r"\]\((docs/benchmarks/[^)#]+)[^)]*\)(.*)", row).groups()
        assert find_decimals(cells), row
        assert find_decimals(cells) <= find_decimals(read_page(page_name)), row


def test_api_reference_shows_stated_defaults():
    hook = runpy.run_path(ROOT / "docs" / "generate_reference.py")

    assert "Default: `'cpu'`" in hook["render_object"]("adwhy.load", adwhy.load)
    assert "Default: `'dmy'`" not in hook["render_object"]("adwhy.inspect", adwhy.inspect)
