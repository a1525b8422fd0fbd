"""Sum an export's metrics. The cost per conversion excludes spend whose conversions are unknown."""

import polars as pl

from adwhy.data.ad_days import parse_metric_or_null, sum_or_null
from adwhy.data.result_types import get_secondary_results
from adwhy.data.table import Table
from adwhy.data.vocabulary import METRIC_ROLES


def build_metric_rows(table: Table) -> pl.DataFrame:
    """Return each row's `METRIC_ROLES`, null where unknown, and `is_measured`: whether it counts toward the CPA."""
    rows = pl.DataFrame({"is_primary": get_secondary_results(table).is_null()}).with_columns(
        parse_metric_or_null(table, table.get_role_column(role)).alias(role) for role in METRIC_ROLES
    )
    return rows.select(
        *METRIC_ROLES, is_measured=pl.all_horizontal("is_primary", pl.col("conversions", "spend").is_not_null())
    )


def build_metric_aggregations() -> list[pl.Expr]:
    """Aggregate the rows of `build_metric_rows` into `METRIC_ROLES`, `measured_spend` and `cpa`."""
    spend, conversions = (pl.col(role).filter(pl.col("is_measured")).sum() for role in ("spend", "conversions"))
    cpa = pl.when(conversions > 0).then(spend / conversions)
    return [*map(sum_or_null, METRIC_ROLES), spend.alias("measured_spend"), cpa.alias("cpa")]
