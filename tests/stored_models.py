"""Helpers shared by the tests of stored models and the scripts that record their expected outputs."""

import json
import shutil
from pathlib import Path

import adwhy

STORED_DIRECTORY = Path(__file__).parent / "stored"
BACKBONE_NAMES = ("backbone", "vision")


def configure_backbones(monkeypatch, hub_directory):
    """Serve the stored backbones as `sample/<name>` from an offline hub cache, in float32 on any processor."""
    for name in BACKBONE_NAMES:
        snapshot = hub_directory / f"models--sample--{name}" / "snapshots" / ("0" * 40)
        shutil.copytree(STORED_DIRECTORY / "1" / name, snapshot)
        (snapshot.parents[1] / "refs").mkdir()
        (snapshot.parents[1] / "refs" / "main").write_text(snapshot.name)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(hub_directory))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: False)


def compute_outputs(model_directory, input_path, predict_options):
    """Return a stored model's public outputs, as JSON values."""
    model = adwhy.load(model_directory)
    predictions = model.predict(input_path, **predict_options)
    output_columns = predictions.columns[predictions.columns.index("score") :]
    outputs = {
        "predictions": predictions.select(output_columns).to_dict(as_series=False),
        "backtest": model.backtest.to_dict(),
        "crosses": [cross.fields for cross in model.crosses],
    }
    if model.roles.label:
        outputs["probabilities"] = model.probabilities(input_path).to_dict(as_series=False)
    return json.loads(json.dumps(outputs, default=str))
