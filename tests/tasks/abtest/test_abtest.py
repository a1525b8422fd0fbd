import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adwhy
from adwhy.rendering.records import to_json
from adwhy.simulate.experiments import simulate_daily_tests, simulate_surrogate_tests

META_HEADERS = {"test": "Ad set name", "variant": "Ad name", "clicks": "Link clicks"}


def make_arms(*counts, **columns):
    clicks, impressions = zip(*counts, strict=True)
    names = list("ABCDEF"[: len(counts)])
    return pl.DataFrame({"test": "t", "variant": names, "impressions": impressions, "clicks": clicks, **columns})


def analyze_single_test(data, **options):
    (test,) = adwhy.abtest(data, **options).tests
    return test


def compute_verdict_share(verdict, result):
    return np.mean([test.verdict == verdict for test in result.tests])


@pytest.mark.parametrize(
    ("counts", "verdict", "winner"),
    [
        ([(200, 10_000), (300, 10_000)], "winner", "B"),
        ([(300, 10_000), (200, 10_000), (190, 10_000)], "winner", "A"),
        ([(0, 5000), (30, 5000)], "winner", "B"),
        ([(200, 10_000), (240, 10_000)], "too_early", None),
        ([(200, 10_000), (400, 10_000), (395, 10_000)], "too_early", None),
        ([(20_000, 10**6), (20_050, 10**6)], "no_difference", None),
        ([(20_000, 10**6), (30_000, 10**6), (30_050, 10**6)], "winner", "C"),
        ([(30_000, 10**6), (20_000, 10**6), (30_050, 10**6)], "no_difference", None),
        ([(200, 10_000), (400, 11_000)], "sample_ratio_mismatch", None),
        ([(200, 10_000), (0, 0)], "sample_ratio_mismatch", None),
        ([(0, 5000), (0, 5000)], "too_early", None),
        ([(0, 0), (0, 0)], "too_early", None),
        ([(3, 3), (3, 3)], "too_early", None),
        ([(200, 10_000)], "too_early", None),
    ],
)
def test_verdict_follows_counts(counts, verdict, winner):
    test = analyze_single_test(make_arms(*counts))
    assert (test.verdict, test.winner, test.control) == (verdict, winner, "A")


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 3000)), min_size=1, max_size=5), st.booleans())
def test_json_is_independent_of_row_order(counts, is_randomized):
    table = make_arms(*((clicks, clicks + non_clicks) for clicks, non_clicks in counts))
    result, reversed_result = (adwhy.abtest(rows, randomised=is_randomized) for rows in (table, table.reverse()))
    assert to_json(result.to_dict()) == to_json(reversed_result.to_dict())
    assert (result.tests[0].winner is None) == (result.tests[0].verdict != "winner")
    assert "Metric: clicks per impressions" in repr(result)


@pytest.mark.parametrize("rates", [[0.02] * 2, [0.02] * 5])
def test_daily_interim_analyses_control_false_winners(rates):
    days = simulate_daily_tests(rates, test_count=200, day_count=14)
    totals = days.with_columns(pl.col("impressions", "clicks").cum_sum().over("test", "variant"))
    result = adwhy.abtest(totals.rename({"date": "look"}), within=["test", "look"])
    assert len({test.test.split(" / ")[0] for test in result.tests if test.winner}) <= 0.05 * 200


def test_true_lift_is_detected_and_covered():
    result = adwhy.abtest(simulate_daily_tests([0.02, 0.02, 0.028], test_count=100))
    assert np.mean([test.winner == "C" for test in result.tests]) > 0.9
    best = result.variants.filter(variant="C")
    assert ((best["lift_low"] < 0.4) & (best["lift_high"] > 0.4)).mean() > 0.95


@pytest.mark.parametrize("clicks", [200, 203, 230])
def test_required_traffic_is_sufficient_and_necessary(clicks):
    required_multiplier = 1 + analyze_single_test(make_arms((200, 10_000), (clicks, 10_000))).more_traffic / 20_000
    smaller, larger = (
        make_arms(*((round(count * multiplier), round(10_000 * multiplier)) for count in (200, clicks)))
        for multiplier in (0.85 * required_multiplier, 1.15 * required_multiplier)
    )
    assert analyze_single_test(smaller).verdict == "too_early" != analyze_single_test(larger).verdict


def test_platform_split_is_checked_only_if_randomized():
    export = make_arms((200, 10_000), (900, 30_000), (0, 0)).rename(META_HEADERS)
    result = adwhy.abtest(export, concurrent=True)
    assert (result.tests[0].winner, result.tests[0].split_p_value) == ("B", None)
    assert "association" in repr(result)
    faulty = analyze_single_test(export, randomised=True)
    assert faulty.verdict == "sample_ratio_mismatch"
    assert [variant.standing for variant in faulty.variants] == ["open", "open", "not_shown"]
    assert analyze_single_test(export[:2], split={"A": 25, "B": 75}).winner == "B"


def test_metric_and_control_are_configurable():
    table = make_arms((1000, 50_000), (1000, 50_000), conversions=[100, 30], spend=[400.0, 100.0])
    assert analyze_single_test(table, metric="conversions").winner == "A"
    assert analyze_single_test(table, metric="cvr", control="B").variants[0].lift.value == pytest.approx(100 / 30 - 1)
    assert analyze_single_test(table, metric="conversions", per="spend").variants[1].rate == pytest.approx(0.3)
    assert analyze_single_test(table.with_columns(variant=pl.Series(["Bold", "Control"]))).control == "Control"


@pytest.mark.parametrize(
    "counts", [[(200, 10_000), (300, 10_000)], [(0, 5000), (30, 5000), (40, 5000)], [(200, 10_000), (240, 10_000)]]
)
def test_lower_is_better_mirrors_complementary_events(counts):
    minimized = analyze_single_test(make_arms(*counts), lower_is_better=True)
    complement_maximized = analyze_single_test(
        make_arms(*((impressions - events, impressions) for events, impressions in counts)), min_lift=0.001
    )
    assert (minimized.verdict, minimized.winner) == (complement_maximized.verdict, complement_maximized.winner)
    assert minimized.variants[0].standing == "leader"


def test_lower_is_better_defaults_for_costs_and_negative_events():
    emails = make_arms((450, 10_000), (120, 10_000)).rename({"impressions": "sent", "clicks": "Unsubscribes"})
    assert "lower is better" in repr(adwhy.abtest(emails))
    assert (analyze_single_test(emails).winner, analyze_single_test(emails, lower_is_better=False).winner) == ("B", "A")
    days = simulate_daily_tests([0.02, 0.04]).with_columns(spend=pl.col("impressions") / 100)
    assert (
        analyze_single_test(days, metric="spend", per="clicks").winner
        == analyze_single_test(days, metric="cpc").winner
        == "B"
    )


@pytest.mark.parametrize("headers", [{}, {"impressions": "visitors", "clicks": "signups"}])
def test_totals_row_is_not_a_variant(headers):
    table = make_arms((200, 10_000), (300, 10_000), (500, 20_000)).with_columns(variant=pl.Series(["A", "B", "Total"]))
    assert (
        analyze_single_test(table.rename(headers)).winner,
        len(analyze_single_test(table.rename(headers)).variants),
    ) == ("B", 2)
    assert len(analyze_single_test(table.with_columns(clicks=200, impressions=10_000).rename(headers)).variants) == 3


def test_mixed_result_types_are_not_compared():
    result_columns = {"Results": [20, 600, 0], "Result indicator": ["purchase", "link_click", None]}
    export = make_arms(*[(900, 10_000)] * 3, **result_columns).rename(META_HEADERS)
    with pytest.raises(adwhy.InputError) as error:
        adwhy.abtest(export, metric="conversions")
    assert error.value.message.code == "data.mixed_result_types_in_test"
    assert error.value.message.parameters["value"] == "link_click"
    assert len(adwhy.abtest(export, metric="conversions", within=["Ad set name", "Result indicator"]).tests) == 2
    assert analyze_single_test(export).verdict == "too_early"


def test_numeric_segment_labels_sort_by_value():
    table = pl.concat(make_arms((5, 90), (2, 90), age=age) for age in ("unknown", "10-17", "9"))
    assert [segment.value for segment in analyze_single_test(table).variants[0].segments] == ["9", "10-17", "unknown"]


def test_data_warnings_are_reported():
    days = simulate_daily_tests([0.02, 0.02], day_count=7)
    assert not adwhy.abtest(days, control="b").notices
    running = days.with_columns(pl.col("impressions", "clicks").cum_sum().over("variant"))
    assert "running totals" in adwhy.abtest(running).notices[0]
    two_tests = pl.concat([make_arms((5, 9), (2, 9)), make_arms((5, 9), test="u")])
    assert "1 test has no variant 'B'" in adwhy.abtest(two_tests, control="B").notices[0]
    assert "'A' and 'a'" in adwhy.abtest(two_tests.with_columns(variant=pl.Series(list("Aab")))).notices[0]
    users = pl.DataFrame({"variant": list("AABB"), "user_id": [1, 2, 2, 3], "clicked": [0, 1, 0, 1]})
    assert "1 user saw more than one variant" in adwhy.abtest(users).notices[0]


def test_zero_clicks_give_no_leader_or_traffic_estimate():
    result = adwhy.abtest(make_arms((0, 5000), (0, 5000)))
    assert result.tests[0].more_traffic is None
    assert "No variant has any clicks yet" in repr(result)
    assert "leads" not in repr(result)
    assert "no lift over it" in repr(adwhy.abtest(make_arms((0, 5000), (30, 5000))))


def test_user_rows_match_aggregated_totals():
    bought = [row < events for events in (200, 300) for row in range(5000)]
    users = pl.DataFrame({"variant": ["A"] * 5000 + ["B"] * 5000, "bought": bought})
    totals = pl.DataFrame({"variant": ["A", "B"], "visitors": 5000, "conversions": [200, 300]})
    expected = analyze_single_test(totals).variants[1].lift
    spellings = [pl.col("bought"), pl.col("bought").cast(pl.Int8), pl.when("bought").then(pl.lit("Yes"))]
    assert adwhy.abtest(users.with_columns(sessions=3)).per == "user"
    for spelling in spellings:
        assert vars(analyze_single_test(users.with_columns(bought=spelling)).variants[1].lift) == pytest.approx(
            vars(expected)
        )


def test_repeated_rows_are_clustered_by_user():
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(40_000), rng.geometric(0.15, 40_000))
    clicked = rng.random(len(user)) < rng.beta(0.1, 0.9, 40_000)[user]
    log = pl.DataFrame({"test": user // 1000, "variant": user % 2, "user_id": user, "clicked": clicked})
    assert compute_verdict_share("too_early", adwhy.abtest(log)) >= 0.95
    assert compute_verdict_share("too_early", adwhy.abtest(log.drop("user_id"))) < 0.85


def test_skewed_values_control_false_winners_in_uneven_split():
    rng = np.random.default_rng(0)
    test, user_index = np.indices((100, 2000)).reshape(2, -1)
    revenue = (rng.random(len(test)) < 0.05) * rng.lognormal(3, 1.2, len(test))
    users = pl.DataFrame({"test": test, "variant": (user_index < 200).astype(int), "amount": revenue})
    assert compute_verdict_share("winner", adwhy.abtest(users, split={"0": 9, "1": 1})) <= 0.05
    doubled = users.select(variant=pl.col("test") % 2, amount=pl.col("amount") * (1 + pl.col("test") % 2))
    assert analyze_single_test(doubled).variants[1].lift.low < 1 < analyze_single_test(doubled).variants[1].lift.high
    assert analyze_single_test(doubled.with_columns(pl.col("amount") - 5)).winner == "1"


@pytest.mark.parametrize(
    ("column", "values"), [("Age", ["18-24", "65+"]), ("Day", ["2026-03-01", "2026-03-02"]), ("day", [1, 2])]
)
def test_confounded_lift_gives_no_winner(column, values):
    table = pl.concat([make_arms((900, 90_000), (100, 10_000)), make_arms((500, 10_000), (4500, 90_000))])
    test = analyze_single_test(table.with_columns(pl.Series(column, np.repeat(values, 2))).rename(META_HEADERS))
    assert (test.winner, test.skews[0].distance) == (None, pytest.approx(0.8))
    assert test.variants[1].lift.low > 0
    assert test.variants[1].lift_at_common_mix.value == pytest.approx(0)


def test_stratification_reveals_winner_masked_by_delivery():
    table = pl.concat([make_arms((100, 10_000), (1350, 90_000)), make_arms((4500, 90_000), (750, 10_000))])
    test = analyze_single_test(table.with_columns(gender=pl.Series(["m", "m", "f", "f"])))
    assert (test.winner, test.variants[1].lift_at_common_mix.value) == ("B", pytest.approx(0.5))
    assert [segment.share.value for segment in test.variants[1].segments] == [0.1, 0.9]


def test_disjoint_variants_are_not_compared():
    days = simulate_daily_tests([0.02, 0.04]).filter((pl.col("date").dt.day() > 14) == (pl.col("variant") == "B"))
    assert analyze_single_test(days).obstacle == "no_overlap"


def test_overdispersion_is_detected_only_when_present():
    days = simulate_daily_tests([0.02, 0.02], test_count=200, daily_impressions=50_000)
    assert np.mean([bool(test.skews) or test.dispersion > 1.25 for test in adwhy.abtest(days).tests]) < 0.03
    daily_multipliers = np.random.default_rng(0).lognormal(0, 0.2, len(days))
    assert (
        compute_verdict_share("winner", adwhy.abtest(days.with_columns((pl.col("clicks") * daily_multipliers).round())))
        <= 0.05
    )


def test_segment_shrinkage_depends_on_segment_size():
    counts_by_region = {
        "a": [(1000, 50_000), (1100, 50_000)],
        "b": [(1000, 50_000), (1100, 50_000)],
        "c": [(2, 200), (8, 200)],
    }
    table = pl.concat(make_arms(*counts, region=name) for name, counts in counts_by_region.items())
    *_, small_segment = analyze_single_test(table).variants[1].segments
    assert small_segment.raw_lift == 3
    assert small_segment.lift.value < 0.25
    table = pl.concat([table, make_arms((1000, 50_000), (2000, 50_000), region="d")])
    assert analyze_single_test(table).variants[1].segments[-1].lift.value == pytest.approx(1, abs=0.05)


SURROGATE_OPTIONS = {"metric": "late", "surrogate": "early"}


def test_surrogate_detects_effect_before_outcome():
    running = simulate_surrogate_tests(user_count=20_000, effect=0.5, seed=1)
    result = adwhy.abtest(running.drop("late"), past=simulate_surrogate_tests(test_count=15), **SURROGATE_OPTIONS)
    assert (result.surrogate.validity, result.tests[0].winner) == ("passed", "B")
    lift = result.tests[0].variants[1].lift
    assert lift.low < analyze_single_test(running, metric="late").variants[1].lift.value < lift.high


def test_biased_surrogate_fails_validation_and_controls_false_winners():
    past, running = (simulate_surrogate_tests(test_count=30, surrogate_bias_std=0.3, seed=seed) for seed in (0, 1))
    result = adwhy.abtest(running, past=past, **SURROGATE_OPTIONS)
    assert result.surrogate.validity == "failed"
    assert compute_verdict_share("winner", result) <= 0.05
    naive_result = adwhy.abtest(running.with_columns(pl.col("early") + 9), metric="early")
    assert compute_verdict_share("winner", naive_result) > 0.3


def test_surrogate_without_past_tests_fits_labeled_users():
    users = simulate_surrogate_tests(user_count=4000, surrogate_bias_std=1.0, seed=3)
    result = adwhy.abtest(users.with_columns(pl.when(pl.int_range(4000) % 2 == 0).then("late")), **SURROGATE_OPTIONS)
    assert (result.surrogate.learned_from, result.tests[0].obstacle) == (2000, "surrogate_failed")


@pytest.mark.parametrize(
    ("table", "options", "code", "parameters"),
    [
        (make_arms((5, 9), (20, 9)), {}, "data.clicks_exceed_impressions", {"value": "20"}),
        (make_arms((5, 9), (2, 9)), {"control": "Z"}, "data.unknown_variant", {"name": "Z"}),
        (make_arms((5, 9), (2, 9)), {"split": {"A": 1}}, "abtest.split_share_missing", {"variant": "B"}),
        (make_arms((5, 9), (2, 9)), {"planned_size": 9, "planned_end": "2026-03-01"}, "abtest.conflicting_plans", {}),
        (make_arms((5, 9), (2, 9)), {"planned_end": "2026-03-01"}, "abtest.plan_dates_required", {}),
        (simulate_daily_tests([0.1, 0.1]), {"planned_end": "2025-03-01"}, "abtest.plan_ends_before_rows", {}),
        (make_arms((5, 9), (2, 9)), {"split": ["90/10"]}, "data.invalid_split", {}),
        (
            make_arms((5, 9), (-2, 9)).rename({"impressions": "visitors", "clicks": "conversions"}),
            {},
            "data.negative_value",
            {"value": "-2"},
        ),
        (
            make_arms((5, 9), (2, None)).rename({"impressions": "visitors", "clicks": "signups"}),
            {},
            "data.missing_denominator",
            {"column": "visitors"},
        ),
        (make_arms((5, 9), (2, 9)), {"metric": "clicsk"}, "data.misspelled_column", {"suggestion": "clicks"}),
        (make_arms((5, 9), (2, 9)), {"within": "variant", "variant": "variant"}, "data.variant_is_test_column", {}),
        (make_arms((5, 9), (2, 9)), {"surrogate": "clicks"}, "data.invalid_surrogate_design", {}),
        (make_arms((5, 9), (2, 9)).drop("variant"), {}, "data.variant_column_required", {}),
        (make_arms((5, 9), (2, 9)).drop("impressions"), {}, "abtest.variance_unknown", {"metric": "clicks"}),
        (
            make_arms((5, 9), (2, 9), revenue=[9.5, 3.0]),
            {"metric": "revenue"},
            "abtest.variance_unknown",
            {"metric": "revenue"},
        ),
        (simulate_surrogate_tests().drop("late"), SURROGATE_OPTIONS, "abtest.too_few_surrogate_rows", {"count": 0}),
    ],
)
def test_invalid_input_raises_input_error(table, options, code, parameters):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.abtest(table, **options)
    assert error.value.message.code == code
    assert parameters.items() <= error.value.message.parameters.items()


def test_export_has_one_test_per_ad_set(account):
    result = adwhy.abtest(account.daily)
    assert not result.randomised
    assert len(result.tests) == account.daily["Ad set name"].n_unique()
    assert result.variants["total"].sum() == account.daily["Link clicks"].sum()


def test_command_escapes_variant_names(run_cli, tmp_path):
    names = pl.Series(["<script>x</script>", "=1+1"])
    make_arms((200, 10_000), (300, 10_000)).with_columns(variant=names).write_csv(input_path := tmp_path / "arms.csv")
    output_options = ("--out", tmp_path / "out.csv", "--page-out", tmp_path / "out.html")
    exit_code, stdout, _ = run_cli(
        "abtest", input_path, "--within", "test", "--variant", "variant", "--json", *output_options
    )
    assert (exit_code, json.loads(stdout)["tests"][0]["winner"]) == (0, "=1+1")
    page = (tmp_path / "out.html").read_text()
    assert "<svg" in page
    assert "<script" not in page
    assert pl.read_csv(tmp_path / "out.csv")["winner"][0] == "'=1+1"
    assert run_cli("abtest", input_path, "--out", input_path)[0] == 2


def test_abtest_does_not_import_torch():
    frame = "pl.DataFrame({'variant': ['A', 'B'], 'clicks': 1, 'impressions': 9})"
    imports = "import sys, adwhy.interfaces.cli, polars as pl"
    script = f"{imports}; repr(adwhy.abtest({frame})); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_upworthy_faulty_period_is_flagged(public_data):
    input_path = public_data / "upworthy" / "arms.csv.gz"
    tests = adwhy.abtest(input_path, within="test", variant="arm").tests
    faulty = np.array(["2013-06-25" <= str(test.last_day) <= "2014-01-10" for test in tests])
    mismatch = np.array([test.verdict == "sample_ratio_mismatch" for test in tests])
    assert mismatch[faulty].mean() > 0.65 > 0.01 > mismatch[~faulty].mean()
