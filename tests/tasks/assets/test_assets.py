"""Assets are ranked within their type and ad group, and different assets are never summed."""

import json

import polars as pl
import pytest

import adwhy
from adwhy.readers.reader import read_table
from adwhy.simulate.funnels import simulate_asset_report
from adwhy.tasks.assets.task import AssetsConfig, AssetsTask
from adwhy.tasks.base import TaskContext

REPORT = """Day,Asset,Asset type,Ad group,Impr.,Clicks,Conversions,Cost
2026-05-18,<i>Big mugs,Headline,Mugs,4000,300,2,40
2026-05-19,<i>Big mugs,Headline,Mugs,6000,500,3,60
2026-05-18,Free shipping,Headline,Mugs,9000,450,40,90
2026-05-18,Shop now,Headline,Mugs,5000,200,9,50
2026-05-18,Lucky,Headline,Mugs,10,2,0,1
2026-05-18,Free shipping,Headline,Cups,700,7,0,7
2026-05-18,Free shipping,Description,Mugs,800,80,1,8
"""


def test_command_ranks_within_type_and_ad_group(run_cli, write_file, tmp_path):
    _, stdout, _ = run_cli("assets", write_file(REPORT), "--json", "--out", tmp_path / "out.csv")
    groups = json.loads(stdout)["groups"]
    best = groups[0]["assets"][0]

    assert [(group["asset_type"], group["ad_group"], len(group["assets"])) for group in groups] == [
        ("Headline", "Mugs", 4),
        ("Description", "Mugs", 1),
        ("Headline", "Cups", 1),
    ]
    assert (best["text"], best["rate"], best["peer_rate"], best["totals"]["spend"]) == ("<i>Big mugs", 0.08, 0.05, 100)
    assert pl.read_csv(tmp_path / "out.csv")["rank"].to_list() == [1, 2, 3, 4, 1, 1]


def test_ranking_by_conversions(write_file):
    assert adwhy.assets(write_file(REPORT), rank_by="conversions").groups[0].assets[0].text == "Free shipping"


def test_planted_weak_headline_is_last():
    frame = adwhy.assets(simulate_asset_report(0, factor=0.25)).to_frame()

    assert frame.filter(verdict="below").select("ad_group", "text", "rank").rows() == [("Group 0", "Headline 0", 10)]


def test_noise_has_no_verdict():
    frames = [adwhy.assets(simulate_asset_report(seed)).to_frame() for seed in range(10)]

    assert sum((frame["verdict"] != "unclear").any() for frame in frames) <= 1


def test_report_without_clicks_is_ranked_by_impressions(write_file):
    result = adwhy.assets(write_file("Asset,Asset type,Impr.,Performance\nA,Headline,10,Low\nB,Headline,90,Best\n"))

    assert result.to_frame().select("text", "rate", "performance_label").rows() == [
        ("B", None, "Best"),
        ("A", None, "Low"),
    ]


def test_section_recovers_the_metrics_that_the_reader_masks(write_file):
    task, context = AssetsTask(), TaskContext(read_table(write_file(REPORT)))
    body = task.build_report_section(task.run_checked(context, AssetsConfig()), context).body

    assert "&lt;i&gt;Big mugs" in body
    assert "8.00%" in body


def test_ad_export_is_rejected():
    with pytest.raises(adwhy.InputError, match="not an asset report"):
        adwhy.assets(pl.DataFrame({"Ad name": ["A"], "Impressions": 10, "Spend": 1}))
