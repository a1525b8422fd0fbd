"""No option or `save` method overwrites an input or a file of another kind."""

import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from writing_stubs import StubGenerator, replace_downloads

import adwhy
from adwhy.core.messages import Message
from adwhy.interfaces.cli import demo
from adwhy.rendering import records
from adwhy.simulate.carryover import simulate_interacting_ads
from adwhy.simulate.funnels import simulate_asset_report
from adwhy.simulate.link_graphs import simulate_site_links
from adwhy.simulate.repeat_orders import simulate_repeat_orders
from adwhy.simulate.responses import simulate_offer_responses
from adwhy.simulate.shop import simulate_shop
from adwhy.tasks.registry import TASKS, load_task

EXPORT = "Day,Ad name,Impressions,Clicks,Spend\n2026-09-01,A,1000,10,5\n2026-09-01,B,1000,30,5\n"
OUTPUTS = [(command, output) for command in TASKS for output in load_task(command).outputs]
FILE_OPTIONS = [(command, output.name, kind.suffix) for command, output in OUTPUTS for kind in output.writers]
KINDS = {kind for _, output in OUTPUTS for kind in output.writers}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("week_1.csv", "week_2.csv"):
        Path(name).write_text(EXPORT, encoding="utf-8-sig")


def read_tree():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_rejected(run_cli, expected_message, *arguments):
    expected_tree = read_tree()
    exit_code, output, error = run_cli(*arguments)
    assert (exit_code, output, error.count("\n")) == (2, "", 1)
    assert expected_message in error
    assert read_tree() == expected_tree


def find_matching_kinds(path):
    return {kind for kind in KINDS if kind.matches_file(Path(path))}


def get_output_kind(command, output_name, suffix):
    output = next(output for output in load_task(command).outputs if output.name == output_name)
    return next(kind for kind in output.writers if kind.suffix == suffix)


@pytest.mark.parametrize("command", TASKS)
def test_config_has_no_unchecked_output_option(command):
    option_names = load_task(command).config_type.list_options()
    assert [name for name in option_names if re.search(r"(^|_)out$|^save", name)] == []


@pytest.mark.parametrize(("command", "output_name", "suffix"), FILE_OPTIONS)
def test_output_option_rejects_users_file_before_reading_inputs(run_cli, command, output_name, suffix):
    Path(f"mine{suffix}").write_text(EXPORT, encoding="utf-8-sig")
    task = load_task(command)
    argument_count = 1 + task.uses_model + sum(field.is_required for field in task.config_type.list_options().values())
    arguments = [*["missing"] * argument_count, f"--{output_name.replace('_', '-')}", f"mine{suffix}"]
    assert_rejected(run_cli, f"mine{suffix} is not an earlier output", command, *arguments)


def test_save_mapping_with_forgotten_name_keeps_export(run_cli):
    assert_rejected(run_cli, "week_1.csv", "inspect", "--save-mapping", "week_1.csv", "week_2.csv")


@pytest.mark.parametrize("option", ["--creatives", "--mapping", "--drafts", None])
@pytest.mark.parametrize("spelling", ["week_1.csv", "sub/../week_1.csv", "symlink.csv", "hardlink.csv"])
def test_output_rejects_input_under_any_spelling(run_cli, option, spelling):
    Path("sub").mkdir()
    Path("symlink.csv").symlink_to("week_1.csv")
    Path("hardlink.csv").hardlink_to("week_1.csv")
    arguments = filter(None, ("forecast", "week_2.csv", option, "week_1.csv", "--out", spelling))
    assert_rejected(run_cli, "is one of the inputs", *arguments)


def test_outputs_with_one_name_are_rejected(run_cli):
    Path("link.csv").symlink_to("ads.csv")
    assert_rejected(
        run_cli, "the same file", "forecast", "week_1.csv", "--out", "ads.csv", "--lifetimes-out", "link.csv"
    )


def test_unwritable_output_is_rejected_before_reading_inputs(run_cli):
    assert_rejected(run_cli, "cannot be written", "fit", "missing.csv", "--out", "week_1.csv/model")
    assert_rejected(run_cli, "cannot be written", "report", "missing.csv", "--out", "week_1.csv/report.html")


def test_save_mapping_replaces_earlier_mapping_unless_it_is_the_input(run_cli):
    Path("roles.toml").touch()
    for _ in range(2):
        assert run_cli("inspect", "week_1.csv", "--save-mapping", "roles.toml")[0] == 0
    assert find_matching_kinds("roles.toml") == {get_output_kind("inspect", "save_mapping", ".toml")}
    arguments = ("inspect", "week_1.csv", "--mapping", "roles.toml", "--save-mapping", "roles.toml")
    assert_rejected(run_cli, "is one of the inputs", *arguments)
    with pytest.raises(adwhy.InputError, match="is one of the inputs"):
        adwhy.inspect("week_1.csv", mapping="roles.toml").save_mapping("roles.toml")


def test_every_output_is_recognized_as_its_own_kind(
    run_cli, account, model, model_directory, monkeypatch, tiny_text_backbone
):
    replace_downloads(monkeypatch, tiny_text_backbone, StubGenerator())
    daily = adwhy.simulate_account(ads=12, days=20).daily
    daily.write_csv("daily.csv")
    daily.drop("Day").unique("Ad ID", maintain_order=True).write_csv("totals.csv")
    account.drafts[:1].write_csv("drafts.csv")
    simulate_site_links(page_count=20).write_csv("site.csv")
    simulate_asset_report(0).write_csv("assets.csv")
    simulate_repeat_orders(0, customer_count=60).write_csv("repeats.csv")
    simulate_interacting_ads(0, creative_count=3)[0].write_csv("interacting.csv")
    rng = np.random.default_rng(0)
    pl.DataFrame({name: rng.integers(2, size=300) for name in ("variant", "plan", "sales")}).write_csv("users.csv")
    simulate_offer_responses(8, 6)[0].write_csv("offers.csv")
    simulate_shop(customers=80, items=12).orders.write_csv("shop.csv")
    users = "users.csv --variant variant --metric sales"
    for last_day in daily["Day"].unique().sort()[[12, 19]]:
        adwhy.decide(adwhy.add(daily.filter(pl.col("Day") <= last_day), store="store").store)
    Path("ids.csv").write_text("Ad ID,Spend,ad,action\n1,5,1,stop\n", encoding="utf-8")
    runs = [
        ("scorecard store", "out.csv"),
        (
            "forecast daily.csv --drafts drafts.csv --epochs 1",
            "out.csv lifetimes_out.csv drafts_out.csv explanations_out.jsonl",
        ),
        ("report totals.csv --encoder gru --epochs 1", "out.html ads_out.csv"),
        ("decide daily.csv", "out.csv budgets_out.csv"),
        *(("bulk ids.csv --platform meta --decisions ids.csv", f"out.{suffix}") for suffix in ("csv", "txt", "xlsx")),
        *((f"{command} daily.csv", "out.csv") for command in ("concepts", "funnel", "brief")),
        ("changes daily.csv", "out.csv campaigns_out.csv"),
        ("monitor daily.csv", "out.csv"),
        ("cohorts repeats.csv", "out.csv customers_out.csv events_out.csv"),
        ("carryover interacting.csv", "out.csv"),
        ("breakdown daily.csv --by Audience", "out.csv"),
        ("assets assets.csv", "out.csv"),
        ("check drafts.csv --platform google", "out.csv"),
        (
            "trends daily.csv --days 7 --encoder none --no-embeddings",
            "out.csv terms_out.csv associations_out.csv embeddings_out.csv save_lexicon.toml",
        ),
        ("links site.csv --match products", "out.csv radii_out.csv"),
        ("report totals.csv --encoder gru --epochs 1", "out.xlsx"),
        ("inspect daily.csv", "save_mapping.toml"),
        ("predict model drafts.csv", "out.csv"),
        ("write model drafts.csv", "out.csv"),
        ("plan model drafts.csv", "out.csv"),
        ("explain model drafts.csv", "out.jsonl advice_out.csv"),
        ("explain model drafts.csv", "out.html"),
        ("madex model drafts.csv --queries 200", "out.jsonl"),
        ("interactions users.csv --value sales --field plan --field variant", "out.json"),
        ("recommend shop.csv --method popularity", "out.csv segments_out.csv segment_items_out.csv"),
        ("related shop.csv", "out.csv"),
        (f"abtest {users}", "out.csv segments_out.csv page_out.html"),
        ("personalize offers.csv --subject customer --variant offer --metric spend", "out.csv responses_out.csv"),
        (f"target {users} --field plan", "out.csv segments_out.csv"),
    ]
    shutil.copytree(model_directory, "model")
    expected = {path.name: set() for path in Path().glob("*.csv")}
    for command_line, file_names in runs:
        command, *arguments = command_line.split()
        for path in map(Path, file_names.split()):
            arguments += [f"--{path.stem.replace('_', '-')}", f"{command}.{path}"]
            expected[f"{command}.{path}"] = {get_output_kind(command, path.stem, path.suffix)}
        exit_code, _, error = run_cli(command, *arguments)
        assert exit_code == 0, error
    expected |= {path.name: set() for path in Path().glob("bulk.out.undo.*")}
    quoted_predictions = model.predict(account.drafts[:2].with_columns(pl.lit(1).alias('a, "b"\nc')))
    records.write_csv(quoted_predictions, Path("quoted.csv"))
    records.write_csv(pl.DataFrame({"a": [1], "a × b": ["1 × 2"]}), Path("crosses.csv"))
    expected |= {"quoted.csv": expected["predict.out.csv"], "crosses.csv": {get_output_kind("crosses", "out", ".csv")}}

    assert {path.name: find_matching_kinds(path) for path in Path().glob("*.*")} == expected
    assert set().union(*expected.values()) == KINDS


@pytest.mark.parametrize(
    "header", ["ad,campaign,currency,day,spend", "ad,action,score,ctr,rank", "text,label,score", "ad,name,campaign"]
)
def test_users_table_with_similar_header_is_no_output(header):
    Path("mine.csv").write_text(f"{header}\n", encoding="utf-8-sig")
    assert find_matching_kinds("mine.csv") == set()


def test_save_methods_reject_users_files(account, model):
    explanation = model.explain(account.drafts[:1])
    saves = [
        (adwhy.inspect("week_1.csv").save_mapping, "mine.toml"),
        (adwhy.report("week_1.csv").save, "mine.html"),
        (adwhy.abtest("week_1.csv", variant="Ad name").save, "mine.html"),
        (adwhy.compare({"a": model}, account.drafts[:1]).save, "mine.html"),
        (adwhy.forecast(adwhy.simulate_account(ads=12, days=20).daily, epochs=1).save_explanations, "mine.jsonl"),
        (explanation.save, "mine.html"),
        (explanation.save, "mine.jsonl"),
    ]
    for save, name in saves:
        Path(name).write_text('{"text": "mine"}')
        with pytest.raises(adwhy.InputError, match="would be lost"):
            save(name)
        assert Path(name).read_text() == '{"text": "mine"}'
        Path(name).unlink()
        save(name)
        save(name)


@pytest.mark.parametrize(
    "name", ["past.csv", "drafts.csv", "ranked.csv", "report.html", "SIMULATED.txt", "tour.txt", "tour/test.csv"]
)
def test_demo_keeps_users_file_in_earlier_demo_directory(run_cli, monkeypatch, name):
    def stop_demo(*_, **__):
        raise adwhy.InputError(Message("tasks.model_required"))

    monkeypatch.setattr(demo, "_show_weekly_work", stop_demo)
    monkeypatch.setattr(demo, "simulate_tables", lambda _, seed: (b"export %d" % seed, b"drafts %d" % seed))
    for seed in (0, 1):
        assert "no fitted model" in run_cli("demo", "--seed", seed)[2]
    Path("adwhy-demo", name).write_text(EXPORT)
    assert_rejected(run_cli, "would be lost", "demo")
