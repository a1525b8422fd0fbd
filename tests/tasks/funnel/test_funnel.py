"""Funnel rates equal plain sums, planted weak steps are found, and noise is not."""

import json

import polars as pl
import pytest

import adwhy
from adwhy.simulate.funnels import simulate_funnel_export
from adwhy.tasks.funnel import describe_advice
from adwhy.tasks.registry import load_task


def get_ad(result, label):
    return next(ad for ad in result.ads if ad.label == label)


@pytest.mark.parametrize("step", ["hook", "hold", "click", "landing", "cart", "purchase"])
def test_planted_step_is_the_weakest(step):
    result = adwhy.funnel(simulate_funnel_export(0, weak_step=step, factor=0.3))

    assert {ad.label: ad.weakest_step for ad in result.ads if ad.weakest_step} == {"Video 0": step}


def test_noise_has_no_weak_step():
    results = [adwhy.funnel(simulate_funnel_export(seed)) for seed in range(10)]

    assert sum(any(ad.weakest_step for ad in result.ads) for result in results) <= 1


def test_command_rates_equal_plain_sums(run_cli, tmp_path):
    export = simulate_funnel_export(1)
    export.write_csv(tmp_path / "daily.csv")
    _, stdout, _ = run_cli("funnel", tmp_path / "daily.csv", "--days", 7, "--json", "--out", tmp_path / "out.csv")
    ad = next(ad for ad in json.loads(stdout)["ads"] if ad["label"] == "Video 0")
    sums = export.filter(pl.col("Day").dt.day() >= 9).group_by(is_peer=pl.col("Ad name") != "Video 0")
    rates = sums.agg(rate=pl.sum("ThruPlays") / pl.sum("3-second video plays")).sort("is_peer")["rate"]

    assert [ad["steps"][1]["rate"], ad["steps"][1]["peer_rate"]] == pytest.approx(rates.to_list())
    assert (ad["totals"]["first_day"], ad["totals"]["last_day"]) == ("2026-03-09", "2026-03-15")
    assert pl.read_csv(tmp_path / "out.csv").filter(label="Video 0")["hold_rate"][0] == pytest.approx(rates[0])


def test_videos_are_compared_with_videos_of_their_ad_set():
    export = pl.DataFrame(
        {
            "Ad name": [f"Ad {index}" for index in range(8)],
            "Ad set name": ["A"] * 6 + ["B"] * 2,
            "Impressions": 100_000,
            "Link clicks": [1000] * 5 + [9000, 3000, 3000],
            "3-second video plays": [5000] + [30_000] * 4 + [None, 30_000, 30_000],
            "ThruPlays": [2500] + [9000] * 4 + [None, 9000, 9000],
        }
    )
    result = adwhy.funnel(export)
    video, image = get_ad(result, "Ad 0"), get_ad(result, "Ad 5")

    assert (video.peer_scope, video.peer_count, video.get_step("click").peer_rate) == ("ad_set", 4, 0.01)
    assert "keep the body and try a new opening" in str(describe_advice(video)[0])
    assert [(step.name, step.peer_rate) for step in image.steps] == [("click", None)]


def test_google_rates_are_weighted_by_impressions(write_file):
    path = write_file(
        "Day,Campaign,Impr.,Clicks,Video played to 25%,Video played to 100%\n"
        "2026-03-02,A,1000,5,50%,20%\n2026-03-03,A,3000,9,30%,10%\n2026-03-03,B,2000,9,40%,15%\n"
    )
    result = adwhy.funnel(path)
    points = get_ad(result, "A").retention

    assert [value for point in points for value in vars(point).values()] == pytest.approx(
        [25, 0.35, 0.4, 100, 0.125, 0.15]
    )
    assert '<svg class="retention"' in load_task("funnel").build_report_section(result, None).body


def test_count_that_one_file_lacks_is_unknown(write_file):
    first_path = write_file("Day,Ad ID,Impressions,Link clicks,Landing page views\n2026-03-02,1,1000,50,40\n")
    second_path = write_file("Day,Ad ID,Impressions,Link clicks\n2026-03-03,1,1000,70\n")
    ad = adwhy.funnel([first_path, second_path]).ads[0]

    assert [step.rate for step in ad.steps] == [0.06, 0.8]


def test_section_links_only_web_urls_and_distinguishes_equal_names(write_file):
    path = write_file(
        "Ad name,Ad set name,Impressions,Link clicks,Frequency,Preview link\n"
        "<i>UGC,A,1000,10,2.5,https://example.com/a?x=1&y=2\n<i>UGC,B,900,10,1.5,javascript:alert(1)\n"
    )
    body = load_task("funnel").build_report_section(adwhy.funnel(path), None).body

    assert body.count("href=") == body.count('href="https://example.com/a?x=1&amp;y=2"') == 1
    assert all(text in body for text in ("&lt;i&gt;UGC (A)", "&lt;i&gt;UGC (B)", "frequency 2.50"))


def test_export_with_one_count_is_rejected():
    with pytest.raises(adwhy.InputError, match="two steps"):
        adwhy.funnel(pl.DataFrame({"Ad name": ["A"], "Impressions": 10, "Spend": 1}))
