"""Adaptation of a backbone: collocations, masking, supersenses, and the adapted model's storage."""

import json
import math
import shutil

import numpy as np
import polars as pl
import pytest
import torch
from tokenizers import Tokenizer

import adwhy
from adwhy.core.errors import InputError
from adwhy.core.model_config import AdaptationConfig
from adwhy.models.backend import load_backend
from adwhy.models.serialization import load_model
from adwhy.nn.pretrained.adapters import attach_updates, merge_updates, serialize_updates
from adwhy.preprocessing import wordnet
from adwhy.preprocessing.masking import find_collocations, sample_masked_words, split_units
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.training import adaptation

NOUN_FOOD, NOUN_ARTIFACT, VERB_CONTACT = 13, 6, 35


@pytest.fixture
def wordnet_directory(tmp_path):
    lines = {
        "data.noun": "  1 A licence\n01 06 n 02 boot 0 iron_boot 0 000 | footwear\n02 13 n 01 Berry 0 000 | a fruit\n",
        "data.verb": "03 35 v 01 boot 0 000 | kick\n04 35 v 01 shake 0 000 | move\n",
        "verb.exc": "shook shake\n",
    }
    for part in ("noun", "verb", "adj", "adv"):
        for name in (f"data.{part}", f"{part}.exc"):
            (tmp_path / name).write_text(lines.get(name, ""))
    return tmp_path


@pytest.fixture(scope="module")
def maskable_backbone(tiny_text_backbone, tmp_path_factory):
    """The rarest token stands in for the mask token."""
    directory = shutil.copytree(tiny_text_backbone, tmp_path_factory.mktemp("maskable") / "backbone")
    document = json.loads((directory / "tokenizer.json").read_text(encoding="utf-8"))
    document["model"]["vocab"]["[MASK]"] = document["model"]["vocab"].pop("".join(document["model"]["merges"].pop()))
    Tokenizer.from_str(json.dumps(document)).save(str(directory / "tokenizer.json"))
    return directory


def make_texts_with_collocation():
    rng = np.random.default_rng(0)
    texts = [tuple(f"w{index}" for index in rng.integers(40, size=4)) for _ in range(300)]
    return [
        (*words[:2], "new", "york", "city", *words[2:]) if index % 5 == 0 else words
        for index, words in enumerate(texts)
    ]


def test_collocations_hold_the_planted_phrase_and_few_chance_pairs():
    collocations = find_collocations(make_texts_with_collocation())

    assert ("new", "york", "city") in collocations
    assert split_units(("a", "new", "york", "city"), collocations) == [slice(0, 1), slice(1, 4)]
    assert len([ngram for ngram in collocations if all(word[0] == "w" for word in ngram)]) < 5


def test_masking_takes_whole_units_and_the_stated_fraction():
    texts = make_texts_with_collocation()
    is_masked, draws = sample_masked_words(texts, {("new", "york", "city")}, np.random.default_rng(0))

    assert is_masked.sum() / sum(map(len, texts)) == pytest.approx(0.15, abs=0.003)
    assert set(is_masked[::5, 2:5].sum(axis=1)) == {0, 3}
    assert (draws[::5, 2] == draws[::5, 4]).all()


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("boots", {NOUN_ARTIFACT, VERB_CONTACT}),
        ("booted", {VERB_CONTACT}),
        ("berries", {NOUN_FOOD}),
        ("shook", {VERB_CONTACT}),
        ("licence", set()),
    ],
)
def test_supersenses_cover_inflections(wordnet_directory, word, expected):
    assert wordnet.read_wordnet(wordnet_directory).find_supersenses(word) == expected


def test_wordnet_is_found_named_or_reported_missing(wordnet_directory, monkeypatch, caplog):
    monkeypatch.setattr(wordnet, "_DEFAULT_DIRECTORIES", ())
    monkeypatch.delenv("WNSEARCHDIR", raising=False)
    assert adaptation.load_wordnet(AdaptationConfig()) is None
    assert "wordnet-base" in caplog.text
    with pytest.raises(InputError, match=r"data\.noun"):
        adaptation.load_wordnet(AdaptationConfig(wordnet=wordnet_directory / "missing"))
    monkeypatch.setenv("WNSEARCHDIR", str(wordnet_directory))
    assert adaptation.load_wordnet(AdaptationConfig()).find_supersenses("berry") == {NOUN_FOOD}


def test_supersense_loss_matches_its_formula():
    logits = torch.tensor([[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]]).log()
    is_allowed = torch.tensor([[True, True, False], [False, False, False]])
    expected = -math.log(0.8) - (math.log(0.5) + math.log(0.3)) / 2
    assert adaptation.compute_supersense_loss(logits, is_allowed).item() == pytest.approx(expected)


def test_merged_updates_equal_attached_ones():
    torch.manual_seed(0)
    trained, merged, inputs = (
        torch.nn.Sequential(torch.nn.Linear(6, 4)),
        torch.nn.Sequential(torch.nn.Linear(6, 4)),
        torch.randn(3, 6),
    )
    merged.load_state_dict(trained.state_dict())
    updates = attach_updates(trained)
    torch.nn.init.normal_(updates["0"].up)
    merge_updates(merged, serialize_updates(updates))
    torch.testing.assert_close(merged(inputs), trained(inputs), atol=0.01, rtol=0)


def test_adaptation_lowers_both_losses(maskable_backbone, wordnet_directory, monkeypatch):
    token_losses, supersense_losses = [], []

    def record_losses(owner, name, losses):
        compute_loss = getattr(owner, name)

        def compute_recorded_loss(*arguments, **options):
            loss = compute_loss(*arguments, **options)
            losses.append(loss.item() / (len(arguments[0]) if options.get("reduction") == "sum" else 1))
            return loss

        monkeypatch.setattr(owner, name, compute_recorded_loss)

    record_losses(torch.nn.functional, "cross_entropy", token_losses)
    record_losses(adaptation, "compute_supersense_loss", supersense_losses)
    texts = [f"boots boots boots {number}" for number in range(160)]
    source = PretrainedSource.from_name(str(maskable_backbone), "")
    adaptation.adapt_backbone(source, texts, AdaptationConfig(wordnet=wordnet_directory), 0, torch.device("cpu"))

    for losses in (token_losses, supersense_losses):
        assert np.mean(losses[-5:]) < 0.9 * np.mean(losses[:5])


def test_adapted_model_predicts_the_same_after_loading(maskable_backbone, wordnet_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("adwhy.tasks.fit.task.load_backend", lambda device: load_backend(device, "torch"))
    account = adwhy.simulate_account(ads=36, days=7, drafts=3)
    options = {"adapt": True, "adapt_steps": 4, "wordnet": wordnet_directory, "unlabelled": account.drafts}
    model = adwhy.fit(account.daily, encoder=maskable_backbone, **options)
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model", load_backend("cpu", "torch"))

    def compute_states(fitted_model, **changes):
        inputs = pl.DataFrame({column: ["warm boots"] for column in model.roles.inputs})
        return fitted_model.metadata.preprocessor.replace(**changes).encode(inputs, fitted_model.backend).word_states

    assert loaded.metadata.preprocessor.backbone == model.fitted_model.metadata.preprocessor.backbone
    assert adwhy.Model(loaded).predict(account.drafts).equals(model.predict(account.drafts))
    unadapted_states = compute_states(loaded, backbone=PretrainedSource.from_name(str(maskable_backbone), ""))
    assert np.abs(compute_states(loaded) - unadapted_states).max() > 1e-3
    assert "adapted" in (tmp_path / "model" / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "expected_code"),
    [
        ({"adapt": True, "encoder": "gru"}, "fit.adaptation_without_backbone"),
        ({"masking": "random"}, "fit.adaptation_option_without_adapt"),
    ],
)
def test_adaptation_rejects_conflicting_options(options, expected_code):
    with pytest.raises(InputError) as error:
        adwhy.fit(adwhy.simulate_account(ads=24, days=7).daily, **options)
    assert error.value.message.code == expected_code
