"""The report's sections, on simulated accounts and small exports."""

import re
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from reporting.page_text import extract_section_texts, strip_tags
from scipy.stats import spearmanr

import adwhy
from adwhy.core.cache import FeatureCache, get_graph_directory
from adwhy.data.roles import ColumnRoles
from adwhy.readers.reader import read_table
from adwhy.rendering.formatters import format_money
from adwhy.simulate import SimulationConfig
from adwhy.tasks.analytics.creative_effects import drop_redundant_phrases
from adwhy.tasks.drafts.reference_ads import build_draft_table, rank_past_ads
from adwhy.tasks.explain import explain_rows

EXPORTS = Path(__file__).parents[1] / "readers" / "exports"
SECTION_ANCHORS = ["week", "running", "works", "drafts", "tests", "trust"]


@pytest.fixture(scope="module")
def report(fitted_workbench):
    """The report of `markup_account`, with its drafts and a target CPA of 25."""
    return fitted_workbench[1]


def test_report_recovers_simulated_term_effects(report):
    term_effects = report.details.analytics.term_effects
    positive_terms = {(effect.term, effect.audience) for effect in term_effects if effect.effect > 0}

    assert positive_terms >= {("affordable", "Students"), ("handmade", "Retirees")}
    assert "Copy has done better with" in extract_section_texts(report.html())["week"]
    assert "“affordable” × Students" in extract_section_texts(report.html())["works"]


def test_sampled_term_effects_agree_with_removing_every_word(report):
    details = report.details
    table = build_draft_table([ad.cells for ad in details.drafts.past_ads])
    exact_effects = drop_redundant_phrases(explain_rows(details.model, table, outcome=None).advice)
    sampled_effects = {(effect.term, effect.audience): effect.effect for effect in details.analytics.term_effects}

    for effect in exact_effects[:5]:
        assert sampled_effects[effect.term, effect.audience] == pytest.approx(effect.effect, rel=0.15)


def test_report_ranks_drafts_against_their_own_audience(report, markup_account):
    account, _, draft_table = markup_account
    drafts = report.details.drafts.drafts
    row_indices = [draft.row_number - 1 for draft in drafts]
    predicted_rates = [draft.explanation.prediction["ctr"] for draft in drafts]
    lifts = [draft.comparison.lift.value for draft in drafts]

    assert spearmanr(predicted_rates, account.draft_truth["ctr"][row_indices]).statistic > 0.7
    assert lifts == sorted(lifts, reverse=True)
    assert sum(draft.is_selected_for_test for draft in drafts) == 3
    reference_audiences = [draft.comparison.reference_ad.cells["Audience"] for draft in drafts]
    assert reference_audiences == draft_table["Audience"][row_indices].to_list()


def test_report_actions_equal_decide(report, markup_account, fitted_workbench_directory):
    texts, stopped_ads = extract_section_texts(report.html()), report.ads.filter(action="stop")
    decisions = adwhy.decide(markup_account[1], model=fitted_workbench_directory / "model", target_cpa=25).ads

    assert [anchor for anchor in texts if anchor in SECTION_ANCHORS] == SECTION_ANCHORS
    assert report.ads.drop_nulls("action").select(decisions.columns).sort("ad").equals(decisions.sort("ad"))
    assert f"Stop {len(stopped_ads)} ads" in texts["week"]
    assert f"{format_money(stopped_ads['money_at_risk'].sum(), 'USD')} is at risk" in texts["week"]


def test_report_trends_equal_export(report, markup_account):
    export, overview = markup_account[1], report.details.overview
    (*_, (last_day, last_week_totals)), running_ad = overview.weekly_totals.items(), overview.running_ads[0]
    last_week_rows = export.filter(pl.col("Day").is_between(last_day - pl.duration(days=6), last_day))
    ad_rows = last_week_rows.filter(
        pl.col("Ad ID") == running_ad.decision.ad, pl.col("Day") >= last_day - pl.duration(days=2)
    )

    assert last_week_totals["clicks"] == last_week_rows["Link clicks"].sum()
    expected_click_rate = ad_rows["Link clicks"].sum() / ad_rows["Impressions"].sum()
    assert running_ad.trend.daily_values[-1] == pytest.approx(expected_click_rate)


def test_report_test_winners_have_best_true_rate(report, markup_account):
    true_rates = dict(markup_account[0].ad_truth.select("ad", "ctr").iter_rows())
    decided_tests = [test for test in report.details.running_tests.experiments.tests if test.winner]

    assert decided_tests
    for test in decided_tests:
        assert true_rates[test.winner] >= 0.95 * max(true_rates[variant.variant] for variant in test.variants)


def test_reference_ads_count_ads_to_stop_as_not_running(report, markup_account):
    ads = rank_past_ads(report.details.model, read_table(markup_account[1], ColumnRoles()))
    running_count, remaining_count = (sum(ad.is_running for ad in ads) for ads in (ads, report.details.drafts.past_ads))

    assert running_count - remaining_count == len(report.ads.filter(action="stop")) > 0


def test_report_without_days_or_text_shows_cpa_range_and_audience_effects():
    rng = np.random.default_rng(0)
    genders = rng.choice(["female", "male"], 250)
    export = pl.DataFrame({"Ad ID": range(250), "Gender": genders, "Impressions": 90_000, "Purchases": 10})
    export = export.with_columns(Clicks=rng.poisson(np.where(genders == "male", 40, 60)), Cost=pl.col("Ad ID") + 50)

    report = adwhy.report(export)

    texts = extract_section_texts(report.html())
    assert "from 5.00 for “0” to 29.90 for “249”" in strip_tags(report.html())
    assert "the CSV file has them all" in texts["running"]
    assert len(report.ads) == 250
    tag_effects = report.details.analytics.tag_effects["Gender"]
    assert [(effect.term, effect.effect > 0) for effect in tag_effects] == [("female", True), ("male", False)]


def test_japanese_report_of_noise_has_no_advice_and_no_english(single_member_ensemble, single_backtest_fold):
    account = adwhy.simulate_account(ads=96, days=21, language="ja", planted=[], seed=4)

    report = adwhy.report(account.daily, drafts=account.drafts, target_cpa=3000, encoder="gru", epochs=1)

    texts = extract_section_texts(report.html())
    assert (report.language, report.details.analytics) == ("ja", None)
    assert "助言は控えます" in texts["works"]
    assert "参考程度" in texts["drafts"]
    assert set(re.findall("[A-Za-z]{2,}", " ".join(texts.values()))) <= {"CSV", "CPA", "CPM", "CV", "ROAS"}


def test_report_without_text_uses_name_tags():
    rng = np.random.default_rng(0)
    hooks, styles = rng.choice(["question", "story", "offer"], 150), rng.choice(["UGC", "Studio"], 150)
    names = [f"{style} | hook:{hook} | v{index}" for index, (style, hook) in enumerate(zip(styles, hooks, strict=True))]
    clicks = rng.poisson(200 * np.exp(0.4 * (hooks == "question") + rng.normal(0, 0.1, 150)))
    export = pl.DataFrame({"Ad name": names, "Impressions": 20_000, "Clicks": clicks})

    report = adwhy.report(export, drafts=pl.DataFrame({"Ad name": ["UGC | hook:story | a", "UGC | hook:question | b"]}))

    ((field, (best, second, *_)),) = report.details.analytics.tag_effects.items()
    assert (field, best.term, best.ads) == ("Hook", "question", (hooks == "question").sum())
    assert best.effect - second.effect == pytest.approx(0.4, abs=0.08)
    assert [draft.row_number for draft in report.details.drafts.drafts] == [2, 1]
    assert "Export Headline and Body" in extract_section_texts(report.html())["works"]


def test_report_of_two_ads_has_thumbnails_and_a_notice_in_each_section(run_cli, tmp_path):
    export_path, page_path, csv_path = (tmp_path / name for name in ("ads.csv", "report.html", "out.csv"))
    Image.new("RGB", (900, 300), "teal").save(tmp_path / "a.png")
    export_path.write_text(
        "Ad ID,Ad name,Picture,Impressions,Clicks,Cost (EUR),Purchases\n"
        "1,=1+1,a.png,900,9,40,0\n"
        "2,b,a.png,100,4,5,2\n"
        "Total,,,1000,14,45,2"
    )

    exit_code, stdout, _ = run_cli("report", export_path, "--out", page_path, "--ads-out", csv_path)

    assert exit_code == 0
    assert "€40.00 brought no conversion" in stdout
    page = page_path.read_text(encoding="utf-8")
    texts = extract_section_texts(page)
    assert "Clicks 13 against 14" in texts["week"]
    assert "1 different ad, of 12 needed" in texts["drafts"]
    assert all("Export " in texts[anchor] for anchor in SECTION_ANCHORS[1:])
    assert page.count("data:image/jpeg") == 2
    assert str(tmp_path) not in page
    assert "<script" not in page
    assert pl.read_csv(csv_path).select("ad", "spend").rows() == [("'=1+1", 40), ("b", 5)]


@pytest.mark.parametrize("name", ["google_ja.csv", "meta_mixed_results.csv", "tiktok.xlsx", "ambiguous_dates.csv"])
def test_report_of_small_platform_export_has_every_section(name):
    assert extract_section_texts(adwhy.report(EXPORTS / name).html()).keys() >= set(SECTION_ANCHORS)


@pytest.mark.parametrize("language", ["en", "ja"])
def test_page_names_no_option_or_directory(run_cli, write_file, tmp_path, language):
    """The totals differ, the dates are ambiguous, no text describes the ads, and the join has an unmatched row."""
    rows = "".join(f"03/04/2026,{index},900,9\n" for index in range(2))
    export_path = write_file(f"Day,Ad ID,Impressions,Clicks\n{rows}Total,,1800,19\n", "private/export.csv")
    orders_path = write_file("Ad ID,Orders\n0,2\n7,3\n", "private/orders.csv")
    page_path = tmp_path / "report.html"

    exit_code, *_ = run_cli(
        "report", export_path, "--creatives", orders_path, "--language", language, "--out", page_path
    )

    assert exit_code == 0
    page = page_path.read_text(encoding="utf-8")
    text = " ".join(extract_section_texts(page).values())
    assert "export.csv" in text
    assert "orders.csv" in text
    assert "private" not in page
    assert re.findall(r"--[a-z]|`|adwhy", text) == []


def test_report_without_copy_forecast_and_interactions_do_not_import_torch(tmp_path):
    daily = adwhy.simulate_account(ads=60, days=45, habits=SimulationConfig()).daily.drop("Headline", "Description")
    daily.with_columns(pl.format("Sale {}", "Ad ID").alias("Ad name")).write_csv(path := tmp_path / "daily.csv")
    script = """import sys, adwhy
report = adwhy.report(sys.argv[1])
assert report.html() and report.details.model and report.details.forecast.method
adwhy.interactions(sys.argv[1])
assert not {"torch", "sklearn", "onnxruntime", "vl_convert"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script, path], check=True)


def test_report_after_another_week_encodes_only_new_texts_and_is_not_stale(tiny_text_backbone, tmp_path, monkeypatch):
    daily, encoded_texts = adwhy.simulate_account(ads=120, days=28, seed=3).daily, []
    write_entries = FeatureCache.write_entries

    def record_entries(cache, entries):
        encoded_texts[-1].update(entries)
        write_entries(cache, entries)

    def build_report(rows, cache_name):
        monkeypatch.setenv("ADWHY_CACHE", str(tmp_path / cache_name))
        encoded_texts.append(set())
        return adwhy.report(rows, encoder=tiny_text_backbone)

    (graph_directory := get_graph_directory()).mkdir(exist_ok=True)
    for name in ("warm", "empty"):
        (tmp_path / name).mkdir()
        (tmp_path / name / graph_directory.name).symlink_to(graph_directory)
    monkeypatch.setattr(FeatureCache, "write_entries", record_entries)
    build_report(daily.filter(pl.col("Day") <= pl.max("Day") - timedelta(7)), "warm")
    second_report, fresh_report = build_report(daily, "warm"), build_report(daily, "empty")

    first_texts, second_texts, fresh_texts = encoded_texts
    assert second_texts == fresh_texts - first_texts != fresh_texts
    assert second_report.details.analytics.term_effects
    assert second_report.html() == fresh_report.html()


def test_report_with_invalid_arguments_exits_2_and_writes_nothing(run_cli, tmp_path):
    export_path, other_path, page_path = EXPORTS / "week_1.csv", tmp_path / "other.csv", tmp_path / "report.html"
    other_path.write_text("a,b\n1,2\n")
    arguments_by_error = {
        "no column known as impressions": (other_path, "--out", page_path),
        "would be lost": (export_path, "--drafts", other_path, "--out", page_path, "--ads-out", other_path),
        "name the same file": (export_path, "--out", tmp_path / "both", "--ads-out", tmp_path / "both"),
        "not an adwhy model": (export_path, "--model", tmp_path, "--out", page_path),
        "has no column 'Slogan'": (export_path, "--text", "Slogan", "--out", page_path),
    }

    for expected_error, arguments in arguments_by_error.items():
        exit_code, _, stderr = run_cli("report", *arguments)
        assert exit_code == 2
        assert expected_error in stderr
    assert list(tmp_path.iterdir()) == [other_path]


def test_report_without_copy_attributes_words_to_ad_names(report):
    inspection, text_columns = report.details.inspection, report.details.model.metadata.roles.text
    *other_uses, text_use, last_use = inspection.uses
    uses = (*other_uses, replace(text_use, enough=False), last_use)
    inspection = replace(inspection, roles={**inspection.roles, "ad_name": text_columns}, uses=uses)

    text = strip_tags(report.replace_results(inspection=inspection).html())

    assert re.search("Ads have done better with .* in their names", text)
    assert "only the words in the ads' names were compared" in text
    assert "Copy has done" not in text
