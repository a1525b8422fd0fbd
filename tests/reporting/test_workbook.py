"""The report as a workbook, read back with another library."""

from zipfile import ZipFile

import polars as pl
import pytest

import adwhy
from adwhy.rendering.sections import SectionTable
from adwhy.reporting.workbook import write_workbook

NAMES = ["=1+1", "{=SUM(A1)}", "https://example.com", "007", "<r>a & b</r>", "夏_A"]
EXPORT = pl.DataFrame(
    {
        "Ad name": NAMES,
        "Ad ID": [f"12021234567890123{index}" for index in range(len(NAMES))],
        "Impressions": 10_000,
        "Link clicks": 100,
        "Purchases": [1, 20, 30, 40, 50, 60],
        "Amount spent (USD)": 1234.56,
    }
)


def read_sheets(path):
    return pl.read_excel(path, sheet_id=0)


def test_workbook_has_summary_totals_and_ads_with_text_unchanged(run_cli, tmp_path):
    EXPORT.write_csv(tmp_path / "ads.csv")
    path = tmp_path / "report.xlsx"

    exit_code, *_ = run_cli("report", tmp_path / "ads.csv", "--target-cpa", 40, "--title", "=A1", "--out", path)

    assert exit_code == 0
    sheets = read_sheets(path)
    assert sheets["Summary"]["=A1"].str.contains("Stop .*“=1\\+1”").any()
    assert sheets["Totals"].select("spend", "conversions").row(0) == pytest.approx((6 * 1234.56, 201))
    assert sheets["Ads"].select("ad", "ad_id").sort("ad_id").rows() == EXPORT.select("Ad name", "Ad ID").rows()
    with ZipFile(path) as archive:
        markup = b"".join(archive.read(name) for name in archive.namelist() if "worksheets/" in name)
    assert b"<f" not in markup
    assert b"hyperlink" not in markup


def test_save_replaces_only_an_earlier_workbook(tmp_path):
    report = adwhy.report(EXPORT, target_cpa=40, language="ja")
    EXPORT.write_excel(tmp_path / "mine.xlsx")

    for _ in range(2):
        report.save(tmp_path / "report.xlsx")

    assert "停止" in read_sheets(tmp_path / "report.xlsx")["広告"]["action"]
    with pytest.raises(adwhy.InputError, match="is not an earlier output"):
        report.save(tmp_path / "mine.xlsx")


def test_save_without_suffix_writes_page(tmp_path):
    adwhy.report(EXPORT).save(tmp_path / "report")

    assert "<!doctype html>" in (tmp_path / "report").read_text(encoding="utf-8")


def test_sheet_names_are_valid_and_distinct(tmp_path):
    titles = ["a/b" * 20, "A/B" * 20, "[?]"]

    write_workbook([SectionTable(title, pl.DataFrame({"values": [[1]]})) for title in titles], tmp_path / "out.xlsx")

    assert list(read_sheets(tmp_path / "out.xlsx")) == [("a b" * 20)[:31], ("A B" * 20)[:29] + " 2", "_"]
