from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr

from adwhy import simulate_account
from adwhy.preprocessing.tokenization import normalize_word, split_words
from adwhy.simulate import SimulationConfig


def aggregate_by_ad(account):
    by_ad = account.daily.group_by(ad="Ad ID").agg(
        pl.col("Impressions", "Link clicks", "Purchases").sum(), days=pl.len(), ad_set=pl.first("Ad set name")
    )
    return by_ad.join(account.ad_truth, on="ad")


def test_account_is_determined_by_seed():
    first, repeated, other = (simulate_account(ads=30, seed=seed).daily for seed in (3, 3, 4))
    assert first.equals(repeated)
    assert not first.equals(other)


def test_clicks_are_binomial_around_true_rates(account):
    ads = aggregate_by_ad(account)
    expected = ads["Impressions"] * ads["ctr"]
    assert ((ads["Link clicks"] - expected) / expected.sqrt()).std() == pytest.approx(1, abs=0.15)


def test_delivery_favors_better_ads_and_conversions_are_sparse(account):
    ads = aggregate_by_ad(account).with_columns(relative=pl.col("ctr") / pl.col("ctr").mean().over("ad_set"))
    assert spearmanr(ads["relative"], ads["Impressions"] / ads["days"]).statistic > 0.4
    assert np.median(ads["Purchases"]) <= 5


@pytest.mark.parametrize("language", ["en", "ja"])
def test_true_effect_words_occur_as_tokens(language):
    account = simulate_account(ads=200, language=language)
    texts = {text for column in account.daily.columns[6:8] for text in account.daily[column].unique()}
    words = {normalize_word(word.text) for text in texts for word in split_words(text)}
    assert {effect.word for effect in account.true_effects} <= words


@pytest.fixture(scope="module")
def managed_account():
    return simulate_account(ads=400, habits=SimulationConfig(fatigued_ad_share=0, ending_campaign_share=0.5), seed=1)


def test_stopping_policy_stops_high_cpa_ads_sooner_and_campaigns_end(managed_account):
    ads = aggregate_by_ad(managed_account).filter(pl.col("launch") < date(2026, 4, 1))
    assert spearmanr(ads["ctr"] * ads["cvr"], ads["days"]).statistic > 0.4
    assert len(ads.filter(pl.col("end").is_not_null() & ~pl.col("stopped"))) > 5


def test_some_ad_sets_pause_on_weekends(managed_account):
    weekends = managed_account.daily.group_by("Ad set name").agg(on=(pl.col("Day").dt.weekday() > 5).any())
    assert 0.5 < weekends["on"].mean() < 0.9


def test_earlier_export_omits_delayed_conversions(managed_account):
    day = date(2026, 4, 1)
    earlier, current = managed_account.build_export_snapshot(day), managed_account.daily.filter(pl.col("Day") <= day)
    pending = current["Purchases"] - earlier["Purchases"]
    assert pending.min() == 0
    pending_share = pending.filter(current["Day"] == day).sum() / current.filter(Day=day)["Purchases"].sum()
    assert pending_share == pytest.approx(0.5, abs=0.15)
    assert pending.filter(current["Day"] < date(2026, 3, 1)).sum() == 0
