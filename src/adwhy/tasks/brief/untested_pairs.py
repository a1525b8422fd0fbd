"""Find the combinations of tags that no ad has tried."""

from collections.abc import Iterator
from itertools import combinations

import polars as pl

from adwhy.data.ad_days import AdRows
from adwhy.tasks.breakdown import BreakdownResult, extract_dimension
from adwhy.tasks.brief.results import UntestedPair
from adwhy.tasks.brief.selection import DELIVERY_DIMENSIONS

_SERIAL_DIMENSIONS = ("Concept", "Version", "Marker", "Code ")
"""Prefixes of the tags that number ads rather than describe them, so that nobody would cross them."""
_MIN_PAIRED_AD_COUNT, _MIN_EXPECTED_PAIR_COUNT = 3, 1


def find_untested_pairs(ad_rows: AdRows, breakdowns: BreakdownResult) -> Iterator[UntestedPair]:
    """Yield the pairs of values that no ad has, although some would if the dimensions were independent."""
    names = [
        name
        for breakdown in breakdowns.breakdowns
        for name in breakdown.dimensions
        if name not in DELIVERY_DIMENSIONS and not name.startswith(_SERIAL_DIMENSIONS)
    ]
    if len(names) < 2:
        return
    values = {name: extract_dimension(ad_rows, name, breakdowns.lexicon_path) for name in names}
    for first, second in combinations(values, 2):
        ads = pl.DataFrame({"key": ad_rows.rows["key"], "first": values[first], "second": values[second]})
        ads = ads.drop_nulls().unique()
        first_counts, second_counts = (
            ads.group_by(column).agg(pl.col("key").n_unique().alias(f"{column}_count"))
            for column in ("first", "second")
        )
        counts = pl.col("first_count"), pl.col("second_count")
        pairs = first_counts.join(second_counts, how="cross").join(ads, on=["first", "second"], how="anti")
        # Where most pairs are absent, one dimension determines the other.
        if 2 * len(pairs) >= len(first_counts) * len(second_counts):
            continue
        pairs = pairs.filter(
            pl.min_horizontal(counts) >= _MIN_PAIRED_AD_COUNT,
            counts[0] * counts[1] >= _MIN_EXPECTED_PAIR_COUNT * ads["key"].n_unique(),
        ).sort(counts[0] * counts[1], "first", "second", descending=[True, False, False])
        for first_value, first_count, second_value, second_count in pairs.iter_rows():
            yield UntestedPair((first, second), (first_value, second_value), (first_count, second_count))
