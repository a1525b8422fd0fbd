import shutil

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from sklearn.linear_model import BayesianRidge

from adwhy import InputError
from adwhy.core.model_config import ModelConfig
from adwhy.models.backend import load_backend
from adwhy.nn.pretrained.image_backbone import VisionBackbone
from adwhy.preprocessing import media_reader
from adwhy.preprocessing.media_reader import MediaReader, VisionConfig
from adwhy.stats.families import FAMILIES, Observations
from adwhy.stats.ridge import fit_ridge_effects

BACKEND = load_backend(name="torch")
SMALL_ARCHITECTURE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
PATCH_SIZES = {"image_size": 64, "patch_size": 16}
CONFIG_FACTORIES = {
    "resnet": lambda: transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1]),
    "vit": lambda: transformers.ViTConfig(**SMALL_ARCHITECTURE, **PATCH_SIZES),
    "clip": lambda: transformers.CLIPConfig(
        text_config=SMALL_ARCHITECTURE, vision_config=SMALL_ARCHITECTURE | PATCH_SIZES
    ),
}


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ADWHY_CACHE", str(tmp_path / "cache"))


def create_reader(backbone_directory):
    return MediaReader(
        VisionConfig.from_model_config(ModelConfig.from_options(media_encoder=str(backbone_directory)), BACKEND),
        BACKEND,
    )


@pytest.fixture
def encoded_images(monkeypatch):
    """The images that reach the backbone."""
    images, encode = [], VisionBackbone.encode_images
    monkeypatch.setattr(
        VisionBackbone, "encode_images", lambda self, batch: images.extend(batch) or encode(self, batch)
    )
    return images


@pytest.mark.parametrize("kind", ["dinov2", *CONFIG_FACTORIES])
def test_backbone_encodes_both_ends_of_a_banner(kind, tiny_vision_backbone, tmp_path):
    if kind in CONFIG_FACTORIES:
        torch.manual_seed(0)
        transformers.AutoModel.from_config(CONFIG_FACTORIES[kind]()).save_pretrained(tmp_path)
    reader = create_reader(tmp_path if kind in CONFIG_FACTORIES else tiny_vision_backbone)
    paths = [str(tmp_path / f"{left}.png") for left in (-99, 0, 688)]
    for path, left in zip(paths, (-99, 0, 688), strict=True):
        banner = Image.new("RGB", (728, 90), "white")
        banner.paste("black", (left, 0, left + 40, 90))
        banner.save(path)
    blank, *marked = (
        file.features[0, : sum(reader.vision_config.feature_group_sizes[:2])]
        for file in reader.read_features(paths, is_video=False)
    )
    assert all(np.abs(features - blank).max() > 0.01 for features in marked)


def test_text_model_is_rejected_as_vision_backbone(tiny_text_backbone):
    with pytest.raises(InputError) as error:
        create_reader(tiny_text_backbone)
    assert error.value.message.code == "nn.not_vision_model"


def test_cache_hits_renamed_file_and_misses_changed_file(tiny_vision_backbone, tmp_path, encoded_images):
    reader, first, second = create_reader(tiny_vision_backbone), str(tmp_path / "a.png"), str(tmp_path / "b.png")
    Image.new("RGB", (50, 50), "red").save(first)
    (red,) = reader.read_features([first], is_video=False)
    shutil.copy(first, second)
    renamed, missing = reader.read_features([second, None], is_video=False)
    assert (len(encoded_images), missing) == (1, None)
    assert np.array_equal(renamed.features, red.features)
    Image.new("RGB", (50, 50), "blue").save(first)
    assert not np.array_equal(reader.read_features([first], is_video=False)[0].features, red.features)


def test_interrupted_encoding_keeps_cached_files(tiny_vision_backbone, tmp_path, encoded_images, monkeypatch):
    reader, paths = (
        create_reader(tiny_vision_backbone),
        [str(tmp_path / f"{gray_level}.png") for gray_level in range(6)],
    )
    for gray_level, path in enumerate(paths):
        Image.new("L", (20, 20), gray_level).save(path)

    def read_or_interrupt(path, image_size, read=media_reader.read_image):
        if path == paths[-1]:
            raise KeyboardInterrupt
        return read(path, image_size)

    monkeypatch.setattr(media_reader, "_FRAMES_PER_WRITE", 2)
    with monkeypatch.context() as patch:
        patch.setattr(media_reader, "read_image", read_or_interrupt)
        with pytest.raises(KeyboardInterrupt):
            reader.read_features(paths, is_video=False)
    assert len(encoded_images) == 4
    reader.read_features(paths, is_video=False)
    assert len(encoded_images) == 6


def make_observations(values, group_ids):
    return Observations(FAMILIES["normal"], values, np.ones(len(values)), group_ids)


def test_ridge_matches_sklearn_bayesian_ridge():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(200, 60))
    values = design @ rng.normal(0, 0.1, 60) + rng.normal(size=200)
    (effects,) = fit_ridge_effects(make_observations(values, np.zeros(200, dtype=int)), np.zeros(200), [design])
    assert effects == pytest.approx(BayesianRidge().fit(design, values).coef_, abs=0.003)


def test_ridge_drops_block_confounded_with_groups():
    rng = np.random.default_rng(0)
    group_ids, (useful, confounded) = np.arange(300) // 10, rng.normal(size=(2, 300, 20))
    intercepts, true_effects = rng.normal(size=30)[group_ids], rng.normal(0, 0.2, 20)
    values = intercepts + useful @ true_effects + rng.normal(0, 0.5, 300)
    useful_effects, confounded_effects = fit_ridge_effects(
        make_observations(values, group_ids), np.zeros(300), [useful, confounded + intercepts[:, None]]
    )
    assert useful_effects == pytest.approx(true_effects, abs=0.1)
    assert np.abs(confounded_effects).max() < 0.03
