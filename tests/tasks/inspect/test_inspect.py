"""The Python result of `inspect`. tests/readers covers how files are read."""

import pytest

import adwhy
from adwhy.core.messages import use_language

EXPORT_CSV = """Day,Ad ID,Impressions,Clicks,Results,Result type
2026-03-01,1,100,4,1,Leads
2026-03-02,2,200,1,3,Leads
"""


@pytest.fixture
def paths(tmp_path):
    export_path, copy_path = tmp_path / "ads.csv", tmp_path / "copy.csv"
    export_path.write_text(EXPORT_CSV, encoding="utf-8")
    copy_path.write_text("Ad ID,Headline\n1,Warm boots\n2,Dry boots\n", encoding="utf-8")
    return export_path, copy_path


def test_inspection_exposes_paths_and_messages_as_strings(paths):
    export_path, copy_path = paths
    inspection = adwhy.inspect(export_path, creatives=copy_path)
    record = inspection.to_dict()

    assert inspection.files[0].name == record["files"][0]["name"] == str(export_path)
    assert inspection.joins[0].file == record["joins"][0]["file"] == str(copy_path)
    assert [vars(use) for use in inspection.uses] == record["uses"]
    assert list(inspection.notices) == record["notices"] != []


@pytest.mark.parametrize(("language", "expected"), [("en", "2 rows counted"), ("ja", "2行を集計")])
def test_inspection_view_uses_current_language(paths, language, expected):
    export_path, copy_path = paths
    inspection = adwhy.inspect(export_path, creatives=copy_path)

    with use_language(language):
        assert expected in repr(inspection)


@pytest.mark.parametrize(("second_day", "expected"), [("01", [True, False, True]), ("02", [True, True, True])])
def test_model_free_tasks_accept_campaign_rows(tmp_path, second_day, expected):
    rows = f"2026-03-01,A,100,4,1,9\n2026-03-{second_day},B,200,5,2,9\n"
    (tmp_path / "ads.csv").write_text(f"Day,Campaign,Impressions,Clicks,Conversions,Cost\n{rows}", encoding="utf-8")
    assert [use.enough for use in adwhy.inspect(tmp_path / "ads.csv").model_free_uses] == expected
