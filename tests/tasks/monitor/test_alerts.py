"""The alerts of ad accounts."""

import json
import threading
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import polars as pl
import pytest
from daily_rows import MONDAY, make_account, make_ad
from diagnosed_accounts import ADS, DAYS, simulate_rows, sum_by_week

import adwhy
from adwhy.core.messages import use_language
from adwhy.simulate.monitored_series import simulate_hourly_account
from adwhy.simulate.stationary_account import simulate_stationary_account
from adwhy.tasks.monitor.report_section import build_monitoring_section
from adwhy.tasks.monitor.wording import describe_scope

IS_LATE = pl.col("Day") >= MONDAY + timedelta(70)
IS_SECOND = pl.col("Campaign") == "campaign 1"


def scale_columns(rows, condition, factor, *columns):
    return rows.with_columns(pl.col(columns) * pl.when(condition).then(factor).otherwise(1))


def list_alerts(rows, **options):
    """Return each alert's metric, name, and first and alert day as offsets from `MONDAY`."""
    return [
        (alert.metric, alert.name, (alert.since - MONDAY).days, (alert.time - MONDAY).days)
        for alert in adwhy.monitor(rows, **options).alerts
    ]


@pytest.fixture(scope="module")
def steady_rows():
    return simulate_rows(impressions=20_000)


@pytest.fixture(scope="module")
def outage_rows(steady_rows):
    return scale_columns(steady_rows, IS_SECOND & IS_LATE, 0, "Conversions")


@pytest.mark.parametrize(
    ("condition", "factor", "columns", "expected"),
    [
        (True, 0, ["Conversions"], ("tracking", None, 70, 70)),
        (IS_SECOND, 2, ["Spend"], ("cpm", "campaign 1", 70, 70)),
        (pl.col("Ad ID") == 1003, 4, ["Spend"], ("cpm", "1003", 70, 70)),
        (True, 0.5, ["Clicks", "Conversions"], ("ctr", None, 70, 70)),
        (True, 3, ["Spend", "Impressions", "Clicks", "Conversions"], ("spend", None, 70, 70)),
        (True, 0, ["Spend", "Impressions", "Clicks", "Conversions"], ("spend", None, 70, 71)),
    ],
)
def test_one_cause_gives_one_alert_at_its_level(steady_rows, condition, factor, columns, expected):
    assert list_alerts(scale_columns(steady_rows, IS_LATE & condition, factor, *columns)) == [expected]


def test_price_jump_has_its_money_at_stake_and_recovery(steady_rows):
    is_planted = IS_LATE & (pl.col("Day") < MONDAY + timedelta(74))
    (alert,) = adwhy.monitor(scale_columns(steady_rows, is_planted, 2, "Spend")).alerts
    extra_spend = steady_rows.filter(is_planted).group_by("Day").agg(pl.sum("Spend")).sort("Day")["Spend"]
    assert (alert.observed, alert.expected) == pytest.approx((24, 12), rel=0.01)
    assert alert.money_at_stake == pytest.approx(extra_spend[0], rel=0.01)
    assert alert.total_money_at_stake == pytest.approx(extra_spend.sum(), rel=0.01)
    assert (alert.status, alert.until, alert.related[0][0]) == ("recovered", MONDAY + timedelta(73), "spend")


def test_outage_after_drop_is_second_alert():
    factors = np.select([DAYS < 60, DAYS < 70], [1, 0.5], 0)
    alerts = list_alerts(simulate_rows(impressions=20_000, conversion_factors=factors))
    assert [alert[:3] for alert in alerts] == [("cvr", None, 60), ("tracking", None, 70)]


def test_shift_of_budget_between_ads_is_no_alert():
    shares = np.where((ADS % 2 == 0) == (DAYS < 60), 1.8, 0.2)
    rows = simulate_rows(impressions=20_000 * shares, click_factors=np.where(ADS % 2, 0.3, 1))
    assert list_alerts(rows) == []


def test_weekends_late_conversions_and_partial_day_are_no_alert():
    impressions = 20_000 * np.where(DAYS % 7 < 5, 1, 0.7) * np.where(DAYS < 83, 1, 0.2)
    assert list_alerts(simulate_rows(impressions=impressions, conversion_factors=1 - 0.7 ** (84 - DAYS))) == []


def test_lumpy_noise_gives_under_one_alert_a_month():
    assert sum(len(list_alerts(simulate_stationary_account(seed, day_count=90))) for seed in range(3)) < 9


def test_alerts_do_not_depend_on_later_rows():
    rng = np.random.default_rng(0)
    factors = [np.where(rng.random((3, 28)) < 0.1, 0.1, 1).repeat(6, axis=0).repeat(3, axis=1) for _ in range(2)]
    rows = simulate_rows(impressions=20_000, click_factors=factors[0], conversion_factors=factors[1])
    alerts = list_alerts(rows)
    assert len(alerts) >= 6
    for last_day in (alerts[1][3], alerts[4][3], alerts[5][3] - 1):
        known_rows = rows.filter(pl.col("Day") <= MONDAY + timedelta(last_day))
        assert list_alerts(known_rows) == [alert for alert in alerts if alert[3] <= last_day]


def test_decide_names_the_outage_that_monitor_alerts_on(outage_rows):
    (alert,), (event,) = adwhy.monitor(outage_rows).alerts, adwhy.decide(outage_rows).to_dict()["events"]
    assert (alert.metric, alert.campaign, alert.since) == (event["kind"], event["campaign"], event["since"])
    assert "in “campaign 1” have" in event["message"]


@pytest.mark.parametrize(
    ("language", "name", "expected"),
    [
        ("en", "Campaigner", "campaign “Campaigner”"),
        ("en", "Campaign_7", "“Campaign_7”"),
        ("ja", "キャンペーン春", "「キャンペーン春」"),
    ],
)
def test_scope_omits_level_that_name_starts_with(language, name, expected):
    with use_language(language):
        assert str(describe_scope("campaign", name)) == expected


def test_weekly_rows_get_alerts(outage_rows):
    assert list_alerts(sum_by_week(outage_rows)) == [("tracking", "campaign 1", 70, 76)]


def test_each_currency_is_an_account():
    ads = [
        make_ad(f"{currency} {index}", range(12), cvr=np.where(np.arange(12) < 9, 0.3, cvr), Currency=currency)
        for currency, cvr in (("USD", 0.3), ("EUR", 0))
        for index in range(2)
    ]
    (alert,) = adwhy.monitor(make_account(*ads)).alerts
    assert (alert.metric, alert.scope, alert.account, alert.currency) == ("tracking", "account", "EUR", "EUR")


@pytest.mark.parametrize("hour_format", ["number", "range", "timestamp"])
def test_hourly_price_jump_is_found_within_hours(hour_format):
    rows = simulate_hourly_account(0, ad_count=4, day_count=9)
    hour, first_time = pl.col("Hour of day"), datetime(2026, 3, 10, 11)
    time = pl.col("Day").cast(pl.Datetime) + pl.duration(hours=hour)
    rows = scale_columns(rows, time >= first_time, 3, "Spend")
    if hour_format == "range":
        rows = rows.with_columns(time.dt.strftime("%H:00:00 - %H:59:59").alias("Hour of day"))
    elif hour_format == "timestamp":
        rows = rows.with_columns(Day=time.dt.strftime("%Y-%m-%d %H:%M")).drop("Hour of day")
    (alert,) = adwhy.monitor(rows, since="24h").alerts
    assert (alert.metric, alert.scope, alert.since) == ("cpm", "account", first_time)
    assert alert.time <= first_time + timedelta(hours=2)


def test_since_selects_alerts_and_sets_exit_code(run_cli, outage_rows, tmp_path):
    outage_rows.write_csv(path := tmp_path / "daily.csv")
    for options, expected in [((), (0, 1)), (("--since", "14d"), (3, 1)), (("--since", "2026-05-13"), (0, 0))]:
        exit_code, output, _ = run_cli("monitor", path, "--json", *options)
        assert (exit_code, len(json.loads(output)["alerts"])) == expected
    exit_code, _, error = run_cli("monitor", path, "--since", "yesterday")
    assert (exit_code, "'yesterday'" in error) == (2, True)


@pytest.fixture
def webhook():
    """Yield the address of a local server, and the bodies that it receives. It rejects the path /revoked."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(404 if "revoked" in self.path else 204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", bodies
        server.shutdown()


def test_webhook_gets_escaped_summary_only_with_alerts(webhook, outage_rows, caplog):
    (url, bodies), rows = webhook, outage_rows.with_columns(pl.col("Campaign").replace("campaign 1", "<!channel>"))
    adwhy.monitor(rows, webhook=f"{url}/hook", since="1d")
    assert bodies == []
    adwhy.monitor(rows, webhook=f"{url}/revoked?key=1")
    assert "&lt;!channel&gt;" in bodies[0]["text"]
    assert bodies[0]["alerts"][0]["name"] == "<!channel>"
    assert "HTTP 404" in caplog.text
    assert "revoked" not in caplog.text
    with pytest.raises(adwhy.InputError, match="https"):
        adwhy.monitor(rows, webhook=url.replace("http", "ftp"))


def test_report_has_section_only_with_alert(steady_rows):
    def build_section(rows):
        return build_monitoring_section(adwhy.monitor(rows), events=())

    assert not build_section(steady_rows).body
    rows = steady_rows.with_columns(pl.col("Campaign").replace("campaign 1", "<b>"))
    section = build_section(scale_columns(rows, IS_LATE & (pl.col("Campaign") == "<b>"), 2, "Spend"))
    assert "<svg" in section.body
    assert "“&lt;b&gt;”" in section.body
    assert [line.kind for line in section.recommendations] == ["alert"]


def test_period_totals_are_rejected(steady_rows):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.monitor(steady_rows.drop("Day").group_by("Campaign", "Ad ID").sum())
    assert error.value.message.code == "monitor.periods_required"
