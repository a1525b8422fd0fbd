"""Sample exports in each platform's format, with invented values."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

EXPORT_DIRECTORY = Path(__file__).parent / "exports"
EXPECTED_SUMMARIES = json.loads((EXPORT_DIRECTORY / "expected.json").read_text(encoding="utf-8"))


def test_examples_cover_every_file():
    listed_names = {name for names in EXPECTED_SUMMARIES for name in names.split()}
    assert listed_names == {path.name for path in EXPORT_DIRECTORY.iterdir()} - {"expected.json", ".gitattributes"}


@pytest.mark.parametrize("names", EXPECTED_SUMMARIES)
def test_inspect_matches_expected_summary(run_cli, names):
    expected, paths = EXPECTED_SUMMARIES[names], [EXPORT_DIRECTORY / name for name in names.split()]
    exit_code, stdout, stderr = run_cli("inspect", *paths, "--json")
    if "error" in expected:
        assert (exit_code, stdout, stderr.count("\n")) == (2, "", 1)
        assert names in stderr
        return
    summary = json.loads(stdout)
    for key in expected.keys() - {"note", "totals"}:
        assert summary[key] == (pytest.approx(expected[key]) if key == "revenue" else expected[key]), key
    assert {role: summary["totals"][role] for role in expected["totals"]} == pytest.approx(expected["totals"])
    assert all(file["matches_platform"] is not False for file in summary["files"])
    assert run_cli("inspect", *paths)[0] == 0


@pytest.mark.parametrize(
    ("name", "platform"),
    {
        "meta_ja.csv": "Meta",
        "google_excel_csv.csv": "Google Ads",
        "google_ja.csv": "Google Ads",
        "tiktok.xlsx": "TikTok",
        "microsoft.csv": "Microsoft",
        "linkedin_multiline.csv": "LinkedIn",
        "yahoo_japan_cp932.csv": "Yahoo! JAPAN",
        "line.csv": "LINE",
        "ambiguous_dates.csv": None,
    }.items(),
)
def test_platform_is_detected(run_cli, name, platform):
    assert json.loads(run_cli("inspect", EXPORT_DIRECTORY / name, "--json")[1])["platform"] == platform


def test_inspect_lists_used_columns_and_excluded_rows(run_cli):
    stdout = " ".join(run_cli("inspect", EXPORT_DIRECTORY / "meta_unlabelled_total.csv")[1].split())
    for expected_text in (
        "Clicks: Link clicks",
        "Conversions: Purchases",
        "Left out (total): row 2",
        "match the platform's total",
        "Export Headline",
    ):
        assert expected_text in stdout


def test_inspect_does_not_import_torch():
    script = "import sys, adwhy; adwhy.inspect(sys.argv[1]); sys.exit(bool({'torch', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script, EXPORT_DIRECTORY / "tiktok.xlsx"], check=False).returncode == 0
