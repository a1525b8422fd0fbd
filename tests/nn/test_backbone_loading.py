"""Loading and validating pretrained backbones, from a directory or from the hub's cache."""

import json
import shutil
import string
from contextlib import contextmanager

import httpx2
import numpy as np
import polars as pl
import pytest
import safetensors.torch
import torch
import transformers
from huggingface_hub import errors as hub_errors
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.nn.functional import layer_norm

import adwhy
from adwhy import InputError
from adwhy.core.model_config import DEFAULT_BACKBONE, DEFAULT_VISION_BACKBONE
from adwhy.models.backend import load_backend
from adwhy.nn.pretrained.image_backbone import VisionBackbone, to_image_tensor
from adwhy.nn.pretrained.text_network import load_transformer
from adwhy.preprocessing.encoders import TEXT_ERROR_HINT
from adwhy.preprocessing.hub import PINNED_COMMITS
from adwhy.preprocessing.pretrained import PretrainedSource

CPU = torch.device("cpu")
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
PATCHES = {"image_size": 64, "patch_size": 16}
NOISE_IMAGE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype=np.uint8))
OTHER_COMMIT = "1" * 40


@pytest.fixture(autouse=True)
def isolate_caches(monkeypatch, tmp_path):
    monkeypatch.setenv("ADWHY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    torch.manual_seed(0)


@pytest.fixture
def text_directory(tiny_text_backbone, tmp_path):
    return shutil.copytree(tiny_text_backbone, tmp_path / "backbone")


@contextmanager
def expect_error(code, **expected_parameters):
    with pytest.raises(InputError) as error:
        yield error
    assert error.value.message.code == code
    assert {name: error.value.message.parameters[name] for name in expected_parameters} == expected_parameters


def open_text_backbone(directory):
    return load_backend("cpu").load_text_encoder(PretrainedSource.from_name(str(directory), TEXT_ERROR_HINT))


def open_vision_backbone(directory):
    return VisionBackbone(PretrainedSource.from_name(str(directory), TEXT_ERROR_HINT), CPU)


def update_json(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def rewrite_weights(directory, transform):
    weights = safetensors.torch.load((directory / "model.safetensors").read_bytes())
    safetensors.torch.save_file(transform(weights), directory / "model.safetensors")


def compute_expected_features(states):
    return torch.cat([layer_norm(view, (16,)) for view in (states[0, 0], states[0, 1:].mean(dim=0))]).detach().numpy()


def normalize_image(image):
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (to_image_tensor(image) - mean) / std


def test_vit_mae_features_use_every_patch(tmp_path):
    decoder_sizes = {"decoder_hidden_size": 16, "decoder_num_hidden_layers": 1, "decoder_intermediate_size": 16}
    config = transformers.ViTMAEConfig(**SIZES, **PATCHES, **decoder_sizes)
    transformers.ViTMAEForPreTraining(config).save_pretrained(tmp_path)
    reference = transformers.ViTMAEModel.from_pretrained(tmp_path, mask_ratio=0.0)
    states = reference(normalize_image(NOISE_IMAGE)[None], output_hidden_states=True).hidden_states[-1]

    backbone = open_vision_backbone(tmp_path)
    features = backbone.encode_images([NOISE_IMAGE])
    assert np.array_equal(features, backbone.encode_images([NOISE_IMAGE]))
    assert features[0, :32] == pytest.approx(compute_expected_features(states), abs=0.005)


@pytest.mark.parametrize("has_text_tower", [True, False])
def test_siglip2_naflex_features_match_its_image_processor(tmp_path, has_text_tower):
    vision_config = SIZES | {"num_patches": 16, "patch_size": 16}
    config = transformers.Siglip2Config(text_config=SIZES | {"vocab_size": 50}, vision_config=vision_config)
    model = transformers.Siglip2Model(config).eval()
    (model if has_text_tower else model.vision_model).save_pretrained(tmp_path)
    processor = transformers.Siglip2ImageProcessorPil(max_num_patches=16)
    processor.save_pretrained(tmp_path)
    states = model.vision_model(**processor(NOISE_IMAGE, return_tensors="pt"), output_hidden_states=True).hidden_states

    backbone = open_vision_backbone(tmp_path)
    features = backbone.encode_images([NOISE_IMAGE, NOISE_IMAGE.resize((64, 8))])
    assert backbone.get_image_size() == 64
    assert features[0, :32] == pytest.approx(compute_expected_features(states[-1]), abs=0.005)


def test_nondeterministic_backbone_is_rejected(tiny_vision_backbone, monkeypatch):
    forward = transformers.Dinov2Model.forward

    def forward_with_dropout(self, pixel_values, **options):
        return forward(self, torch.nn.functional.dropout(pixel_values), **options)

    monkeypatch.setattr(transformers.Dinov2Model, "forward", forward_with_dropout)
    with expect_error("nn.nondeterministic_backbone"):
        open_vision_backbone(tiny_vision_backbone).get_feature_group_sizes()


def test_unsupported_architecture_is_rejected_by_name(tmp_path):
    transformers.VideoMAEModel(transformers.VideoMAEConfig(**SIZES, **PATCHES)).save_pretrained(tmp_path)
    with expect_error("nn.unsupported_architecture", architecture="videomae"):
        open_vision_backbone(tmp_path).get_feature_group_sizes()


def drop_weights(pattern):
    return lambda weights: {name: tensor for name, tensor in weights.items() if pattern not in name}


@pytest.mark.parametrize(
    ("transform", "code"),
    [
        (drop_weights("layer.0."), "nn.weights_mismatch"),
        (lambda weights: {f"student.{name}": tensor for name, tensor in weights.items()}, "nn.weights_mismatch"),
        (
            lambda weights: {name: tensor * torch.nan for name, tensor in weights.items()},
            "preprocessing.nonfinite_features",
        ),
    ],
)
def test_invalid_weights_are_rejected(text_directory, tiny_vision_backbone, tmp_path, transform, code):
    vision_directory = shutil.copytree(tiny_vision_backbone, tmp_path / "vision")
    for directory in (text_directory, vision_directory):
        rewrite_weights(directory, transform)
    with expect_error(code):
        open_text_backbone(text_directory).get_state_size()
    with expect_error(code):
        open_vision_backbone(vision_directory).get_feature_group_sizes()


def test_weights_of_another_shape_are_rejected(tiny_vision_backbone, tmp_path):
    directory = shutil.copytree(tiny_vision_backbone, tmp_path / "vision")
    update_json(directory / "config.json", mlp_ratio=2)
    with expect_error("nn.weights_mismatch", count=3) as error:
        open_vision_backbone(directory).get_feature_group_sizes()
    assert "mlp" in error.value.message.parameters["example"]


def test_missing_unused_pooler_is_accepted(text_directory):
    rewrite_weights(text_directory, drop_weights("pooler"))
    transformer = load_transformer(PretrainedSource.from_name(str(text_directory), TEXT_ERROR_HINT), CPU, torch.float32)
    assert transformer.pooler.dense.weight.isfinite().all()


def test_pickled_weights_are_rejected_by_cause(text_directory):
    (text_directory / "model.safetensors").rename(text_directory / "pytorch_model.bin")
    with expect_error("nn.safetensors_missing"):
        open_text_backbone(text_directory).get_state_size()


def test_custom_code_is_rejected_by_cause(text_directory):
    update_json(text_directory / "config.json", model_type="custom", auto_map={"AutoConfig": "custom.Config"})
    with expect_error("nn.custom_code_required"):
        open_text_backbone(text_directory).get_state_size()


@pytest.mark.parametrize(
    ("tokenizer_config", "code", "parameters"),
    [
        (
            {"tokenizer_class": "BertJapaneseTokenizer", "word_tokenizer_type": "mecab"},
            "japanese_tokenizer_without_offsets",
            {},
        ),
        (
            {"tokenizer_class": "BertJapaneseTokenizer", "word_tokenizer_type": "basic"},
            "japanese_tokenizer_without_offsets",
            {},
        ),
        ({"tokenizer_class": "ByT5Tokenizer"}, "tokenizer_without_offsets", {"tokenizer": "ByT5Tokenizer"}),
    ],
)
def test_tokenizer_without_offsets_is_rejected_by_cause(text_directory, tokenizer_config, code, parameters):
    (text_directory / "tokenizer.json").unlink()
    (text_directory / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n送料\n無料\n", encoding="utf-8")
    (text_directory / "tokenizer_config.json").write_text(json.dumps(tokenizer_config))
    with expect_error(f"preprocessing.{code}", **parameters):
        open_text_backbone(text_directory).get_state_size()


@pytest.mark.parametrize(
    ("error_class", "status_code", "code"),
    [
        (hub_errors.GatedRepoError, 401, "preprocessing.backbone_gated"),
        (hub_errors.RepositoryNotFoundError, 401, "preprocessing.backbone_not_found"),
        (hub_errors.RevisionNotFoundError, 404, "preprocessing.backbone_commit_not_found"),
        (hub_errors.HfHubHTTPError, 403, "preprocessing.backbone_access_denied"),
    ],
)
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_hub_error_is_reported_by_cause(monkeypatch, error_class, status_code, code, is_wrapped):
    response = httpx2.Response(status_code, request=httpx2.Request("HEAD", "https://hub.invalid"))
    error = error_class("Client Error", response=response)

    def raise_error(*_, **__):
        if is_wrapped:
            raise hub_errors.LocalEntryNotFoundError("Check your connection") from error
        raise error

    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_error)
    with expect_error(code, name="sample/backbone") as raised_error:
        PretrainedSource.from_name("sample/backbone", TEXT_ERROR_HINT)
    assert raised_error.value.message.parameters.get("status_code", status_code) == status_code


@pytest.fixture
def cache_snapshot(tiny_text_backbone, tmp_path):
    """Cache a model as a download by commit does: without `refs/main`."""

    def copy_snapshot(name, commit):
        repository_directory = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        return shutil.copytree(tiny_text_backbone, repository_directory / "snapshots" / commit)

    return copy_snapshot


@pytest.mark.parametrize("name", ["sample/backbone", DEFAULT_BACKBONE])
def test_offline_lookup_finds_a_snapshot_downloaded_by_commit(cache_snapshot, name):
    cache_snapshot(name, OTHER_COMMIT)
    (cache_snapshot(name, "2" * 40) / "model.safetensors").unlink()
    source = PretrainedSource.from_name(name, TEXT_ERROR_HINT)
    assert (source.version, load_backend("cpu", "torch").load_text_encoder(source).get_state_size()) == (
        OTHER_COMMIT,
        32,
    )


@pytest.mark.parametrize("name", [DEFAULT_BACKBONE, DEFAULT_VISION_BACKBONE])
def test_default_backbone_resolves_to_its_pinned_commit(cache_snapshot, monkeypatch, name):
    references_directory = cache_snapshot(name, OTHER_COMMIT).parents[1] / "refs"
    references_directory.mkdir()
    (references_directory / "main").write_text(OTHER_COMMIT)
    requested_revisions = []

    def download_snapshot(repository, filename, revision):
        requested_revisions.append(revision)
        return str(cache_snapshot(repository, revision) / filename)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download_snapshot)
    assert [PretrainedSource.from_name(name, TEXT_ERROR_HINT).version for _ in range(2)] == [PINNED_COMMITS[name]] * 2
    assert requested_revisions == [PINNED_COMMITS[name]]


def save_ascii_tokenizer(directory, algorithm):
    characters = list(string.ascii_lowercase + string.digits + string.punctuation)
    word_pieces = ["[UNK]", *characters, *(f"##{character}" for character in characters)]
    model = {
        "wordpiece": lambda: models.WordPiece({piece: index for index, piece in enumerate(word_pieces)}),
        "unigram": lambda: models.Unigram([(piece, -1.0) for piece in ["<unk>", *characters]], unk_id=0),
        "bpe_without_unknown_token": lambda: models.BPE({piece: index for index, piece in enumerate(characters)}, []),
    }[algorithm]()
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.save(str(directory / "tokenizer.json"))


def make_labeled_table(first_text, second_text):
    texts = [f"{text} {index}" for index in range(20) for text in (first_text, second_text)]
    return pl.DataFrame({"Headline": texts, "Label": ["a", "b"] * 20})


@pytest.mark.parametrize("algorithm", ["wordpiece", "unigram", "bpe_without_unknown_token"])
def test_fit_rejects_a_language_that_the_tokenizer_lacks(text_directory, algorithm):
    save_ascii_tokenizer(text_directory, algorithm)
    with expect_error("preprocessing.column_vocabulary_unknown", fraction=0.5, column="Headline", example="無料"):
        adwhy.fit(make_labeled_table("無料", "Free"), text="Headline", label="Label", encoder=text_directory)


def test_predict_warns_only_of_texts_that_the_tokenizer_lacks(text_directory, caplog):
    save_ascii_tokenizer(text_directory, "wordpiece")
    table = make_labeled_table("FREE boots 🎁🎁", "Warm socks €")
    model = adwhy.fit(table, text="Headline", label="Label", encoder=text_directory, epochs=1)
    model.predict(pl.DataFrame({"Headline": ["Free socks at our new café", "🎁", ""]}))
    assert "unknown tokens" not in caplog.text

    for _ in range(2):  # The second call reads the states from the cache.
        model.predict(pl.DataFrame({"Headline": ["Free socks", "送料無料のブーツ"]}))
    assert caplog.text.count("unknown tokens in 1 text, such as '送料無料のブーツ'") == 2
