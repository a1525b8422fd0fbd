"""Summarize a table's naming convention, so that the user can check and correct it."""

import polars as pl

from adwhy.data.ad_identity import extract_names
from adwhy.data.name_tags import extract_name_tags, find_name_tags
from adwhy.data.name_template import format_name_template
from adwhy.data.summaries import NamingSummary, TagSummary
from adwhy.data.table import Table

_MAX_LISTED_VALUE_COUNT = 5


def summarize_naming(table: Table) -> NamingSummary | None:
    """Return None if the table has no ad names, or no template was given and no tag is detected."""
    if (tags := find_name_tags(table)) is None:
        return None
    names = extract_names(table, tags.column).drop_nulls().unique().sort()
    if names.is_empty():
        return None
    values = extract_name_tags(names, tags)
    example_index = values.select(pl.sum_horizontal(pl.all().is_not_null()).arg_max()).item()
    example_name = names[example_index]
    return NamingSummary(
        template=table.naming or format_name_template(tags, example_name),
        is_detected=table.naming is None,
        example_name=example_name,
        name_count=len(names),
        tags=tuple(_summarize_tag(column, example_index) for column in values),
    )


def _summarize_tag(values: pl.Series, example_index: int) -> TagSummary:
    counts = values.drop_nulls().alias("value").value_counts().sort("count", "value", descending=[True, False])
    return TagSummary(
        name=values.name,
        example_value=values[example_index],
        frequent_values=tuple(counts["value"].head(_MAX_LISTED_VALUE_COUNT)),
        value_count=len(counts),
        name_count=values.count(),
    )
