"""`portfolio` updates every client of a TOML file, and keeps them apart."""

import json
from datetime import date, timedelta
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import pytest
from daily_rows import make_account, make_ad
from filelock import FileLock
from mock_platforms import ACCOUNT, TOKEN, YESTERDAY, MockPlatforms

import adwhy
from adwhy.clients import updating
from adwhy.clients.client_file import PortfolioSettings, read_client_file
from adwhy.clients.isolation import check_stored_accounts, reject_shared_sources
from adwhy.clients.portfolio import Portfolio
from adwhy.clients.results import ClientSummary, ExchangeRates
from adwhy.clients.summaries import rank_clients
from adwhy.clients.workers import map_in_workers
from adwhy.core.messages import Message
from adwhy.readers.stores.writing import add_pulled_rows
from adwhy.store import Account, AccountStore

CLIENTS = """
[defaults]
target_cpa = 10

[clients.expired]
sources = {{ platform = "meta", account = 99, base_url = "{url}", token_variable = "ADWHY_TEST_UNSET" }}

[clients.typo]
targt_cpa = 5

[clients.alpha]
title = "ALPHAWORD <b>"
exports = "alpha/*.csv"

[clients.beta]
title = "BETAWORD"
language = "ja"
exports = ["beta/*.csv"]

[[clients.pulled.sources]]
platform = "meta"
account = "{account}"
base_url = "{url}"
since = {since}
pictures = false
"""


def write_export(directory, name):
    """All clients have the same IDs and metrics, so a cache that ignored their names would mix them up."""
    ads = (
        make_ad(ad, range(14), campaign=f"{name.upper()}WORD", cvr=cvr, **{"Ad name": f"{name.upper()}WORD {ad}"})
        for ad, cvr in (("1", 0.01), ("2", 0.05))
    )
    (directory / name).mkdir()
    make_account(*ads).rename({"Spend": "Spend (USD)"}).write_csv(directory / name / "week.csv")


def read_clients(directory, text):
    (directory / "clients.toml").write_text(text, encoding="utf-8")
    return reject_shared_sources(read_client_file(directory / "clients.toml"))


def test_command_reports_on_each_client_despite_failures_and_keeps_them_apart(tmp_path, run_cli, monkeypatch):
    server = MockPlatforms()
    text = CLIENTS.format(url=server.url, account=ACCOUNT, since=YESTERDAY - timedelta(9))
    (tmp_path / "clients.toml").write_text(text, encoding="utf-8")
    for name in ("alpha", "beta"):
        write_export(tmp_path, name)
    monkeypatch.setenv("ADWHY_META_TOKEN", TOKEN)
    monkeypatch.setattr("keyring.get_password", lambda *_: None)
    monkeypatch.chdir(tmp_path / "alpha")
    try:
        exit_code, output, _ = run_cli("portfolio", "../clients.toml", "--json", "--jobs", "1")
    finally:
        server.close()

    clients = {client["name"]: client for client in json.loads(output)["clients"]}
    assert exit_code == 1
    assert {name: len(client["errors"]) for name, client in clients.items() if client["errors"]} == {
        "expired": 1,
        "typo": 1,
    }
    assert clients["pulled"]["last_day"] == str(YESTERDAY)
    # The first ad spends 350 a week at about five times the target.
    assert clients["alpha"]["money_at_risk"] == [{"currency": "USD", "amount": pytest.approx(280, rel=0.1)}]
    page = (tmp_path / "reports" / "portfolio.html").read_text("utf-8")
    assert page.index("a week is at risk") < page.index("ALPHAWORD &lt;b&gt;") < page.index("targt_cpa")
    assert TOKEN not in page
    assert 'lang="ja"' in (tmp_path / "reports" / "beta" / "report.html").read_text("utf-8")
    for name in ("alpha", "beta", "pulled"):
        paths = [*(tmp_path / "reports" / name).iterdir(), tmp_path / "stores" / name / "store.duckdb"]
        for word in ("alpha", "beta"):
            assert [f"{word.upper()}WORD".encode() in path.read_bytes() for path in paths] == [word == name] * 3


def test_crash_is_one_clients_error_and_runs_never_overlap(tmp_path, monkeypatch, run_cli):
    def write_report(client, summary, directory):
        return summary if client.name == "beta" else 1 / 0

    read_clients(tmp_path, "clients.alpha.exports = 'alpha/*'\nclients.beta.exports = 'beta/*'")
    for name in ("alpha", "beta"):
        write_export(tmp_path, name)
    monkeypatch.setattr(updating, "_write_report", write_report)

    assert [client.name for client in adwhy.portfolio(tmp_path / "clients.toml").failed_clients] == ["alpha"]
    assert run_cli("portfolio", tmp_path / "clients.toml", "--client", "beta")[0] == 0
    assert "ZeroDivisionError" in (tmp_path / "reports" / "portfolio.html").read_text("utf-8")
    with FileLock(tmp_path / "reports" / ".adwhy.lock"):
        exit_code, _, error = run_cli("portfolio", tmp_path / "clients.toml")
    assert (exit_code, "Another run" in error) == (2, True)


@pytest.mark.parametrize(
    ("first_setting", "second_setting"),
    [
        ("store = 'one'", "store = 'other/../ONE'"),
        ("exports = '**/*.csv'", "exports = 'alpha/week.csv'"),
        ("creatives = 'copy.csv'", "creatives = ['copy.csv']"),
        ("sources = {platform = 'meta', account = 'act_12'}", "sources = {platform = 'meta', account = 12}"),
        ("sources = {platform = 'sql', table = 'ads'}",) * 2,
    ],
)
def test_clients_that_share_a_source_are_refused(first_setting, second_setting, tmp_path):
    write_export(tmp_path, "alpha")
    client_file = read_clients(tmp_path, f"[clients.a]\n{first_setting}\n[clients.b]\n{second_setting}\n[clients.c]")
    assert [isinstance(client, Message) for client in client_file.clients.values()] == [True, True, False]


def test_store_with_another_clients_account_is_refused(tmp_path):
    client_file = read_clients(tmp_path, "[clients.a]\n[clients.b]\nsources = {platform = 'google', account = '1-2'}")
    rows = make_ad("A", [0])
    add_pulled_rows(
        AccountStore.create(tmp_path / "stores" / "a"), Account("Google Ads", "12"), rows, *[rows["Day"][0]] * 2
    )
    with pytest.raises(adwhy.InputError, match="belongs to another client"):
        check_stored_accounts(client_file.clients["a"], client_file)


@pytest.mark.parametrize(
    ("text", "expected_code"),
    [
        ("[clients.a", "invalid_file"),
        ("[client.a]", "invalid_file"),
        ("", "no_clients"),
        ("[clients.'../a']", "invalid_name"),
        ("[clients.a]\n[clients.A]", "invalid_name"),
        ("defaults.store = 'one'\n[clients.a]", "shared_key"),
        ("exchange_rates.JPY = 0.01\n[clients.a]", "currency_required"),
    ],
)
def test_invalid_file_names_its_cause(text, expected_code, tmp_path):
    with pytest.raises(adwhy.InputError) as error:
        read_clients(tmp_path, text)
    assert error.value.message.code == f"clients.{expected_code}"


def test_client_overrides_defaults_and_paths_are_relative_to_the_file(tmp_path):
    text = "defaults = {target_cpa = 5, mapping = 'roles.toml'}\nclients.a = {target_roas = 3, drafts = 'new.csv'}"
    client = read_clients(tmp_path, text).clients["a"]
    assert (client.report_config.decisions.target_cpa, client.report_config.decisions.target_roas) == ({}, {"": 3})
    assert (client.reader_config.mapping, client.report_config.drafts) == (
        tmp_path / "roles.toml",
        tmp_path / "new.csv",
    )


@pytest.mark.parametrize(
    ("rates", "expected_names", "expected_total"),
    [
        ({}, ["small", "yen", "large"], "$1,050 + ¥30,000 a week"),
        ({"JPY": 0.01}, ["large", "yen", "small"], "About $1,350 ($1,050 + ¥30,000) a week"),
    ],
)
def test_currencies_are_compared_only_with_rates(rates, expected_names, expected_total):
    amounts = {"yen": ("JPY", 30_000, 100_000), "large": ("USD", 1000, 10_000), "small": ("USD", 50, 100)}
    summaries = [
        ClientSummary(name, name, (), Path("report.html"), None, {currency: spend}, {currency: at_risk})
        for name, (currency, at_risk, spend) in amounts.items()
    ]
    ranked = rank_clients([ClientSummary("failed", "failed"), *summaries], ExchangeRates("USD", rates))
    page = Portfolio(PortfolioSettings(currency="USD", exchange_rates=rates), ranked, date.today(), None).html()

    assert [summary.name for summary in ranked] == [*expected_names, "failed"]
    assert expected_total in page
    assert ("ordered by the share" in page) == (not rates)


def test_dead_worker_fails_only_its_own_item():
    items = ["1 + 1", "__import__('os')._exit(1)", "2 + 2", "3 + 3"]
    assert dict(map_in_workers(eval, items, worker_count=2)) == dict(zip(items, [2, None, 4, 6], strict=True))


def test_client_file_can_be_sent_to_a_worker(tmp_path):
    client_file = read_clients(tmp_path, "clients.a.sources = {platform = 'meta', account = 1}\nclients.b.typo = 1")
    assert ForkingPickler.loads(ForkingPickler.dumps(client_file)) == client_file
