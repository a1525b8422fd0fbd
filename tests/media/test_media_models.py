import json
import shutil
from itertools import product

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import adwhy
from adwhy.explain.media_parts import build_region_grid
from adwhy.nn.inputs import InputAttention
from adwhy.tasks.robustness import robustness
from adwhy.tasks.robustness.image_perturbations import MAX_PIXEL_DELTA, PERTURBATIONS
from adwhy.training.ensemble_trainer import EnsembleTrainer


@pytest.fixture(scope="module")
def explanation(media_model, media_account):
    return media_model.explain(media_account.drafts)


@pytest.fixture(scope="module")
def banners(media_account):
    """Each banner image, and whether it shows the offer."""
    return media_account.ad_truth.drop_nulls("Image").select("Image", offer=pl.col("offer_box").is_not_null() * 1)


def test_model_learns_planted_offers_with_partial_media(media_model, media_account, explanation):
    assert media_model.backtest.beats_baseline
    scores = media_model.predict(media_account.drafts)["score"]
    assert np.corrcoef(scores, media_account.draft_truth["ctr"].log())[0, 1] > 0.75
    assert [row.score for row in explanation.rows] == pytest.approx(scores.to_list(), abs=1e-5)
    assert max(explanation.seconds, key=lambda item: item.size).name in {"0–1 s", "1–2 s"}
    assert max(explanation.inputs, key=lambda item: item.size).name in {"Image", "Video"}


def test_explanation_ranks_planted_region_and_second_first(media_account, explanation):
    regions, seconds = [], []
    for row, truth in zip(explanation.rows, media_account.draft_truth.to_dicts(), strict=True):
        best = {part.column: part for part in sorted(row.parts, key=lambda part: part.effect)}
        if offer := truth["offer_box"]:
            box = best["Image"].box
            regions.append(all(box[axis] < offer[axis + 2] and offer[axis] < box[axis + 2] for axis in (0, 1)))
        if truth["offer_second"] == 0:
            seconds.append(best["Video"].second < 2)
    assert min(len(regions), len(seconds)) >= 5
    assert min(np.mean(regions), np.mean(seconds)) >= 0.9


def test_input_effect_equals_score_change_without_input(media_model, media_account, explanation):
    for column in ("Image", "Video"):
        ablated_scores = media_model.predict(media_account.drafts.with_columns(pl.lit(None).alias(column)))["score"]
        for row, score in zip(explanation.rows, ablated_scores, strict=True):
            effect = sum(item.effect for item in row.inputs if item.name == column)
            assert effect == pytest.approx(row.score - score, abs=1e-4)
    for row in explanation.rows:
        assert sum(item.share for item in row.inputs) == pytest.approx(1)
        assert sum(item.attention for item in row.inputs) == pytest.approx(1, abs=1e-5)


def test_region_effect_equals_score_change_when_masked(media_model, media_account, tmp_path):
    image = Image.new("RGB", (224, 168), "white")
    image.save(tmp_path / "blank.png")
    image.paste((220, 30, 40), (60, 60, 110, 110))
    image.save(tmp_path / "offer.png")
    drafts = media_account.drafts[[0, 0]].with_columns(
        Image=pl.Series([str(tmp_path / name) for name in ("offer.png", "blank.png")])
    )
    offer, blank = media_model.explain(drafts).rows
    effects = {part.box: part.effect for part in offer.parts if part.box}
    assert effects.pop((56, 56, 112, 112)) == pytest.approx(offer.score - blank.score, abs=0.01)
    assert list(effects.values()) == pytest.approx([0] * 11, abs=1e-5)


@given(st.integers(1, 5000), st.integers(1, 5000))
def test_regions_tile_the_image(width, height):
    boxes = build_region_grid(width, height)
    assert len(boxes) <= 16
    assert all(0 <= x0 < x1 <= width and 0 <= y0 < y1 <= height for x0, y0, x1, y1 in boxes)
    assert sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in boxes) == width * height


def test_missing_input_gets_no_attention_and_affects_no_other():
    torch.manual_seed(0)
    attention, present = InputAttention([3, 4, 5]), torch.tensor([[True, False, True]] * 2)
    torch.nn.init.normal_(attention.attention.query.weight)
    _, weights = attention([torch.ones(2, 3), torch.randn(2, 4), torch.ones(2, 5)], present)
    assert torch.allclose(weights[0], weights[1])
    assert (weights[0, 1], weights[0].sum().item()) == (0, pytest.approx(1))


@pytest.mark.usefixtures("single_member_ensemble")
def test_model_learns_label_from_images(banners, tiny_vision_backbone):
    model = adwhy.fit(banners, image="Image", label="offer", media_encoder=tiny_vision_backbone)
    assert model.backtest.metrics["accuracy"].value > 0.85


def test_model_learns_offer_timing_from_videos(media_account, tiny_vision_backbone):
    clips = media_account.ad_truth.drop_nulls("offer_second").select("Video", early=pl.col("offer_second") == 0)
    model = adwhy.fit(clips, video="Video", label="early", media_encoder=tiny_vision_backbone, frames=8)
    assert model.backtest.metrics["accuracy"].value > 0.75


@pytest.mark.usefixtures("single_member_ensemble")
@pytest.mark.parametrize("wiring", ["ikeda2020", "ikeda2020-joint", "ikeda2020-bare"])
def test_published_wiring_learns_and_is_saved(wiring, banners, tiny_vision_backbone, tiny_text_backbone, tmp_path):
    rng = np.random.default_rng(0)
    price, genre = rng.normal(size=len(banners)), rng.integers(2, size=len(banners))
    ads = banners.with_columns(
        price=price,
        genre=pl.Series(["tea", "cake"])[genre],
        copy=pl.Series([f"no. {index}" for index in range(len(price))]),
    ).with_columns(impressions=10_000, clicks=np.rint(100 * np.exp(0.4 * price + 0.5 * genre)))
    columns = {"image": "Image", "text": "copy", "field": ["price", "genre"]}
    model = adwhy.fit(
        ads, wiring=wiring, encoder=tiny_text_backbone, media_encoder=tiny_vision_backbone, epochs=8, **columns
    )
    assert model.backtest.beats_baseline
    model.save(tmp_path / "model")
    (row,) = adwhy.load(tmp_path / "model").explain(ads[0]).rows
    assert row.score == pytest.approx(model.predict(ads[0])["score"].item())
    assert sum(item.attention for item in row.inputs) == pytest.approx(1, abs=1e-5)


@pytest.mark.usefixtures("single_member_ensemble")
def test_renamed_copies_share_a_fold_so_noise_has_no_skill(banners, tiny_vision_backbone, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    copies = [
        str(shutil.copy(path, tmp_path / f"{index}.png"))
        for index, path in enumerate(banners["Image"][:30].to_list() * 4)
    ]
    ads = pl.DataFrame({"Image": copies, "rating": np.tile(rng.normal(size=30), 4) + rng.normal(0, 0.1, 120)})
    training_indices, train = [], EnsembleTrainer.train_ensemble
    monkeypatch.setattr(
        EnsembleTrainer,
        "train_ensemble",
        lambda self, *arguments: training_indices.append(arguments[1]) or train(self, *arguments),
    )
    assert not adwhy.fit(
        ads, image="Image", value="rating", media_encoder=tiny_vision_backbone, epochs=2
    ).backtest.beats_baseline
    assert [set(np.bincount(row_indices % 30, minlength=30)) for row_indices in training_indices] == [{0, 4}] * 4 + [
        {4}
    ]


@pytest.mark.usefixtures("single_member_ensemble")
@pytest.mark.parametrize("file_count", [1, 6])
def test_fit_handles_every_headline_paired_with_every_image(file_count, banners, tiny_vision_backbone, caplog):
    pairs = list(product(banners["Image"][:file_count], [f"headline {index}" for index in range(14)]))
    ads = pl.DataFrame(pairs, ["Image", "copy"], orient="row").with_columns(rating=pl.int_range(len(pairs)) % 5)
    model = adwhy.fit(
        ads, image="Image", text="copy", value="rating", encoder="gru", media_encoder=tiny_vision_backbone, epochs=1
    )
    assert model.backtest.outcomes["value"].creatives == len(ads)
    assert ("holds out whole files" in caplog.text) == (file_count > 1)


@pytest.mark.usefixtures("single_member_ensemble", "single_backtest_fold")
def test_unusable_files_are_listed_with_rows_or_skipped(banners, tiny_vision_backbone, tmp_path, run_cli, caplog):
    (tmp_path / "broken.png").write_bytes(b"not an image")
    shutil.copy(banners["Image"][0], tmp_path / "good.png")
    paths = ["good.png", "gone.png", "broken.png", "https://example.invalid/a.png", None, *banners["Image"][5:30]]
    banners[:30].with_columns(Image=pl.Series(paths)).write_csv(table := tmp_path / "ads.csv")
    model, output_path = tmp_path / "model", tmp_path / "out.csv"
    fit = (
        "fit",
        table,
        "--image",
        "Image",
        "--value",
        "offer",
        "--media-encoder",
        tiny_vision_backbone,
        "--out",
        model,
    )
    for command in (fit, ("predict", model, table, "--out", output_path), ("evaluate", model, table)):
        code, _, stderr = run_cli(*command)
        lines = [line for line in stderr.splitlines() if "column 'Image'" in line]
        assert (code, len(lines)) == (2, 3)
        for line, expected in zip(lines, [("3", "is missing"), ("4", "is damaged"), ("5", "is a URL")], strict=True):
            assert f"row {expected[0]}," in line
            assert expected[1] in line
        assert run_cli(*command, "--skip-bad-media")[0] == 0
    assert "gone.png" in caplog.text
    predictions = pl.read_csv(output_path)
    assert predictions["Image"].to_list() == paths
    assert predictions["score"][1:5].n_unique() == 1


def test_explain_command_writes_boxes_seconds_and_offline_page(media_model, media_account, tmp_path, run_cli):
    drafts = media_account.drafts.drop_nulls()[:2]
    markup_path = shutil.copy(drafts["Image"][0], tmp_path / "<b>'.png")
    drafts.with_columns(Image=pl.lit(str(markup_path))).write_csv(tmp_path / "drafts.csv")
    media_model.save(tmp_path / "model")
    for name in ("why.jsonl", "why.html"):
        code, stdout, _ = run_cli("explain", tmp_path / "model", tmp_path / "drafts.csv", "--out", tmp_path / name)
        assert (code, "Which seconds matter" in stdout) == (0, True)
    line = json.loads((tmp_path / "why.jsonl").read_text().splitlines()[0])
    assert line["score"] == pytest.approx(media_model.predict(drafts)["score"][0], abs=1e-5)
    assert [part["box"] for part in line["parts"] if "box" in part][-1][2:] == list(Image.open(markup_path).size)
    assert sum(part["attention"] for part in line["parts"] if "second" in part) == pytest.approx(1, abs=1e-5)
    assert [item["name"] for item in line["inputs"]] == ["Headline", "Description", "Image", "Video", "Fields"]
    page = (tmp_path / "why.html").read_text()
    assert page.count("data:image/jpeg") == 2 * (1 + 8)
    assert not any(text in page for text in ("<b>'", str(tmp_path), "http:", "https:"))


def test_adversarial_perturbations_raise_score_within_pixel_bound(media_model, media_account, monkeypatch):
    gains = {name: [] for name in ("random", "query", "gradient")}

    def record_gains(name, perturb):
        def perturb_and_record(target, rng):
            perturbed = perturb(target, rng)
            assert np.abs(np.asarray(perturbed, dtype=int) - np.asarray(target.input_image)).max() == MAX_PIXEL_DELTA
            gains[name].append(target.score_image(perturbed) - target.score_image(target.input_image))
            return perturbed

        return perturb_and_record

    monkeypatch.setattr(
        robustness, "PERTURBATIONS", PERTURBATIONS | {name: record_gains(name, PERTURBATIONS[name]) for name in gains}
    )
    movements = {
        movement.change: movement for movement in media_model.robustness(media_account.drafts, images=2).movements
    }
    assert min(gains["gradient"]) > max(gains["query"]) > min(gains["query"]) > 0
    assert movements["gradient"].score.value == pytest.approx(np.mean(gains["gradient"]))
    assert movements["gradient"].score.value > 3 * movements["random"].score.value
    assert movements["gradient"].rank.value > movements["resaved"].rank.value


def test_robustness_command_requires_image_model(media_model, media_account, model_directory, tmp_path, run_cli):
    media_account.drafts.write_csv(drafts := tmp_path / "drafts.csv")
    media_model.save(tmp_path / "model")
    code, stdout, _ = run_cli("robustness", tmp_path / "model", drafts, "--images", 1)
    assert (code, "gradient" in stdout) == (0, True)
    code, _, stderr = run_cli("robustness", model_directory, drafts)
    assert (code, "reads no images" in stderr) == (2, True)


def test_report_shows_regions_and_seconds_of_a_sample_of_files(media_model, media_account, monkeypatch):
    monkeypatch.setattr("adwhy.tasks.analytics.creative_effects._MAX_FILE_COUNT", 4)
    effects = adwhy.report(media_account.daily, model=media_model).details.analytics
    assert len({row.previews["Image"].name for row in effects.image_examples}) == effects.video_count == 4
    assert {region.image_count for region in effects.region_effects} == {4}
    assert max(effects.importance_by_second, key=lambda item: item.size).size > 0
