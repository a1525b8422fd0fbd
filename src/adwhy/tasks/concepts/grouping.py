"""Assign ads to concepts: by name first, then by near-duplicate media, then by equal text."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from adwhy.data.ad_days import AdRows
from adwhy.data.ad_identity import extract_names
from adwhy.data.connected_components import find_connected_rows
from adwhy.data.creatives import normalize_ad_text
from adwhy.data.name_tags import extract_ad_tags
from adwhy.data.role_resolution import infer_roles
from adwhy.data.roles import ColumnRoles
from adwhy.tasks.concepts.names import parse_concept_name

_BOILERPLATE_MIN_GROUP_COUNT, _BOILERPLATE_MIN_SHARE = 5, 0.5
"""A text or file that this many groups share, and this share of all groups, is a slogan or a logo."""


@dataclass(frozen=True)
class AdGrouping:
    ads: pl.DataFrame
    """Aligned with `AdRows.ads`: `concept_id`, and `base_name`, which is null if the ad's name identifies nothing."""
    unreadable_media_count: int


def group_ads(ad_rows: AdRows, explicit_roles: ColumnRoles, criteria: Collection[str]) -> AdGrouping:
    """`criteria` has any of `name`, `media` and `text`. An ad's content is that of its last row."""
    table = ad_rows.table.take(ad_rows.ads["last_row"])
    name_column = table.get_role_column("ad_name")
    concept_tags = extract_ad_tags(ad_rows).get_column("Concept", default=extract_names(table, None))
    names = list(map(parse_concept_name, extract_names(table, name_column).fill_null(""), concept_tags))
    ads = pl.DataFrame(names, {"text": pl.String, "key": pl.String, "is_explicit": pl.Boolean}, orient="row")
    group_ids = pl.int_range(len(ads), eager=True)
    if "name" in criteria:
        group_ids = _merge_groups(group_ids, ads["key"])
    # Different numbered or pictured creatives often share their copy, so text does not merge them.
    is_identified = ads["is_explicit"] & ("name" in criteria)
    roles, unreadable_paths = infer_roles(table, explicit_roles), set[str]()
    if roles.media and "media" in criteria:
        from adwhy.tasks.concepts.media import group_similar_files

        file_groups = []
        for column in roles.media:
            paths = table.resolve_paths(column)
            file_groups.append(group_similar_files(paths, is_video=column in roles.video).alias(column))
            unreadable_paths.update(paths.filter(file_groups[-1].is_null()).drop_nulls())
        media_keys = _drop_boilerplate(_concatenate_keys(file_groups), group_ids)
        group_ids, is_identified = _merge_groups(group_ids, media_keys), is_identified | media_keys.is_not_null()
    if "text" in criteria and (columns := [column for column in roles.text if column != name_column]):
        texts = [normalize_ad_text(extract_names(table, column)) for column in columns]
        text_keys = _drop_boilerplate(_concatenate_keys(texts), group_ids)
        # A group that tests several texts would chain every group that shares any of them.
        has_one_text = _count_distinct_values(text_keys, group_ids) == 1
        group_ids = _merge_groups(group_ids, text_keys.set(is_identified | ~has_one_text, None))
    base_name = pl.when(pl.col("key").is_not_null() & ("name" in criteria)).then("text")
    return AdGrouping(ads.select(concept_id=group_ids, base_name=base_name), len(unreadable_paths))


def _concatenate_keys(columns: list[pl.Series]) -> pl.Series:
    """Return one string for each row, or null where all its cells are null."""
    key = pl.concat_str([pl.lit(cells.cast(pl.String).fill_null("")) for cells in columns], separator="\x1f")
    return pl.select(pl.when(pl.any_horizontal(cells.is_not_null() for cells in columns)).then(key)).to_series()


def _count_distinct_values(values: pl.Series, keys: pl.Series) -> pl.Series:
    """Return, for each row, the number of distinct values among the rows with its key."""
    return pl.DataFrame({"value": values, "key": keys}).select(pl.col("value").n_unique().over("key")).to_series()


def _drop_boilerplate(keys: pl.Series, group_ids: pl.Series) -> pl.Series:
    min_count = max(_BOILERPLATE_MIN_GROUP_COUNT, _BOILERPLATE_MIN_SHARE * group_ids.n_unique())
    return keys.set(_count_distinct_values(group_ids, keys) >= min_count, None)


def _merge_groups(group_ids: pl.Series, keys: pl.Series) -> pl.Series:
    # The prefix keeps a key such as "3" distinct from group 3.
    return pl.Series(find_connected_rows([group_ids.cast(pl.String), "key:" + keys]), dtype=pl.Int64)
