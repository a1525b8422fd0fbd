"""The alerts and states of any series."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import hypergeom
from sklearn.metrics import roc_auc_score

import adwhy
from adwhy.simulate.monitored_series import simulate_spiking_series
from adwhy.stats import state_graph
from adwhy.tasks.monitor.torch_state_network import predict_with_network

HOURS = np.arange(900)


def make_series(factors=1, seed=0):
    values = np.exp(0.5 * np.sin(HOURS * np.pi / 12) + np.random.default_rng(seed).normal(0, 0.05, len(HOURS)))
    return pl.DataFrame({"when": np.datetime64("2026-03-02", "ms") + HOURS * 3_600_000, "price": values * factors})


def monitor_series(rows, **options):
    return adwhy.monitor(rows, date=rows.columns[0], value=rows.columns[1], **options)


def test_seasonal_noise_has_few_alerts_and_no_warning():
    results = [monitor_series(make_series(seed=seed)) for seed in range(3)]
    assert sum(len(result.alerts) for result in results) <= 3
    assert not any(result.states.warning for result in results)


@pytest.mark.parametrize(("factor", "length"), [(1.8, 1), (0.5, 30)])
def test_shift_within_daily_range_is_one_alert_at_its_start(factor, length):
    rows = make_series(np.where((HOURS >= 690) & (690 + length > HOURS), factor, 1))
    first_time = datetime(2026, 3, 2) + timedelta(hours=690)
    (alert,) = monitor_series(rows, since=first_time).alerts
    assert (alert.time, alert.metric, alert.scope) == (first_time, "price", "series")
    assert alert.observed / alert.expected == pytest.approx(factor, rel=0.2)
    assert monitor_series(rows.head(691)).alerts[-1].time == first_time
    assert monitor_series(rows.reverse(), since=first_time).alerts == (alert,)


def test_daily_file_with_title_blank_and_total_has_iso_days(write_file):
    lines = [
        f"{date(2026, 1, 1) + timedelta(day):%d %b %Y};{0 if day == 35 else 100 + day * 7 % 5}" for day in range(40)
    ]
    path = write_file("\n".join(["Signups by day", "", "day;signups", "31 Dec 2025;", *lines, "Total;4000"]))
    record = adwhy.monitor(path, date="day", value="signups").to_dict()
    assert [(alert["time"], alert["until"]) for alert in record["alerts"]] == [("2026-02-05", "2026-02-05")]


@pytest.mark.parametrize("row_count", [1, 14, 15, 400])
def test_constant_series_has_no_alert(row_count):
    result = monitor_series(make_series().head(row_count).with_columns(price=0))
    assert (result.alerts, result.is_too_short) == ((), row_count < 15)


def test_state_graph_warns_before_spike_with_precursor():
    rows, spike_indices = simulate_spiking_series(0, day_count=200, precursor_share=1)
    result = monitor_series(rows.head(spike_indices[-1]))
    assert result.states.warning.probability > 10 * result.states.warning.base_rate
    assert "from “very low value” to “very high value”" in " ".join(repr(result).split())
    assert monitor_series(rows.head(spike_indices[-1] - 18)).states.warning is None


def test_network_learns_transition_that_precedes_events():
    rng = np.random.default_rng(0)
    states = rng.integers(3, size=300)
    segments = 4.0 * states[:, None] + rng.normal(size=(300, 1)) / 2
    mixture = state_graph.fit_states(segments, 3)
    assert sorted(mixture.means[:, 0]) == pytest.approx([0, 4, 8], abs=0.3)
    graphs = state_graph.build_graphs(mixture.compute_probabilities(segments))
    labels = 1.0 * ((states[:-1] == 0) & (states[1:] == 2))
    for predictions in (
        state_graph.predict_event_probabilities(graphs, labels[:200]),
        predict_with_network(mixture, graphs, labels[:200]),
    ):
        assert roc_auc_score(labels[200:], predictions[200:]) > 0.95


def test_enrichment_p_value_matches_scipy():
    labels = 1.0 * (np.arange(300) < 12)
    assert state_graph.compute_enrichment_p_value(4, 15, labels) == pytest.approx(hypergeom.sf(3, 300, 12, 15))
