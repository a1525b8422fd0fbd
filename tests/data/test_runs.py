"""Account histories, their runs, and the landmarks of each run."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from daily_rows import MONDAY, make_account, make_ad

from adwhy import simulate_account
from adwhy.data.history import build_history, resolve_history_roles
from adwhy.data.roles import ColumnRoles
from adwhy.data.run_days import RunDayIndex
from adwhy.data.runs import segment_runs
from adwhy.readers.reader import read_table
from adwhy.simulate import SimulationConfig
from adwhy.tasks.forecast.features import compute_landmark_features

WEEKDAYS = [day for day in range(42) if day % 7 < 5]
STEADY_AD = make_ad("steady", range(42))


def read_history(sources):
    table = read_table(sources)
    return build_history(table, resolve_history_roles(table, ColumnRoles()))


def compute_runs_by_ad(*ads):
    history = read_history(make_account(*ads))
    runs = segment_runs(history)
    runs_by_key = runs.with_columns(history.ads["ad"][runs["key"]]).partition_by("ad", as_dict=True)
    return {name: ad_runs.to_dicts() for (name,), ad_runs in runs_by_key.items()}


def compute_states_by_ad(*ads):
    return {name: [run["state"] for run in runs] for name, runs in compute_runs_by_ad(*ads).items()}


def test_runs_get_state_from_how_they_end():
    assert compute_states_by_ad(
        STEADY_AD,
        make_ad("weekdays", WEEKDAYS),
        make_ad("six inactive days", range(36)),
        make_ad("seven inactive days", range(35)),
        make_ad("paused status", range(42), Status="Paused"),
        make_ad("relaunched", [*range(5, 10), *range(20, 42)]),
        make_ad("campaign ended", range(21), campaign="Sale"),
        make_ad("campaign ended on a weekend", WEEKDAYS[:15], campaign="Sale"),
        make_ad("stopped before campaign ended", range(10), campaign="Sale"),
        make_ad("only ad in campaign", range(15), campaign="Other"),
    ) == {
        "steady": ["running"],
        "weekdays": ["quiet"],
        "six inactive days": ["quiet"],
        "seven inactive days": ["stopped"],
        "paused status": ["paused"],
        "relaunched": ["stopped", "running"],
        "campaign ended": ["ended_with_campaign"],
        "campaign ended on a weekend": ["ended_with_campaign"],
        "stopped before campaign ended": ["stopped"],
        "only ad in campaign": ["stopped"],
    }


def test_gap_between_files_censors_runs_and_hides_launches():
    runs = compute_runs_by_ad(*(make_ad(name, [*range(10), *range(30, 42)], campaign=name) for name in "ab"))["a"]
    assert [(run["state"], run["launch_known"]) for run in runs] == [("ended_with_account", False), ("running", False)]


def test_bulk_stop_of_account_majority_is_censored():
    states_by_ad = compute_states_by_ad(STEADY_AD, *(make_ad(str(index), range(20)) for index in range(12)))
    assert states_by_ad["0"] == ["ended_with_account"]


def test_launch_is_known_only_after_first_working_day():
    first_day_by_ad = {"saturday": 5, "monday": 7, "tuesday": 8}
    runs_by_ad = compute_runs_by_ad(*(make_ad(name, range(day, 30)) for name, day in first_day_by_ad.items()))
    assert [runs_by_ad[name][0]["launch_known"] for name in first_day_by_ad] == [False, False, True]


def test_delayed_conversion_is_not_delivery():
    delayed_conversion = make_ad("old", [40], impressions=0).with_columns(Conversions=1.0)
    assert compute_states_by_ad(STEADY_AD, make_ad("old", range(20)), delayed_conversion)["old"] == ["stopped"]


def test_inactivity_counts_only_in_files_that_cover_the_campaign():
    history = read_history(
        [
            make_account(make_ad("replaced", range(21)), make_ad("dropped on day 38", range(39))),
            make_account(make_ad("successor", range(21, 42))),
            make_account(
                make_ad("three days behind", range(39), campaign="Search"),
                make_ad("stopped", range(20), campaign="Search"),
            ),
            make_account(make_ad("old export", range(25), campaign="Video")),
        ]
    )
    runs = segment_runs(history)

    assert dict(zip(history.ads["ad"][runs["key"]], runs["state"], strict=True)) == {
        "replaced": "stopped",
        "dropped on day 38": "quiet",
        "successor": "running",
        "three days behind": "running",
        "stopped": "stopped",
        "old export": "ended_with_file",
    }


@pytest.mark.parametrize(
    ("impressions", "is_partial"),
    [([5000] * 41 + [1500], True), ([5000] * 41 + [0], True), ([5000] * 42, False), (([5000] * 6 + [1500]) * 6, False)],
)
def test_history_distinguishes_partial_last_day_from_weekly_seasonality(impressions, is_partial):
    history = read_history(make_ad("a", range(42), impressions=impressions))
    assert history.last_day - history.last_complete_day == is_partial


def test_history_imputes_delayed_conversions_at_each_ads_rate():
    reported_shares = np.array([1] * 40 + [0.5, 0.2])
    ads = (make_ad(str(cvr), range(42), impressions=500_000, cvr=cvr * reported_shares) for cvr in (0.02, 0.1))

    history = read_history(make_account(*ads))
    conversions = history.impute_delayed_conversions(reported_shares[-3:]).get_metric("conversions")

    assert conversions == pytest.approx(np.repeat([200, 1000], 42), rel=0.01)


def test_history_keeps_inputs_aligned_after_dropping_unnamed_rows():
    ads = [make_ad(name, range(9), Headline=f"Buy {name}") for name in "ABC"]
    unnamed_ad = make_ad("", range(2), Headline="", impressions=70)

    history = read_history(make_account(ads[0], unnamed_ad, *ads[1:]))

    assert history.ads["ad"].to_list() == ["A", "B", "C"]
    assert history.inputs["Headline"].to_list() == ["Buy A", "Buy B", "Buy C"]


def test_landmarks_count_days_to_stop_and_censor_last_week():
    index = RunDayIndex.from_history(read_history(make_account(STEADY_AD, make_ad("stopped", range(10, 20)))))
    entry_indices = index.find_landmark_indices()
    lifetimes = index.compute_lifetimes(entry_indices)
    days = index.epoch_days[entry_indices] - index.epoch_days.min() - 1
    is_stopped = index.history.ads["ad"].to_numpy()[index.ad_indices[entry_indices]] == "stopped"

    assert days[is_stopped].tolist() == list(range(9, 26))
    assert lifetimes.durations[is_stopped].tolist() == [*range(11, 0, -1), *[1] * 6]
    assert lifetimes.event_mask.tolist() == is_stopped.tolist()
    assert set(days[~is_stopped] + lifetimes.durations[~is_stopped]) == {35}


@pytest.mark.parametrize("landmark_offset", [20, 40, 47])
def test_landmark_features_do_not_depend_on_later_rows(landmark_offset):
    rows = simulate_account(ads=60, days=70, habits=SimulationConfig()).daily
    landmark_day = MONDAY.replace(month=1, day=5) + timedelta(landmark_offset)
    earlier_rows, later_rows = rows.filter(pl.col("Day") <= landmark_day), rows.filter(pl.col("Day") > landmark_day)
    metric_columns = ("Impressions", "Link clicks", "Purchases", "Amount spent (USD)")
    perturbed_rows = later_rows.sample(fraction=0.5, seed=0).with_columns(
        pl.col(metric_columns).shuffle(1) * 9, Headline=pl.lit("Changed")
    )

    def compute_model_inputs(export):
        index = RunDayIndex.from_history(read_history(export.sort("Day", "Ad ID")))
        is_in_past = index.epoch_days <= (landmark_day - date(1970, 1, 1)).days
        entry_indices = np.flatnonzero(is_in_past & (index.age_days > 0))
        landmarks = compute_landmark_features(index.build_windows(entry_indices))
        return landmarks.features, landmarks.series, index.history.inputs[index.ad_indices[entry_indices]]

    expected_features, expected_series, expected_inputs = compute_model_inputs(rows)
    for export in (earlier_rows, pl.concat([earlier_rows, perturbed_rows], how="vertical_relaxed")):
        features, series, inputs = compute_model_inputs(export)
        np.testing.assert_allclose(features, expected_features, atol=1e-4)
        np.testing.assert_allclose(series, expected_series, atol=1e-4)
        assert inputs.equals(expected_inputs)
