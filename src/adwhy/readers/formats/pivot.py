"""Forward filling of the row labels that a pivot table prints only once."""

from dataclasses import replace

import polars as pl

from adwhy.data.vocabulary import IDENTITY_ROLES, METRIC_ROLES, TIME_ROLES, HeaderVocabulary, build_keyword_pattern
from adwhy.readers.formats.grid import Grid

_MAX_LEVEL_COUNT = 12
_MIN_BLANK_SHARE = 0.3
_SAMPLE_ROW_COUNT = 10_000


def fill_pivot_labels(grid: Grid, vocabulary: HeaderVocabulary) -> Grid:
    """Fill each leading blank cell from the row above, if the table has a pivot table's layout."""
    cells = grid.cells
    if cells.width <= 1 or cells.dtypes[0] != pl.String or not cells.to_series().head(_SAMPLE_ROW_COUNT).has_nulls():
        return grid
    headers = _find_label_headers(cells, vocabulary)
    if len(headers) <= 1:
        return grid
    labels = cells.select(pl.col(headers).str.strip_chars().replace("", None))
    first_label = labels.select(pl.coalesce(headers)).to_series()
    # A grand total has no parent, whichever column holds its label.
    is_nested = first_label.is_not_null() & ~first_label.str.contains(build_keyword_pattern("sure_total", "total"))
    depths = labels.select(
        pl.coalesce(pl.when(pl.col(header).is_not_null()).then(index) for index, header in enumerate(headers))
    ).to_series()
    if not _has_pivot_layout(labels.filter(is_nested), depths.filter(is_nested), vocabulary):
        return grid
    # A label applies until the next row that starts at the same or a smaller depth.
    filled_labels = (
        pl.when(is_nested & (depths > index))
        .then(pl.col(header).gather(pl.when(is_nested & (depths <= index)).then(pl.int_range(pl.len())).forward_fill()))
        .otherwise(header)
        .alias(header)
        for index, header in enumerate(headers[:-1])
    )
    return replace(grid, cells=cells.with_columns(filled_labels))


def _find_label_headers(cells: pl.DataFrame, vocabulary: HeaderVocabulary) -> list[str]:
    """Return the leading columns that identify or segment ads, in a table of metrics."""
    leading_headers = cells.columns[:_MAX_LEVEL_COUNT]
    roles = (*IDENTITY_ROLES, *TIME_ROLES, "breakdown")
    known_headers = {header for role in roles for header in vocabulary.find_role_headers(role, leading_headers)}
    metric_headers = [header for role in METRIC_ROLES for header in vocabulary.find_role_headers(role, cells.columns)]
    if not metric_headers or leading_headers[0] not in known_headers:
        return []
    label_headers = leading_headers[: min(map(cells.columns.index, metric_headers))]
    while label_headers and label_headers[-1] not in known_headers:
        label_headers.pop()
    return label_headers if all(cells.schema[header] == pl.String for header in label_headers) else []


def _has_pivot_layout(labels: pl.DataFrame, depths: pl.Series, vocabulary: HeaderVocabulary) -> bool:
    """Return whether the blanks continue the row above. `depths` is the index of each row's first label."""
    outer_labels = labels.to_series().drop_nulls()
    if depths.is_empty() or depths[0] != 0 or not (depths > 0).any():
        return False
    if outer_labels.n_unique() < len(outer_labels):  # An ordinary export repeats its names.
        return False
    subtotal_pattern = build_keyword_pattern("everything", "like_total")
    has_subtotals = labels.select(pl.any_horizontal(pl.all().str.contains(subtotal_pattern)).any()).item()
    if has_subtotals and (depths > 0).sum() > 1:
        return True
    # Beside an ID, a blank name is an ad without a name.
    starts_with_ad_name = vocabulary.find_role_headers("ad_name", labels.columns[:1])
    has_unnamed_ads = starts_with_ad_name and vocabulary.find_role_headers("ad_id", labels.columns)
    return not has_unnamed_ads and (depths > 0).sum() >= _MIN_BLANK_SHARE * len(depths)
