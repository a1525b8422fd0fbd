"""Sample video frames at evenly spaced times, decoding as few packets as possible.

The first pass reads the packets' times and decodes nothing, so no stated duration or frame rate is trusted. The
second decodes only from the key frame before each target frame up to that frame. A stream whose container stores no
presentation timestamps, such as H.264 in AVI, is decoded in full between the two, to find its display order.
"""

from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from adwhy.core.errors import import_extra
from adwhy.core.messages import Message
from adwhy.preprocessing.media_files import (
    DecodedMedia,
    MediaFileError,
    check_pixel_count,
    compute_scaled_size,
    resize_image,
)
from adwhy.preprocessing.pixel_modes import convert_to_rgb
from adwhy.stats.arrays import Bools, Ints

_MAX_FRAME_COUNT = 500_000
_DEFAULT_FRAME_RATE = 25
_CONTAINER_OPTIONS = {"format_whitelist": "mov,matroska,avi,gif,mpegts,mpeg,flv,ogg,asf", "protocol_whitelist": "none"}
"""No playlists, and no protocol by which a container could open another file or a URL."""
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
"""WebM stores alpha as a second bitstream, which FFmpeg's default decoders ignore."""


@dataclass(frozen=True)
class _PacketIndex:
    """A stream's packets in decoding order. Times are in ticks."""

    timestamps: Ints
    is_keyframe: Bools
    is_displayed: Bools
    end_timestamp: int
    seconds_per_tick: float
    is_display_order_known: bool


def read_video(path: str, image_size: int, frame_count: int) -> DecodedMedia:
    """Decode the frames at the midpoints of `frame_count` equal intervals, with `image_size` as the longer side."""
    with _open_video(path) as (container, stream):
        packets = _list_packets(path, container, stream)
    if not packets.is_display_order_known:
        with _open_video(path) as (container, stream):
            packets = _assign_presentation_times(container, stream, packets)
    display_order = np.flatnonzero(packets.is_displayed)
    display_order = display_order[np.argsort(packets.timestamps[display_order], kind="stable")]
    start = packets.timestamps[display_order[0]]
    midpoints = start + (2 * np.arange(frame_count) + 1) * (packets.end_timestamp - start) // (2 * frame_count)
    target_indices = display_order[np.searchsorted(packets.timestamps[display_order], midpoints, side="right") - 1]

    image_by_timestamp: dict[int, Image.Image] = {}
    with _open_video(path) as (container, stream):
        pixel_aspect_ratio, matrix = float(stream.sample_aspect_ratio or 1), None
        frames = _decode_frames(container, stream, packets, target_indices)
        for frame in _select_displayed_frames(frames, np.unique(packets.timestamps[target_indices])):
            check_pixel_count(path, frame.width, frame.height)
            if matrix is None:
                matrix, size = (
                    _get_display_matrix(frame),
                    (max(1, round(frame.width * pixel_aspect_ratio)), frame.height),
                )
                size = size[::-1] if _is_transposed(matrix) else size
            upright_image = _apply_display_matrix(_convert_frame(frame, image_size), matrix)
            image_by_timestamp[frame.pts] = resize_image(upright_image, compute_scaled_size(size, image_size))
    if matrix is None:
        raise MediaFileError(path, Message("preprocessing.no_decodable_frame"))
    times = np.array(list(image_by_timestamp))
    return DecodedMedia(
        frames=list(image_by_timestamp.values()),
        original_size=size,
        timestamps=tuple((np.maximum(times - start, 0) * packets.seconds_per_tick).tolist()),
        frame_indices=tuple(np.maximum(np.searchsorted(times, midpoints, side="right") - 1, 0).tolist()),
        duration=float((packets.end_timestamp - start) * packets.seconds_per_tick),
    )


@contextmanager
def _open_video(path: str) -> Iterator[tuple[Any, Any]]:
    av = import_extra("av", "video")
    try:
        with (
            Path(path).open("rb") as file,
            av.open(file, "r", container_options=_CONTAINER_OPTIONS, metadata_errors="ignore") as container,
        ):
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise MediaFileError(path, Message("preprocessing.no_video_stream"))
            yield container, stream
    except (av.FFmpegError, OSError) as error:
        raise MediaFileError(path, Message("preprocessing.invalid_video")) from error


def _list_packets(path: str, container: Any, stream: Any) -> _PacketIndex:
    check_pixel_count(path, stream.codec_context.width, stream.codec_context.height)
    times, durations, keyframe_flags, displayed_flags = array("q"), array("q"), array("b"), array("b")
    # An MPEG program stream has a timestamp for only some frames, and FFmpeg guesses or omits the others.
    has_timestamps, end_seconds = container.format.name != "mpeg", 0.0
    stores_only_dts = container.format.name in ("avi", "asf")
    for packet in container.demux():
        if not packet.size:  # The empty packet that ends a stream.
            continue
        time = packet.dts if stores_only_dts or packet.pts is None else packet.pts
        if time is not None:
            end_seconds = max(end_seconds, float((time + (packet.duration or 0)) * packet.time_base))
        if packet.stream_index == stream.index:
            has_timestamps &= time is not None
            times.append(time or 0)
            durations.append(packet.duration or 0)
            keyframe_flags.append(packet.is_keyframe)
            displayed_flags.append(not packet.is_discard)
        if len(times) > _MAX_FRAME_COUNT:
            raise MediaFileError(path, Message("preprocessing.too_many_frames", max_frame_count=_MAX_FRAME_COUNT))
    declared_seconds = (container.duration or 0) / 1e6
    if not any(displayed_flags) or end_seconds < min(0.9 * declared_seconds, declared_seconds - 0.5):
        raise MediaFileError(path, Message("preprocessing.video_truncated", seconds=end_seconds))
    ticks, is_displayed = np.array(times), np.array(displayed_flags, bool)
    if not has_timestamps:
        nominal_duration = max(1, round(1 / ((stream.guessed_rate or _DEFAULT_FRAME_RATE) * stream.time_base)))
        durations = array("q", (duration or nominal_duration for duration in durations))
        ticks = np.cumsum(durations) - durations
    last_index = np.flatnonzero(is_displayed)[ticks[is_displayed].argmax()]
    last_duration = durations[last_index] or (ticks[last_index] - ticks.min()) // max(1, len(ticks) - 1) or 1
    return _PacketIndex(
        timestamps=ticks,
        is_keyframe=np.array(keyframe_flags, bool),
        is_displayed=is_displayed,
        end_timestamp=int(ticks[last_index] + last_duration),
        seconds_per_tick=float(stream.time_base),
        # If the codec reorders frames and the timestamps never decrease, they may be decoding timestamps.
        is_display_order_known=not stream.codec_context.has_b_frames or bool((np.diff(ticks) < 0).any()),
    )


def _assign_presentation_times(container: Any, stream: Any, packets: _PacketIndex) -> _PacketIndex:
    """Decode every packet, and give each the time at which the decoder outputs its frame."""
    decoder = stream.codec_context
    decoder.thread_type, decoder.options = "AUTO", {"skip_loop_filter": "all"}  # The pixels are not used.
    outputs = []
    for index, packet in enumerate(_iterate_packets(container, stream)):
        packet.pts = packet.dts = index
        outputs += [(frame.pts, frame.dts) for frame in decoder.decode(packet)]
    outputs += [(frame.pts, None) for frame in decoder.decode(None)]
    display_order = np.array([index for index, _ in outputs if index is not None], dtype=int)
    if (np.diff(display_order) > 0).all():
        return packets
    # A frame is output `delay` packets late, which matters when the frame rate varies. Flushed frames have no packet.
    delay = next((output_index - index for index, output_index in outputs[:1] if None not in (index, output_index)), 0)
    frame_duration = int(np.median(np.diff(packets.timestamps)))
    extended_times = np.append(packets.timestamps, packets.timestamps[-1] + frame_duration * np.arange(1, delay + 1))
    times = extended_times[delay:].copy()
    times[display_order] = times[np.sort(display_order)]
    return replace(
        packets, timestamps=times, end_timestamp=int(times.max()) + frame_duration, is_display_order_known=True
    )


def _iterate_packets(container: Any, stream: Any) -> Iterator[Any]:
    return (packet for packet in container.demux(stream) if packet.size)


def _create_decoder(stream: Any) -> Any:
    av, decoder = import_extra("av", "video"), stream.codec_context
    has_alpha = any(key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items())
    if has_alpha and _ALPHA_DECODERS.get(decoder.name) in av.codecs_available:
        decoder = av.CodecContext.create(_ALPHA_DECODERS[decoder.name], "r")
    decoder.thread_type = "AUTO"
    return decoder


def _decode_frames(container: Any, stream: Any, packets: _PacketIndex, target_indices: Ints) -> Iterator[Any]:
    """Yield the frames of the packets `target_indices` and of those that they depend on, in display order."""
    is_needed, keyframe_indices = np.zeros(len(packets.timestamps) + 1, dtype=bool), np.flatnonzero(packets.is_keyframe)
    for index in target_indices:
        # A frame that is displayed before the preceding keyframe in the file depends on the keyframe before that.
        is_earlier = (keyframe_indices <= index) & (packets.timestamps[keyframe_indices] <= packets.timestamps[index])
        is_needed[keyframe_indices[is_earlier].max(initial=0) : index + 1] = True
    decoder = _create_decoder(stream)
    for index, packet in zip(range(target_indices.max() + 1), _iterate_packets(container, stream), strict=False):
        if not is_needed[index]:
            continue
        if decoder.name == "h264":  # In other codecs a "non-reference" frame may still be referenced.
            decoder.skip_frame = "DEFAULT" if index in target_indices else "NONREF"
        packet.pts = int(packets.timestamps[index])
        yield from decoder.decode(packet)
        if not is_needed[index + 1]:
            yield from decoder.decode(None)
            decoder.flush_buffers()


def _select_displayed_frames(frames: Iterator[Any], timestamps: Ints) -> Iterator[Any]:
    """Yield, once each, the frames that are displayed at the sorted `timestamps`."""
    latest_frame, passed_count = None, 0
    for frame in frames:
        if frame.pts is None:
            continue
        earlier_count = int(np.searchsorted(timestamps, frame.pts))
        if earlier_count > passed_count and latest_frame is not None:
            yield latest_frame
        latest_frame, passed_count = frame, max(earlier_count, passed_count)
    if latest_frame is not None and passed_count < len(timestamps):
        yield latest_frame


def _convert_frame(frame: Any, image_size: int) -> Ints:
    """Return RGB pixels of shape (height, width, 3), with transparent pixels composited on white."""
    if frame.format.has_palette or any(component.is_alpha for component in frame.format.components):
        # At full size, because scaling first would blend the color of transparent pixels into their neighbors.
        return np.asarray(convert_to_rgb(Image.fromarray(frame.to_ndarray(format="rgba"))))
    # The decoder's scaler is fast. The final resize is the one for images, so that a frame matches its screenshot.
    width, height = compute_scaled_size(
        (frame.width, frame.height), min(2 * image_size, max(frame.width, frame.height))
    )
    return np.asarray(frame.reformat(width, height, "rgb24", interpolation="AREA").to_ndarray())


def _get_display_matrix(frame: Any) -> Ints:
    """Return the rotation or reflection [[a, b], [c, d]] that displays pixel (x, y) at (ax + cy, bx + dy)."""
    data = frame.side_data.get("DISPLAYMATRIX")
    return np.eye(2, dtype=int) if data is None else np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2]


def _is_transposed(matrix: Ints) -> bool:
    return bool(abs(matrix[0, 1]) > abs(matrix[0, 0]))


def _apply_display_matrix(pixels: Ints, matrix: Ints) -> Image.Image:
    if _is_transposed(matrix):
        pixels, matrix = pixels.swapaxes(0, 1), matrix[::-1]
    x_step, y_step = np.where(matrix.diagonal() < 0, -1, 1)
    return Image.fromarray(np.ascontiguousarray(pixels[::y_step, ::x_step]))
