"""Group media files that look alike: one picture or video that was resized, recompressed or slightly edited."""

from contextlib import suppress

import numpy as np
import polars as pl

from adwhy.data.connected_components import find_connected_rows
from adwhy.preprocessing.media_files import MediaFileError, hash_media_file, read_image, resize_image
from adwhy.stats.arrays import Floats

_DECODED_SIZE, _THUMBNAIL_SIZE, _FRAME_COUNT = 64, (16, 16), 4
_MAX_RELATIVE_DISTANCE = 0.01
"""The mean squared difference of two thumbnails, as a fraction of the sum of their pixel variances."""
_VARIANCE_FLOOR = 1e-3


def group_similar_files(paths: pl.Series, *, is_video: bool) -> pl.Series:
    """Return a group ID for each path. It is null for a null path and for an unreadable file."""
    hash_by_path: dict[str, str] = {}
    thumbnail_by_hash: dict[str, Floats] = {}
    for path in paths.drop_nulls().unique(maintain_order=True):
        with suppress(MediaFileError):
            if (content_hash := hash_media_file(path)) not in thumbnail_by_hash:
                thumbnail_by_hash[content_hash] = _read_thumbnail(path, is_video=is_video)
            hash_by_path[path] = content_hash
    if not hash_by_path:
        return pl.repeat(None, len(paths), dtype=pl.Int64, eager=True)
    group_by_hash = dict(zip(thumbnail_by_hash, _group_thumbnails(list(thumbnail_by_hash.values())), strict=True))
    group_by_path = {path: group_by_hash[content_hash] for path, content_hash in hash_by_path.items()}
    return paths.replace_strict(group_by_path, default=None, return_dtype=pl.Int64)


def _read_thumbnail(path: str, *, is_video: bool) -> Floats:
    """Return pixels between 0 and 1, shape (frame_count, pixel_count, 3)."""
    if is_video:
        from adwhy.preprocessing.video_files import read_video

        media = read_video(path, _DECODED_SIZE, _FRAME_COUNT)
    else:
        media = read_image(path, _DECODED_SIZE)
    frames = [resize_image(media.frames[index], _THUMBNAIL_SIZE) for index in media.frame_indices]
    return np.array(frames, dtype=np.float32).reshape(len(frames), -1, 3) / np.float32(255)


def _group_thumbnails(thumbnails: list[Floats]) -> list[int]:
    pixels = np.array(thumbnails)
    variances = pixels.var(axis=2).mean(axis=(1, 2)) + _VARIANCE_FLOOR
    vectors = pixels.reshape(len(pixels), -1)
    norms = (vectors**2).mean(axis=1)
    distances = norms[:, None] + norms - 2 * vectors @ vectors.T / vectors.shape[1]
    first_indices, second_indices = np.nonzero(distances <= _MAX_RELATIVE_DISTANCE * (variances[:, None] + variances))
    pair_group_ids = find_connected_rows([pl.Series(first_indices), pl.Series(second_indices)])
    return [int(group_id) for group_id in pair_group_ids[first_indices == second_indices]]
