import csv
import json
import subprocess
import sys

import polars as pl
import pytest
from reviews import make_reviews

import adwhy
from adwhy.backends.onnx.text import load_word_state_runtime
from adwhy.preprocessing.encoders import TEXT_ERROR_HINT
from adwhy.preprocessing.pretrained import PretrainedSource


@pytest.fixture
def drafts(account, tmp_path):
    account.drafts[:5].write_csv(tmp_path / "drafts.csv")
    return tmp_path / "drafts.csv"


@pytest.fixture
def past(tmp_path):
    adwhy.simulate_account(ads=40).daily.write_csv(tmp_path / "past.csv")
    return tmp_path / "past.csv"


@pytest.mark.usefixtures("single_member_ensemble")
def test_fit_predict_explain_evaluate_agree(run_cli, past, drafts, tmp_path):
    model_directory = tmp_path / "model"
    code, out, _ = run_cli("fit", past, "--encoder", "gru", "--epochs", 2, "--out", model_directory, "--json")
    backtest = json.loads(out)
    assert (code, backtest["creatives"], backtest["split"]) == (0, 40, "time")
    assert backtest["beats_baseline"] in (True, False)

    assert run_cli("predict", model_directory, drafts, "--out", tmp_path / "out.csv")[0] == 0
    predicted = pl.read_csv(tmp_path / "out.csv")
    assert predicted.columns[6:] == ["score", "ctr", "ctr_low", "ctr_high", "cvr", "cvr_low", "cvr_high"]

    assert run_cli("explain", model_directory, drafts, "--out", tmp_path / "out.jsonl")[0] == 0
    lines = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [line["score"] for line in lines] == pytest.approx(predicted["score"].to_list())
    assert set(lines[0]["parts"][0]) == {"column", "text", "start", "end", "effect", "attention"}
    assert set(lines[0]["parts"][-1]) == {"column", "text", "effect"}

    metrics = json.loads(run_cli("evaluate", model_directory, past, "--json")[1])["metrics"]
    assert set(metrics["pair_accuracy"]) == {"value", "low", "high", "baseline"}


def test_demo_keeps_users_files(run_cli, tmp_path):
    (tmp_path / "past.csv").write_text("mine")
    assert run_cli("demo", "--out", tmp_path)[0] == 2
    assert (tmp_path / "past.csv").read_text() == "mine"


def test_input_errors_exit_2_with_one_line_and_write_nothing(run_cli, past, drafts, model_directory, tmp_path):
    small_export, out = tmp_path / "few.csv", tmp_path / "out"
    adwhy.simulate_account(ads=5).daily.write_csv(small_export)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    arguments_by_message = {
        "Did you mean 'Headline'?": ("fit", past, "--text", "headlin", "--out", out),
        "too few ads": ("fit", small_export, "--out", out),
        "nothing to compare": ("fit", past, "--within", "Ad ID", "--out", out),
        "has more clicks": (
            "fit",
            past,
            "--clicks",
            "Impressions",
            "--impressions",
            "Link clicks",
            "--out",
            out,
        ),
        "one kind of outcome": ("fit", past, "--label", "Genre", "--value", "Purchases", "--out", out),
        "--epochs": ("fit", past, "--epochs", 0, "--out", out),
        "absent.csv": ("fit", tmp_path / "absent.csv", "--out", out),
        "not an adwhy model, so": ("fit", past, "--out", tmp_path),
        "is not an adwhy model": ("predict", out, drafts),
        "would be lost": ("predict", model_directory, drafts, "--out", drafts),
        "README.md is one of the inputs": ("predict", model_directory, drafts, "--out", model_directory / "README.md"),
        "saved as .csv": ("predict", model_directory, drafts, "--out", tmp_path / "out.xlsx"),
        "saved as .html.": ("report", past, "--out", tmp_path / "out.pdf"),
        ".html or .jsonl": ("explain", model_directory, drafts, "--out", tmp_path / "out.pdf"),
        "no column 'Impressions'": ("evaluate", model_directory, drafts),
    }
    for message, arguments in arguments_by_message.items():
        code, output, error = run_cli(*arguments)
        assert (code, output, error.count("\n")) == (2, "", 1), message
        assert message in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_users_text_stays_text(run_cli, account, model_directory, tmp_path):
    texts = ["=1+1", "@home", "-50% today", "<script>alert(1)</script>", "[/bold] \x1b[2J sale"]
    account.drafts[:5].with_columns(Headline=pl.Series(texts), Change=pl.lit("-1.5")).write_csv(tmp_path / "drafts.csv")
    _, ranked, _ = run_cli("predict", model_directory, tmp_path / "drafts.csv", "--out", tmp_path / "out.csv")
    _, explained, _ = run_cli("explain", model_directory, tmp_path / "drafts.csv", "--out", tmp_path / "out.html")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["Headline"] for row in rows] == ["'=1+1", "'@home", "'-50% today", *texts[3:]]
    assert rows[0]["Change"] == "-1.5"
    assert "[/bold]" in explained
    assert "\x1b" not in ranked + explained
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "&lt;" in page
    assert not any(sign in page for sign in ("<script", "http://", "https://"))


def test_predict_and_explain_after_fit_import_no_unneeded_library(tiny_text_backbone, tmp_path, run_cli):
    make_reviews(40).write_csv(reviews_path := tmp_path / "reviews.csv")
    options = ("--text", "text", "--label", "label", "--encoder", tiny_text_backbone, "--epochs", 1)
    assert run_cli("fit", reviews_path, *options, "--out", tmp_path / "model")[0] == 0
    load_word_state_runtime.__wrapped__(PretrainedSource.from_name(str(tiny_text_backbone), TEXT_ERROR_HINT), None)
    script = f"""
import sys, adwhy, polars
model, drafts = adwhy.load({str(tmp_path / "model")!r}, device="cpu"), polars.DataFrame({{"text": ["a new text"]}})
model.predict(drafts), model.explain(drafts)
print(*{{"torch", "transformers", "onnx", "sklearn", "scipy.stats"}} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout.split() == []


def test_fit_imports_no_unneeded_library(tiny_text_backbone):
    source = PretrainedSource.from_name(str(tiny_text_backbone), TEXT_ERROR_HINT)
    load_word_state_runtime.__wrapped__(source, None)  # The one-time export needs transformers.
    script = f"""
import sys, adwhy
adwhy.fit(adwhy.simulate_account(ads=30).daily, encoder={str(tiny_text_backbone)!r}, epochs=1)
print(*{{"transformers", "torch._dynamo", "sklearn", "scipy.stats"}} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout.split() == []


def test_help_imports_no_numerical_library():
    script = """
import atexit, sys
from adwhy.interfaces.cli import main
atexit.register(lambda: print("imported:", *{"torch", "scipy", "numpy", "polars"} & set(sys.modules)))
main(["--help"])
"""
    output = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert output.splitlines()[-1] == "imported:"


def test_help_lists_weekly_work_first(run_cli):
    output = run_cli("--help")[1]
    positions = [
        output.index(text) for text in ("Weekly work", " report ", " forecast ", "creatives ─", " fit ", "Setup")
    ]
    assert positions == sorted(positions)
