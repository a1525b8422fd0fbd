"""Resolve the test, variant and metric columns of an experiment's table."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Annotated, Any

import polars as pl
from pydantic import BeforeValidator, Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from adwhy.core.config import Config, Option
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.option_types import Columns, KeyedAmounts, define_column_option
from adwhy.data.ad_identity import compute_ad_keys, extract_names
from adwhy.data.roles import ColumnRoles
from adwhy.data.row_groups import list_campaign_and_ad_set_columns
from adwhy.data.table import MAX_QUOTED_LENGTH, Table
from adwhy.data.vocabulary import METRIC_ROLES, fold_name, is_keyword

_RATIO_ROLES_BY_METRIC = {
    "ctr": ("clicks", "impressions"),
    "cvr": ("conversions", "clicks"),
    "roas": ("revenue", "spend"),
    # A cost's reciprocal has the same winner, and is defined for a variant without conversions.
    "cpa": ("conversions", "spend"),
    "cpc": ("clicks", "spend"),
}
_BOOLEAN_LITERALS = ("0", "1", "true", "false", "yes", "no")
_MIN_AGGREGATED_CLICK_COUNT, _MIN_USER_LEVEL_ROW_COUNT = 10, 1000
_MAX_LISTED_NAME_COUNT = 10


def _coerce_variant_name(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def _validate_split_shares(shares: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    try:
        return handler(shares)
    except ValidationError:
        raise InputError(Message("data.invalid_split")) from None


VariantName = Annotated[str, BeforeValidator(_coerce_variant_name)]


define_design_option = partial(Option, panel="Design")
VariantColumn = Annotated[str | None, define_column_option("The variant of each row.")]
MetricColumn = Annotated[str | None, define_column_option("The outcome to compare.", "--metric", "--value", "--label")]
ControlVariant = Annotated[
    VariantName | None, define_design_option("The variant that the others are compared with.", "NAME")
]
LowerIsBetter = Annotated[
    bool | None,
    define_design_option(
        "By default, lower is better for costs, churn and the like.", flags=["--lower-is-better/--higher-is-better"]
    ),
]


class ExperimentDesign(Config):
    """The design of an experiment. An omitted option is inferred from the table."""

    within: Annotated[Columns, define_column_option("The test of each row.")] = ()
    variant: VariantColumn = None
    control: ControlVariant = None
    metric: MetricColumn = None
    per: Annotated[str | None, define_column_option("The metric's denominator, such as clicks or spend.")] = None
    user: Annotated[str | None, define_column_option("The user of each row, where a user has several.")] = None
    segment: Annotated[Columns, define_column_option("Also give the lift for each value of this column.")] = ()
    surrogate: Annotated[Columns, define_column_option("An early signal that predicts the metric.")] = ()
    randomised: Annotated[
        bool | None,
        define_design_option(
            "By default, all but a platform's export is randomized.", flags=["--randomised/--not-randomised"]
        ),
    ] = None
    lower_is_better: LowerIsBetter = None
    split: Annotated[
        KeyedAmounts,
        WrapValidator(_validate_split_shares),
        define_design_option(
            "A variant's planned share, in any unit, if the split is not even.",
            "VARIANT=N",
            python_type="dict from variant to float",
        ),
    ] = Field(default_factory=dict)
    min_lift: Annotated[
        float, Field(gt=0, lt=1), define_design_option("The smallest relative lift that matters.", "SHARE")
    ] = 0.05
    planned_size: Annotated[
        int | None,
        Field(gt=0),
        define_design_option("The users or impressions planned for each test, over all its variants.", "N"),
    ] = None
    planned_end: Annotated[
        date | None, define_design_option("The planned last day of the tests, as YYYY-MM-DD.", "DAY", cli_type=str)
    ] = None
    concurrent: Annotated[
        bool, define_design_option("The ads ran at the same time, although the rows are not by day or week.")
    ] = False

    def build_reader_roles(self, explicit_roles: ColumnRoles) -> ColumnRoles:
        """Return roles with which the reader keeps variants' rows separate, and a pending metric's blanks null."""
        if self.surrogate and (self.per or not self.metric):
            raise InputError(Message("data.invalid_surrogate_design"))
        roles = explicit_roles.replace(within=(*self.within, *filter(None, [self.variant])))
        return ColumnRoles(within=roles.within, date=roles.date, value=self.metric) if self.surrogate else roles


@dataclass(frozen=True)
class MetricDefinition:
    """The ratio that a test compares: the sum of `numerator_column` over the sum of `denominator_column`."""

    numerator_column: str
    denominator_column: str | None
    """None if each row counts once."""
    assignment_column: str | None
    """The column that counts the traffic that was split among the variants."""
    lower_is_better: bool


def find_columns_by_keyword(table: Table, keyword_category: str) -> list[str]:
    return [
        header for header in table.cells.columns if is_keyword(keyword_category, header) and table.has_values(header)
    ]


def is_platform_export(table: Table) -> bool:
    """Return whether the table is an ad platform's export, in which the platform chose who saw each ad."""
    has_ad_columns = all(
        table.list_role_columns(*roles) for roles in (["spend"], ["ad_id", "ad_name"], ["campaign", "campaign_id"])
    )
    return table.is_export and (has_ad_columns or any(source.platform for source in table.sources))


def resolve_test_columns(table: Table, design: ExperimentDesign) -> list[str]:
    """Return `design.within`, else a column of test names, else the campaign and the ad set."""
    if design.within:
        return list(map(table.require_column, design.within))
    columns = find_columns_by_keyword(table, "test")[:1] or list_campaign_and_ad_set_columns(table)
    return [column for column in columns if column != table.find_column(design.variant or "")]


def resolve_variant_column(table: Table, explicit_column: str | None, test_columns: Sequence[str] = ()) -> str:
    """Return `explicit_column`, else a column of variant names, else the most readable one that identifies ads."""
    if explicit_column:
        return table.require_column(explicit_column)
    if variant_columns := find_columns_by_keyword(table, "variant"):
        return variant_columns[0]
    if not (candidate_columns := table.list_role_columns("ad_name", "text", "ad_id")):
        raise InputError(Message("data.variant_column_required", source=table.name))
    # The leading spaces avoid conflicts with `test_columns`.
    ads = table.cells.select(*test_columns, compute_ad_keys(table).alias(" ad"))
    for column in candidate_columns:
        named_ads = ads.with_columns(extract_names(table, column).alias(" name")).unique()
        if not named_ads[" name"].has_nulls() and len(named_ads) == named_ads.drop(" ad").n_unique() == ads.n_unique():
            return column
    return table.get_role_column("ad_id") or candidate_columns[0]


def resolve_metric_definition(
    table: Table, design: ExperimentDesign, explicit_roles: ColumnRoles, key_columns: Sequence[str]
) -> tuple[MetricDefinition, list[Message]]:
    """Return the metric, and a notice if it was one of several candidates. `key_columns` are never candidates."""
    if design.surrogate and design.metric:
        numerator = table.find_column(design.metric) or design.metric
        return MetricDefinition(numerator, None, None, _is_lower_better(table, design, numerator, None)), []
    impressions_column = table.get_role_column("impressions")
    traffic_column = impressions_column or next(iter(find_columns_by_keyword(table, "audience_size")), None)
    numerator_name, denominator_name = _RATIO_ROLES_BY_METRIC.get(fold_name(design.metric or ""), (design.metric, None))
    notices: list[Message] = []
    if numerator_name := numerator_name or explicit_roles.clicks or explicit_roles.conversions:
        numerator = _resolve_column(table, numerator_name)
    else:
        numerator, notices = _select_default_metric(table, [*key_columns, traffic_column or ""])
    if _is_user_table(table, design, numerator):  # A user's sessions are then a behavior, not an audience size.
        traffic_column = impressions_column
    denominator = None
    if denominator_name := design.per or denominator_name:
        denominator = _resolve_column(table, denominator_name)
    elif traffic_column != numerator:
        denominator = traffic_column or _find_aggregated_clicks_column(table, numerator)
    if denominator and is_keyword("derived", numerator):
        raise InputError(Message("data.metric_is_ratio", source=table.name, column=numerator))
    depends_on_variant = denominator in table.list_role_columns("clicks", "conversions", "spend", "revenue")
    assignment_column = traffic_column if depends_on_variant else denominator
    lower_is_better = _is_lower_better(table, design, numerator, denominator)
    return MetricDefinition(numerator, denominator, assignment_column, lower_is_better), notices


def _is_user_table(table: Table, design: ExperimentDesign, metric_column: str) -> bool:
    if design.user or find_columns_by_keyword(table, "user"):
        return True
    return len(table.cells) >= _MIN_USER_LEVEL_ROW_COUNT and is_boolean_column(table, metric_column)


def _is_lower_better(
    table: Table, design: ExperimentDesign, numerator_column: str, denominator_column: str | None
) -> bool:
    """Default to true for costs and for outcomes such as churn. Spend per user is revenue, not a cost."""
    if design.lower_is_better is not None:
        return design.lower_is_better
    is_per_event = denominator_column in table.list_role_columns("impressions", "clicks", "conversions")
    is_cost = numerator_column == table.get_role_column("spend") and is_per_event
    return is_cost or is_keyword("unwanted", numerator_column)


def _resolve_column(table: Table, header_or_role: str) -> str:
    role = fold_name(header_or_role)
    role_column = table.get_role_column(role) if role in METRIC_ROLES else None
    return table.find_column(header_or_role) or role_column or table.require_column(header_or_role)


def _select_default_metric(table: Table, key_columns: Sequence[str]) -> tuple[str, list[Message]]:
    """Prefer a recognized outcome, then the last boolean column, then the only numeric column."""
    roles = ("clicks", "conversions") if table.get_role_column("impressions") else ("conversions", "clicks")
    if outcome_columns := [
        *table.list_role_columns(*roles),
        *find_columns_by_keyword(table, "response"),
        *table.list_role_columns("revenue"),
    ]:
        return outcome_columns[0], []
    headers = [header for header in table.cells.columns if header not in key_columns and table.has_values(header)]
    boolean_columns = [header for header in headers if is_boolean_column(table, header)]
    numeric_columns = [header for header in headers if table.is_numeric(header)]
    if not boolean_columns and len(numeric_columns) != 1:
        code = "data.metric_required_with_candidates" if numeric_columns else "data.metric_required"
        raise InputError(Message(code, source=table.name, candidates=numeric_columns[:_MAX_LISTED_NAME_COUNT]))
    *alternatives, column = boolean_columns or numeric_columns
    notices = [Message("data.metric_inferred", column=column, alternative=alternatives[-1])] if alternatives else []
    return column, notices


def _find_aggregated_clicks_column(table: Table, metric_column: str) -> str | None:
    """Return the clicks column as the denominator of conversions, unless each row has the clicks of one user."""
    column = table.get_role_column("clicks")
    if not column or metric_column != table.get_role_column("conversions") or is_boolean_column(table, column):
        return None
    return column if (table.parse_numbers(column) >= _MIN_AGGREGATED_CLICK_COUNT).sum() > len(table.cells) / 2 else None


def is_boolean_column(table: Table, column: str) -> bool:
    values = table.get_texts(column).unique().str.strip_chars().str.to_lowercase().str.strip_suffix(".0")
    return values.is_in([*_BOOLEAN_LITERALS, ""]).all()


def parse_outcome_column(table: Table, column: str) -> pl.Series:
    """Parse numbers, or booleans as 1 and 0. A blank is null."""
    if not table.cells[table.require_column(column)].dtype.is_numeric() and is_boolean_column(table, column):
        return table.parse_flags(column)
    if column in table.list_role_columns("clicks", "conversions"):
        return table.parse_nonnegative_numbers(column)
    return table.parse_numbers(column)


def fill_implicit_zeros(outcomes: pl.Series) -> pl.Series:
    """Replace nulls with zero if the column has no explicit zero."""
    return outcomes if (outcomes == 0).any() else outcomes.fill_null(0)


def sort_variant_names(names: pl.Series) -> list[str]:
    """Return the distinct names: those that mean control first, then numbers in numeric order, then the rest."""
    distinct_names = names.drop_nulls().unique().to_frame("name")
    sorted_names = distinct_names.sort(pl.col("name").cast(pl.Float64, strict=False), "name", nulls_last=True)["name"]
    return sorted(sorted_names, key=lambda name: not is_keyword("control", name))


def find_variant(table: Table, variant_names: Sequence[str], requested_name: str, option_name: str) -> str:
    """Return the variant that matches `requested_name`, the value of `option_name`, or raise `InputError`."""
    if requested_name in variant_names:
        return requested_name
    for name in variant_names:
        if fold_name(name) == fold_name(requested_name):
            return name
    raise InputError(
        Message(
            "data.unknown_variant",
            source=table.name,
            name=requested_name,
            option_name=option_name,
            variant_names=[name[:MAX_QUOTED_LENGTH] for name in variant_names[:_MAX_LISTED_NAME_COUNT]],
        )
    )
