"""Choose each ad's comparable ads, and compare its rates with theirs."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from adwhy.core.results import Estimate
from adwhy.stats.rate_comparison import compare_counts, estimate_dispersion

_COLUMNS_BY_SCOPE = {"ad_set": ["campaign", "ad_set"], "campaign": ["campaign"]}
_MIN_PEER_COUNT, _MIN_PEER_IMPRESSIONS = 4, 1000
"""An ad set or campaign is the scope of a comparison if it has this many other ads with this many impressions."""


@dataclass(frozen=True)
class Cohort:
    """Ads of one platform, currency, result type, campaign type and format."""

    ads: pl.DataFrame
    """`key`, `campaign`, `ad_set`, `impressions` and `peer_scope`."""
    rows: pl.DataFrame
    """The ads' rows: `key` and the counts."""

    @classmethod
    def from_ads(cls, ads: pl.DataFrame, rows: pl.DataFrame) -> "Cohort":
        is_large = (pl.col("impressions").fill_null(0) >= _MIN_PEER_IMPRESSIONS).cast(pl.Int64)
        scopes = (
            pl.when(pl.col(scope).is_not_null(), is_large.sum().over(columns) - is_large >= _MIN_PEER_COUNT).then(
                pl.lit(scope)
            )
            for scope, columns in _COLUMNS_BY_SCOPE.items()
        )
        return cls(ads.with_columns(peer_scope=pl.coalesce(*scopes, pl.lit("account"))), rows)

    def sum_ratio(self, count_role: str, base_role: str) -> pl.DataFrame:
        """Return, aligned with `ads`: `count`, `base`, `squared_base`, each one's `peer_` sum, and the two rates."""
        base = pl.col(base_role)
        sums = (
            self.rows.drop_nulls([count_role, base_role])
            .group_by("key")
            .agg(count=pl.sum(count_role), base=base.sum(), squared_base=(base**2).sum())
        )
        ads = self.ads.select("key", "campaign", "ad_set", "peer_scope")
        return (
            ads.join(sums, on="key", how="left", maintain_order="left")
            .with_columns(pl.col("count", "base", "squared_base").fill_null(0))
            .with_columns(sum_peers(pl.col(name)).alias(f"peer_{name}") for name in ("count", "base", "squared_base"))
            .with_columns(
                rate=pl.when(pl.col("base") > 0).then(pl.col("count") / pl.col("base")),
                peer_rate=pl.when(pl.col("peer_base") > 1e-6).then(pl.col("peer_count") / pl.col("peer_base")),
            )
        )

    def compare_ratio(self, count_role: str, base_role: str) -> list[tuple[dict[str, float], Estimate | None, float]]:
        """Return each ad's row of `sum_ratio`, its ratio to the peers' rate, and a p-value or NaN."""
        sums = self.sum_ratio(count_role, base_role).with_row_index()
        rows = self.rows.select("key", count_role, base_role).drop_nulls()
        keys, counts, bases = (column.to_numpy() for column in rows)
        dispersion = estimate_dispersion(counts, bases, keys)
        tested = sums.filter(pl.col("base") > 0, pl.col("peer_rate") > 1e-12)
        # Rows are the independent units of the extra variance, and the peers' rate has noise of its own.
        concentration = pl.col("squared_base") / pl.col("base") ** 2
        peer_concentration = pl.col("peer_squared_base") / pl.col("peer_base") ** 2
        inputs = tested.select(
            "count",
            expected=pl.col("base") * pl.col("peer_rate"),
            variance=dispersion * (concentration + peer_concentration) + 1 / pl.col("peer_count"),
        )
        comparison = compare_counts(*(column.to_numpy() for column in inputs))
        p_values = np.full(len(sums), np.nan)
        p_values[tested["index"].to_numpy()] = comparison.p_values
        ratio_by_index = dict(zip(tested["index"], comparison.ratios, strict=True))
        records = sums.select("count", "base", "rate", "peer_rate").iter_rows(named=True)
        return [(record, ratio_by_index.get(index), p_values[index]) for index, record in enumerate(records)]


def sum_peers(values: pl.Expr) -> pl.Expr:
    """Sum `values` over the other ads in each ad's `peer_scope`."""
    sums = (
        pl.when(pl.col("peer_scope") == scope).then(values.sum().over(columns))
        for scope, columns in _COLUMNS_BY_SCOPE.items()
    )
    return pl.coalesce(*sums, values.sum()) - values
