"""Recovery from an interrupted fit and from a full disk."""

import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch

import adwhy
from adwhy.core import cache
from adwhy.training import checkpoints

KILL_AFTER_CHECKPOINTS_SCRIPT = """
import os, sys
from adwhy.interfaces.cli import main
from adwhy.stats import splits
from adwhy.training import checkpoints

splits._SINGLE_FOLD_MIN_CREATIVE_COUNT = 1
checkpoints.CHECKPOINT_INTERVAL_SECONDS, save, saves = 0, checkpoints.Checkpoint.save, []

def save_and_kill(*arguments):
    saves.append(save(*arguments))
    if len(saves) == int(sys.argv[1]):
        os._exit(137)

checkpoints.Checkpoint.save = save_and_kill
main(sys.argv[2:])
"""
OPTIONS = ("--encoder", "gru", "--epochs", "3", "--outcome", "ctr")


@pytest.fixture(scope="module")
def export_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "export.csv"
    adwhy.simulate_account(ads=60, days=3).daily.drop("Day").write_csv(path)
    return path


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ADWHY_CACHE", str(tmp_path / "cache"))


@contextmanager
def limit_file_size(size):
    resource = pytest.importorskip("resource", reason="Windows has no limit on file size")
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)


def test_killed_fit_resumes_with_identical_result(run_cli, export_path, tmp_path, monkeypatch):
    saves, save = [], checkpoints.Checkpoint.save
    monkeypatch.setattr("adwhy.stats.splits._SINGLE_FOLD_MIN_CREATIVE_COUNT", 1)
    monkeypatch.setattr(checkpoints, "CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpoints.Checkpoint, "save", lambda *arguments: saves.append(save(*arguments)))
    run_cli("fit", export_path, *OPTIONS, "--out", tmp_path / "expected")
    epoch_count = len(saves)

    # Kill the process during the second-to-last network's training.
    arguments = [
        "-c",
        KILL_AFTER_CHECKPOINTS_SCRIPT,
        str(epoch_count - 5),
        "fit",
        export_path,
        *OPTIONS,
        "--out",
        tmp_path / "model",
    ]
    assert subprocess.run([sys.executable, *arguments]).returncode == 137
    assert not (tmp_path / "model").exists()
    run_cli("fit", export_path, *OPTIONS, "--out", tmp_path / "model")
    assert len(saves) == epoch_count + 5
    for name in ("weights.safetensors", "model.json"):
        assert (tmp_path / "model" / name).read_bytes() == (tmp_path / "expected" / name).read_bytes()
    assert cache.get_cache_usage().checkpoint_bytes == 0


def test_checkpoint_with_other_key_or_corrupt_file_is_ignored():
    def save_and_interrupt():
        with checkpoints.use_checkpoints("these rows"):
            checkpoints.Checkpoint().save({"weights": torch.ones(9)})
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        save_and_interrupt()
    with checkpoints.use_checkpoints("other rows"):
        assert checkpoints.Checkpoint().load() == {}
    (path,) = cache.get_checkpoint_directory().rglob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-4])
    with checkpoints.use_checkpoints("these rows"):
        assert checkpoints.Checkpoint().load() == {}


def test_full_disk_preserves_existing_model(model, tmp_path):
    model.save(directory := tmp_path / "models" / "model")
    expected = {path.name: path.read_bytes() for path in directory.iterdir()}
    with pytest.raises(adwhy.InputError) as error, limit_file_size(10_000):
        model.save(directory)
    assert error.value.message.code == "core.write_failed"
    assert {path.name: path.read_bytes() for path in directory.iterdir()} == expected
    assert list(directory.parent.iterdir()) == [directory]
