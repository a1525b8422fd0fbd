"""The tags in ad names, such as the format, concept and version in `US FB Video 103 - V2`."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import polars as pl

from adwhy.core.messages import Message
from adwhy.data.ad_days import AdRows
from adwhy.data.ad_identity import extract_names
from adwhy.data.name_keywords import Keywords, compile_keywords, detect_keywords, extract_keyword, infer_tag_name
from adwhy.data.name_parts import MAX_TAG_COUNT, detect_part_tags, normalize_ad_names, select_tag_values, split_names
from adwhy.data.name_template import parse_name_template
from adwhy.data.roles import NameTags
from adwhy.data.table import Table
from adwhy.data.vocabulary import fold_name

_TRANSLATED_TAGS = (
    *("Format", "Concept", "Hook", "Version", "Size", "Length", "Market", "Language", "Platform", "Placement"),
    *("Audience", "Offer", "Launch", "Marker", "Appeal", "Need"),
)
_NAME_ROLE_BY_LEVEL = {"ad": "ad_name", "ad group": "group", "campaign": "campaign"}
_COLLISION_SUFFIX = " tag"
_MAX_DISTINCT_VALUE_SHARE = 0.7
_MAX_SAMPLED_NAME_COUNT, _SAMPLED_RUN_LENGTH = 10_000, 50
_MIN_KEYWORD_SHARE = 0.1
_MIN_FIXED_TEXT_SHARE = 0.85


def find_name_tags(table: Table, column: str | None = None) -> NameTags | None:
    """Return the user's convention, else the detected one, for `column`: by default, the ad name.

    A tag that has the name of one of the table's columns gets a suffix, as in `Format tag`.
    """
    if (column := column or table.get_role_column("ad_name")) is None:
        return None
    tags = parse_name_template(table.naming, column) if table.naming else detect_name_tags(table.get_texts(column))
    if tags is None:
        return None
    return tags.rename_fields(
        {name: name + _COLLISION_SUFFIX * bool(table.find_column(name)) for name in tags.field_names}
    )


def extract_name_tags(names: pl.Series, tags: NameTags) -> pl.DataFrame:
    """Return one column per tag, aligned with `names`, and null where a name lacks the tag."""
    distinct_names = names.drop_nulls().unique()
    parts = split_names(distinct_names, tags.separators)
    mappings = {field: select_tag_values(parts, part).get_columns() for field, part in tags.fields.items()}
    normalized_names = normalize_ad_names(distinct_names).to_list()
    for field, keywords in tags.keyword_fields.items():
        values = [extract_keyword(name, keywords) for name in normalized_names]
        mappings[field] = [distinct_names, pl.Series(values, dtype=pl.String)]
    return pl.DataFrame(
        {field: names.replace_strict(*pair, default=None, return_dtype=pl.String) for field, pair in mappings.items()}
    )


def extract_ad_tags(ad_rows: AdRows) -> pl.DataFrame:
    """Return one column per tag, aligned with `ad_rows.ads`. Without ads, the ad sets' or campaigns' names are read."""
    table = ad_rows.table
    column = table.get_role_column(_NAME_ROLE_BY_LEVEL[ad_rows.level])
    if column is None or (tags := find_name_tags(table, column)) is None:
        return pl.DataFrame()
    return extract_name_tags(extract_names(table.take(ad_rows.ads["last_row"]), column), tags)


def describe_tag(name: str) -> str | Message:
    """Return a tag's name for display: translated if it is a built-in one."""
    if name in _TRANSLATED_TAGS:
        return Message(f"data.tag_{name.lower()}")
    return Message("data.code_tag", prefix=match[1]) if (match := re.fullmatch(r"Code (\w{1,3})", name)) else name


def add_numbered_fields(tags: NameTags | None, table: Table, requested_fields: Iterable[str]) -> NameTags | None:
    """Add those of `requested_fields` that name a part by its index or key, as in `Name tag 3`."""
    folded_names = {name for name in map(fold_name, requested_fields) if name.startswith(fold_name("Name tag"))}
    if not folded_names or table.naming:
        return tags
    part_tags = detect_part_tags(extract_names(table, table.get_role_column("ad_name")).drop_nulls().unique().sort())
    if part_tags is None:
        return tags
    fields = {name: part for name, part in part_tags.fields.items() if fold_name(name) in folded_names}
    return tags.replace(fields=tags.fields | fields) if tags else part_tags.replace(fields=fields)


def detect_name_tags(names: pl.Series) -> NameTags | None:
    """Find the tags that recur and differ between ads: by their index where names are regular, else by their values."""
    distinct_names = names.drop_nulls().unique().str.strip_chars().unique().sort()
    distinct_names = distinct_names.filter(distinct_names.str.contains(r"\w"))
    # Runs of consecutive names keep the versions of a concept together.
    run_indices = pl.int_range(len(distinct_names), eager=True) // _SAMPLED_RUN_LENGTH
    is_sampled = run_indices % (len(distinct_names) // _MAX_SAMPLED_NAME_COUNT + 1) == 0
    return _detect_name_tags(names.name, tuple(distinct_names.filter(is_sampled)))


@lru_cache(maxsize=4)
def _detect_name_tags(column: str, distinct_names: tuple[str, ...]) -> NameTags | None:
    """Cached, since each section of a report asks for the same names."""
    names = pl.Series(column, distinct_names, dtype=pl.String)
    part_tags = detect_part_tags(names) or NameTags(column=column, separator="|", fields={})
    keywords_by_tag = detect_keywords(normalize_ad_names(names).to_list())
    values = extract_name_tags(names, part_tags.replace(keyword_fields=keywords_by_tag))
    fields: dict[str, int | str] = {}
    kept_parts = []
    for field, part in part_tags.fields.items():
        if isinstance(part, str) or not (
            _is_fixed_text(values[field]) or _is_irregular_part(values, field, keywords_by_tag)
        ):
            name = part.capitalize() if isinstance(part, str) else infer_tag_name(values[field].drop_nulls().to_list())
            fields[_make_unique(name, fields)] = part
            kept_parts.append(values[field])
    keyword_fields = {
        tag: keywords
        for tag, keywords in keywords_by_tag.items()
        if tag not in fields and _is_informative(values[tag]) and not _is_covered(values[tag], kept_parts)
    }
    keyword_fields = dict(list(keyword_fields.items())[: MAX_TAG_COUNT - len(fields)])
    return part_tags.replace(fields=fields, keyword_fields=keyword_fields) if fields or keyword_fields else None


def _is_fixed_text(values: pl.Series) -> bool:
    """Return whether nearly all names have one value here, such as `Ad`, and no other value recurs."""
    counts = values.drop_nulls().unique_counts().sort(descending=True)
    return bool(counts[0] > _MIN_FIXED_TEXT_SHARE * len(values) and (counts[1:] == 1).all())


def _is_irregular_part(values: pl.DataFrame, field: str, keywords_by_tag: dict[str, Keywords]) -> bool:
    """Return whether a part consists of keywords that mix several tags, or that other names have at another index."""
    parts = values[field].drop_nulls()
    remainders, match_counts = parts.to_list(), {}
    for tag, keywords in sorted(keywords_by_tag.items(), key=lambda item: item[0] != "Concept"):
        substitutions = [compile_keywords(keywords).subn("", text) for text in remainders]
        remainders = [text for text, _ in substitutions]
        if (match_count := sum(count > 0 for _, count in substitutions)) > _MIN_KEYWORD_SHARE * len(parts):
            match_counts[tag] = match_count
    if sum(not re.search(r"[^\W_]", text) for text in remainders) <= len(parts) / 2:
        return False
    return len(match_counts) != 1 or any(
        tag == "Concept" or values[tag].count() > (1 + _MIN_KEYWORD_SHARE) * count
        for tag, count in match_counts.items()
    )


def _is_informative(values: pl.Series) -> bool:
    """Return whether the values recur and differ. A single value counts if a sizable share of the names lacks it."""
    known_values = values.drop_nulls()
    value_count, share = known_values.n_unique(), len(known_values) / len(values)
    if value_count == 1:
        return len(known_values) > 2 and _MIN_KEYWORD_SHARE / 2 <= share <= 1 - _MIN_KEYWORD_SHARE
    return 1 < value_count <= _MAX_DISTINCT_VALUE_SHARE * len(known_values) and share >= _MIN_KEYWORD_SHARE / 2


def _is_covered(values: pl.Series, parts: Sequence[pl.Series]) -> bool:
    """Return whether one of `parts` already has most of a keyword tag's values."""
    lowercase_values = values.str.to_lowercase()
    return any((part.str.to_lowercase() == lowercase_values).sum() > values.count() / 2 for part in parts)


def _make_unique(name: str, used_names: Iterable[str]) -> str:
    candidates = (name, *(f"{name} {number}" for number in range(2, MAX_TAG_COUNT + 2)))
    return next(candidate for candidate in candidates if candidate not in used_names)
