"""Choose which rows are comparable (the strata), and which count as one piece of evidence (the clusters)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from adwhy.data.ad_identity import extract_names, factorize_columns
from adwhy.data.connected_components import find_connected_rows
from adwhy.data.name_parts import normalize_ad_names
from adwhy.stats.arrays import Bools, Ints
from adwhy.tasks.breakdown.dimensions import Dimensions

_MIN_LOOKUP_SIZE = 2**16
_MIN_COMPARABLE_SHARE = 0.5
_MIN_FORMAT_MATCHED_SHARE = 0.8
_MIN_DISTINCT_CONTENT_COUNT = 8
"""With fewer distinct texts than this, ads that share one are taken to differ in media that the export lacks."""


def combine_codes(*code_arrays: Ints) -> tuple[Ints, Ints]:
    """Return one row index for each distinct combination of nonnegative codes, and each row's index into those."""
    keys = np.zeros(len(code_arrays[0]), dtype=np.int64)
    for codes in code_arrays:
        keys = keys * (codes.max(initial=0) + 1) + codes
    if keys.max(initial=0) > 10 * len(keys) + _MIN_LOOKUP_SIZE:
        _, row_indices, inverse_indices = np.unique(keys, return_index=True, return_inverse=True)
        return row_indices, inverse_indices
    row_by_key = np.full(keys.max(initial=0) + 1, -1)  # A lookup table avoids the sort.
    row_by_key[keys] = np.arange(len(keys))
    return row_by_key[row_by_key >= 0], (np.cumsum(row_by_key >= 0) - 1)[keys]


@dataclass(frozen=True)
class Design:
    """Arrays are codes by row."""

    compared_within: str
    is_format_matched: bool
    strata: Ints
    clusterings: tuple[Ints, ...]
    """An effect has to hold under each of these."""


@dataclass(frozen=True)
class AccountStructure:
    """How an account's ads are nested, and which are copies of one creative."""

    dimensions: Dimensions

    @cached_property
    def ad_keys(self) -> Ints:
        """Each row's ad. It is arbitrary where `is_identified` is false."""
        return self.dimensions.ad_rows.rows["key"].fill_null(0).to_numpy()

    @cached_property
    def is_identified(self) -> Bools:
        return self.dimensions.ad_rows.rows["key"].is_not_null().to_numpy()

    @cached_property
    def days(self) -> Ints:
        """The day of each of `period_rows`, counted from the first."""
        days = self.dimensions.period_rows.rows["day"].to_numpy()
        return np.asarray(days - days.min())

    @cached_property
    def segments(self) -> pl.DataFrame:
        """Each row's `currency` and, if there are several, `result_type`. Segments are never summed or compared."""
        ad_rows = self.dimensions.ad_rows
        result_types = ad_rows.ads["result_type"]
        has_several_types = result_types.drop_nulls().n_unique() > 1
        return ad_rows.table.row_metadata.select(
            "currency", result_type=result_types.gather(ad_rows.rows["key"]) if has_several_types else None
        )

    @cached_property
    def segment_codes(self) -> Ints:
        return factorize_columns(self.segments.get_columns())[1]

    @cached_property
    def codes_by_level(self) -> dict[str, Ints]:
        """Each row's code at each level that the export has, the finest first."""
        ad_rows = self.dimensions.ad_rows
        table, ads = ad_rows.table, ad_rows.ads
        codes = {"ad": self.ad_keys}
        if within_columns := table.list_role_columns("within"):
            codes["ad_set"] = factorize_columns([table.get_categories(column) for column in within_columns])[1]
        for level, parents in (("ad_set", ["campaign"]), ("campaign", [])):
            if level not in codes and ads[level].drop_nulls().n_unique() > 1:
                ad_codes = factorize_columns(ads.select("platform", *parents, level).get_columns())[1]
                codes[level] = ad_codes[self.ad_keys]
        return codes | {"account": np.zeros_like(self.ad_keys)}

    @cached_property
    def _creative_columns(self) -> list[pl.Series]:
        """Codes by ad, of which any one that is equal makes two ads copies: the name, and the copy with the media."""
        ad_rows = self.dimensions.ad_rows
        columns = [_encode_values(normalize_ad_names(ad_rows.ads["name"]).str.to_lowercase())]
        if content_columns := ad_rows.table.list_role_columns("text", "image", "video"):
            ad_table = ad_rows.table.take(ad_rows.ads["last_row"])
            texts = pl.concat_str([extract_names(ad_table, column) for column in content_columns], ignore_nulls=True)
            contents = pl.select(texts.replace("", None)).to_series()
            columns += [_encode_values(contents)] if contents.n_unique() >= _MIN_DISTINCT_CONTENT_COUNT else []
        return columns

    def _cluster_creatives(self, names: Sequence[str]) -> Ints:
        """Join the copies of a creative and, unless concepts are what is compared, the versions of a concept."""
        columns, tags = self._creative_columns, self.dimensions.tags
        if "Concept" in tags.columns and "Concept" not in names:
            columns = [*columns, _encode_values(tags["Concept"])]
        disjoint_columns = [codes + index * len(codes) for index, codes in enumerate(columns)]
        return find_connected_rows(disjoint_columns)[self.ad_keys]

    def select_design(self, names: Sequence[str], series: Ints, groups: Ints, periods: Ints, is_known: Bools) -> Design:
        """Compare within the finest level at which most ads have a peer from another group, in the same period.

        The arguments are aligned, and `series` holds their indices into `ad_rows`.
        """
        ad_keys = self.ad_keys[series]
        sample, _ = combine_codes(ad_keys, groups, self.codes_by_level.get("ad_set", self.ad_keys)[series])
        sample = sample[is_known[sample]]
        formats = None
        if "Format" in self.dimensions.tags.columns and "Format" not in names:
            formats = factorize_columns([self.dimensions.tags["Format"]])[1][ad_keys]
        finer_levels = []
        for level, series_codes in self.codes_by_level.items():
            codes = series_codes[series]
            strata = combine_codes(codes, self.segment_codes[series], periods)[1]
            if level == "account" or _compute_comparable_share(strata[sample], groups[sample]) >= _MIN_COMPARABLE_SHARE:
                break
            # Groups that consist of whole ad sets differ by chance as much as ad sets do.
            if level != "ad" and not self._is_level(names, level):
                finer_levels.append(codes)
        is_format_matched = False
        if formats is not None and level != "ad":
            matched_strata = combine_codes(strata, formats)[1]
            if _compute_comparable_share(matched_strata[sample], groups[sample]) >= _MIN_FORMAT_MATCHED_SHARE:
                strata, is_format_matched = matched_strata, True
        return Design(level, is_format_matched, strata, (self._cluster_creatives(names)[series], *finer_levels[-1:]))

    def _is_level(self, names: Sequence[str], level: str) -> bool:
        roles = ("campaign", "campaign_id") if level == "campaign" else ("group", "group_id", "within")
        level_names = {level, *self.dimensions.ad_rows.table.list_role_columns(*roles)}
        return bool(level_names & set(names)) or (level == "campaign" and self._is_level(names, "ad_set"))


def _encode_values(values: pl.Series) -> pl.Series:
    """Return an integer code for each value. Each null has its own."""
    null_indices = pl.int_range(len(values), eager=True).set(values.is_not_null(), None)
    return pl.Series(factorize_columns([values, null_indices])[1])


def _compute_comparable_share(strata: Ints, groups: Ints) -> float:
    """Return the share of the rows whose stratum has several groups."""
    row_indices, _ = combine_codes(strata, groups)
    return float((np.bincount(strata[row_indices]) > 1)[strata].sum()) / max(len(strata), 1)
