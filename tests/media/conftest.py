from fractions import Fraction

import av
import numpy as np
import pytest
from training_limits import limit_member_count

import adwhy
from adwhy.simulate import add_media


@pytest.fixture(scope="session")
def media_account(tmp_path_factory):
    account = adwhy.simulate_account(ads=200, drafts=50, planted=[], seed=3)
    return add_media(account, tmp_path_factory.mktemp("media"), images=0.6, videos=0.5)


@pytest.fixture(scope="session")
def media_model(media_account, tiny_vision_backbone, tiny_text_backbone):
    backbones = {"encoder": tiny_text_backbone, "media_encoder": tiny_vision_backbone}
    with limit_member_count(2):
        return adwhy.fit(
            media_account.daily, image="Image", video="Video", frames=8, outcome="ctr", epochs=3, **backbones
        )


@pytest.fixture
def write_clip(tmp_path):
    """Return a function that writes a clip whose frame i appears at times[i] milliseconds, with gray level 2 i."""

    def write_file(name, times, codec="libx264", options=None, rotation=None, live=False):
        with av.open(str(tmp_path / name), "w", options={"live": "1"} if live else {}) as container:
            stream = container.add_stream(codec, 25, options)
            stream.width, stream.height, stream.codec_context.time_base = 64, 48, Fraction(1, 1000)
            if rotation:
                stream.set_display_rotation(**rotation)
            for index, time in enumerate(times):
                pixels = np.full((48, 64, 3), 2 * index, dtype=np.uint8)
                pixels[:16, :16] = (255, 0, 0)
                frame = av.VideoFrame.from_ndarray(pixels)
                frame.pts, frame.time_base = time, stream.codec_context.time_base
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return str(tmp_path / name)

    return write_file
