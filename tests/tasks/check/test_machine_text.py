"""Machine-sounding text, on simulated styles."""

import shutil

import numpy as np
import polars as pl
import pytest
import torch

import adwhy
from adwhy.tasks.check.machine_text.machine_text_check import split_passages
from adwhy.tasks.check.machine_text.torch_curvature import compute_curvature

WORDS = ["we", "got", "the", "old", "van", "out", "and", "it", "ran", "well", "for", "a", "day", "or", "so"]
FORMAL_WORDS = [*WORDS[:9], "furthermore", "seamless", "comprehensive"]


def make_passage(rng, is_machine):
    lengths = rng.integers(11, 14, 5) if is_machine else rng.integers(7, 22, 7)
    return " ".join(" ".join(rng.choice(FORMAL_WORDS if is_machine else WORDS, length)) + "." for length in lengths)


def make_examples(labels, seed=0):
    rng = np.random.default_rng(seed)
    return pl.DataFrame({"text": [make_passage(rng, label) for label in labels], "label": labels})


def test_examples_flag_long_machine_style_and_give_no_verdict_on_short_text():
    texts = [*make_examples([1, 0], seed=1)["text"], "furthermore seamless comprehensive."]

    result = adwhy.check(pl.DataFrame({"text": texts}), machine_examples=make_examples([0, 1] * 30))

    assert result.findings.select("source_index", "verdict", "text").rows() == [(0, "sounds_machine_written", texts[0])]
    assert "sounds machine-written" in result.findings["evidence"][0]
    assert [row.machine_score is None for row in result.rows] == [False, False, True]


def test_random_labels_flag_nothing():
    examples = make_examples([0, 1] * 30).with_columns(pl.col("label").shuffle(seed=0))

    assert adwhy.check(make_examples([0, 1] * 10, seed=1).select("text"), machine_examples=examples).findings.is_empty()


def test_text_unlike_examples_is_not_flagged():
    text = "Furthermore, comprehensive international documentation guarantees seamless interoperability; " * 9

    assert adwhy.check(pl.DataFrame({"text": [text]}), machine_examples=make_examples([0, 1] * 30)).findings.is_empty()


@pytest.mark.parametrize("sentence", ["One two three four five six seven. ", "今日は新しい靴を履いて山に登りました。"])
def test_long_text_is_split_after_sentences(sentence):
    text = sentence * 70

    passages = [text[start:end] for start, end in split_passages(text)]

    assert len(passages) > 1
    assert sum(passage.count(sentence.strip()) for passage in passages) == 70


def test_curvature_is_z_score_among_sampled_sequences():
    torch.manual_seed(0)
    logits = 2 * torch.randn(6, 5)
    distribution, token_ids = torch.distributions.Categorical(logits=logits), logits.argmax(dim=1)
    samples = distribution.log_prob(distribution.sample((20_000,))).sum(dim=1)

    expected_score = (distribution.log_prob(token_ids).sum() - samples.mean()) / samples.std()
    assert compute_curvature(logits, token_ids) == pytest.approx(float(expected_score), abs=0.03)


def test_language_model_scores_english_only(tiny_text_backbone, tmp_path):
    from transformers import GPT2Config, GPT2LMHeadModel

    GPT2LMHeadModel(GPT2Config(vocab_size=400, n_positions=64, n_embd=8, n_layer=1, n_head=1)).save_pretrained(tmp_path)
    shutil.copy(tiny_text_backbone / "tokenizer.json", tmp_path)
    texts = [make_examples([0])["text"][0], "今日は新しい靴を履いて山に登りました。" * 9]

    rows = adwhy.check(pl.DataFrame({"text": texts}), language_model=str(tmp_path)).rows

    assert [row.machine_score is None for row in rows] == [False, True]
