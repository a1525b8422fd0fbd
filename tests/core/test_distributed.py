import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import training_limits

import adwhy
from adwhy.preprocessing import chunked_encoding

LIMITED_COMMAND_SCRIPT = f"""
import sys
sys.path.append({str(Path(training_limits.__file__).parent)!r})
from training_limits import limit_member_count, use_single_backtest_fold
from adwhy.__main__ import run

with limit_member_count(2), use_single_backtest_fold():
    run()
"""


def run_with_two_processes(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = ["--master-addr", "127.0.0.1", "--master-port", unused.getsockname()[1]]
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        2,
        *address,
        *arguments,
    ]
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True, timeout=400).stdout


def test_distributed_predict_equals_single_process(model, model_directory, tmp_path):
    drafts = adwhy.simulate_account(ads=60, days=1, drafts=9000, seed=5).drafts
    drafts.write_csv(tmp_path / "drafts.csv")
    arguments = ("predict", model_directory, tmp_path / "drafts.csv", "--out", tmp_path / "out.csv")
    run_with_two_processes("-m", "adwhy", *arguments)
    expected = model.predict(drafts)["score"].to_numpy()
    assert pl.read_csv(tmp_path / "out.csv")["score"].to_numpy() == pytest.approx(expected, abs=1e-5)


def test_distributed_fit_matches_single_process_accuracy(account, tiny_text_backbone, tmp_path):
    """Without terms, so that the networks do all the learning."""
    past = account.daily.drop("Day")
    past.write_csv(tmp_path / "past.csv")
    options = ("--encoder", tiny_text_backbone, "--no-terms", "--outcome", "ctr", "--epochs", 12)
    (script_path := tmp_path / "limited_command.py").write_text(LIMITED_COMMAND_SCRIPT)
    output = run_with_two_processes(
        script_path, "fit", tmp_path / "past.csv", *options, "--out", tmp_path / "model", "--json"
    )
    assert json.loads(output)["beats_baseline"]
    with training_limits.limit_member_count(2), training_limits.use_single_backtest_fold():
        single_process_model = adwhy.fit(past, encoder=tiny_text_backbone, terms=False, outcome="ctr", epochs=12)
    single_correlation, distributed_correlation = (
        np.corrcoef(fitted_model.predict(account.drafts)["score"], account.draft_truth["ctr"].log())[0, 1]
        for fitted_model in (single_process_model, adwhy.load(tmp_path / "model"))
    )
    assert distributed_correlation > single_correlation - 0.03 > 0.5


def test_disk_backed_encoding_equals_in_memory(model, account, monkeypatch):
    in_memory = model.predict(account.drafts)["score"].to_numpy()
    monkeypatch.setattr(chunked_encoding, "_CHUNK_CHARACTER_COUNT", 500)
    assert model.predict(account.drafts)["score"].to_numpy() == pytest.approx(in_memory, abs=1e-5)
