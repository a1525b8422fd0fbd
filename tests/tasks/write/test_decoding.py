"""The token tree and the beam search, on an untrained language model and on a scripted one."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import log_softmax
from writing_stubs import COMMON_WORDS

from adwhy.backends.onnx.decoder import OnnxDecoder
from adwhy.core.errors import InputError
from adwhy.models.backend import load_backend
from adwhy.models.decoder import TokenTree
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.tasks.write import fluency
from adwhy.tasks.write.beam_search import BeamSearch, Branch, Prompt, Segment
from adwhy.tasks.write.invariants import InvariantFinder
from adwhy.tasks.write.local_generator import LocalGenerator
from adwhy.tasks.write.requests import build_fill_request, build_rewrite_request

FINDER = InvariantFinder(COMMON_WORDS, frozenset())


@pytest.fixture(scope="module")
def tiny_language_model(tiny_text_backbone, tmp_path_factory):
    """Its source, and the module that it was saved from."""
    from transformers import LlamaConfig, LlamaForCausalLM

    directory = tmp_path_factory.mktemp("language_model")
    shutil.copy(tiny_text_backbone / "tokenizer.json", directory)
    template = "{% for message in messages %}{{ message.content }}|{% endfor %}"
    (directory / "tokenizer_config.json").write_text(json.dumps({"eos_token": "|", "chat_template": template}))
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 4, "num_key_value_heads": 2}
    module = LlamaForCausalLM(LlamaConfig(vocab_size=400, num_hidden_layers=2, initializer_range=0.5, **sizes))
    module.eval().save_pretrained(directory)
    return PretrainedSource.from_name(str(directory), ""), module


@pytest.mark.parametrize("backend_name", ["onnx", "torch"])
def test_tree_gives_each_branch_the_models_own_probabilities(tiny_language_model, backend_name):
    source, module = tiny_language_model
    decoder = load_backend("cpu", backend_name).load_decoder(source)
    prompt, texts = (3, 1, 4), [(5, 9, 2, 6), (5, 9, 7, 7, 8), (5, 1)]
    tree, _ = TokenTree.create_empty(decoder.state_shape).add_chain(decoder, prompt)

    assert isinstance(decoder, OnnxDecoder) == (backend_name == "onnx")
    for ids, actual in zip(texts, fluency.compute_token_log_probabilities(decoder, tree, texts), strict=True):
        expected = module(torch.tensor([prompt + ids])).logits[0, len(prompt) : -1].log_softmax(dim=1).detach().numpy()
        np.testing.assert_allclose(actual[1:], expected[range(len(ids) - 1), ids[1:]], atol=1e-4)


class BigramDecoder:
    """The next token depends on the last one alone."""

    state_shape = (2, 1, 1, 1)

    def __init__(self, successors):
        self.logits = np.full((10, 10), -20, dtype=np.float32)
        for token, probabilities in successors.items():
            self.logits[token, list(probabilities)] = np.log(list(probabilities.values()))

    def compute_outputs(self, inputs):
        return self.logits[inputs.ids[0, inputs.output_indices]], np.zeros((2, 1, inputs.ids.size, 1), dtype=np.float32)


# After 1, the draft has 2. Of its alternatives, 5 and 8 join the draft at 3, 7 does through 5, and 6 does not.
BIGRAMS = {0: {1: 1}, 1: {2: 0.5, 6: 0.2, 5: 0.1, 7: 0.1, 8: 0.1}, 2: {3: 1}, 3: {4: 1}, 5: {3: 1}, 6: {9: 1}}
BIGRAMS |= {7: {5: 1}, 8: {3: 1}, 9: {9: 1}}


def test_beam_search_returns_the_allowed_changes_that_join():
    decoder = BigramDecoder(BIGRAMS)
    search = BeamSearch(decoder, lambda token: token != 8, 8, -3, np.random.default_rng(0))
    prompt = Prompt(TokenTree.create_empty(decoder.state_shape), (0,))
    results = search.find_texts(prompt, None, (1, 2, 3, 4), [Branch(1, [Segment([(3, 4)], 0, 3)])])

    assert {ids for ids, _ in results} == {(1, 5, 3, 4), (1, 7, 5, 3, 4)}
    assert search.find_texts(prompt, prompt, (1, 2, 3, 4), [Branch(1, [Segment([(3, 4)], 0, 3)])]) == []


def test_fluency_losses_match_the_bigram_probabilities():
    decoder = BigramDecoder(BIGRAMS)
    tree, log_probabilities = TokenTree.create_empty(decoder.state_shape), log_softmax(decoder.logits, axis=1)
    losses = fluency.compute_fluency_losses(decoder, tree, (0, 1, 2, 3, 4), [(0, 1, 5, 3, 4), (0, 1, 6, 3, 4)])
    np.testing.assert_allclose(losses, [(0, -np.log(0.1)), (-log_probabilities[6, 3], -np.log(0.2))], atol=1e-4)


def test_local_generator_keeps_the_fixed_texts(tiny_language_model):
    generator = LocalGenerator(tiny_language_model[0], load_backend("cpu", "torch"))
    fill_request = build_fill_request("meet ___ Nordvik ___ today", 7, FINDER, [])
    rewrite_request = build_rewrite_request("meet our warm range. Get 20% off", "better", FINDER, [])
    filled, rewritten = (
        generator.generate_texts(
            replace(request, min_join_score=-np.inf, is_allowed=lambda token: token.strip().isalpha()), 0
        )
        for request in (fill_request, rewrite_request)
    )

    assert filled
    assert all(re.fullmatch(r"meet.+ Nordvik.+ today", text) for text in filled)
    assert rewritten
    assert all("et 20% off" in text and re.findall(r"\d+", text) == ["20"] for text in rewritten)


def test_model_without_chat_template_is_rejected(tiny_text_backbone):
    with pytest.raises(InputError, match="chat template"):
        LocalGenerator(PretrainedSource.from_name(str(tiny_text_backbone), ""), load_backend())
