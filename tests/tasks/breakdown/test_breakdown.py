"""Breakdowns: plain sums, planted effects, accounts without effects, and each interface."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

import adwhy
from adwhy.core.messages import use_language
from adwhy.core.results import NORMAL_QUANTILE
from adwhy.simulate.tagged_accounts import simulate_tagged_account
from adwhy.stats.student_t import compute_t_inflation, compute_t_p_value
from adwhy.tasks.breakdown.view import build_breakdown_section

DAY, FORMAT = pl.col("Day"), pl.col("Ad name").str.head(5)


@pytest.fixture(scope="module")
def export():
    return simulate_tagged_account(0, click_lift=0.6)


def build_totals(names, clicks, **columns):
    return pl.DataFrame({"Ad name": names, "Impressions": 100_000, "Link clicks": clicks, **columns})


@pytest.mark.parametrize(
    ("by", "label"),
    [
        ("フォーマット", FORMAT),
        ("ad set name", pl.col("Ad set name")),
        ("weekday", DAY.dt.strftime("%A")),
        ("month", DAY.dt.strftime("%Y-%m")),
        (["week", "format"], pl.format("{} / {}", DAY.dt.truncate("1w"), FORMAT)),
    ],
)
def test_breakdown_totals_equal_plain_sums(export, by, label):
    expected = export.group_by(group=label).agg(
        ads=pl.n_unique("Ad ID"), spend=pl.sum("Amount spent (USD)"), conversions=pl.sum("Purchases")
    )
    expected = expected.with_columns(cpa=pl.col("spend") / pl.col("conversions")).sort("group")
    groups = adwhy.breakdown(export, by=by).groups.sort("group")
    assert groups["group"].equals(expected["group"])
    np.testing.assert_allclose(groups.select(expected.columns[1:]).to_numpy(), expected.drop("group").to_numpy())


def test_breakdown_finds_planted_lift_and_nothing_else(export):
    (finding,) = adwhy.breakdown(export).findings
    assert (finding.dimensions, finding.group.label) == (("Format",), "Video")
    assert finding.group.get_effect("ctr").lift.value == pytest.approx(0.6, abs=0.2)


@pytest.mark.parametrize("options", [{}, {"creative_count": 20, "copy_count": 6}])
def test_breakdown_claims_nothing_in_noise(options):
    assert sum(bool(adwhy.breakdown(simulate_tagged_account(seed, **options)).findings) for seed in range(8)) <= 1


def test_breakdown_counts_copies_of_a_creative_once():
    names = [f"{style}_n{index % 3} - Copy {index}" for style in ("Video", "Image") for index in range(30)]
    export = build_totals(names, [2000] * 30 + [1000] * 30, Style=["new"] * 30 + ["old"] * 30)
    assert adwhy.breakdown(export, by="Style").findings == []
    assert adwhy.breakdown(export.with_columns(pl.row_index("Ad name").cast(str)), by="Style").findings != []


def test_breakdown_compares_within_ad_sets():
    is_warm, is_video = np.arange(60) < 30, (np.arange(60) % 30 < 24) ^ (np.arange(60) >= 30)
    clicks = np.random.default_rng(0).poisson(np.where(is_warm, 4000, 1000) * np.where(is_video, 0.8, 1))
    names = [f"{'Video' if flag else 'Image'}_n{index}" for index, flag in enumerate(is_video)]
    export = build_totals(names, clicks, **{"Ad set name": np.where(is_warm, "Warm", "Cold")})
    image, video = adwhy.breakdown(export, by="Format").groups.sort("group").to_dicts()
    assert video["ctr"] > 1.5 * image["ctr"]
    assert (video["ctr_effect"], video["ctr_verdict"]) == (pytest.approx(-0.2, abs=0.02), "worse")


def test_breakdown_interval_matches_exact_poisson():
    group = adwhy.breakdown(build_totals(["a"], [25]), by="Ad name").groups.row(0, named=True)
    expected = stats.gamma.ppf([0.05, 0.95], [25, 26]) / 100_000
    assert [group["ctr_low"], group["ctr_high"]] == pytest.approx(expected, rel=0.002)


@pytest.mark.parametrize("degrees_of_freedom", [5, 12, 40])
def test_student_t_matches_scipy(degrees_of_freedom):
    distribution = stats.t(degrees_of_freedom)
    assert compute_t_p_value(3.2, degrees_of_freedom) == pytest.approx(2 * distribution.sf(3.2), rel=0.05)
    assert compute_t_inflation(degrees_of_freedom) * NORMAL_QUANTILE == pytest.approx(distribution.ppf(0.95), rel=0.01)


@pytest.mark.parametrize(("column", "values"), [("Currency", ["USD", "EUR"]), ("Result type", ["Leads", "Purchases"])])
def test_breakdown_never_sums_currencies_or_result_types(column, values):
    export = build_totals(["a", "b"], 100, Style="new", Cost=[10, 20], **{column: values})
    export = export.with_columns(pl.Series("Results" if column == "Result type" else "Purchases", [1, 4]))
    assert sorted(adwhy.breakdown(export, by="Style").groups["cpa"]) == [5, 10]


@pytest.mark.parametrize(
    ("by", "code"),
    [("weekday", "daily_rows_required"), ("color", "unknown_column"), (["ad", "week", "month"], "too_many_dimensions")],
)
def test_breakdown_rejects_invalid_dimensions(by, code):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.breakdown(build_totals(["a", "b"], 100), by=by)
    assert error.value.message.code == f"breakdown.{code}"


def test_breakdown_command_writes_json_and_csv(run_cli, export, tmp_path):
    export.write_csv(tmp_path / "ads.csv")
    arguments = ("--naming", "{kind}_{}", "--by", "kind", "--json", "--out", tmp_path / "groups.csv")
    exit_code, output, _ = run_cli("breakdown", tmp_path / "ads.csv", *arguments)
    groups = json.loads(output)["groups"]
    assert (exit_code, sum(group["clicks"] for group in groups)) == (0, export["Link clicks"].sum())
    assert pl.read_csv(tmp_path / "groups.csv").columns == list(groups[0])


@pytest.mark.parametrize(("language", "expected"), [("en", "Like for like"), ("ja", "同条件での差")])
def test_breakdown_section_is_translated_and_escaped(export, language, expected):
    result = adwhy.breakdown(export.with_columns(Style=pl.format("<b>{}", FORMAT)), by="Style")
    with use_language(language):
        section = build_breakdown_section(result)
    assert expected in section.body
    assert "&lt;b&gt;Video" in section.body
    assert len(section.findings) == 1
