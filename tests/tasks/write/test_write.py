"""`write`, as a command and a method, with scripted generators and a local server."""

import json
import socket
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from writing_stubs import StubGenerator, corrupt_text, has_same_facts, replace_downloads, serve_chat_api

import adwhy
from adwhy.core.errors import InputError
from adwhy.simulate.drafts import simulate_drafts

ROW = {
    "Headline": "Standard boots, made to last",
    "Description": "Shop now.",
    "Audience": "Retirees",
    "Genre": "Footwear",
}


def make_drafts(*headlines, **cells):
    return pl.DataFrame([ROW | {"Headline": headline} | cells for headline in headlines or [ROW["Headline"]]])


@pytest.fixture
def generator(monkeypatch, tiny_text_backbone):
    replace_downloads(monkeypatch, tiny_text_backbone, generator := StubGenerator())
    return generator


def test_command_writes_ranked_rewrites_with_predicts_scores(run_cli, generator, model, model_directory, tmp_path):
    make_drafts("", ROW["Headline"]).write_csv(tmp_path / "drafts.csv")
    arguments = [
        model_directory,
        tmp_path / "drafts.csv",
        "--text",
        "Headline",
        "--count",
        2,
        "--out",
        tmp_path / "out.csv",
    ]
    exit_code, output, _ = run_cli("write", *arguments)
    rewrites = pl.read_csv(tmp_path / "out.csv")
    scores = model.predict(make_drafts(ROW["Headline"], *rewrites["text"]))["score"]

    assert (exit_code, rewrites["source_index"].to_list(), rewrites["rank"].to_list()) == (0, [1, 1], [1, 2])
    assert rewrites.row(0, named=True)["changes"] == "“Standard” → “Handmade”"
    assert "only if it is true" in rewrites["reason"][0]
    assert "The text is empty" in " ".join(output.split())
    np.testing.assert_allclose(rewrites["score"], scores[1:], atol=1e-4)
    np.testing.assert_allclose(rewrites["gain"], scores[1:] - scores[0], atol=1e-4)


def test_top_rewrites_raise_the_true_click_rate(generator, model, account):
    drafts = account.drafts[:8]
    top_rewrites = model.write(drafts, count=1)

    def compute_true_effect(text, audience):
        effects = (effect for effect in account.true_effects if effect.audience in (None, audience))
        return sum(effect.ctr for effect in effects if effect.word in text.lower())

    gains = [
        compute_true_effect(text, drafts["Audience"][index])
        - compute_true_effect(drafts["Headline"][index], drafts["Audience"][index])
        for index, text in top_rewrites.select("source_index", "text").rows()
    ]
    assert np.sum(gains) / len(drafts) > 0.1
    assert not top_rewrites.filter(
        pl.col("text").str.contains("(?i)affordable") & ~pl.col("source_text").str.contains("(?i)affordable")
    ).height


@pytest.mark.parametrize("language", ["en", "ja"])
def test_corrupting_generator_changes_no_fact(generator, model, language):
    generator.write_texts = lambda draft: corrupt_text(draft, 10, len(draft))
    drafts = simulate_drafts(6, language, seed=1)
    rewrites = model.write(make_drafts(*drafts["text"]), count=20)

    assert len(rewrites) > 5
    for index, text in rewrites.select("source_index", "text").rows():
        assert has_same_facts(drafts["text"][index], text, drafts["facts"][index]), text


def test_model_without_skill_promises_no_gain(generator, model):
    fitted_model = model.fitted_model
    backtest = fitted_model.metadata.backtest
    outcomes = {name: replace(evaluation, beats_baseline=False) for name, evaluation in backtest.outcomes.items()}
    metadata = fitted_model.metadata.replace(backtest=replace(backtest, outcomes=outcomes))
    rewrites = adwhy.Model(replace(fitted_model, metadata=metadata)).write(make_drafts())

    assert rewrites.select("gain", "win_probability").null_count().row(0) == (3, 3)
    assert rewrites["reason"].str.contains("no gain is promised").all()
    assert "winning_phrase" not in " ".join(rewrites["origin"])


@pytest.mark.parametrize(("style", "expected_sign"), [("shorter", -1), ("longer", 1)])
def test_style_sets_the_length(generator, model, style, expected_sign):
    draft = "Meet our really warm boots for the trip"
    generator.write_texts = lambda _: ["Meet our warm boots for the trip", f"{draft} you take"]
    lengths = model.write(make_drafts(draft), style=style)["text"].str.len_chars().to_numpy().astype(int)
    assert set(np.sign(lengths - len(draft))) == {expected_sign}


def test_rewrites_fit_the_platform_and_keep_named_phrases(generator, model):
    draft = "Meet our really warm boots for you"
    generator.write_texts = lambda _: ["Meet our really warm boots", "Our really warm boots for you", f"{draft} now"]
    texts = model.write(make_drafts(draft), platform="google", keep="meet our", count=9)["text"].to_list()
    assert "Meet our really warm boots" in texts
    assert all(len(text) <= 30 and text.startswith("Meet our") for text in texts)


def test_text_option_chooses_among_columns_and_past_ads_supply_endings(generator, model, account):
    drafts = make_drafts(Description="Designed in our own studio. Buy it.")
    rewrites = model.write(drafts, text="Description", past=account.daily, count=9)
    endings = rewrites.filter(pl.col("reason").str.contains("ending"))["text"]

    assert set(rewrites["source_text"]) == set(drafts["Description"])
    assert len(endings)
    assert all(account.daily["Description"].str.ends_with(text.partition(". ")[2]).any() for text in endings)


def test_gaps_are_filled_without_new_facts(generator, model):
    generator.write_texts = lambda _: [
        "Meet the boots that keep you dry in the rain.",
        "Meet the boots that keep you dry and in the rain.",
        "Meet the boots that Nordvik makes in the rain.",
        "Meet the boots that last 3 days in the rain.",
        "Meet the boots that keep your feet really warm and quiet in the rain.",
        "Try the boots that keep you warm in the rain.",
    ]
    rewrites = model.write(make_drafts("Meet the boots that ___ in the rain."), words=10)
    assert rewrites.select("text", "gain", "changes").rows() == [
        ("Meet the boots that keep you dry in the rain.", None, "adds “keep you dry”")
    ]


def test_without_a_language_model_nothing_is_loaded(model, monkeypatch):
    monkeypatch.setattr("adwhy.tasks.write.writer.PretrainedSource", None)
    monkeypatch.setattr("adwhy.tasks.write.writer.load_common_words", None)
    rewrites = model.write(make_drafts("Meet Our Standard Boots", "Boots that ___"), language_model="none", count=1)
    assert rewrites.select("source_index", "text").rows() == [(0, "Meet Our Handmade Boots")]


def test_model_of_a_label_is_rejected(generator, review_model):
    with pytest.raises(InputError, match="cannot rank copy"):
        review_model.write(pl.DataFrame({"text": ["good"]}))


def test_ad_names_are_not_rewritten(generator):
    with pytest.raises(InputError, match="names of ads"):
        adwhy.load("pretrained").write(
            pl.DataFrame({"Ad name": ["video 495"], "Impressions": [9], "Clicks": [1]}), text="Ad name"
        )


def test_server_gets_the_draft_and_its_answers_are_validated(monkeypatch, tiny_text_backbone, model):
    replace_downloads(monkeypatch, tiny_text_backbone)
    monkeypatch.setenv("ADWHY_GENERATOR_KEY", "secret")
    content = (
        '<think>hm</think>Versions:\n1. "Now meet our warm boots. Get 20% off."\n2) Meet our warm boots. Get 30% off.'
    )
    documents = {
        "/v1/models": {"data": [{"id": "llama"}]},
        "/v1/chat/completions": {"choices": [{"message": {"content": content}}]},
    }
    with serve_chat_api(lambda path, _: (200, documents[path])) as (url, requests):
        rewrites = model.write(make_drafts("Meet our warm boots. Get 20% off."), generator=url, count=20)
    path, authorization, body = requests[-1]

    assert (path, authorization, body["model"]) == ("/v1/chat/completions", "Bearer secret", "llama")
    assert "Meet our warm boots. Get 20% off." in body["messages"][-1]["content"]
    assert "Shop now" not in json.dumps(body)
    assert rewrites.filter(origin="language_model")["text"].to_list() == ["Now meet our warm boots. Get 20% off."]


@pytest.mark.parametrize(
    ("status", "document", "expected"),
    [
        (401, {}, "ADWHY_GENERATOR_KEY"),
        (404, {"error": "no such model"}, "no such model"),
        (307, {}, "307"),
        (200, [], "chat completion"),
    ],
)
def test_server_error_names_its_cause(monkeypatch, tiny_text_backbone, model, status, document, expected):
    replace_downloads(monkeypatch, tiny_text_backbone)
    with serve_chat_api(lambda *_: (status, document)) as (url, requests), pytest.raises(InputError, match=expected):
        model.write(make_drafts(), generator=f"{url}/v1", language_model="llama")
    assert len(requests) == 1


def test_unusable_server_address_is_reported(monkeypatch, tiny_text_backbone, model):
    replace_downloads(monkeypatch, tiny_text_backbone)
    with pytest.raises(InputError, match="http or https"):
        model.write(make_drafts(), generator="localhost:11434")
    with socket.socket() as bound_socket:  # It does not listen, so a connection is refused.
        bound_socket.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="did not answer"):
            model.write(make_drafts(), generator=f"http://127.0.0.1:{bound_socket.getsockname()[1]}")
