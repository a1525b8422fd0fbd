"""Alerts, early warnings and month-end forecasts of `monitor`, beside simple baselines."""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, run_command, run_parts
from nab import LabeledSeries, load_series, score_alarms

import adwhy
from adwhy.simulate.monitored_series import simulate_hourly_account, simulate_spiking_series
from adwhy.simulate.stationary_account import simulate_stationary_account
from adwhy.stats import state_graph
from adwhy.tasks.monitor.series import build_layout
from adwhy.tasks.monitor.states import build_segments, choose_state_count

PANEL_HEADERS = {
    "Campaign name": "Campaign",
    "literal": "Campaign",
    "Amount spent (USD)": "Spend",
    "Cost": "Spend",
    "Results": "Conversions",
    "Impr.": "Impressions",
    "Link clicks": "Clicks",
}
PANEL_DAY_STEPS = {"tiktok_daily": 1, "meta_week_a": 1, "meta_week_b": 1, "google_campaigns": 14}
PLANTS = {"Outage": ("Conversions", 0.0), "CPM doubled": ("Spend", 2.0), "CPM up 50%": ("Spend", 1.5)}
MIN_CAMPAIGN_SHARE, MIN_LOST_CONVERSIONS = 0.1, 20
SEGMENT_HOURS = 6


def load_panel(data_directory: Path, name: str) -> pl.DataFrame:
    rows = pl.read_csv(data_directory / "ad_panels" / f"{name}.csv", infer_schema=False)
    metrics = pl.col("Spend", "Impressions", "Clicks", "Conversions").str.replace_all(",", "").cast(pl.Float64)
    return rows.rename(PANEL_HEADERS, strict=False).with_columns(pl.col("Day").str.to_date(), metrics)


def find_median_alarms(values: np.ndarray, history_length: int, cooldown_length: int) -> list[int]:
    """Alarm at five robust standard deviations from the rolling median."""
    alarms: list[int] = []
    for index in range(3, len(values)):
        history = values[max(index - history_length, 0) : index]
        median = np.median(history)
        is_far = abs(values[index] - median) > 5 * 1.4826 * np.median(np.abs(history - median))
        if is_far and (not alarms or index - alarms[-1] > cooldown_length):
            alarms.append(index)
    return alarms


def compute_state_graphs(values: np.ndarray, step_hours: float, training_share: float):
    """Return the states of the first segments, every segment's graph, and the steps in a segment."""
    length = round(SEGMENT_HOURS / step_hours)
    segment_count = len(values) // length
    layout = build_layout(np.arange(segment_count * length), step_hours)
    _, segments = build_segments({"value": values[: segment_count * length]}, layout, length, segment_count)
    training_count = int(training_share * segment_count)
    mixture = state_graph.fit_states(segments[:training_count], choose_state_count(training_count))
    return mixture, state_graph.build_graphs(mixture.compute_probabilities(segments)), length


def benchmark_nab(data_directory: Path) -> None:
    """Score the ad-exchange series, and the three others, on which the settings were chosen."""

    def find_alerts(series: LabeledSeries) -> list[int]:
        rows = pl.DataFrame({"time": series.times, "value": series.values})
        times = [alert.time for alert in adwhy.monitor(rows, date="time", value="value").alerts]
        return np.searchsorted(series.times, np.array(times, dtype=series.times.dtype)).tolist()

    def find_rare_transitions(series: LabeledSeries) -> list[int]:
        """Alarm on a transition with a probability under 2% among the earlier ones."""
        step_hours = np.median(np.diff(series.times)) / np.timedelta64(1, "h")
        _, graphs, length = compute_state_graphs(series.values, step_hours, 0.15)
        surprises = [
            state_graph.compute_surprises(graphs[index : index + 1], state_graph.estimate_transitions(graphs[:index]))
            for index in range(len(graphs))
        ]
        indices = np.flatnonzero(np.ravel(surprises) > -np.log(0.02))
        return ((indices[np.diff(indices, prepend=-9) > 4] + 2) * length - 1).tolist()

    detectors = {
        "`monitor`": find_alerts,
        "Rolling median": lambda series: find_median_alarms(series.values, 168, 24),
        "Rare transitions of the state graph": find_rare_transitions,
    }
    all_series = load_series(data_directory)
    print_table(
        ("Detector", "Series", "Score", "Windows found", "False alarms"),
        (
            (name, group, f"{tally.score:.1f}", f"{tally.found_count} of {tally.window_count}", tally.false_alarm_count)
            for group, is_exchange in (("Ad exchange", True), ("Others", False))
            for name, detect in detectors.items()
            for tally in [
                score_alarms((item, detect(item)) for item in all_series if ("exchange" in item.name) == is_exchange)
            ]
        ),
    )


def list_plant_sites(rows: pl.DataFrame, day_step: int) -> Iterator[tuple[date, str | None]]:
    """Yield days from the fourth, each for the account and for its largest campaign that has run for four days."""
    for day in rows["Day"].unique().sort()[3:-1:day_step]:
        yield day, None
        if "Campaign" in rows:
            days = rows.filter(pl.col("Day").is_between(day - timedelta(3), day + timedelta(1)))
            spend = days.group_by("Campaign", "Day").agg(pl.sum("Spend"))
            shares = spend.with_columns(share=pl.col("Spend") / pl.sum("Spend").over("Day"))
            campaigns = shares.group_by("Campaign").agg(pl.min("share"), pl.len()).filter(len=5).sort("share")
            if len(campaigns) and campaigns["share"][-1] >= MIN_CAMPAIGN_SHARE:
                yield day, campaigns["Campaign"][-1]


def benchmark_planted(data_directory: Path) -> None:
    """Plant one shift at a time in the real accounts, and read each as an export of the next day."""
    outcomes = defaultdict(list)
    for name, day_step in PANEL_DAY_STEPS.items():
        all_rows = load_panel(data_directory, name)
        for day, campaign in list_plant_sites(all_rows, day_step):
            rows = all_rows.filter(pl.col("Day").is_between(day - timedelta(55), day + timedelta(1)))
            is_member = pl.lit(True) if campaign is None else pl.col("Campaign") == campaign
            is_planted = is_member & (pl.col("Day") >= day)
            for plant, (column, factor) in PLANTS.items():
                planted = rows.with_columns(pl.col(column) * pl.when(is_planted).then(factor).otherwise(1))
                is_found = any(
                    alert.time >= day
                    and alert.metric in (("cpm",) if factor else ("tracking", "cvr"))
                    and (alert.campaign == campaign or None in (alert.campaign, campaign))
                    for alert in adwhy.monitor(planted).alerts
                )
                ratio = pl.sum(column) / pl.sum("Impressions" if factor else "Clicks")
                rates = planted.filter(is_member).group_by("Day").agg(ratio).sort("Day")[column].fill_nan(0).to_numpy()
                is_baseline_found = max(find_median_alarms(rates, 14, 0), default=0) >= len(rates) - 2
                if not factor and rows.filter(is_planted)[column].sum() < MIN_LOST_CONVERSIONS:
                    plant = f"Outage of under {MIN_LOST_CONVERSIONS} conversions"
                outcomes[plant, name.removesuffix("_a").removesuffix("_b")].append((is_found, is_baseline_found))
    print_table(
        ("Planted", "Account", "Cases", "Found by the next day", "Rolling median"),
        ((*key, len(cases), *np.sum(cases, axis=0)) for key, cases in sorted(outcomes.items())),
    )


def benchmark_quiet(_: Path) -> None:
    """Count the alerts of accounts in which nothing changes. Seeds below 100 served to choose the settings."""
    accounts = {
        "40 ads, 100 conversions a day": lambda seed: simulate_stationary_account(seed, day_count=90),
        "The same, with noise that lasts for days": lambda seed: simulate_stationary_account(
            seed, day_count=90, autocorrelation=0.7
        ),
        "6 ads, 5 conversions a day": lambda seed: simulate_stationary_account(
            seed, ad_count=6, day_count=90, daily_spend=100
        ),
        "8 ads, hourly": lambda seed: simulate_hourly_account(seed, day_count=30),
    }

    def count_monthly_alerts(rows: pl.DataFrame) -> np.ndarray:
        ratios = [("Spend", "Impressions"), ("Clicks", "Impressions"), ("Conversions", "Clicks")]
        totals = rows.group_by(pl.col("^Day|Hour of day$")).agg(pl.sum("Spend", "Impressions", "Clicks", "Conversions"))
        totals = totals.sort(pl.col("^Day|Hour of day$"))
        metrics = [totals["Spend"], *((totals[top] / totals[bottom]).fill_nan(0) for top, bottom in ratios)]
        lengths = (168, 24) if "Hour of day" in rows else (14, 0)
        baseline_count = sum(len(find_median_alarms(metric.to_numpy(), *lengths)) for metric in metrics)
        return np.array([len(adwhy.monitor(rows).alerts), baseline_count]) * 30 / rows["Day"].n_unique()

    print_table(
        ("Account", "False alerts a month", "Rolling median, on the account's totals only"),
        (
            (name, *np.mean([count_monthly_alerts(simulate(seed)) for seed in range(100, 112)], axis=0).round(2))
            for name, simulate in accounts.items()
        ),
    )


def benchmark_states(data_directory: Path) -> None:
    """Predict whether an event begins in the next segment, training on the first 60% of each series."""
    from sklearn.metrics import roc_auc_score

    from adwhy.tasks.monitor.torch_state_network import predict_with_network

    def score_methods(values: np.ndarray, event_indices: np.ndarray, step_hours: float) -> list[float]:
        mixture, graphs, length = compute_state_graphs(values, step_hours, 0.6)
        events = 1.0 * np.isin(np.arange(1, len(graphs) + 2), event_indices // length)
        labels, split = events[1:], int(0.6 * len(graphs))
        state_graphs = graphs.sum(axis=1, keepdims=True)
        predictions = (
            state_graph.predict_event_probabilities(graphs, labels[:split]),
            predict_with_network(mixture, graphs, labels[:split], events[:-1]),
            state_graph.predict_event_probabilities(state_graphs, labels[:split]),
        )
        return [roc_auc_score(labels[split:], prediction[split:]) for prediction in predictions]

    def list_simulated_cases(precursor_share: float) -> Iterator[list[float]]:
        for seed in range(100, 104):
            rows, spike_indices = simulate_spiking_series(seed, day_count=365, precursor_share=precursor_share)
            yield score_methods(rows["value"].to_numpy(), spike_indices, 1)

    def list_real_cases() -> Iterator[list[float]]:
        for series in load_series(data_directory):
            centers = np.array([(first + last) // 2 for first, last in series.windows])
            if centers.min() < 0.6 * len(series.values) < centers.max():
                step_hours = np.median(np.diff(series.times)) / np.timedelta64(1, "h")
                yield score_methods(series.values, centers, step_hours)

    cases = {
        "Simulated, 80% of spikes with a precursor": list_simulated_cases(0.8),
        "Simulated, no precursor": list_simulated_cases(0),
        "NAB series with events in both parts": list_real_cases(),
    }
    print_table(
        ("Series", "Count", "Transitions", "Network", "Latest state only"),
        ((name, len(scores := list(items)), *np.mean(scores, axis=0).round(2)) for name, items in cases.items()),
    )


def benchmark_pacing(data_directory: Path) -> None:
    """Forecast each whole month from its 5th, 10th, 15th, 20th and 25th day."""

    def list_errors(rows: pl.DataFrame) -> Iterator[tuple[str, float, float, bool]]:
        for (month,), month_rows in rows.group_by(pl.col("Day").dt.truncate("1mo"), maintain_order=True):
            day_count = pl.select(pl.lit(month).dt.days_in_month()).item()
            for day in (5, 10, 15, 20, 25) if month_rows["Day"].n_unique() == day_count else ():
                last_day = month.replace(day=day)
                known_rows = rows.filter(pl.col("Day").is_between(last_day - timedelta(111), last_day))
                forecast = adwhy.monitor(known_rows).pacing[0]
                for column, estimate in (("Spend", forecast.spend), ("Conversions", forecast.conversions)):
                    total = month_rows[column].sum()
                    run_rate = month_rows.filter(pl.col("Day") <= last_day)[column].sum() * day_count / day
                    is_covered = estimate.low <= total <= estimate.high
                    yield column, abs(estimate.value / total - 1), abs(run_rate / total - 1), is_covered

    accounts = {
        "Google": [load_panel(data_directory, "google_campaigns")],
        "TikTok": [load_panel(data_directory, "tiktok_daily")],
        "Simulated": [
            simulate_stationary_account(seed, ad_count=12, day_count=60, autocorrelation=0.7)
            for seed in range(100, 112)
        ],
    }
    errors = pl.DataFrame(
        [(name, *row) for name, tables in accounts.items() for rows in tables for row in list_errors(rows)],
        schema=["account", "metric", "error", "run_rate_error", "is_covered"],
        orient="row",
    )
    means = errors.group_by("account", "metric", maintain_order=True).agg(pl.len(), pl.all().mean())
    print_table(
        ("Account", "Total", "Forecasts", "Mean error", "Month's run rate", "Within the 90% interval"),
        ((*row[:3], *(f"{value:.1%}" for value in row[3:])) for row in means.iter_rows()),
    )


def benchmark_speed(_: Path) -> None:
    """Time the whole command, as the best of three runs."""
    tables = {
        "2,000 ads, 90 days": simulate_stationary_account(100, ad_count=2000, day_count=90, daily_spend=100_000),
        "100 ads, 90 days, hourly": simulate_hourly_account(100, ad_count=100, day_count=90),
    }
    with tempfile.TemporaryDirectory() as directory:
        path, rows = Path(directory, "export.csv"), []
        for name, table in tables.items():
            table.write_csv(path)
            rows.append((name, f"{len(table):,}", min(run_command("monitor", path, "--json") for _ in range(3))))
    print_table(("Account", "Rows", "Time and memory"), rows)


if __name__ == "__main__":
    logging.getLogger("adwhy").setLevel(logging.ERROR)
    parts = [benchmark_nab, benchmark_planted, benchmark_quiet, benchmark_states, benchmark_pacing, benchmark_speed]
    run_parts(__doc__, parts)
