import numpy as np
import polars as pl
import pytest
from daily_rows import make_account, make_ad
from PIL import Image

import adwhy
from adwhy.tasks.forecast.torch_trainer import ForecastTrainer


def test_forecast_predicts_and_explains_short_lifetime_from_image(tiny_vision_backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(ForecastTrainer, "member_count", 1)
    rng = np.random.default_rng(0)

    def write_image(name, is_red):
        color = np.clip(rng.normal((200, 40, 40) if is_red else (40, 40, 200), 20), 0, 255)
        Image.new("RGB", (32, 32), tuple(color.astype(int))).save(path := tmp_path / f"{name}.png")
        return str(path)

    ads = []
    for index, launch in enumerate(rng.integers(100, size=150)):
        days = range(launch, min(100, launch + 1 + int(rng.gamma(3, 2 if index % 2 else 10))))
        ads.append(make_ad(str(index), days, seed=index, Banner=write_image(index, index % 2)))
    drafts = pl.DataFrame({"Banner": [write_image("red", True), write_image("blue", False), None]})
    forecast = adwhy.forecast(make_account(*ads), image="Banner", media_encoder=tiny_vision_backbone, drafts=drafts)
    red, blue, _ = forecast.drafts["expected_days"]
    assert red < 0.7 * blue
    assert forecast.drafts["why_short"][0].startswith("Banner: red.png +")

    (tmp_path / "7.png").unlink()
    with pytest.raises(adwhy.InputError, match=r"7\.png"):
        adwhy.forecast(make_account(*ads), image="Banner", media_encoder=tiny_vision_backbone)


def test_forecast_folds_keep_each_image_out_of_training_or_validation(tiny_vision_backbone, tmp_path, monkeypatch):
    for shade in range(6):
        Image.new("RGB", (32, 32), (40 * shade, 0, 0)).save(tmp_path / f"{shade}.png")
    ads = [
        make_ad(str(index), range(index, index + 8), seed=index, Banner=str(tmp_path / f"{index % 6}.png"))
        for index in range(60)
    ]
    image_splits, train_member = [], ForecastTrainer._train_member

    def record_split(trainer, fold, *arguments):
        images = trainer.timeline.history.inputs["Banner"].to_numpy()[trainer._ad_indices]
        image_splits.append((set(images[fold.train_indices]), set(images[fold.test_indices])))
        return train_member(trainer, fold, *arguments)

    monkeypatch.setattr(ForecastTrainer, "_train_member", record_split)
    adwhy.forecast(make_account(*ads), image="Banner", media_encoder=tiny_vision_backbone, epochs=1)

    assert image_splits
    for training_images, validation_images in image_splits:
        assert training_images
        assert validation_images
        assert training_images.isdisjoint(validation_images)
