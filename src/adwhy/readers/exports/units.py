"""Detection of amounts that an API reports in subunits of a currency, such as micros."""

import re

import polars as pl

from adwhy.data.definitions import UnitDefinition, load_platforms
from adwhy.data.table import Table
from adwhy.data.vocabulary import MONETARY_ROLES, find_matching_headers
from adwhy.readers.exports.currencies import get_units_per_dollar

_MICROS_HEADER_PATTERN = re.compile(r"(?i)micros(?![a-z])|micro[\s_]*(?:$|[()]|dollar|currency)")
_MIN_SCALED_CPM = 20_000
"""In dollars. A true CPM is below about 1,000, and one in micros is above about 200,000."""
_MIN_SCALED_CPC = 2_000
_MIN_SCALED_MEDIAN = 50_000


def infer_unit_divisors(metrics: dict[str, pl.Series], table: Table) -> dict[str, int]:
    """Return each role's divisor. `metrics` are the parsed columns by role, each named by its header."""
    divisors = dict.fromkeys(metrics, 1)
    header_by_role = {role: metrics[role].name for role in MONETARY_ROLES if role in metrics}
    # Spend decides for revenue too: an export is either scaled or not.
    deciding_role = next(iter(header_by_role), "")
    for platform in load_platforms().values():
        platform_divisors = {
            role: divisor
            for role, header in header_by_role.items()
            if (divisor := _find_divisor(platform.units, header))
        }
        if (
            deciding_role in platform_divisors
            and find_matching_headers(platform.units.evidence, table.cells.columns)
            and _is_in_currency_subunits(deciding_role, metrics, table)
        ):
            divisors |= platform_divisors
    return divisors | {
        role: 1_000_000 for role, header in header_by_role.items() if _MICROS_HEADER_PATTERN.search(header)
    }


def _find_divisor(units: UnitDefinition, header: str) -> int | None:
    return next(
        (divisor for pattern, divisor in units.divisors.items() if find_matching_headers([pattern], [header])), None
    )


def _is_in_currency_subunits(role: str, metrics: dict[str, pl.Series], table: Table) -> bool:
    """Return whether the amounts are too large for whole units.

    The header cannot decide this, since warehouse models convert the amounts and keep the API's headers.
    """
    amounts = metrics[role].filter(metrics[role] > 0)
    currency = next(iter(table.row_metadata["currency"].drop_nulls().head(1)), None)
    dollars = amounts / (get_units_per_dollar(currency) or 1)
    if role == "spend" and "impressions" in metrics and (impression_count := float(metrics["impressions"].sum())):
        return 1000 * float(dollars.sum()) / impression_count > _MIN_SCALED_CPM
    if role == "spend" and "clicks" in metrics and (click_count := float(metrics["clicks"].sum())):
        return float(dollars.sum()) / click_count > _MIN_SCALED_CPC
    return bool((amounts % 1 == 0).all() and (dollars > _MIN_SCALED_MEDIAN).sum() > len(dollars) / 2)
