"""Describe the interfaces that other programs depend on: output keys, CSV columns and option names.

`run_command` is the `run_cli` fixture, or a function with its signature.
"""

import csv
import inspect
import json
import re
import shutil
import typing
from pathlib import Path

import numpy as np
import polars as pl
from starlette.testclient import TestClient
from stored_models import STORED_DIRECTORY

import adwhy

EXPECTED_PATH = Path(__file__).parent / "released" / "interfaces.json"

# Arguments, relative to the directory that `write_inputs` fills. Every file named `out_*` is an output.
COMMANDS = {
    "inspect": "inspect inputs/export.csv --json",
    "inspect_joined": "inspect daily.csv --creatives creatives.csv --json",
    "fit_rates": "fit workbench/exports/ads.csv --impressions Views --encoder sample/backbone "
    "--epochs 1 --out new --json",
    "fit_label": "fit users.csv --label plan --field visits --epochs 1 --out new_label --json",
    "evaluate_rates": "evaluate workbench/model inputs/export_new.csv --json",
    "evaluate_ordinal": "evaluate ordinal labels.csv --json",
    "evaluate_parent": "evaluate parent labels.csv --json",
    "evaluate_rationale": "evaluate rationale labels.csv --json",
    "evaluate_value": "evaluate value labels.csv --json",
    "evaluate_duration": "evaluate censored_duration labels.csv --json",
    "predict_budget": "predict rates inputs/drafts.csv --budget 100 --out out_rows.csv",
    "predict_impressions": "predict rates inputs/drafts.csv --at-impressions 1000 --out out_rows.csv",
    **{
        f"predict_{name}": f"predict {name} inputs/rows.csv --out out_rows.csv"
        for name in ("mixer_linear", "parent", "ordinal", "rationale", "sequence", "value", "censored_duration")
    },
    "explain_rates": "explain rates inputs/drafts.csv --out out_rows.jsonl --advice-out out_advice.csv",
    **{
        f"explain_{name}": f"explain {name} inputs/two_rows.csv --out out_rows.jsonl --advice-out out_advice.csv"
        for name in ("media", "parent", "ordinal", "rationale", "sequence", "value", "censored_duration")
    },
    "audit": "audit bilstm inputs/rows.csv --rationale reason --against bilstm --rows 2 --json",
    "robustness": "robustness media inputs/rows.csv --images 1 --json",
    "madex": "madex value inputs/two_rows.csv --out out_rows.jsonl",
    "crosses": "crosses mixer_linear inputs/rows.csv --out out_rows.csv --json",
    "interactions": "interactions interactions.csv --value y --out out_result.json --json",
    "forecast": "forecast daily.csv --drafts drafts.csv --target-cpa 25 --encoder sample/backbone --epochs 1 --json "
    "--out out_ads.csv --lifetimes-out out_lifetimes.csv --drafts-out out_drafts.csv "
    "--explanations-out out_parts.jsonl",
    "report": "report few_ads.csv --encoder sample/backbone --epochs 1 --target-cpa 25 --ads-out out_ads.csv",
    "abtest_counts": "abtest variants.csv --within test --variant variant --out out_variants.csv --json",
    "abtest_users": "abtest users.csv --variant variant --metric revenue --segment plan --json "
    "--out out_variants.csv --segments-out out_segments.csv",
    "abtest_surrogate": "abtest users.csv --within test --variant variant --metric revenue --surrogate visits "
    "--past past_users.csv --out out_variants.csv --json",
    "target": "target users.csv --variant variant --metric revenue --field plan --field visits --json "
    "--out out_users.csv --segments-out out_segments.csv",
    "cache": "cache --json",
}
DRAFT = {
    "Headline": "Standard boots for every day",
    "Description": "Subscription required. Shop now.",
    "Audience": "Parents",
    "Genre": "Footwear",
}
API_REQUESTS = {
    "GET /api/model": None,
    "POST /api/predict": {"rows": [DRAFT]},
    "POST /api/explain": {"rows": [DRAFT], "outcome": "cvr"},
    "POST /api/edits": DRAFT,
    "POST /api/predict?case=unknown_column": {"rows": [{"unknown": "text"}]},
}


def simulate_users(user_count, test_count, seed):
    rng = np.random.default_rng(seed)
    test, variant, plan = rng.integers([test_count, 2, 2], size=(user_count, 3)).T
    visits = rng.poisson(5 + variant * test)
    revenue = visits + 3 * variant * plan + rng.normal(10, 1, user_count)
    labels = {"variant": np.array(["A", "B"])[variant], "plan": np.array(["free", "paid"])[plan]}
    return pl.DataFrame({"test": test, **labels, "visits": visits, "revenue": revenue})


def write_inputs(directory):
    """Copy the stored files to `directory` and add the tables that `COMMANDS` name."""
    shutil.copytree(STORED_DIRECTORY / "1", directory, dirs_exist_ok=True)
    rng = np.random.default_rng(0)
    rows = pl.read_csv(directory / "inputs" / "rows.csv")
    export = pl.read_csv(directory / "workbench" / "exports" / "ads.csv")
    account = adwhy.simulate_account(ads=120, days=70, drafts=2, seed=0)
    first, second = rng.normal(size=(2, 200))
    tables = {
        "inputs/two_rows.csv": rows.head(2),
        "inputs/export_new.csv": export.with_columns(pl.col("Ad ID") + 1000, pl.col("Headline") + " now"),
        "labels.csv": pl.concat(
            rows.with_columns(pl.col("copy") + f" {index}", pl.col("bid") + index / 1000) for index in range(1, 9)
        ),
        "daily.csv": account.daily,
        "few_ads.csv": account.daily.filter(pl.col("Ad ID").is_in(account.daily["Ad ID"].tail(4).implode())),
        "drafts.csv": account.drafts,
        "creatives.csv": account.daily.select("Ad ID", hook=pl.col("Genre") + " hook").unique(maintain_order=True),
        "users.csv": simulate_users(600, 1, seed=0),
        "past_users.csv": simulate_users(3000, 12, seed=1),
        "variants.csv": pl.DataFrame(
            {"test": list("aabb"), "variant": list("ABAB"), "impressions": 10_000, "clicks": [200, 300, 200, 220]}
        ),
        "interactions.csv": pl.DataFrame({"a": first, "b": second, "y": first * second + rng.normal(0, 0.1, 200)}),
    }
    for name, table in tables.items():
        table.write_csv(directory / name)


def collect_key_paths(value, prefix=""):
    """Return the path of every nested key, such as `rows[].score`."""
    if isinstance(value, list):
        return {path for item in value for path in collect_key_paths(item, f"{prefix}[]")}
    if isinstance(value, dict):
        children = {f"{prefix}.{key}".removeprefix("."): item for key, item in value.items()}
        return set(children).union(*(collect_key_paths(item, path) for path, item in children.items()))
    return set()


def read_output_keys(path):
    """Return a CSV file's columns in order, or the sorted key paths of a JSON or JSONL file."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        if path.suffix == ".csv":
            return next(csv.reader(file))
        return sorted(collect_key_paths(list(map(json.loads, file)) if path.suffix == ".jsonl" else json.load(file)))


def describe_command_outputs(run_command, name):
    """Run `COMMANDS[name]` in the current directory and return the keys of each output."""
    arguments = COMMANDS[name].split()
    exit_code, stdout, stderr = run_command(*arguments)
    assert exit_code == 0, stderr
    keys = {argument: read_output_keys(Path(argument)) for argument in arguments if argument.startswith("out_")}
    for file_name in keys:
        Path(file_name).unlink()
    return keys | ({"stdout": sorted(collect_key_paths(json.loads(stdout)))} if "--json" in arguments else {})


def describe_api_responses(run_command, monkeypatch):
    """Return the status code and key paths of each of `API_REQUESTS`, sent in process to `adwhy serve`."""
    responses = {}

    def send_requests(server, sockets):
        with TestClient(server.config.app, base_url=f"http://127.0.0.1:{sockets[0].getsockname()[1]}") as client:
            for request, body in API_REQUESTS.items():
                response = client.request(*request.split(), json=body)
                responses[request] = [f"status {response.status_code}", *sorted(collect_key_paths(response.json()))]

    monkeypatch.setattr("uvicorn.Server.run", send_requests)
    exit_code, _, stderr = run_command("serve", "--port", 0, "--folder", "workbench", "--no-browser")
    assert exit_code == 0, stderr
    return responses


def list_command_options(run_command, command):
    """Return the options in the help's name columns, without those that a description mentions."""
    exit_code, stdout, stderr = run_command(command, "--help")
    assert exit_code == 0, stderr
    plain_text = re.sub(r"\x1b\[[\d;]*m", "", stdout)
    name_columns = re.findall(r"^[│ ][ *]{1,4}((?:--[\w-]+[ ,/]+)+)", plain_text, re.MULTILINE)
    return sorted(re.findall(r"--[\w-]+", " ".join(name_columns)))


def list_parameters(function, names_by_variadic):
    """Return parameter names, with the index of positional ones.

    `**options` is expanded from its `Unpack[...]` annotation and from `names_by_variadic["options"]`.
    """
    names = []
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            names += [name for options in typing.get_args(parameter.annotation) for name in options.__annotations__]
            names += names_by_variadic.get(parameter.name, ())
        else:
            names.append(parameter.name)
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                names.append(f"{parameter.name} at {index}")
    return sorted(names)


def list_public_methods(owner):
    members = inspect.getmembers(owner, inspect.isfunction)
    return {name: method for name, method in members if name[0] != "_" and method.__module__.startswith("adwhy")}


def get_return_annotation(function):
    return inspect.signature(function).return_annotation


def describe_python_parameters(get_result_type=get_return_annotation, names_by_variadic=None):
    """Return the parameters of public functions, of `Model`'s methods and of their results' methods."""
    functions = {name: member for name in adwhy.__all__ if inspect.isfunction(member := getattr(adwhy, name))}
    functions |= {f"Model.{name}": method for name, method in list_public_methods(adwhy.Model).items()}
    for name, function in list(functions.items()):
        result_type = get_result_type(function)
        if result_type is not adwhy.Model:
            functions |= {f"{name}().{key}": method for key, method in list_public_methods(result_type).items()}
    return {name: list_parameters(function, names_by_variadic or {}) for name, function in functions.items()}
