"""The frozen text backbone: word states, caching and errors."""

import shutil
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import layer_norm

from adwhy import InputError, fit
from adwhy.core.cache import clear_cache
from adwhy.models.backend import load_backend
from adwhy.nn.pretrained.text_network import get_shared_transformer
from adwhy.preprocessing.encoders import TEXT_ERROR_HINT
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.preprocessing.tokenization import split_words

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ADWHY_CACHE", str(tmp_path / "cache"))


def open_source(name):
    return PretrainedSource.from_name(str(name), TEXT_ERROR_HINT)


def open_backbone(directory, backend_name="onnx", layer_groups=None):
    return load_backend("cpu", backend_name).load_text_encoder(open_source(directory), layer_groups)


def compute_states(backbone, texts, write_cache=False):
    words = [split_words(text) for text in texts]
    return torch.from_numpy(backbone.compute_word_states(words, backbone.get_state_size(), write_cache=write_cache))


@pytest.mark.parametrize("backend_name", ["onnx", "torch"])
def test_word_state_is_mean_of_token_states(tiny_text_backbone, backend_name):
    from transformers import AutoModel, AutoTokenizer

    text = "free 無料🎁 boots"
    tokens = AutoTokenizer.from_pretrained(tiny_text_backbone)(text, return_tensors="pt")
    last_states = AutoModel.from_pretrained(tiny_text_backbone)(tokens["input_ids"]).last_hidden_state[0]
    states = compute_states(open_backbone(tiny_text_backbone, backend_name), [text])
    assert len(states) == 4
    for state, word in zip(states, split_words(text), strict=True):
        token_indices = [
            index
            for index in range(len(last_states))
            if (span := tokens.token_to_chars(index)).start < word.end and span.end > word.start
        ]
        assert torch.allclose(state[-16:].float(), layer_norm(last_states[token_indices].mean(dim=0), (16,)), atol=0.1)


def test_layer_groups_select_and_average_hidden_states(tiny_text_backbone):
    from transformers import AutoModel, AutoTokenizer

    ids = AutoTokenizer.from_pretrained(tiny_text_backbone)("boots", return_tensors="pt")["input_ids"]
    layers = AutoModel.from_pretrained(tiny_text_backbone)(ids, output_hidden_states=True).hidden_states
    expected = [layer_norm(states[0].mean(dim=0), (16,)) for states in (layers[1], layers[0] + layers[1])]
    states = compute_states(open_backbone(tiny_text_backbone, layer_groups=((1,), (0, 1))), ["boots"])
    assert torch.allclose(states[0].float(), torch.cat(expected), atol=0.005)


def test_loaded_network_uses_no_hub_kernels(tiny_text_backbone):
    assert not get_shared_transformer(open_source(tiny_text_backbone), CPU).use_kernels


def test_legacy_tokenizer_is_converted(tiny_text_backbone, tmp_path):
    directory = shutil.copytree(tiny_text_backbone, tmp_path / "copy", ignore=shutil.ignore_patterns("tokenizer*"))
    (directory / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nfree\nboot\n##s\n")
    assert open_source(directory).load_tokenizer(TEXT_ERROR_HINT).encode("free boots").ids == [2, 5, 6, 7, 3]


def test_word_states_are_independent_of_batch(tiny_text_backbone):
    backbone = open_backbone(tiny_text_backbone)
    alone = compute_states(backbone, ["made to last"], write_cache=True)
    clear_cache()
    assert torch.allclose(
        compute_states(backbone, ["made to last", "", "last to made", "a much longer text"])[:3], alone, atol=0.01
    )


def test_long_text_is_not_truncated(tiny_text_backbone):
    states = compute_states(open_backbone(tiny_text_backbone), ["every day " * 700])
    assert len(states) == 1400
    assert states.abs().sum(dim=1).min() > 0


def test_cached_texts_load_no_network(tiny_text_backbone, monkeypatch):
    expected = compute_states(open_backbone(tiny_text_backbone), ["Free shipping", "送料無料"], write_cache=True)
    monkeypatch.setattr("adwhy.preprocessing.text_backbone.get_shared_tokenizer", None)
    backbone = replace(open_backbone(tiny_text_backbone), load_runtime=None)
    assert torch.equal(compute_states(backbone, ["FREE  shipping", "送料無料"]), expected)


def test_recent_texts_are_not_encoded_again(tiny_text_backbone):
    expected = compute_states(open_backbone(tiny_text_backbone), ["typed once", "and once more"])
    backbone = replace(open_backbone(tiny_text_backbone), load_runtime=None)
    assert torch.equal(compute_states(backbone, ["and once more"]), expected[2:])


def test_changed_backbone_is_rejected_and_shares_no_cache(tiny_text_backbone, tmp_path):
    directory = shutil.copytree(tiny_text_backbone, tmp_path / "copy")
    stale_backbone = open_backbone(directory, "torch")
    (directory / "config.json").write_text((directory / "config.json").read_text().replace("gelu", "relu"))
    compute_states(open_backbone(directory, "torch"), ["boots"], write_cache=True)
    with pytest.raises(InputError) as error:
        compute_states(stale_backbone, ["boots"])
    assert error.value.message.code == "preprocessing.backbone_changed"


def test_download_failure_suggests_scratch_encoder(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"'nobody/nothing'.*encoder='bilstm'") as error:
        open_source("nobody/nothing")
    assert error.value.message.code == "preprocessing.backbone_load_failed"


def test_invalid_encoder_is_rejected_by_cause(account, tiny_vision_backbone, tmp_path):
    code_by_encoder = {
        tmp_path: "preprocessing.backbone_config_missing",
        "./missing": "preprocessing.backbone_directory_missing",
        tiny_vision_backbone: "preprocessing.not_text_model",
        "BiLSTN": "preprocessing.misspelled_encoder",
    }
    for encoder, code in code_by_encoder.items():
        with pytest.raises(InputError) as error:
            fit(account.daily[:2000], encoder=encoder)
        assert error.value.message.code == code
    assert error.value.message.parameters["suggestion"] == "bilstm"


def test_corrupt_cache_is_reported(tiny_text_backbone, tmp_path):
    compute_states(open_backbone(tiny_text_backbone), ["boots"], write_cache=True)
    next((tmp_path / "cache").glob("*.sqlite")).write_bytes(b"not a database" * 100)
    with pytest.raises(InputError) as error:
        compute_states(open_backbone(tiny_text_backbone), ["boots"])
    assert error.value.message.code == "core.cache_unusable"


def test_backbone_without_tokenizer_is_rejected(tiny_text_backbone, tmp_path):
    directory = shutil.copytree(tiny_text_backbone, tmp_path / "copy", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(InputError) as error:
        compute_states(open_backbone(directory), ["boots"])
    assert error.value.message.code == "preprocessing.tokenizer_files_missing"


def test_partial_snapshot_downloads_only_missing_files(tiny_text_backbone, tmp_path, monkeypatch):
    snapshot = tmp_path / "hub" / "models--some--backbone" / "snapshots" / ("0" * 40)
    shutil.copytree(tiny_text_backbone, snapshot, ignore=shutil.ignore_patterns("tokenizer*"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    downloads = []

    def download_file(repository, name, revision):
        downloads.append((repository, name, revision))
        return str(tiny_text_backbone / name)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download_file)
    backbone = load_backend("cpu", "torch").load_text_encoder(
        PretrainedSource(name="some/backbone", version=snapshot.name)
    )
    assert len(compute_states(backbone, ["boots"])) == 1
    assert downloads == [("some/backbone", "tokenizer.json", snapshot.name)]
