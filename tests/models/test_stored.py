"""Files stored by earlier releases open and give the outputs that those releases recorded."""

import hashlib
import json
import shutil

import numpy as np
import polars as pl
import pytest
import safetensors.torch
from stored_models import STORED_DIRECTORY, compute_outputs

import adwhy
from adwhy.core.model_config import ModelConfig
from adwhy.interfaces.web.state import WorkbenchState
from adwhy.interfaces.web.workspace import Workspace

FORMAT_1_DIRECTORY = STORED_DIRECTORY / "1"
RECORDS = [
    json.loads(line) | {"directory": path.parent}
    for path in sorted(STORED_DIRECTORY.glob("*/outputs.jsonl"))
    for line in path.read_bytes().splitlines()
]
NETWORK_PREFIXES_BY_FORMAT = {"1": ("0.", "1."), "2": ("network.",)}
WORKBENCH_IMPRESSIONS = json.loads((FORMAT_1_DIRECTORY / "expected.json").read_bytes())["impressions"]
# Backbone states are cached in float16, where float32 rounding differences can change the last bit.
TOLERANCE = 1e-4

pytestmark = pytest.mark.usefixtures("stored_backbones")
parametrize_models = pytest.mark.parametrize(
    "record", RECORDS, ids=lambda record: f"{record['directory'].name}/{record['model']}"
)


def assert_matches(actual, expected, path="outputs"):
    """Compare JSON values recursively. `actual` may have additional keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path}.{key} is missing"
            assert_matches(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_matches(actual[index], value, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=TOLERANCE, abs=TOLERANCE if ".score" in path else 1e-6), path
    else:
        assert actual == expected, path


def compute_record_outputs(model_directory, record):
    return compute_outputs(model_directory, record["directory"] / record["input"], record["options"])


def zero_tensors(model_directory, prefixes):
    """Zero the tensors whose names start with one of `prefixes`, and update the checksum."""
    weights_path, manifest_path = model_directory / "weights.safetensors", model_directory / "model.json"
    tensors = safetensors.torch.load(weights_path.read_bytes())
    weights = safetensors.torch.save(
        {name: tensor * 0 if name.startswith(prefixes) else tensor for name, tensor in tensors.items()}
    )
    weights_path.write_bytes(weights)
    manifest = json.loads(manifest_path.read_bytes()) | {"weights_sha256": hashlib.sha256(weights).hexdigest()}
    manifest_path.write_text(json.dumps(manifest), encoding="utf-8")


def compute_zeroed_score_error(record, prefixes, tmp_path):
    """Return the largest change of a score, in multiples of the tolerance."""
    model_directory = shutil.copytree(record["directory"] / record["model"], tmp_path / "model")
    zero_tensors(model_directory, prefixes)
    scores = adwhy.load(model_directory).predict(record["directory"] / record["input"])["score"].to_numpy()
    expected_scores = np.array(record["outputs"]["predictions"]["score"])
    return np.max(np.abs(scores - expected_scores) / (TOLERANCE * np.maximum(1, np.abs(expected_scores))))


@pytest.mark.parametrize("model_name", ["rates", "media", "parent", "value"])
def test_exported_networks_reproduce_recorded_outputs(model_name, monkeypatch):
    monkeypatch.setattr("adwhy.backends.onnx.backend.is_torch_imported", lambda: False)
    monkeypatch.setattr("adwhy.backends.torch.networks.TorchNetworks.predict_outputs", None)
    record = next(record for record in RECORDS if record["model"] == model_name)
    assert_matches(compute_record_outputs(record["directory"] / model_name, record), record["outputs"])


@parametrize_models
def test_stored_model_reproduces_recorded_outputs(record):
    assert_matches(compute_record_outputs(record["directory"] / record["model"], record), record["outputs"])


@parametrize_models
def test_stored_model_reproduces_recorded_outputs_after_save(record, tmp_path):
    adwhy.load(record["directory"] / record["model"]).save(tmp_path / "model")

    assert_matches(compute_record_outputs(tmp_path / "model", record), record["outputs"])


@parametrize_models
def test_stored_model_with_zeroed_networks_exceeds_tolerance(record, tmp_path):
    assert compute_zeroed_score_error(record, NETWORK_PREFIXES_BY_FORMAT[record["directory"].name], tmp_path) > 10


@pytest.mark.parametrize(
    ("name", "prefix"), [("rationale", "marker."), ("value", "1."), ("fine_tuned", "0.trunk.inputs.encoder.tuned.")]
)
def test_stored_model_with_zeroed_component_exceeds_tolerance(name, prefix, tmp_path):
    (record,) = (record for record in RECORDS if record["directory"] / record["model"] == FORMAT_1_DIRECTORY / name)

    assert compute_zeroed_score_error(record, prefix, tmp_path) > 10


def test_stored_model_recognizes_its_training_rows():
    export = pl.read_csv(FORMAT_1_DIRECTORY / "inputs" / "export.csv")
    new_ads = export.with_columns(pl.col("Ad ID") + 1000, pl.col("Headline 1") + " now")

    evaluation = adwhy.load(FORMAT_1_DIRECTORY / "rates").evaluate(pl.concat([export, new_ads]))
    assert evaluation.to_dict()["left_out"] == len(export)


def test_stored_mapping_restores_roles_and_reading_options():
    export_path = FORMAT_1_DIRECTORY / "inputs" / "semicolons.csv"
    inspection = adwhy.inspect(export_path, mapping=FORMAT_1_DIRECTORY / "mapping.toml")

    assert (inspection.totals["impressions"], inspection.totals["clicks"]) == (1200, 30)
    assert "2026-04-03" in json.dumps(inspection.to_dict())


def test_stored_workbench_mapping_restores_roles():
    directory = FORMAT_1_DIRECTORY / "workbench"
    inspection = adwhy.inspect(directory / "exports" / "ads.csv", mapping=directory / "mapping.toml")

    assert inspection.totals["impressions"] == WORKBENCH_IMPRESSIONS


def test_stored_workbench_restores_choices_model_and_drafts(tmp_path):
    workspace = Workspace(shutil.copytree(FORMAT_1_DIRECTORY / "workbench", tmp_path / "workbench"))
    workspace.initialize_directory()
    state = WorkbenchState(workspace, ModelConfig())

    assert (state.fit_status.state, workspace.read_config().target_cpa) == ("idle", 25)
    assert [draft["Headline"] for draft in workspace.read_saved_drafts()] == ["Modern jackets from our catalogue"]
    assert state.inspect_exports()[1].totals["impressions"] == WORKBENCH_IMPRESSIONS
    assert len(state.editor.reference_ads.ads) == 96
    assert len(workspace.read_drafts().cells) == 6
