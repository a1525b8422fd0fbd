from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import ExifTags, Image

from adwhy.core.model_config import ModelConfig
from adwhy.models.backend import load_backend
from adwhy.preprocessing import media_reader
from adwhy.preprocessing.media_files import read_image
from adwhy.preprocessing.media_reader import MediaReader, VisionConfig
from adwhy.preprocessing.video_files import read_video

GRAY_LEVELS = np.full((60, 120), 230, dtype=np.uint8)
GRAY_LEVELS[:30, :40] = 90
BANNER = Image.fromarray(GRAY_LEVELS).convert("RGB")
TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
FRAME_RATE = 25


def assert_decodes_to(path, expected=BANNER):
    decoded = read_image(str(path), 120)
    assert decoded.original_size == expected.size
    assert np.abs(np.asarray(decoded.frames[0], dtype=int) - np.asarray(expected)).mean() < 2


def make_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


@pytest.mark.parametrize("orientation", TRANSPOSE_BY_ORIENTATION)
@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_tiff_orientation_is_applied_once(tmp_path, orientation, compression):
    for image in (BANNER, BANNER.convert("L"), BANNER.convert("CMYK"), Image.fromarray(GRAY_LEVELS * np.uint16(257))):
        stored_image = image.transpose(TRANSPOSE_BY_ORIENTATION[orientation])
        stored_image.save(tmp_path / "banner.tif", exif=make_exif(orientation), compression=compression)
        assert_decodes_to(tmp_path / "banner.tif")


@pytest.mark.parametrize(
    ("dtype", "white_level"), [("<u2", 65535), (">u2", 65535), ("i4", 65535), ("i4", 2**31 - 1), ("f4", 1), ("f4", 255)]
)
def test_high_bit_depth_tiff_is_scaled_to_8_bits(tmp_path, dtype, white_level):
    Image.fromarray((GRAY_LEVELS / 255 * white_level).astype(dtype)).save(tmp_path / "banner.tif")
    assert_decodes_to(tmp_path / "banner.tif")


def test_16_bit_tiff_with_white_as_zero_is_inverted(tmp_path):
    tags = {ExifTags.Base.PhotometricInterpretation: 0}
    Image.fromarray((255 - GRAY_LEVELS) * np.uint16(257)).save(tmp_path / "banner.tif", tiffinfo=tags)
    assert_decodes_to(tmp_path / "banner.tif")


def test_16_bit_png_transparency_is_composited_on_white(tmp_path):
    Image.fromarray(GRAY_LEVELS * np.uint16(257)).save(tmp_path / "banner.png", transparency=90 * 257)
    assert_decodes_to(tmp_path / "banner.png", BANNER.point(lambda level: 255 if level == 90 else level))


@pytest.mark.parametrize(("suffix", "image_format"), [("jfif", "JPEG"), ("pjpeg", "JPEG"), ("dib", "DIB")])
def test_alternative_suffix_is_decoded(tmp_path, suffix, image_format):
    BANNER.save(tmp_path / f"banner.{suffix}", image_format)
    assert_decodes_to(tmp_path / f"banner.{suffix}")


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "avif"])
@pytest.mark.parametrize("background", ["white", "black", "red"])
def test_fade_in_decodes_to_the_opaque_frame(tmp_path, suffix, background):
    blank = Image.new("RGB", BANNER.size, background)
    frames = [Image.blend(blank, BANNER, opacity) for opacity in (0, 0.3, 0.6, 1, 0.5, 0)]
    frames[0].save(tmp_path / f"fade.{suffix}", append_images=frames[1:], duration=100, lossless=True)
    assert_decodes_to(tmp_path / f"fade.{suffix}")


def test_fade_in_from_transparent_to_a_uniform_color_decodes_to_the_color(tmp_path):
    frames = [Image.new("RGBA", BANNER.size, (200, 0, 0, alpha)) for alpha in (0, 120, 255)]
    frames[0].save(tmp_path / "fade.png", append_images=frames[1:])
    assert_decodes_to(tmp_path / "fade.png", frames[-1].convert("RGB"))


def test_rotated_animation_is_upright(tmp_path):
    frames = [Image.new("RGB", (60, 120), "white"), BANNER.transpose(TRANSPOSE_BY_ORIENTATION[6])]
    frames[0].save(tmp_path / "fade.webp", append_images=frames[1:], exif=make_exif(6), lossless=True)
    assert_decodes_to(tmp_path / "fade.webp")


def test_animation_with_a_complete_first_frame_decodes_to_it(tmp_path):
    second_frame = BANNER.transpose(Image.Transpose.ROTATE_180).point(lambda level: level * 1.1)
    BANNER.save(tmp_path / "slides.gif", append_images=[second_frame])
    assert_decodes_to(tmp_path / "slides.gif")


def test_multipage_tiff_decodes_to_its_first_page(tmp_path):
    first_page = Image.new("RGB", BANNER.size, "white")
    first_page.save(tmp_path / "pages.tif", append_images=[BANNER])
    assert_decodes_to(tmp_path / "pages.tif", first_page)


def write_video(path, codec, frames, *, timestamps=None, pixel_format="yuv420p", options=None):
    """Encode RGBA `frames`. `timestamps` are in units of 1 / FRAME_RATE seconds."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, FRAME_RATE, options)
        stream.width, stream.height, stream.pix_fmt = 64, 48, pixel_format
        for timestamp, pixels in zip(timestamps or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgba")
            frame.pts, frame.time_base = timestamp, Fraction(1, FRAME_RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return str(path)


def make_numbered_frames(frame_count):
    """Frame i has the gray level 4 i."""
    return [np.full((48, 64, 4), (4 * index,) * 3 + (255,), dtype=np.uint8) for index in range(frame_count)]


def get_frame_numbers(decoded):
    return [round(np.asarray(decoded.frames[index]).mean() / 4 + 0.2) for index in decoded.frame_indices]


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("animation.mov", "qtrle", "argb"),
        ("prores.mov", "prores_ks", "yuva444p10le"),
        ("gray.mov", "png", "ya8"),
        ("vp8.webm", "libvpx", "yuva420p"),
        ("vp9.webm", "libvpx-vp9", "yuva420p"),
    ],
)
def test_transparent_video_matches_the_transparent_image(tmp_path, name, codec, pixel_format):
    pixels = np.zeros((48, 64, 4), dtype=np.uint8)
    pixels[:, :16], pixels[:, 16:32] = (90, 90, 90, 255), (0, 0, 0, 128)
    Image.fromarray(pixels).save(tmp_path / "frame.png")
    options = {"auto-alt-ref": "0", "g": "3"}
    path = write_video(tmp_path / name, codec, [pixels] * 12, pixel_format=pixel_format, options=options)

    expected = np.asarray(read_image(str(tmp_path / "frame.png"), 64).frames[0], dtype=int)
    assert expected[0, [0, 24, 63], 0].tolist() == [90, 127, 255]
    frames = read_video(path, 64, 2).frames
    assert [np.abs(np.asarray(frame) - expected).mean() < 3 for frame in frames] == [True, True]


B_FRAMES = "bframes=3:b-adapt=0:scenecut=0:qp=5"


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("one_gop.avi", "libx264", {"x264-params": B_FRAMES}),
        ("closed_gop.avi", "libx264", {"x264-params": f"{B_FRAMES}:keyint=10"}),
        ("open_gop.avi", "libx264", {"x264-params": f"{B_FRAMES}:keyint=8:open-gop=1"}),
        ("no_b_frames.avi", "libx264", {"x264-params": "bframes=0:qp=5"}),
        ("mpeg4.avi", "mpeg4", {"bf": "2", "qmax": "2"}),
        ("h264.asf", "libx264", {"x264-params": B_FRAMES}),
        ("h264.mpg", "libx264", {"x264-params": B_FRAMES}),
        ("mpeg2.mpg", "mpeg2video", {"bf": "2", "qmax": "2"}),
    ],
)
@pytest.mark.parametrize("frame_count", [7, 60])
def test_video_without_presentation_timestamps_has_true_seconds(tmp_path, name, codec, options, frame_count):
    decoded = read_video(
        write_video(tmp_path / name, codec, make_numbered_frames(60), options=options), 64, frame_count
    )

    expected_numbers = (2 * np.arange(frame_count) + 1) * 60 // (2 * frame_count)
    assert decoded.duration == pytest.approx(60 / FRAME_RATE)
    assert get_frame_numbers(decoded) == expected_numbers.tolist()
    assert decoded.timestamps == pytest.approx(expected_numbers / FRAME_RATE)


def test_h264_in_avi_holds_the_right_frame_through_a_pause(tmp_path):
    timestamps, options = [*range(20), *range(80, 100)], {"x264-params": B_FRAMES}
    path = write_video(
        tmp_path / "pause.avi", "libx264", make_numbered_frames(40), timestamps=timestamps, options=options
    )
    decoded = read_video(path, 64, 1)
    assert (get_frame_numbers(decoded), decoded.timestamps) == ([19], pytest.approx([19 / FRAME_RATE]))


def test_features_cached_by_the_first_decoder_version_are_not_reused(tiny_vision_backbone, tmp_path, monkeypatch):
    monkeypatch.setenv("ADWHY_CACHE", str(tmp_path / "cache"))
    backend, path = load_backend(), str(tmp_path / "banner.png")
    BANNER.save(path)
    Image.new("RGB", BANNER.size, "white").save(tmp_path / "blank.png")
    vision_config = VisionConfig.from_model_config(
        ModelConfig.from_options(media_encoder=str(tiny_vision_backbone)), backend
    )
    with monkeypatch.context() as patch:
        patch.setattr(media_reader, "_CACHE_VERSION", 1)
        patch.setattr(
            media_reader, "read_image", lambda _, image_size: read_image(str(tmp_path / "blank.png"), image_size)
        )
        (stale_frames,) = MediaReader(vision_config, backend).read_features([path], is_video=False)

    (frames,) = MediaReader(vision_config, backend).read_features([path], is_video=False)
    assert not np.allclose(frames.features, stale_frames.features, atol=0.1)
