"""`changes` on whole exports."""

import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from daily_rows import MONDAY, make_account, make_ad

import adwhy
from adwhy.core.messages import use_interface, use_language
from adwhy.simulate.stationary_account import simulate_stationary_account
from adwhy.tasks.changes.report_section import build_changes_section

DAYS = range(14)
DOUBLED_IN_SECOND_WEEK = np.repeat([1, 2], 7)


def make_turnover_account():
    """Each ad spends 350 a week. The CPA goes from 700 / 105 to 700 / 52.5."""
    return make_account(
        make_ad("continuing", DAYS),
        make_ad("stopped", range(7), cvr=0.1, campaign="Winter"),
        make_ad("new", range(7, 14), cvr=0.025),
    )


def get_error_code(data, **options):
    with pytest.raises(adwhy.InputError) as error_info:
        adwhy.changes(data, **options)
    return error_info.value.message.code


def test_command_prints_contract_json_and_writes_csv(run_cli, tmp_path):
    make_turnover_account().write_csv(source := tmp_path / "daily.csv")
    exit_code, output, _ = run_cli("changes", source, "--json", "--until", "2026-03-15", "--out", tmp_path / "ads.csv")
    record = json.loads(output)

    assert exit_code == 0
    assert [record[name]["cpa"] for name in ("before", "after")] == pytest.approx([20 / 3, 40 / 3])
    assert record["factors"] == pytest.approx({"cpm": 0, "ctr": 0, "cvr": 20 / 3})
    assert record["sources"] == pytest.approx({"own": 0, "mix": 0, "new": 40 / 9, "stopped": 20 / 9})
    contribution_by_ad = {ad["ad"]: ad["contribution"] for ad in record["ads"]}
    assert contribution_by_ad == pytest.approx({"new": 40 / 9, "stopped": 20 / 9, "continuing": 0})
    assert [row["contribution"] for row in record["campaigns"]] == pytest.approx([40 / 9, 20 / 9])
    assert pl.read_csv(tmp_path / "ads.csv")["status"].to_list() == ["new", "stopped", "continuing"]


def test_roas_change_is_attributed_to_order_value():
    account = make_ad("a", DAYS, **{"Conversion value": 100.0 * DOUBLED_IN_SECOND_WEEK})
    factors = adwhy.changes(account, metric="roas").to_dict()["factors"]
    assert factors == pytest.approx({"cpm": 0, "ctr": 0, "cvr": 0, "order_value": 2})


def test_period_without_conversions_has_totals_but_no_split():
    result = adwhy.changes(make_account(*(make_ad(name, DAYS, cvr=np.repeat([0, 0.05], 7)) for name in "ab")))
    record = json.loads(json.dumps(result.to_dict(), allow_nan=False))

    assert (record["before"]["spend"], record["before"]["cpa"], record["change"]) == (700, None, None)
    assert "cannot be compared" in repr(result)


def test_missing_clicks_merge_two_factors():
    record = adwhy.changes(make_ad("a", DAYS, cvr=0.05 * DOUBLED_IN_SECOND_WEEK).drop("Clicks")).to_dict()

    assert record["factors"] == pytest.approx({"cpm": 0, "ctr": 0, "cvr": -5})
    assert record["factor_rates"]["cvr"] == ["impressions", "conversions"]


@pytest.mark.parametrize(
    ("day_count", "options", "expected_offsets"),
    [
        (30, {}, [16, 22, 23, 29]),
        (7, {}, [1, 3, 4, 6]),
        (30, {"days": 5, "until": "2026-03-25", "before_days": 10, "before_until": "2026-03-11"}, [0, 9, 19, 23]),
    ],
)
def test_periods_follow_options_and_file_length(day_count, options, expected_offsets):
    result = adwhy.changes(make_ad("a", range(day_count)), **options)

    days = [day for totals in (result.before, result.after) for day in (totals.first_day, totals.last_day)]
    assert [(day - MONDAY).days for day in days] == expected_offsets
    assert result.is_shortened == (day_count == 7)
    assert result.before.sums["spend"] == 50 * result.before.day_count


def test_weekly_rows_are_compared_whole():
    account = make_ad("a", [0, 7], cvr=np.array([0.05, 0.1])).rename({"Day": "Reporting starts"})
    account = account.with_columns((pl.col("Reporting starts") + timedelta(6)).alias("Reporting ends"))
    change = adwhy.changes(account).change

    assert (change.value, change.is_unusual) == (pytest.approx(-5), None)
    assert get_error_code(account, days=3) == "changes.split_row"


@pytest.mark.parametrize(
    ("dropped_columns", "options", "code"),
    [
        ([], {"days": 8}, "outside_range"),
        ([], {"until": "yesterday"}, "invalid_day"),
        ([], {"before_until": "2026-03-10"}, "overlapping_periods"),
        ([], {"metric": "roas"}, "required_revenue"),
        ([], {"campaign": "Autumn"}, "unknown_campaign"),
        ([], {"campaign": "Winter"}, "no_spend"),
        (["Day"], {}, "required_dates"),
        (["Spend"], {}, "required_spend"),
    ],
)
def test_unusable_input_names_its_cause(dropped_columns, options, code):
    assert get_error_code(make_turnover_account().drop(dropped_columns), **options).endswith(f".{code}")


def test_other_currency_is_excluded():
    account = make_account(make_ad("a", DAYS, Currency="USD"), make_ad("b", DAYS, impressions=1000, Currency="JPY"))
    result = adwhy.changes(account)

    assert (result.currency, result.after.sums["spend"]) == ("USD", 350)
    assert [(exclusion.currency, exclusion.spend) for exclusion in result.exclusions] == [("JPY", 140)]


def test_result_types_are_compared_separately():
    account = make_account(
        make_ad("a", DAYS, **{"Result type": "Purchases"}),
        make_ad("b", DAYS, impressions=1000, campaign="Forms", **{"Result type": "Leads"}),
    ).rename({"Conversions": "Results"})

    assert adwhy.changes(account).after.sums["conversions"] == 35
    assert adwhy.changes(account, result_type="Leads").after.sums["conversions"] == 7


def test_partial_last_day_is_excluded_by_default():
    result = adwhy.changes(make_ad("a", range(22), impressions=[5000] * 21 + [1000]))
    assert (result.after.last_day, result.completeness.partial_day) == (MONDAY + timedelta(20), MONDAY + timedelta(21))


def test_conversion_lag_is_projected_and_not_unusual():
    reported_fractions = np.append(np.ones(38), [0.85, 0.65, 0.45, 0.2])
    ads = (make_ad(name, range(42), impressions=200_000, cvr=0.05 * reported_fractions) for name in "abc")
    result = adwhy.changes(make_account(*ads))

    assert result.after.compute_metric("cpa") == pytest.approx(70 / 5.15)
    assert result.completeness.projected_value == pytest.approx(10, rel=0.1)
    assert result.change.is_unusual is False


def test_lumpy_noise_is_rarely_unusual():
    results = [adwhy.changes(simulate_stationary_account(seed, ad_count=12, day_count=35)) for seed in range(15)]

    assert sum(result.change.is_unusual for result in results) <= 2
    assert sum(result.ads["is_unusual"].any() for result in results) <= 2


def test_planted_cpm_change_is_the_only_unusual_factor():
    is_last_week = pl.col("Day") > pl.max("Day") - timedelta(7)
    result = adwhy.changes(simulate_stationary_account(0).with_columns(pl.col("Spend") * (1 + is_last_week)))

    assert result.change.is_unusual
    assert [name for name, factor in result.factors.items() if factor.contribution.is_unusual] == ["cpm"]


@pytest.mark.parametrize(("language", "change"), [("en", "CPA rose 100%"), ("ja", "100%上がりました")])
def test_report_section_distinguishes_and_escapes_names(language, change):
    name = "<b>" + "long name " * 10 + "_v2"
    account = make_turnover_account().with_columns(pl.lit(name).alias("Ad name"))
    with use_language(language), use_interface("report"):
        section = build_changes_section(adwhy.changes(account)._result)

    assert change in section.findings[0].text
    assert name not in section.body
    assert all(f"_v2 ({ad})" in section.body for ad in ("continuing", "new", "stopped"))


def test_public_export_totals_equal_plain_sums(public_data):
    path = public_data / "ad_panels" / "tiktok_daily.csv"
    result, export = adwhy.changes(path), pl.read_csv(path, try_parse_dates=True)

    for totals in (result.before, result.after):
        rows = export.filter(pl.col("Day").is_between(totals.first_day, totals.last_day))
        assert totals.sums["spend"] == pytest.approx(rows["Amount spent (USD)"].sum())
        assert totals.sums["conversions"] == rows["Conversions"].sum()
    assert result.ads["contribution"].sum() == pytest.approx(result.change.value)
