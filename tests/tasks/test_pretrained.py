"""The shipped model. Its backbone is mocked, since tests download nothing."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
import safetensors.numpy

import adwhy
from adwhy.preprocessing.text_backbone import TextBackbone
from adwhy.tasks.model_loading import PRETRAINED_MODEL_DIRECTORY

DRAFTS = pl.DataFrame({"Title": ["This dog saved a town", "Quarterly report"], "Note": ["first", "second"]})
SCOPE = "editorial and native-ad headlines"


@pytest.fixture(autouse=True)
def mock_backbone(monkeypatch, tmp_path):
    def compute_word_states(_backbone, texts, state_size, **_options):
        seeds = [list(word.text.encode()) for words in texts for word in words]
        states = [np.random.default_rng(seed).normal(0, 0.3, state_size) for seed in seeds]
        return np.array(states, dtype=np.float16).reshape(-1, state_size)

    monkeypatch.setattr(TextBackbone, "compute_word_states", compute_word_states)
    monkeypatch.chdir(tmp_path)
    DRAFTS.write_csv("drafts.csv")


def test_directory_holds_weights_alone_and_credit():
    manifest = json.loads((PRETRAINED_MODEL_DIRECTORY / "model.json").read_text())
    arrays = safetensors.numpy.load_file(PRETRAINED_MODEL_DIRECTORY / "weights.safetensors")
    preprocessor = manifest["model"]["preprocessor"]

    assert sum(path.stat().st_size for path in PRETRAINED_MODEL_DIRECTORY.iterdir()) < 2_000_000
    assert preprocessor["lexicon"]["document_frequencies"] == {}
    assert manifest["model"]["outcomes"][0]["intercepts"]["groups"] == []
    assert {array.size for name, array in arrays.items() if "hashes" not in name} == {preprocessor["state_size"]}
    assert "CC BY 4.0" in (PRETRAINED_MODEL_DIRECTORY / "README.md").read_text()


def test_command_and_python_agree_and_state_scope(run_cli, caplog):
    code, *outputs = run_cli("predict", "pretrained", "drafts.csv", "--text", "Title", "--out", "ranked.csv")
    scores = pl.read_csv("ranked.csv")["score"].to_list()

    assert code == 0
    assert SCOPE in " ".join("".join([*outputs, caplog.text]).split())
    assert scores[0] != scores[1]
    assert adwhy.load("pretrained", text="Title").predict(DRAFTS)["score"].to_list() == pytest.approx(scores)
    assert adwhy.load("pretrained").predict(DRAFTS, text="Title")["score"].to_list() == pytest.approx(scores)


def test_explanation_names_the_users_column(run_cli, tmp_path):
    assert run_cli("explain", "pretrained", "drafts.csv", "--text", "Title", "--out", "page.html")[0] == 0
    parts = adwhy.load("pretrained", text="Title").explain(DRAFTS).rows[1].parts

    assert SCOPE in (tmp_path / "page.html").read_text()
    assert [(part.column, part.text) for part in parts] == [("Title", "Quarterly"), ("Title", "report")]


def test_evaluation_uses_the_tables_groups_and_judges_order_alone():
    model = adwhy.load("pretrained", text="Title")
    ads = pl.DataFrame({"Title": [f"story {index}" for index in range(40)], "Slot": np.arange(40) // 4})
    ranks = model.predict(ads)["score"].rank()
    ads = ads.with_columns(Impressions=10**5, Clicks=(100 * ranks * (1 + pl.col("Slot"))).cast(int))

    evaluation = model.evaluate(ads, within="Slot")

    assert evaluation.beats_baseline
    assert evaluation.metrics.keys() == {"pair_accuracy", "lift"}
    assert evaluation.metrics["pair_accuracy"].value == 1


def test_misspelled_text_column_is_rejected():
    with pytest.raises(adwhy.InputError, match="Titel"):
        adwhy.load("pretrained", text="Titel").predict(DRAFTS.rename({"Title": "Headline"}))


def test_users_directory_named_pretrained_takes_precedence(model_directory):
    shutil.copytree(model_directory, "pretrained")

    assert adwhy.load("pretrained").roles == adwhy.load(model_directory).roles
    with pytest.raises(adwhy.InputError) as error:
        adwhy.load("pretrained", text="Title")
    assert error.value.message.code == "models.text_column_not_renamable"
