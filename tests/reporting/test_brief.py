"""The brief, on simulated accounts with planted differences and without any."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from reporting.page_text import extract_section_texts

import adwhy

TARGET_CPA, DAY_COUNT = 30, 28
FORMATS, HOOKS = ("Video", "Image", "Carousel"), ("question", "story", "offer")
ABSENT_PAIR = ("Carousel", "story")


def simulate_export(names, true_cpas, daily_spends, seed=0):
    """Return daily rows with day effects and overdispersion."""
    rng = np.random.default_rng(seed)
    ads, days = np.indices((len(names), DAY_COUNT)).reshape(2, -1)
    spend = np.asarray(daily_spends, dtype=float)[ads]
    noise = rng.lognormal(0, 0.1, DAY_COUNT)[days] * rng.gamma(10, 0.1, len(ads))
    conversions = rng.poisson(spend / np.asarray(true_cpas)[ads] * noise)
    return pl.DataFrame(
        {
            "Day": np.datetime64(date(2026, 9, 1)) + days,
            "Ad ID": (ads + 100).astype(str),
            "Ad name": np.array(names)[ads],
            "Impressions": (100 * spend).astype(int),
            "Link clicks": np.maximum(rng.poisson(spend), conversions),
            "Purchases": conversions,
            "Amount spent (USD)": spend,
        }
    )


def list_subjects(brief, advice):
    return brief.items.filter(advice=advice)["subject"].to_list()


@pytest.fixture(scope="module")
def concept_export():
    names = ["Unboxing v1", "Unboxing v2", "Studio v1", "Studio v2", "Founder v1", "Review v1", "Meme v1"]
    return simulate_export(names, [12, 12, 120, 120, 30, 30, 30], [300, 300, 300, 300, 300, 300, 1])


def test_brief_finds_planted_concepts_and_quotes_their_sums(concept_export):
    brief = adwhy.brief(concept_export, target_cpa=TARGET_CPA)

    subjects = [list_subjects(brief, advice) for advice in ("make_more", "retire", "untested")]
    assert subjects == [["Unboxing"], ["Studio"], ["Meme"]]
    conversions = concept_export.filter(pl.col("Ad name").str.starts_with("Studio"))["Purchases"].sum()
    evidence = brief.items.filter(advice="retire")["evidence"].item()
    assert f"1 Sep to 28 Sep 2026: $16,800 for {conversions} conversions" in evidence
    assert "the target of $30.00" in evidence


def test_command_and_report_give_the_same_brief(concept_export, run_cli, tmp_path):
    concept_export.write_csv(tmp_path / "daily.csv")

    exit_code, stdout, _ = run_cli("brief", tmp_path / "daily.csv", "--target-cpa", TARGET_CPA, "--json")

    texts = extract_section_texts(adwhy.report(concept_export, target_cpa=TARGET_CPA).html())
    assert exit_code == 0
    assert json.loads(stdout)["retire"][0]["evidence"] in texts["brief"]
    assert "make more like “Unboxing”" in texts["week"]


def test_brief_finds_planted_tag_and_absent_pair():
    pairs = [(kind, hook) for kind in FORMATS for hook in HOOKS if (kind, hook) != ABSENT_PAIR] * 6
    names = [f"{kind} | hook:{hook} | v{index}" for index, (kind, hook) in enumerate(pairs)]
    true_cpas = [15 if hook == "question" else 30 for _, hook in pairs]

    brief = adwhy.brief(simulate_export(names, true_cpas, [100] * len(names)))

    assert list_subjects(brief, "make_more")[0] == "Hook: question"
    assert list_subjects(brief, "untested") == ["Hook: story × Format: Carousel"]


def test_brief_of_equal_ads_promotes_and_retires_almost_nothing():
    ad_count, item_count = 30, 0
    for seed in range(5):
        daily_spends = np.random.default_rng(seed).lognormal(4, 1.3, ad_count)
        export = simulate_export([f"Idea {index}" for index in range(ad_count)], [30] * ad_count, daily_spends, seed)
        brief = adwhy.brief(export, target_cpa=TARGET_CPA if seed % 2 else None)
        item_count += len(brief.make_more) + len(brief.retire)

    assert item_count <= 0.01 * 5 * ad_count


def test_brief_promotes_only_the_cheap_concept_among_those_that_are_off():
    names = ["Winner", *(f"Idea {index}" for index in range(15))]
    export = simulate_export(names, [15] + [30] * 15, [300] * 16)
    export = export.filter((pl.col("Day") < date(2026, 9, 15)) | (pl.col("Ad ID") > "110"))

    brief = adwhy.brief(export, target_cpa=TARGET_CPA)

    assert list_subjects(brief, "make_more") == ["Winner"]
    assert "It is off now" in brief.items["evidence"][0]


def test_brief_does_not_retire_concept_that_met_target_before_declining():
    names, spends = ["Declined", "Costly", "Founder", "Review"], [300] * 4
    early_rows, late_rows = (simulate_export(names, [cpa, 120, 30, 30], spends) for cpa in (5, 300))
    is_early = pl.col("Day") < date(2026, 9, 8)
    export = pl.concat([early_rows.filter(is_early), late_rows.filter(~is_early)])

    assert list_subjects(adwhy.brief(export, target_cpa=TARGET_CPA), "retire") == ["Costly"]


def test_brief_of_campaign_rows_asks_for_ads(concept_export):
    with pytest.raises(adwhy.InputError, match="Export the report of ads"):
        adwhy.brief(concept_export.drop("Ad ID").rename({"Ad name": "Campaign name"}))
