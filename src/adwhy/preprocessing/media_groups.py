"""Group the ads that share a media file, so that no split separates them."""

from dataclasses import replace

import polars as pl

from adwhy.core.messages import Message, log_warning
from adwhy.data.connected_components import find_connected_rows
from adwhy.data.creatives import Creatives
from adwhy.data.roles import ColumnRoles
from adwhy.preprocessing.media_files import hash_media_file
from adwhy.stats.arrays import Ints

_MIN_GROUP_COUNT = 4
"""With fewer, nothing can be held out."""


def group_creatives_by_shared_media(creatives: Creatives, roles: ColumnRoles) -> Creatives:
    """Merge the duplicate groups of creatives that share a file's content."""
    group_ids = merge_groups_by_media(creatives.duplicate_group_ids, creatives.rows.inputs, roles.media)
    return replace(creatives, metrics=creatives.metrics.with_columns(copy=pl.Series(group_ids, dtype=pl.Int64)))


def merge_groups_by_media(group_ids: Ints, inputs: pl.DataFrame, columns: tuple[str, ...]) -> Ints:
    """Return `group_ids`, shape (row_count,), merged wherever the media `columns` share a file's content."""
    hashes = pl.DataFrame(_hash_files(inputs[column]) for column in columns)
    # A logo or two that every ad carries is a category, not an image to hold out.
    hash_columns = [cells for cells in hashes if cells.drop_nulls().n_unique() >= _MIN_GROUP_COUNT]
    if not hash_columns:
        return group_ids
    group_keys = pl.Series(group_ids).cast(pl.String)
    merged_ids = find_connected_rows([group_keys, *hash_columns])
    if merged_ids.max() + 1 < _MIN_GROUP_COUNT:
        has_file = pl.select(pl.any_horizontal(cells.is_not_null() for cells in hash_columns)).to_series()
        fallbacks = [[group_keys.set(has_file, None), *hash_columns], [max(hash_columns, key=pl.Series.n_unique)]]
        merged_ids = next(ids for ids in map(find_connected_rows, fallbacks) if ids.max() + 1 >= _MIN_GROUP_COUNT)
        log_warning(Message("preprocessing.media_groups_connected"))
    return merged_ids


def _hash_files(paths: pl.Series) -> pl.Series:
    return paths.replace({path: hash_media_file(path) for path in paths.drop_nulls().unique()})
