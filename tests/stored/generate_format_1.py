"""Write the models of format 1 and their expected outputs. Runs on commit 6b5aed9 only: see README.md."""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from adwhy.model.folder import FORMAT_VERSION
from PIL import Image
from stored_models import STORED_DIRECTORY, compute_outputs, configure_backbones
from transformers import Dinov2Config, Dinov2Model

import adwhy
from adwhy.simulate.drawing import draw_video

OUTPUT_DIRECTORY = (STORED_DIRECTORY / "1").resolve()
INPUT_DIRECTORY = OUTPUT_DIRECTORY / "inputs"
ROW_COUNT, INPUT_ROW_COUNT, FILE_COUNT = 240, 8, 12

LABEL = {"text": "copy", "label": "kind"}
PARENT = LABEL | {"parent_label": "genre"}
MEDIA = {"image": "image", "video": "video", "frames": 3, "media_encoder": "sample/vision"}
CLICKS = {"label": "click", "field": ["hook", "audience", "bid"]}
FIT_OPTIONS = {
    "media": MEDIA | {"text": "copy", "field": "audience"},
    "published_video": MEDIA | {"text": "copy", "field": ["audience", "bid"], "wiring": "ikeda2020", "outcome": "ctr"},
    "rationale": LABEL | {"rationale": "reason"},
    "fine_tuned": LABEL | {"fine_tune": True},
    "mixer_linear": CLICKS | {"mixer": "linear", "crosses": 2, "crosses_from": "deepfm", "epochs": 12},
    **{
        f"mixer_{name}": CLICKS | {"mixer": name}
        for name in ("mlp", "wide-deep", "deepfm", "dcn", "xdeepfm", "autoint")
    },
    "parent": PARENT | {"field": ["audience", "bid"]},
    "hierarchy": PARENT | {"hierarchy": "stack-concat", "encoder": "bilstm"},
    "ordinal": {"text": "copy", "label": "grade", "order": "low,medium,high"},
    "sequence": {"text": "copy", "label": "risk", "ordinal": True, "subject": "user", "date": "posted"},
    "gru": {"text": ["copy", "question"], "label": "kind", "encoder": "gru", "pooling": "paired"},
    "bilstm": LABEL | {"encoder": "bilstm", "pooling": "plain", "perturb": "attention-at", "epsilon": 1},
    "value": {"text": "copy", "field": ["audience", "bid"], "value": "rating", "row_weight": "weight"},
    "censored_duration": {"field": ["audience", "bid"], "duration": "days", "event": "ended"},
    "rates": {"randomised": True},
}
MEMBER_COUNTS = {"value": 2}
COUNT_COLUMNS = ["Ad ID", "Impressions", "Link clicks", "Purchases", "Amount spent (USD)"]


def simulate_rows(row_count):
    """Return a table with an outcome of every kind, each of which depends on the inputs."""
    rng = np.random.default_rng(0)
    product, tone, hook, audience = rng.integers([4, 3, 2, 2], size=(row_count, 4)).T
    image, video = rng.integers(FILE_COUNT, size=(2, row_count))
    bid = rng.lognormal(0, 0.5, row_count).round(2)
    products = np.array(["boots", "sandals", "sheets", "pillows"])[product]
    tones = np.array(["standard", "modern", "free shipping"])[tone]
    endings = rng.choice(["today", "for you", "on sale", "in stock"], row_count)
    effect = 0.4 * tone + 0.5 * np.log(bid) + 0.5 * audience * (product == 0)
    clicks = rng.poisson(100 * np.exp(effect + 0.04 * image + 0.04 * video))
    # Without label noise, ordinal scores saturate and no longer depend on the networks.
    levels = np.where(rng.random(row_count) < 0.3, rng.integers(3, size=row_count), tone)
    click_probabilities = 0.05 + 0.45 * (hook == audience) + 0.45 * (hook == (bid > 1))
    users = np.arange(row_count) // 2
    return pl.DataFrame(
        {
            "copy": [" ".join(words) for words in zip(tones, products, endings, strict=True)],
            "question": rng.choice(["any boots in stock", "any sheets on sale"], row_count),
            "hook": np.array(["question", "offer"])[hook],
            "audience": np.array(["Parents", "Students"])[audience],
            "bid": bid,
            "image": [f"{index}.png" for index in image],
            "video": [f"{index}.mp4" for index in video],
            "user": users,
            "posted": [f"2026-03-01 {8 + index % 2}:30" for index in range(row_count)],
            "kind": products,
            "reason": products,
            "genre": np.where(product < 2, "Footwear", "Bedding"),
            "grade": np.array(["low", "medium", "high"])[levels],
            "risk": np.array(["low", "medium", "high"])[levels[2 * users + 1]],
            "click": (rng.random(row_count) < click_probabilities).astype(int),
            "rating": (effect + rng.normal(0, 0.1, row_count)).round(2),
            "weight": rng.integers(1, 3, row_count),
            "days": rng.exponential(10 * np.exp(audience + np.log(bid))).round(1) + 1,
            "ended": (rng.random(row_count) < 0.8).astype(int),
            "Ad ID": np.arange(row_count) + 1000,
            "Impressions": 20_000,
            "Link clicks": clicks,
            "Purchases": rng.poisson(0.1 * clicks * np.exp(0.3 * tone)),
            "Amount spent (USD)": 200,
        }
    )


def simulate_export(rows):
    """Return an export with name tags, pooled headlines, a breakdown and several ad sets."""
    return rows.with_row_index().select(
        *COUNT_COLUMNS,
        pl.format("Campaign {}", pl.col("index") % 2).alias("Campaign name"),
        pl.format("Ad set {}", pl.col("index") % 6).alias("Ad set name"),
        pl.format("hook:{}_genre:{}_{}", "hook", "genre", "index").alias("Ad name"),
        pl.col("copy").alias("Headline 1"),
        pl.col("question").alias("Headline 2"),
        pl.col("audience").replace({"Parents": "female", "Students": "male"}).alias("Gender"),
        (pl.date(2026, 1, 5) + pl.duration(days=pl.col("index") // 4)).alias("Day"),
    )


def write_media():
    torch.manual_seed(0)
    config = Dinov2Config(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=2, mlp_ratio=1, patch_size=28, initializer_range=0.05
    )
    Dinov2Model(config).save_pretrained(OUTPUT_DIRECTORY / "vision")
    normalization = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (OUTPUT_DIRECTORY / "vision" / "preprocessor_config.json").write_text(json.dumps(normalization), encoding="utf-8")
    rng = np.random.default_rng(0)
    for index in range(FILE_COUNT):
        pixels = rng.integers(40 + 18 * index, size=(4, 4, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((48, 48), Image.Resampling.NEAREST).save(INPUT_DIRECTORY / f"{index}.png")
        draw_video(INPUT_DIRECTORY / f"{index}.mp4", rng, 2, (0, 1) if index >= FILE_COUNT // 2 else None)


def select_training_rows(name, rows):
    options = FIT_OPTIONS[name]
    if name == "rates":
        return simulate_export(rows)
    if name.startswith("mixer"):
        rows = simulate_rows(1500)
    values = [value for option in options.values() for value in (option if isinstance(option, list) else [option])]
    return rows.select(
        name for name in rows.columns if name in values or ("image" in options and name in COUNT_COLUMNS)
    )


def main(names, monkeypatch, temporary_directory):
    assert FORMAT_VERSION == 1
    os.environ["ADWHY_CACHE"] = str(temporary_directory / "cache")
    INPUT_DIRECTORY.mkdir(exist_ok=True)
    os.chdir(INPUT_DIRECTORY)
    write_media()
    configure_backbones(monkeypatch, temporary_directory / "hub")

    rows = simulate_rows(ROW_COUNT)
    rows.head(INPUT_ROW_COUNT).drop(COUNT_COLUMNS).write_csv("rows.csv")
    simulate_export(rows).write_csv("export.csv")
    simulate_export(rows).head(INPUT_ROW_COUNT).drop(*COUNT_COLUMNS, "Day").write_csv("drafts.csv")
    Path("semicolons.csv").write_bytes("Tag;Motiv;Gesehen;Geklickt\n03/04/2026;Größe;1.200;30\n".encode("cp1252"))
    inspection = adwhy.inspect(
        "semicolons.csv",
        date="Tag",
        text="Motiv",
        impressions="Gesehen",
        column={"clicks": "Geklickt"},
        encoding="cp1252",
        day_order="dmy",
        decimal="comma",
    )
    inspection.save_mapping(OUTPUT_DIRECTORY / "mapping.toml")

    for name in names:
        member_count = MEMBER_COUNTS.get(name, 1)
        monkeypatch.setattr("adwhy.model.trainer.Trainer.members", lambda *_, count=member_count: count)
        options = {"encoder": "sample/backbone", "epochs": 4} | FIT_OPTIONS[name]
        with monkeypatch.context() as patch:
            if name == "parent":  # Stores `most_words`, which otherwise needs very long texts.
                patch.setattr("adwhy.parts.openings._FEWEST_WORDS", 2)
                patch.setattr("adwhy.parts.openings._WORDS_IN_ALL", 1)
            adwhy.fit(select_training_rows(name, rows), **options).save(OUTPUT_DIRECTORY / name)
        print(name, flush=True)

    input_paths = dict.fromkeys(FIT_OPTIONS, "inputs/rows.csv") | {"rates": "inputs/drafts.csv"}
    input_paths |= dict.fromkeys(("workbench/model", "label", "duration"), "workbench/drafts/ads.csv")
    lines = []
    for name, input_path in input_paths.items():
        options = {"budget": 100} if name in ("rates", "workbench/model") else {}
        outputs = compute_outputs(OUTPUT_DIRECTORY / name, OUTPUT_DIRECTORY / input_path, options)
        lines.append(json.dumps({"model": name, "input": input_path, "options": options, "outputs": outputs}) + "\n")
    (OUTPUT_DIRECTORY / "outputs.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1:] or FIT_OPTIONS, patch, Path(directory))
