"""Write the models of format 2 and their expected outputs. Runs only while `FORMAT_VERSION` is 2."""

import json
import tempfile
from pathlib import Path

import pytest
from stored_models import STORED_DIRECTORY, compute_outputs, configure_backbones

import adwhy
from adwhy.models.serialization import FORMAT_VERSION

OUTPUT_DIRECTORY = STORED_DIRECTORY / "2"
INPUT_PATH = "../1/inputs/rows.csv"
MODEL_NAMES = ("media", "parent")
"""Together, these contain every kind of scorer."""


def main(monkeypatch, temporary_directory):
    assert FORMAT_VERSION == 2
    monkeypatch.setenv("ADWHY_CACHE", str(temporary_directory / "cache"))
    configure_backbones(monkeypatch, temporary_directory / "hub")
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    lines = []
    for name in MODEL_NAMES:
        adwhy.load(STORED_DIRECTORY / "1" / name).save(OUTPUT_DIRECTORY / name)
        outputs = compute_outputs(OUTPUT_DIRECTORY / name, OUTPUT_DIRECTORY / INPUT_PATH, {})
        lines.append(json.dumps({"model": name, "input": INPUT_PATH, "options": {}, "outputs": outputs}) + "\n")
    (OUTPUT_DIRECTORY / "outputs.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as directory:
        main(patch, Path(directory))
