"""Split ad names such as `UGC | hook2 | 9x16` into parts at their separators."""

import polars as pl

from adwhy.data.roles import NameTags

_SEPARATORS = ("|", "__", "_", " - ", "/", ";", "+", "・", "-", ",", "]")
_KEY_VALUE_PATTERN = r"^([^\d\s:=][^:=]{0,19}?)\s*[:=]\s*(.+)$"
MAX_TAG_COUNT = 12
_NAME_SAMPLE_SIZE = 2000
_MIN_SEPARATOR_SHARE = 0.2
_MIN_ALIGNMENT = 0.98


def detect_part_tags(names: pl.Series) -> NameTags | None:
    """Find the parts that recur and differ between the distinct `names`. A serial number or a unique title is no tag.

    The fields are named by index or key, as in `Name tag 3`, which is how stored models and options refer to them.
    """
    if not (separators := _select_separators(names.gather_every(len(names) // _NAME_SAMPLE_SIZE + 1))):
        return None
    tags = list(_collect_tags(split_names(names, separators), len(names)))[:MAX_TAG_COUNT]
    fields = {f"Name tag {tag if isinstance(tag, str) else tag + 1}": tag for tag in tags}
    if not fields:
        return None
    return NameTags(column=names.name, separator=separators[0], other_separators=separators[1:], fields=fields)


def _select_separators(names: pl.Series) -> tuple[str, ...]:
    """Start from the main separator, and add any other that gives more tags without shifting their positions."""
    normalized_names = normalize_ad_names(names)
    shares = {
        separator: normalized_names.str.contains(separator, literal=True).sum() / max(1, len(names))
        for separator in _SEPARATORS
    }
    candidates = [separator for separator in _SEPARATORS if shares[separator] > _MIN_SEPARATOR_SHARE]
    if not candidates or normalized_names.str.contains_any(candidates).sum() <= len(names) / 2:
        return ()
    main_separator = next((separator for separator in candidates if shares[separator] > 0.5), candidates[0])
    separators: tuple[str, ...] = (main_separator,)
    tag_count, alignment = _score_split(names, separators)
    for separator in candidates:
        if separator not in separators and not _is_date_separator(separator, normalized_names):
            new_count, new_alignment = _score_split(names, (*separators, separator))
            if new_count > tag_count + _MIN_SEPARATOR_SHARE and new_alignment >= min(alignment, _MIN_ALIGNMENT):
                separators, tag_count, alignment = (*separators, separator), new_count, new_alignment
    return separators if normalized_names.str.contains_any(list(separators)).sum() > len(names) / 2 else ()


def _is_date_separator(separator: str, names: pl.Series) -> bool:
    return separator in "-/" and names.str.contains(rf"\d{separator}\d").sum() > _MIN_SEPARATOR_SHARE * len(names)


def _score_split(names: pl.Series, separators: tuple[str, ...]) -> tuple[float, float]:
    """Return the mean count of tags in a name, and the share of parts that are at their value's most frequent index.

    Tags that group the names alike, such as the halves of `spring_sale` and `summer_promo`, count once.
    """
    parts = split_names(names, separators)
    groupings = {
        frozenset(map(frozenset, values.group_by("value").agg("name")["name"].to_list())): len(values)
        for values in _collect_tags(parts, len(names)).values()
    }
    words = parts.filter(pl.col("key").is_null() & pl.col("value").str.contains(r"\p{L}"))
    modal_counts = words.group_by("value", "index").len().group_by("value").agg(pl.col("len").max())["len"]
    return sum(groupings.values()) / len(names), float(modal_counts.sum()) / max(1, len(words))


def _collect_tags(parts: pl.DataFrame, name_count: int) -> dict[int | str, pl.DataFrame]:
    """Return each tag's `name` and `value` columns, by its key or index."""
    keys = parts["key"].drop_nulls().unique(maintain_order=True).to_list()
    indices = parts.filter(pl.col("key").is_null())["index"].unique().sort().to_list()
    tags = {}
    for tag in (*keys[:50], *indices[:50]):
        values = select_tag_values(parts, tag)
        value_count = values["value"].n_unique()
        if (value_count > 1 or len(values) < name_count) and value_count <= len(values) / 2 and len(values) > 1:
            tags[tag] = values
    return tags


def normalize_ad_names(names: pl.Series) -> pl.Series:
    """Apply NFKC, and remove the suffix that a platform adds to a duplicated ad."""
    normalized_names = names.str.normalize("NFKC").str.replace(r"(?i)(\s*[-–]\s*(copy|コピー)(\s*\d+)?)+$", "")
    return normalized_names.str.replace_all("】", "]", literal=True)


def build_separator_pattern(separators: tuple[str, ...]) -> str:
    """Return a regular expression for any of `separators`. If a space is one, spaces around another belong to it."""
    pattern = "|".join(pl.escape_regex(text) for text in sorted(separators, key=len, reverse=True) if text != " ")
    if " " not in separators:
        return pattern
    return rf"\s*(?:{pattern})\s*|\s+" if pattern else r"\s+"


def split_names(names: pl.Series, separators: tuple[str, ...]) -> pl.DataFrame:
    """Return a row per nonempty part: `name`, `index`, `value`, and the `key` of a part such as `hook:question`."""
    part_lists = (
        normalize_ad_names(names).str.replace_all(build_separator_pattern(separators), "\x1f").str.split("\x1f")
    )
    parts = pl.DataFrame({"name": names, "part": part_lists}).explode("part")
    part = pl.col("part").str.strip_chars(" \t[【")
    return parts.select(
        "name",
        index=pl.int_range(pl.len()).over("name"),
        key=part.str.extract(_KEY_VALUE_PATTERN, 1).str.to_lowercase(),
        value=pl.coalesce(part.str.extract(_KEY_VALUE_PATTERN, 2), part),
    ).filter(pl.col("value") != "")


def select_tag_values(parts: pl.DataFrame, tag: int | str) -> pl.DataFrame:
    is_tag = pl.col("key") == tag if isinstance(tag, str) else pl.col("key").is_null() & (pl.col("index") == tag)
    return parts.filter(is_tag).unique("name", keep="first", maintain_order=True).select("name", "value")
