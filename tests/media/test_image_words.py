import sys

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageDraw, ImageFont
from training_limits import limit_member_count, use_single_backtest_fold

import adwhy
from adwhy.core.model_config import ModelConfig
from adwhy.preprocessing import ocr
from adwhy.preprocessing.image_words import _is_read_by_default, split_lines_by_boxes

OFFER_BOX = (2, 2, 18, 10)


def test_ocr_reads_words_with_their_position_and_caches_them(tmp_path, monkeypatch):
    pytest.importorskip("rapidocr")
    image = Image.new("RGB", (1280, 200), "white")
    ImageDraw.Draw(image).text((700, 60), "Free shipping", "black", ImageFont.load_default(64))
    image.save(tmp_path / "ad.png")
    Image.new("RGB", (1, 1)).save(tmp_path / "pixel.png")
    paths = [str(tmp_path / "ad.png"), str(tmp_path / "pixel.png")]

    (line,), no_lines = ocr.read_text_lines(paths)
    assert (line.text, no_lines) == ("Free shipping", [])
    assert line.box == pytest.approx((700, 65, 1095, 140), abs=25)
    monkeypatch.setattr(ocr, "_load_engine", None)
    assert ocr.read_text_lines(paths) == [[line], []]


def test_missing_extra_is_a_notice_by_default_and_an_error_on_request(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    assert not _is_read_by_default(ModelConfig())
    assert ".[ocr]" in caplog.text
    with pytest.raises(adwhy.InputError, match=r"\.\[ocr\]"):
        ocr._load_engine.__wrapped__()


@pytest.mark.parametrize(
    ("text", "line_box", "expected"),
    [
        ("Free gift for you", (0, 0, 100, 10), ("Free gift", "for you")),
        ("送料無料です", (0, 0, 10, 75), ("送料無料", "です")),
    ],
)
def test_lines_are_split_at_a_region_edge(text, line_box, expected):
    inside, outside = split_lines_by_boxes([ocr.TextLine(text, line_box)], [(0, 0, 52, 52)])
    assert (inside[0].text, outside[0].text) == expected


def test_model_learns_from_words_that_pixels_do_not_show(
    tmp_path, monkeypatch, tiny_text_backbone, tiny_vision_backbone
):
    """The images are noise, and OCR is replaced by a table of their words. Every fifth has none."""
    rng, lines_by_path = np.random.default_rng(0), {}
    has_offer = np.arange(60) % 5 < 2
    for index in range(60):
        Image.fromarray(rng.integers(256, size=(48, 64, 3), dtype=np.uint8)).save(path := tmp_path / f"{index}.png")
        lines = [
            ocr.TextLine("free" if has_offer[index] else "plain", OFFER_BOX),
            ocr.TextLine("shoes", (40, 38, 60, 46)),
        ]
        lines_by_path[str(path)] = [] if index % 5 == 4 else lines
    monkeypatch.setattr(ocr, "_recognize_lines", lines_by_path.get)
    ads = pl.DataFrame({"image": list(lines_by_path), "rating": has_offer + rng.normal(0, 0.1, 60)})
    backbones = {"encoder": tiny_text_backbone, "media_encoder": tiny_vision_backbone}
    with limit_member_count(1), use_single_backtest_fold():
        adwhy.fit(ads[:50], image="image", value="rating", ocr=True, epochs=1, **backbones).save(tmp_path / "model")
    model = adwhy.load(tmp_path / "model")

    assert np.corrcoef(model.predict(ads[50:])["score"], has_offer[50:])[0, 1] > 0.8
    strongest = max(model.explain(ads[50]).rows[0].parts, key=lambda part: part.effect)
    assert (strongest.words, strongest.text) == ("free", "top left")
    assert model.robustness(ads[50:53], images=1).images == 1
