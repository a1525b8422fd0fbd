import json

import polars as pl
import pytest
from planted_accounts import correlate_with_truth, make_planted_account

import adwhy
from adwhy.core.errors import InputError

SIGN_BY_ACCOUNT = {"Large": 1, "Medium": 1, "Small": 1, "Contrary": -1}
AD_COUNT_BY_ACCOUNT = {"Large": 120, "Medium": 100, "Small": 12, "Contrary": 60}


def make_account(name, ad_count, seed):
    return make_planted_account(ad_count, seed, sign=SIGN_BY_ACCOUNT[name])


@pytest.fixture(scope="module")
def agency_model(tiny_text_backbone):
    table = pl.concat(
        make_account(name, ad_count, seed).with_columns(pl.lit(name).alias("Account name"))
        for seed, (name, ad_count) in enumerate(AD_COUNT_BY_ACCOUNT.items())
    )
    return adwhy.fit(table, text="headline", within="test", encoder=tiny_text_backbone)


@pytest.mark.parametrize("name", SIGN_BY_ACCOUNT)
def test_each_account_gets_shared_effects_and_its_own_departures(agency_model, name):
    drafts = make_account(name, 100, seed=9).with_columns(pl.lit(name).alias("Account name"))
    assert correlate_with_truth(agency_model, drafts) > 0.6


def test_drafts_without_a_known_account_get_the_shared_effects(agency_model):
    drafts = make_account("Large", 100, seed=9).drop("test")
    unknown_scores = agency_model.predict(drafts.with_columns(pl.lit("New").alias("Account name")))["score"]

    assert unknown_scores.equals(agency_model.predict(drafts)["score"])
    assert correlate_with_truth(agency_model, drafts) > 0.5


def test_backtest_is_reported_by_account(agency_model):
    accounts = agency_model.backtest.accounts

    assert agency_model.roles.within == ("Account name", "test")
    assert {name: evaluation.creatives for name, evaluation in accounts.items()} == pytest.approx(
        AD_COUNT_BY_ACCOUNT, abs=2
    )
    assert accounts["Contrary"].beats_baseline


def test_account_per_file_keeps_equal_ad_names_apart_and_tests_every_period(tiny_text_backbone, run_cli, tmp_path):
    paths = [tmp_path / "north.csv", tmp_path / "south.csv"]
    for seed, path in enumerate(paths):
        make_planted_account(12 + 20 * seed, seed, is_prior=bool(seed)).with_columns(
            pl.format("Ad {}", pl.row_index()).alias("Ad name"), Day=pl.date(2024 + seed, 1, 1 + pl.row_index() // 4)
        ).write_csv(path)
    options = ("--text", "headline", "--within", "test", "--encoder", tiny_text_backbone, "--out", tmp_path / "model")
    code, output, _ = run_cli("fit", *paths, "--account-per-file", *options, "--json")

    assert code == 0
    tested_counts = {name: item["creatives"] for name, item in json.loads(output)["accounts"].items()}
    assert tested_counts == pytest.approx({"north": 12, "south": 32}, abs=2)
    assert "| north |" in (tmp_path / "model" / "README.md").read_text()
    with pytest.raises(InputError) as error:
        adwhy.fit([paths[0], paths[0]], account_per_file=True)
    assert error.value.message.code == "readers.invalid_account_files"
