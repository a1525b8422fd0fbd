"""Saving and loading a model directory, including failed and interrupted saves."""

import copy
import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
import safetensors.numpy

import adwhy
from adwhy.backends.torch.networks import get_torch_networks


@pytest.fixture
def model_directory(model_directory, tmp_path):
    return shutil.copytree(model_directory, tmp_path / "model")


def read_files(model_directory):
    return {path.name: path.read_bytes() for path in model_directory.iterdir()}


def test_loaded_model_equals_saved_model(model, model_directory, account):
    loaded = adwhy.load(model_directory)
    assert sorted(read_files(model_directory)) == ["README.md", "model.json", "weights.safetensors"]
    assert loaded.predict(account.drafts, budget=50).equals(model.predict(account.drafts, budget=50))
    assert loaded.backtest == model.backtest
    assert "better than average" in (model_directory / "README.md").read_text(encoding="utf-8")


def test_save_replaces_existing_model(model, model_directory):
    (model_directory / "README.md").write_text("older")
    model.save(model_directory)
    assert (model_directory / "README.md").read_text(encoding="utf-8").startswith("# adwhy model")
    assert [path.name for path in model_directory.parent.iterdir()] == ["model"]


@pytest.mark.parametrize("name", ["notes.txt", "README.md", "model.json"])
def test_save_leaves_other_directory_unchanged(model, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(adwhy.InputError) as error:
        model.save(tmp_path)
    assert error.value.message.code == "models.output_not_a_model"
    with pytest.raises(adwhy.InputError) as error:
        model.save(tmp_path / name)
    assert error.value.message.code == "models.output_is_file"
    assert read_files(tmp_path) == {name: b"{}"}


def test_save_keeps_other_file_in_model_directory(model, model_directory):
    (model_directory / "ranked.csv").write_text("mine")
    with pytest.raises(adwhy.InputError) as error:
        model.save(model_directory)
    assert error.value.message.code == "models.output_has_other_files"
    assert error.value.message.parameters["filename"] == "ranked.csv"
    assert (model_directory / "ranked.csv").read_text() == "mine"


@pytest.mark.parametrize("step", ["write_text", "replace"])
def test_failed_save_keeps_earlier_model(model, model_directory, monkeypatch, step):
    def fail(*_, **__):
        raise OSError(28, "No space left on device")

    expected_files = read_files(model_directory)
    monkeypatch.setattr(Path, step, fail)
    with pytest.raises(adwhy.InputError, match="No space left"):
        model.save(model_directory)
    assert read_files(model_directory) == expected_files
    assert [path.name for path in model_directory.parent.iterdir()] == ["model"]


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors"])
@pytest.mark.parametrize(
    "corrupt_file",
    [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-20]), lambda path: path.write_text("[]")],
)
def test_load_names_corrupt_file(model_directory, name, corrupt_file):
    corrupt_file(model_directory / name)
    with pytest.raises(adwhy.InputError) as error:
        adwhy.load(model_directory)
    assert error.value.message.code == "models.corrupt_model"
    assert error.value.message.parameters["filename"] == name


def test_load_rejects_newer_format(model_directory):
    manifest = json.loads((model_directory / "model.json").read_bytes())
    (model_directory / "model.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(adwhy.InputError) as error:
        adwhy.load(model_directory)
    assert error.value.message.code == "models.newer_format"
    assert error.value.message.parameters["version"] == 99


def corrupt_weight(fitted):
    ensemble = copy.deepcopy(fitted.ensemble)
    next(get_torch_networks(ensemble).members[0].parameters()).data.view(-1)[0] = math.nan
    return replace(fitted, ensemble=ensemble)


def corrupt_random_effect_std(fitted):
    first, *other_outcomes = fitted.metadata.outcomes
    invalid_outcome = first.model_construct(**vars(first) | {"random_effect_std": math.inf})
    return replace(fitted, metadata=fitted.metadata.replace(outcomes=(invalid_outcome, *other_outcomes)))


def corrupt_backtest(fitted):
    backtest = replace(fitted.metadata.backtest, shrinkage={"ctr": math.nan, "cvr": 1.0})
    return replace(fitted, metadata=fitted.metadata.replace(backtest=backtest))


@pytest.mark.parametrize("corrupt", [corrupt_weight, corrupt_random_effect_std, corrupt_backtest])
def test_save_rejects_non_finite_model(model, model_directory, corrupt):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.Model(corrupt(model.fitted_model)).save(model_directory)
    assert error.value.message.code == "models.fit_diverged"
    assert adwhy.load(model_directory).backtest == model.backtest


def test_save_rejects_model_that_does_not_load(model, model_directory, monkeypatch):
    save_tensors = safetensors.numpy.save
    monkeypatch.setattr(
        safetensors.numpy, "save", lambda tensors: save_tensors({"training.row_hashes": tensors["training.row_hashes"]})
    )
    with pytest.raises(adwhy.InputError) as error:
        model.save(model_directory)
    assert error.value.message.code == "models.saved_model_unreadable"
    assert adwhy.load(model_directory).backtest == model.backtest


@pytest.mark.parametrize("is_recreated", [False, True])
def test_load_recovers_interrupted_save(model, model_directory, is_recreated):
    model_directory.rename(model_directory.with_name(".model.adwhy-backup"))
    if is_recreated:
        model_directory.mkdir()
    assert adwhy.load(model_directory).backtest == model.backtest
    assert list(model_directory.parent.iterdir()) == [model_directory]


def test_save_recovers_interrupted_save_before_checking_directory(model, model_directory):
    (model_directory / "notes.txt").write_text("mine")
    model_directory.rename(model_directory.with_name(".model.adwhy-backup"))
    with pytest.raises(adwhy.InputError) as error:
        model.save(model_directory)
    assert error.value.message.code == "models.output_has_other_files"
    assert error.value.message.parameters["filename"] == "notes.txt"
    assert (model_directory / "notes.txt").read_text() == "mine"


def test_fit_saves_model_when_one_ad_has_every_click(tmp_path):
    index = pl.int_range(40)
    ads = pl.select(
        size=index % 3, ad_set=index // 4, impressions=1000, clicks=(index == 0) * 900, conversions=(index == 0) * 50
    )
    adwhy.fit(ads, field="size", within="ad_set", encoder="gru", epochs=1).save(tmp_path / "model")
    model = adwhy.load(tmp_path / "model")
    assert not model.backtest.beats_baseline
    assert model.predict(ads)["cvr"][0] == pytest.approx(50 / 900, rel=0.2)
