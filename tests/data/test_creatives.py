"""Role resolution, and the aggregation of rows into creatives."""

from datetime import date

import polars as pl
import pytest

from adwhy import InputError
from adwhy.core.messages import Message
from adwhy.data.creatives import aggregate_creatives
from adwhy.data.role_resolution import resolve_roles
from adwhy.data.roles import ColumnRoles
from adwhy.readers.reader import read_table

DAILY_CSV = """Day,Campaign,Ad set,Ad ID,Headline,Gender,Impressions,Clicks,Conversions
2026-03-01,Shoes,A,1,Warm boots,female,0,0,
2026-03-02,Shoes,A,1,Warm boots,female,100,4,0.5
2026-03-03,Shoes,A,1,Warm boots,female,200,1,3
2026-03-03,Shoes,A,1,Warm boots,male,50,2,
2026-03-04,Shoes,A,2,WARM  boots,female,10,1,0
2026-03-04,Shoes,A,3,Dry boots,female,30,3,1
2026-03-04,Shoes,A,4,Never ran,female,0,0,0
"""


def read_creatives(directory, content=DAILY_CSV, **explicit_roles):
    path = directory / "ads.csv"
    path.write_text(content, encoding="utf-8")
    table = read_table(path)
    roles = resolve_roles(table, ColumnRoles(**explicit_roles))
    return roles, aggregate_creatives(table, roles, set())


def test_roles_are_inferred_from_headers(tmp_path):
    roles, _ = read_creatives(tmp_path)
    assert (roles.text, roles.field, roles.within) == (("Headline",), ("Gender",), ("Campaign", "Ad set"))
    assert roles.metric_columns == {"impressions": "Impressions", "clicks": "Clicks", "conversions": "Conversions"}


def test_creatives_sum_days_of_one_ad_and_audience(tmp_path):
    _, creatives = read_creatives(tmp_path)
    metrics = creatives.metrics.select("impressions", "clicks", "conversions", "copy")
    assert metrics.rows() == [(300, 5, 3.5, 0), (50, 2, 0, 0), (10, 1, 0, 0), (30, 3, 1, 1)]
    assert creatives.metrics["first_day"][0] == date(2026, 3, 2)


def test_truncate_before_excludes_cutoff_day(tmp_path):
    _, creatives = read_creatives(tmp_path)
    truncated = creatives.truncate_before((date(2026, 3, 3) - date(1970, 1, 1)).days)
    assert truncated.metrics.select("impressions", "clicks").rows() == [(100, 4)]
    assert truncated.rows.inputs.rows() == [("Warm boots", "female")]


def test_roles_group_by_campaign_if_ad_sets_have_one_ad(tmp_path):
    rows = "".join(f"C,S{index},Ad {index},100,{index}\n" for index in range(5))
    roles, _ = read_creatives(tmp_path, f"Campaign,Ad set,Headline,Impressions,Clicks\n{rows}")
    assert roles.within == ("Campaign",)


def test_roles_of_labeled_table_use_other_columns_as_inputs():
    notes = [f"case number {index}" for index in range(8)]
    frame = pl.DataFrame({"id": range(8), "note": notes, "size": 1.5, "y": [0, 1] * 4})
    roles = resolve_roles(read_table(frame), ColumnRoles(label="y"))
    assert (roles.text, roles.field) == (("note",), ("size",))


@pytest.mark.parametrize(
    ("cells", "code", "column", "value"),
    [
        ("200,-1", "data.negative_value", "Clicks", "-1"),
        ("many,1", "data.not_a_number", "Impressions", "many"),
        ("inf,1", "data.not_a_number", "Impressions", "inf"),
    ],
)
def test_invalid_cell_error_names_row_column_and_value(tmp_path, cells, code, column, value):
    with pytest.raises(InputError) as error:
        read_creatives(tmp_path, DAILY_CSV.replace("200,1", cells))

    location = Message("data.row_location", source=tmp_path / "ads.csv", row=4)
    assert error.value.message == Message(code, location=location, column=column, value=value)


@pytest.mark.parametrize(
    ("content", "explicit_roles", "code", "parameters"),
    [
        (DAILY_CSV, {"text": "headlin"}, "data.misspelled_column", {"column": "headlin", "suggestion": "Headline"}),
        (DAILY_CSV, {"clicks": "Clicks", "field": "Clicks"}, "data.outcome_as_input", {"column": "Clicks"}),
        ("Headline,Spend\nBoots,3\n", {}, "data.outcome_required", {}),
        ("Impressions,Clicks\n10,3\n", {}, "data.inputs_required", {}),
    ],
)
def test_invalid_roles_raise_input_error(tmp_path, content, explicit_roles, code, parameters):
    with pytest.raises(InputError) as error:
        read_creatives(tmp_path, content, **explicit_roles)

    assert error.value.message == Message(code, source=tmp_path / "ads.csv", **parameters)
