import json
import math
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import adwhy
from adwhy.core.messages import use_language
from adwhy.data.appeals import load_lexicon
from adwhy.readers.reader import read_table
from adwhy.reporting.config import ReportConfig
from adwhy.simulate.search_terms import LAST_DAY, simulate_search_terms
from adwhy.simulate.tagged_accounts import simulate_tagged_account
from adwhy.tasks.base import TaskContext
from adwhy.tasks.registry import load_task
from adwhy.tasks.trends.appeal_classifier import fit_appeal_classifier
from adwhy.tasks.trends.rising.context import compute_pagerank
from adwhy.tasks.trends.rising.terms import extract_terms

IS_RECENT = pl.col("Day") > LAST_DAY - timedelta(28)


def run_trends(data, **options):
    return adwhy.trends(data, **{"encoder": "none", "embeddings": False} | options)


def get_theme(result, theme, metric):
    return result.themes.row(by_predicate=(pl.col("theme") == theme) & (pl.col("metric") == metric), named=True)


def build_section(frame):
    task, context = load_task("trends"), TaskContext(read_table(frame))
    return task.build_report_section(task.run_checked(context, task.build_report_config(ReportConfig())), context)


@pytest.fixture(scope="module")
def search_terms():
    lifts = {"gift_share_lift": 3, "price_click_lift": 0.8, "kids_campaign_lift": 20}
    return simulate_search_terms(1, day_count=56, rising_term="fan", **lifts)


@pytest.fixture(scope="module")
def result(search_terms):
    return run_trends(search_terms)


def test_planted_trends_are_found(result):
    assert get_theme(result, "gifts", "share")["trend"] == get_theme(result, "price", "ctr")["trend"] == "rising"
    assert result.rising_terms.filter(term="fan")["explained_by"].item().startswith("heatwave")
    assert result.associations.select("source", "target", "trend").row(0) == ("family", "Generic", "forming")


def test_rate_change_equals_closed_form(search_terms, result):
    is_price = pl.col("Search term").str.contains("cheap|sale")
    cells = search_terms.group_by(is_price, IS_RECENT).agg(pl.sum("Clicks") / pl.sum("Impressions"))
    rates = {(price, recent): rate for price, recent, rate in cells.iter_rows()}
    row = get_theme(result, "price", "ctr")

    assert (row["before"], row["reference_after"]) == pytest.approx((rates[True, False], rates[False, True]))
    expected = math.log2(rates[True, True] / rates[True, False] / rates[False, True] * rates[False, False])
    assert row["log2_change"] == pytest.approx(expected)
    assert row["log2_change_low"] < math.log2(1.8) < row["log2_change_high"]


@pytest.mark.parametrize("seed", range(3))
def test_lumpy_noise_has_no_findings(seed):
    frame = simulate_search_terms(seed, day_count=56, query_count=150)
    is_spike = pl.col("Search term").str.contains("lamp") & (pl.col("Day") == LAST_DAY)
    result = run_trends(frame.with_columns(pl.col("Impressions", "Clicks") * (1 + 30 * is_spike)))

    assert set(result.themes["trend"]) == {"unclear"}
    assert result.rising_terms.is_empty()
    assert result.associations.is_empty()


def test_last_year_cancels_seasonal_share():
    frame = simulate_search_terms(2, day_count=420, gift_share_lift=4, is_gift_seasonal=True)
    recent_rows = frame.filter(pl.col("Day") > LAST_DAY - timedelta(56))
    frame = pl.concat([frame.filter(pl.col("Day") <= LAST_DAY - timedelta(364)), recent_rows])
    adjusted = get_theme(run_trends(frame), "gifts", "share")

    assert get_theme(run_trends(recent_rows), "gifts", "share")["trend"] == "rising"
    assert adjusted["trend"] == "unclear"
    ratio = adjusted["after"] / adjusted["before"] / (adjusted["last_year_after"] / adjusted["last_year_before"])
    assert adjusted["log2_change"] == pytest.approx(math.log2(ratio))


def test_until_ignores_later_rows(search_terms):
    last_day = LAST_DAY - timedelta(20)
    assert run_trends(search_terms, until=last_day) == run_trends(search_terms.filter(pl.col("Day") <= last_day))


def test_saved_report_with_title_and_total_equals_frame(search_terms, result, run_cli, write_file):
    rows = (
        search_terms.reverse().rename({"Impressions": "Impr.", "Search term": "SEARCH TERM"}).write_csv(separator=";")
    )
    total = ";Total: Search terms;;{};{};{};{}\n".format(*search_terms[:, 3:].sum().row(0))
    path = write_file(f"Search terms report\n\n{rows}{total}")
    exit_code, output, _ = run_cli("trends", path, "--encoder", "none", "--no-embeddings", "--json")
    record, expected = json.loads(output), result.to_dict()

    assert exit_code == 0
    for key, name in (("rising_terms", "term"), ("rising_terms", "volume"), ("themes", "value")):
        assert [item[name] for item in record[key]] == [item[name] for item in expected[key]]


def test_monthly_rows_are_the_periods(search_terms):
    months = search_terms.group_by(pl.col("Day").dt.strftime("%Y-%m").alias("Month"), "Search term")
    result = run_trends(months.agg(pl.sum("Impressions", "Clicks")))

    assert (result.before.first_day, result.after.first_day) == (date(2026, 5, 1), date(2026, 6, 1))
    assert get_theme(result, "gifts", "share")["trend"] == "rising"


def test_dated_japanese_texts_need_no_metrics():
    generator = np.random.default_rng(0)
    nouns = generator.choice(["傘", "靴", "財布", "時計", "帽子", "電池", "机", "椅子"], (280, 2))
    texts = [f"{first}と{second}の話" for first, second in nouns]
    texts += [f"{'猛暑' if index % 3 else nouns[index, 0]}で冷房が売れる" for index in range(42)]
    days = [LAST_DAY - timedelta(index % (56 if index < 280 else 28)) for index in range(len(texts))]
    result = run_trends(pl.DataFrame({"投稿日": days, "投稿": texts}), date="投稿日", text="投稿")

    assert result.rising_terms.select("term", "explained_by", "volume").row(0) == ("冷房", "猛暑", 42)
    with use_language("ja"):
        assert "「猛暑」とともに" in repr(result)


def test_name_tags_are_themes_but_report_needs_copy_and_finding():
    ads = simulate_tagged_account(0, creative_count=80)
    is_boosted = pl.col("Ad name").str.starts_with("Video") & (pl.col("Day") > date(2026, 3, 15))
    boosted_ads = ads.with_columns(pl.col("Link clicks") * (1 + is_boosted))

    assert get_theme(run_trends(boosted_ads), "Video", "ctr")["trend"] == "rising"
    with pytest.raises(adwhy.InputError, match="no copy"):
        build_section(boosted_ads)
    assert build_section(boosted_ads.with_columns(Headline="Ad ID")).body.count("Click rate of “Format:") == 1
    assert not build_section(ads.with_columns(Headline="Ad ID")).body


def test_blank_field_is_no_share():
    ads = simulate_tagged_account(0).drop("Ad name")
    audience = pl.when(pl.col("Ad ID").cast(int) % 2 == 0).then(pl.lit("Even")).otherwise(pl.lit("Odd"))
    result = run_trends(ads.with_columns(Audience=pl.when(pl.col("Day") >= date(2026, 3, 14)).then(audience)))

    assert result.themes.filter(metric="share")["before"].sum() == pytest.approx(1)


def test_report_section_escapes_terms(search_terms, markup_payload):
    section = build_section(search_terms.with_columns(pl.col("Campaign").replace("Generic", markup_payload)))

    assert "is gaining share" in str(section.findings[0].text)
    assert "heatwave" in section.body
    assert "&lt;script" in section.body
    assert "<script" not in section.body


def test_edited_lexicon_is_never_replaced(result, tmp_path):
    for _ in range(2):
        result.save_lexicon(path := tmp_path / "appeals.toml")
    path.write_text(path.read_text("utf-8").replace('"pet",', '"pet", "parrot",'), "utf-8")

    with pytest.raises(adwhy.InputError, match="not an earlier output"):
        result.save_lexicon(path)


def test_backbone_learns_appeal_from_matched_texts(tiny_text_backbone, write_file):
    lexicon = load_lexicon(write_file('[a]\npets = ["dog"]\nprice = ["sale"]', "appeals.toml"))
    words = ["red", "new", "big", "old", "top", "fine"]
    texts = [
        *(f"zzz qqq zzz {word} dog" for word in words),
        *(f"get your {word} lamp today" for word in words),
        "zzz qqq zzz",
    ]
    classifier = fit_appeal_classifier(lexicon, pl.Series(texts), str(tiny_text_backbone))

    assert classifier.classify_unmatched_texts().rows() == [(12, "pets")]


def test_terms_merge_phrases_and_drop_stop_words():
    terms = extract_terms(
        pl.Series(["The Ice Bucket's here", "ice bucket, for 20 dogs", "An ICE-bucket win", "dogs win"])
    )
    assert terms.sort("text_index", "term")["term"].to_list() == [
        *("ice bucket", "dogs", "ice bucket", "ice bucket", "win", "dogs", "win")
    ]


def test_pagerank_is_fixed_point_of_random_walk():
    similarities, restarts = np.array([[0, 2, 1, 0], [2, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0.0]]), np.arange(1, 5) / 10
    transitions, expected = np.array([[0, 2 / 3, 1 / 3, 0], [1, 0, 0, 0], [1, 0, 0, 0], restarts]), restarts
    for _ in range(60):
        expected = 0.4 * restarts + 0.6 * expected @ transitions
    assert compute_pagerank(similarities, 10 * restarts, 0.6) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("day_offsets", "options", "expected_code"),
    [
        (range(10), {}, "trends.short_history"),
        ([0, 60], {}, "trends.empty_period"),
        (range(20), {"until": "2020-01-01"}, "trends.until_too_early"),
        (range(20), {"source": "note"}, "trends.event_columns_required"),
        (range(20), {"text": None}, "trends.nothing_to_follow"),
        (range(20), {"date": None}, "trends.dates_required"),
    ],
)
def test_insufficient_table_is_rejected(day_offsets, options, expected_code):
    frame = pl.DataFrame({"when": [LAST_DAY + timedelta(offset) for offset in day_offsets]}).with_columns(
        note=pl.lit("sale")
    )
    with pytest.raises(adwhy.InputError) as error:
        run_trends(frame, **{"date": "when", "text": "note"} | options)
    assert error.value.message.code == expected_code
