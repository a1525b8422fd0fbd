"""Survival forecasts, on simulated accounts and small exports."""

import json
from dataclasses import replace
from datetime import date
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import pytest
from daily_rows import make_account, make_ad

import adwhy
from adwhy.data.history import build_history
from adwhy.data.panel import build_panel
from adwhy.data.roles import ColumnRoles
from adwhy.data.run_days import RunDayIndex
from adwhy.data.runs import ACTIVE_RUN_STATES
from adwhy.readers.reader import read_table
from adwhy.simulate import SimulationConfig
from adwhy.stats.concordance import compute_concordance_index
from adwhy.stats.survival import SurvivalCurves
from adwhy.tasks.forecast.backtest import evaluate_folds, select_holdout_fold
from adwhy.tasks.forecast.config import SurvivalConfig
from adwhy.tasks.forecast.model_selection import list_candidate_methods
from adwhy.tasks.forecast.survival_model import SurvivalModel
from adwhy.tasks.forecast.torch_trainer import ForecastTrainer
from adwhy.tasks.monitor import diagnose_account

EXPORTS = Path(__file__).parents[2] / "readers" / "exports"
TODAY = date(2026, 5, 6)
METRIC_COLUMNS = ["Day", "Ad ID", "Impressions", "Link clicks", "Purchases", "Amount spent (USD)"]


def simulate_managed_account(seed):
    return adwhy.simulate_account(ads=600, days=200, habits=SimulationConfig(ending_campaign_share=0), seed=seed)


@pytest.fixture(scope="module")
def managed_account():
    return simulate_managed_account(seed=2)


@pytest.fixture(scope="module")
def metrics_forecast_and_model(managed_account):
    original = SurvivalModel.forecast_runs
    with mock.patch.object(SurvivalModel, "forecast_runs", autospec=True, side_effect=original) as spy:
        forecast = adwhy.forecast(managed_account.build_export_snapshot(TODAY).select(METRIC_COLUMNS))
    return forecast, spy.call_args.args[0]


@pytest.fixture(scope="module")
def metrics_forecast(metrics_forecast_and_model):
    return metrics_forecast_and_model[0]


def test_forecast_from_metrics_ranks_stops(managed_account, metrics_forecast):
    ads = metrics_forecast.ads.join(managed_account.ad_truth, on="ad")
    days = (ads["end"].fill_null(date(2026, 12, 31)) - TODAY).dt.total_days().to_numpy()
    assert compute_concordance_index(days, ads["stopped"].to_numpy(), -ads["stop_30d"].to_numpy()) > 0.72
    assert metrics_forecast.details.backtest.beats_baseline


def forecast_other_account(model, account):
    table = read_table(account.build_export_snapshot(TODAY).select(METRIC_COLUMNS))
    fractions = diagnose_account(build_panel(table, ColumnRoles()), None).lagging_fractions
    history = build_history(table, model.timeline.history.roles).impute_delayed_conversions(fractions)
    timeline = RunDayIndex.from_history(history)
    run_indices = np.flatnonzero(timeline.runs["state"].is_in(ACTIVE_RUN_STATES))
    curves = replace(model, timeline=timeline).predict_curves(timeline.get_entry_indices(run_indices, history.last_day))
    ads = history.ads[timeline.runs["key"][run_indices]].with_columns(stop_7d=curves.compute_event_probability(7))
    return ads.join(account.ad_truth, on="ad")


def test_seven_day_stop_probability_is_calibrated(managed_account, metrics_forecast_and_model):
    """One account's share has a standard error of 3 points, so the model also forecasts two others."""
    forecast, model = metrics_forecast_and_model
    frames = [forecast.ads.join(managed_account.ad_truth, on="ad")]
    frames += [forecast_other_account(model, simulate_managed_account(seed)) for seed in (0, 1)]
    ads = pl.concat(frame.select("stop_7d", "end") for frame in frames)
    is_stopped = ((ads["end"] - TODAY).dt.total_days() <= 7).fill_null(False)
    assert ads["stop_7d"].mean() == pytest.approx(is_stopped.mean(), abs=0.05)


def test_stop_probabilities_are_monotone_and_values_finite(metrics_forecast):
    probabilities = metrics_forecast.ads.select(
        f"stop_{days}d" for days in metrics_forecast.details.horizon_days if days <= 90
    ).to_numpy()
    assert (np.diff(probabilities) >= 0).all()
    assert 0 < probabilities.min() <= probabilities.max() <= 1
    assert all(column.is_finite().all() for column in metrics_forecast.ads.select(pl.col(pl.Float64)))


def test_explanation_attributes_stop_to_day_without_delivery(metrics_forecast):
    inactive_ads = [ad for ad in metrics_forecast.details.ads if ad.silent_days == 1]
    assert inactive_ads
    for ad in inactive_ads:
        day_parts = [part for part in ad.survival.part_effects["short"] if part.column == "(day)"]
        assert max(day_parts, key=lambda part: part.effect).text == str(TODAY)
        assert ad.survival.stop_probabilities[7] > 0.7


def generate_ads_stopped_by_word(rng, days=120):
    """Yield ads that stop within days if they say "hurry". Metrics carry no signal, and half pause on weekends."""
    for index in range(260):
        word = rng.choice(["hurry", "comfy", "classic"])
        launch_day = rng.integers(days)
        active_days = np.arange(launch_day, min(days, launch_day + 1 + int(rng.gamma(3, 2 if word == "hurry" else 12))))
        active_days = active_days[(active_days % 7 < 5) | (index % 2 == 0)]
        if len(active_days):
            headline = f"{rng.choice(['New', 'Our', 'These'])} {word} {rng.choice(['boots', 'socks', 'hats'])}"
            yield make_ad(str(index), active_days, seed=index, Headline=headline, **{"Ad set name": f"Set {index % 2}"})


@pytest.fixture(scope="module")
def text_account():
    return make_account(*generate_ads_stopped_by_word(np.random.default_rng(0), days=119))


@pytest.fixture(scope="module", params=["extended", "network"])
def text_forecast(request, text_account):
    """An option that only the network reads selects it."""
    drafts = pl.DataFrame({"Headline": ["Our hurry boots", "Our comfy boots", ""]})
    with mock.patch.object(ForecastTrainer, "member_count", 1):
        forecast = adwhy.forecast(text_account, drafts=drafts, **{"epochs": 8} if request.param == "network" else {})
    assert forecast.details.method == request.param
    return forecast


def test_draft_forecast_depends_on_words_and_attributes_them(text_forecast):
    hurry_days, comfy_days, _ = text_forecast.drafts["expected_days"]
    assert hurry_days < 0.6 * comfy_days
    for parts in text_forecast.details.drafts[0].part_effects.values():
        assert max(parts, key=lambda part: part.effect).text == "hurry"


def test_weekend_pause_has_low_stop_probability(text_forecast):
    paused_ads = text_forecast.ads.filter(pl.col("silent_days") == 2, pl.col("ad_set") == "Set 1")
    assert len(paused_ads) > 15
    assert paused_ads["stop_3d"].median() < 0.25


def test_random_stops_give_near_constant_probabilities():
    rng = np.random.default_rng(1)
    launch_days = rng.integers(100, size=200)
    headlines = [" ".join(f"word{number}" for number in rng.zipf(1.5, 6)) for _ in launch_days]
    ads = (
        make_ad(str(index), range(day, min(100, day + rng.geometric(0.04))), seed=index, Headline=headline)
        for index, (day, headline) in enumerate(zip(launch_days, headlines, strict=True))
    )
    forecast = adwhy.forecast(make_account(*ads))
    delivering_ads = forecast.ads.filter(pl.col("silent_days") == 0)
    assert not any(part.is_word for ad in forecast.details.ads for part in ad.survival.part_effects["short"])
    assert delivering_ads["stop_7d"].mean() == pytest.approx(1 - 0.96**7, abs=0.05)
    assert delivering_ads["stop_7d"].std() < 0.07


@pytest.mark.parametrize(
    "options", [{"heads": "short", "short": "2,4", "weighting": "ctr"}, {"heads": "long", "weighting": "impressions"}]
)
def test_single_head_gives_both_horizons_reproducibly(managed_account, options, monkeypatch):
    monkeypatch.setattr(ForecastTrainer, "member_count", 2)
    rows = managed_account.build_export_snapshot(date(2026, 2, 20))
    rows = rows.select(*METRIC_COLUMNS, "Campaign name")
    first, second = (adwhy.forecast(rows, epochs=1, without=["text", "series"], **options) for _ in range(2))
    assert first.details.method == "network"
    assert first.ads.equals(second.ads)
    assert (first.ads["stop_7d"] < first.ads["stop_30d"]).all()
    assert ("stop_2d" in first.ads, "stop_60d" in first.ads) == ("short" in options, "short" not in options)


def test_forecast_command_writes_every_output(run_cli, tmp_path):
    simulated = adwhy.simulate_account(ads=40, days=40, habits=SimulationConfig(), language="ja")
    simulated.daily.write_csv(daily_path := tmp_path / "daily.csv")
    simulated.drafts.write_csv(drafts_path := tmp_path / "drafts.csv")
    paths = {name: tmp_path / f"{name}.out" for name in ("out", "lifetimes-out", "drafts-out", "explanations-out")}
    output_arguments = [argument for name, path in paths.items() for argument in (f"--{name}", path)]
    exit_code, stdout, _ = run_cli(
        "forecast", daily_path, "--drafts", drafts_path, "--target-cpa", 4000, "--json", *output_arguments
    )
    assert exit_code == 0
    ads, lifetimes = (pl.read_csv(paths[name], schema_overrides={"ad": pl.String}) for name in ("out", "lifetimes-out"))
    assert [ad["ad"] for ad in json.loads(stdout)["ads"]] == ads["ad"].to_list()
    assert set(ads["ad"]) == set(lifetimes.filter(pl.col("state").is_in(["running", "quiet"]))["ad"])
    assert pl.read_csv(paths["drafts-out"]).select(simulated.drafts.columns).equals(simulated.drafts)
    assert len(paths["explanations-out"].read_text().splitlines()) == len(ads) + len(simulated.drafts)


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        (["--target-cpa", "cheap"], "--target-cpa"),
        (["--target-cpa", "0"], "--target-cpa"),
        (["--target-cpa", "5", "--target-roas", "2"], "Keep one"),
        (["--short", "7,3"], "increasing"),
        (["--without", "words"], "--without"),
        (["--conversion-lag", "-1"], "--conversion-lag"),
        (["--out", EXPORTS / "week_1.csv"], "one of the inputs"),
    ],
)
def test_forecast_command_names_invalid_option(run_cli, options, expected_error):
    exit_code, _, stderr = run_cli("forecast", EXPORTS / "week_1.csv", *options)
    assert exit_code == 2
    assert expected_error in stderr


@pytest.mark.parametrize(
    "export",
    [
        "google_ja.csv",
        "line.csv",
        "linkedin_multiline.csv",
        "meta_day_first.csv",
        "meta_ja.csv",
        "meta_same_name_twice.csv",
        "meta_unlabelled_total.csv",
        "microsoft.csv",
        "other_account.csv",
        "tiktok.xlsx",
        "warehouse_micros.csv",
        "week_1.csv",
        "week_2.csv",
        "yahoo_japan_cp932.csv",
    ],
)
def test_forecast_of_small_daily_export_gives_no_stop_probability(run_cli, export):
    exit_code, stdout, _ = run_cli("forecast", EXPORTS / export)

    assert exit_code == 0
    assert "No chance of a stop" in stdout
    assert "Stopped in" not in stdout


@pytest.mark.parametrize(
    ("export", "expected_cause"),
    [
        ("ambiguous_dates.csv", "03/04/2026"),
        ("google_excel_csv.csv", "2026-06-01 to 2026-06-25"),
        ("header_only.csv", "no rows"),
        ("mangled_ids.csv", "1.84903E+15"),
        ("meta_mixed_results.csv", "2026-02-01 to 2026-02-28"),
    ],
)
def test_forecast_of_unusable_export_names_file_and_cause(run_cli, export, expected_cause):
    exit_code, _, stderr = run_cli("forecast", EXPORTS / export)

    assert exit_code == 2
    assert export in stderr
    assert expected_cause in stderr


def test_ads_of_earlier_ending_file_are_not_inactive():
    ads = adwhy.forecast([make_ad("on time", range(42)), make_ad("behind", range(39), campaign="Search")]).ads
    assert ads["silent_days"].to_list() == [0, 0]
    assert ads["weekly_spend"].to_list() == [350, 350]


def test_forecast_of_period_rows_refers_to_decide(run_cli):
    assert "adwhy decide" in " ".join(run_cli("forecast", EXPORTS / "meta_mixed_results.csv")[2].split())


def test_ads_that_are_off_come_last_without_action():
    ads = adwhy.forecast(make_account(make_ad("off", range(26), cvr=0.01), make_ad("on", range(30))), target_cpa=12).ads
    assert ads["ad"].to_list() == ["on", "off"]
    assert ads.select("action", "money_at_risk").row(1) == (None, None)


def test_campaign_rows_get_an_action_each():
    rows = make_account(make_ad("a", range(30), cvr=0.01), make_ad("b", range(30), campaign="Search")).drop("Ad ID")
    ads = adwhy.forecast(rows, target_cpa=12).ads
    assert ads["ad"].to_list() == ["Spring", "Search"]
    assert ads["action"].null_count() == 0


@pytest.mark.parametrize(("errors", "expected_index"), [((0.3, 0.299), 0), ((0.3, 0.1), 1), ((0.1, 0.3), 0)])
def test_backtest_takes_costlier_model_only_if_significantly_better(metrics_forecast_and_model, errors, expected_index):
    timeline, rng = metrics_forecast_and_model[1].timeline, np.random.default_rng(0)

    def predict_fold(fold):
        has_event, _ = timeline.compute_lifetimes(fold.test_indices).compute_ipcw_targets(7)
        logits = (np.where(has_event ^ (rng.random(len(has_event)) < error), 1.0, -1.0) for error in (0.5, *errors))
        return [SurvivalCurves.from_logits([7], values[:, None]) for values in logits]

    assert evaluate_folds(timeline, select_holdout_fold(timeline), predict_fold, 10).model_index == expected_index


def test_explicit_method_is_used_where_the_account_supports_it(text_account, run_cli, tmp_path):
    assert adwhy.forecast(text_account, method="regression").details.method == "regression"
    text_account.filter(pl.col("Ad ID").cast(int) < 25).write_csv(path := tmp_path / "daily.csv")
    _, stdout, _ = run_cli("forecast", path, "--method", "network", "--json")
    assert json.loads(stdout)["method"] == "regression"


@pytest.mark.parametrize(
    ("options", "roles", "expected_methods"),
    [
        ({"seed": 3, "short": "2,4"}, {}, ["extended", "regression"]),
        ({}, {"image": ("Banner",)}, ["extended", "regression", "network"]),
        ({"perturb": "attention-at"}, {}, ["network"]),
        ({"method": "extended", "epochs": 2}, {}, ["extended"]),
    ],
)
def test_network_competes_only_for_media_or_its_options(metrics_forecast_and_model, options, roles, expected_methods):
    timeline, config = metrics_forecast_and_model[1].timeline, SurvivalConfig.from_options(**options)
    assert list_candidate_methods(timeline, config, ColumnRoles(**roles)) == expected_methods
