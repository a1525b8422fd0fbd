"""The copy and thumbnail by which a reader recognizes an ad."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from adwhy.core.errors import InputError
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.preprocessing.media_files import encode_jpeg, hash_media_file, read_image
from adwhy.preprocessing.video_files import read_video
from adwhy.tasks.overview.results import AdPreview

_THUMBNAIL_SIZE = 144


def build_previews(ads: Table, roles: ColumnRoles) -> Iterator[AdPreview]:
    """Yield a preview for each row of `ads`."""
    columns = [*map(ads.get_texts, roles.text), *map(ads.resolve_paths, roles.media)]
    for index in range(len(ads.cells)):
        yield _build_ad_preview({column.name: column[index] for column in columns}, roles)


def _build_ad_preview(cells: dict[str, Any], roles: ColumnRoles) -> AdPreview:
    thumbnails = (
        _create_thumbnail(cells[column], is_video=column in roles.video) for column in roles.media if cells[column]
    )
    return AdPreview(tuple(filter(None, map(cells.get, roles.text))), next(filter(None, thumbnails), None))


def _create_thumbnail(path: str, *, is_video: bool) -> bytes | None:
    """Return None for an unreadable file. The tasks that train on media report it."""
    with suppress(InputError):
        hash_media_file(path)
        media = read_video(path, _THUMBNAIL_SIZE, 1) if is_video else read_image(path, _THUMBNAIL_SIZE)
        return encode_jpeg(media.frames[0])
    return None
