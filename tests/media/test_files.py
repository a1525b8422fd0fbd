import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from adwhy import InputError
from adwhy.preprocessing.media_files import MediaFileError, hash_media_file, read_image
from adwhy.preprocessing.video_files import read_video


def make_banner():
    """White, with a dark top left corner."""
    image = Image.new("RGB", (120, 60), "white")
    image.paste((90, 90, 90), (0, 0, 40, 30))
    return image


def write_rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    make_banner().transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)


def write_transparent(path):
    image = Image.new("RGBA", (120, 60), (255, 0, 0, 0))
    image.paste((90, 90, 90, 255), (0, 0, 40, 30))
    image.save(path)


WRITERS = {
    **{f"plain.{suffix}": lambda path: make_banner().save(path) for suffix in ("png", "jpg", "webp", "gif", "avif")},
    **{f"rotated.{suffix}": write_rotated for suffix in ("png", "jpg", "webp", "avif")},
    **{f"transparent.{suffix}": write_transparent for suffix in ("png", "webp", "gif")},
    "cmyk.jpg": lambda path: make_banner().convert("CMYK").save(path),
    "gray.png": lambda path: make_banner().convert("L").save(path),
    "deep.png": lambda path: Image.fromarray(np.asarray(make_banner().convert("L")).astype(np.uint16) * 257).save(path),
    "animated.gif": lambda path: make_banner().save(path, append_images=[Image.new("RGB", (120, 60))]),
    "misnamed.png": lambda path: make_banner().save(path, "JPEG"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_read_image_is_independent_of_format(name, tmp_path):
    WRITERS[name](tmp_path / name)
    decoded = read_image(str(tmp_path / name), 120)
    assert decoded.original_size == (120, 60)
    assert np.abs(np.asarray(decoded.frames[0], dtype=int) - np.asarray(make_banner())).mean() < 2


def test_unusable_image_error_names_its_cause(tmp_path):
    make_banner().save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:-150])
    Image.new("1", (9000, 6000)).save(tmp_path / "huge.png")
    Image.new("1", (20_000, 10_000)).save(tmp_path / "bomb.png")
    codes = {"cut.jpg": "invalid_image", "huge.png": "dimensions_too_large", "bomb.png": "too_many_pixels"}
    for name, code in codes.items():
        with pytest.raises(MediaFileError) as error:
            read_image(str(tmp_path / name), 224)
        assert error.value.cause.code == f"preprocessing.{code}"
        assert ("9000 x 6000" in str(error.value)) == (name == "huge.png")
    for path, code in {tmp_path: "not_a_file", tmp_path / "none.png": "file_missing", "a\0b": "file_missing"}.items():
        with pytest.raises(MediaFileError) as error:
            hash_media_file(str(path))
        assert error.value.cause.code == f"preprocessing.{code}"


CONSTANT_RATE_TIMES = range(0, 4000, 40)
VARIABLE_RATE_TIMES = [*range(0, 1000, 20), 3000, *range(3500, 4000, 40)]


@pytest.mark.parametrize(
    ("name", "times", "write_options"),
    [
        ("steady.mp4", CONSTANT_RATE_TIMES, {"options": {"g": "7", "bf": "3"}}),
        ("open-gop.mp4", CONSTANT_RATE_TIMES, {"options": {"x264-params": "keyint=4:open-gop=1:bframes=3:b-adapt=0"}}),
        ("uneven.mp4", VARIABLE_RATE_TIMES, {}),
        ("late-start.mkv", range(2000, 6000, 40), {}),
        ("no-duration.webm", VARIABLE_RATE_TIMES, {"codec": "libvpx-vp9", "live": True}),
        ("stream.ts", CONSTANT_RATE_TIMES, {"options": {"g": "10"}}),
        ("old.avi", CONSTANT_RATE_TIMES, {"codec": "mpeg4", "options": {"qmax": "2"}}),
    ],
)
def test_read_video_samples_displayed_frames_at_even_times(name, times, write_options, write_clip):
    decoded = read_video(write_clip(name, times, **write_options), 64, 15)
    seconds = (np.array(times) - times[0]) / 1000
    assert decoded.duration == pytest.approx(4, abs=0.05)
    expected_indices = np.searchsorted(seconds, (np.arange(15) + 0.5) / 15 * decoded.duration + 1e-9, side="right") - 1
    assert [decoded.timestamps[index] for index in decoded.frame_indices] == pytest.approx(seconds[expected_indices])
    gray_levels = [np.asarray(decoded.frames[index])[30:, 40:].mean() for index in decoded.frame_indices]
    assert gray_levels == pytest.approx(2 * expected_indices, abs=4)


@pytest.mark.parametrize("count", [1, 3])
def test_short_clip_gives_each_frame_once(count, write_clip):
    assert read_video(write_clip("short.mp4", CONSTANT_RATE_TIMES[:count]), 64, 15).timestamps == pytest.approx(
        [0, 0.04, 0.08][:count]
    )


@pytest.mark.parametrize(
    ("rotation", "size", "corner"),
    [
        ({"degrees": 90}, (48, 64), (2, -2)),
        ({"degrees": -90}, (48, 64), (-2, 2)),
        ({"degrees": 180}, (64, 48), (-2, -2)),
        ({"degrees": 0, "hflip": True}, (64, 48), (-2, 2)),
    ],
)
def test_rotated_clip_is_read_upright(rotation, size, corner, write_clip):
    decoded = read_video(write_clip("rotated.mp4", CONSTANT_RATE_TIMES[:5], rotation=rotation), 64, 2)
    assert decoded.original_size == decoded.frames[0].size == size
    assert decoded.frames[0].getpixel(corner)[0] > 200


def test_real_clips_match_decoding_every_frame(public_data):
    for path in sorted((public_data / "video_clips").iterdir()):
        decoded, match_count = read_video(str(path), 96, 15), 0
        with av.open(str(path)) as container:
            for index, frame in enumerate(container.decode(video=0)):
                start = frame.time if index == 0 else start  # noqa: F821
                for frame_index in np.flatnonzero(np.isclose(decoded.timestamps, frame.time - start)):
                    full_frame, image = (
                        frame.to_image().rotate(frame.rotation, expand=True),
                        decoded.frames[frame_index],
                    )
                    assert full_frame.size == decoded.original_size
                    assert np.abs(np.asarray(full_frame.resize(image.size), dtype=int) - np.asarray(image)).mean() < 5
                    match_count += 1
        assert match_count == len(decoded.frames) == min(15, index + 1)
        assert decoded.duration == pytest.approx(frame.time - start, abs=0.11)


@pytest.mark.parametrize(("name", "code"), [("cut.mp4", "invalid_video"), ("cut.mkv", "video_truncated")])
def test_truncated_clip_is_rejected(name, code, write_clip):
    path = Path(write_clip(name, CONSTANT_RATE_TIMES))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(MediaFileError) as error:
        read_video(str(path), 64, 15)
    assert error.value.cause.code == f"preprocessing.{code}"


def test_playlist_opens_no_url_or_other_file(tmp_path, write_clip):
    requests = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    write_clip("local.ts", CONSTANT_RATE_TIMES)
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/clip.ts"
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n"
        playlists = {
            "remote.m3u8": hls.format(url),
            "remote.mp4": hls.format(url),
            "local.m3u8": hls.format("local.ts"),
            "remote.ffconcat": f"ffconcat version 1.0\nfile '{url}'\n",
            "local.mp4": "ffconcat version 1.0\nfile local.ts\n",
        }
        for name, text in playlists.items():
            (tmp_path / name).write_text(text)
            with pytest.raises(MediaFileError) as error:
                read_video(str(tmp_path / name), 64, 15)
            assert error.value.cause.code == "preprocessing.invalid_video"
        with pytest.raises(MediaFileError) as error:
            hash_media_file(url)
        assert error.value.cause.code == "preprocessing.file_is_url"
        server.shutdown()
    assert requests == []


def test_missing_pyav_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError) as error:
        read_video("clip.mp4", 64, 15)
    assert error.value.message.code == "core.extra_required"
    assert error.value.message.parameters == {"extra": "video"}
