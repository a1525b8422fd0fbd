"""Result types: what an export's conversions count, such as purchases or leads.

A campaign's result is secondary if it is not what the conversions column counts. Such an export gets three more
`row_metadata` columns: `secondary_results`, the count of that result, and `secondary_column`, the header that holds it,
which are null in all other rows; and `result_type`, its name.
"""

import re
from dataclasses import replace

import polars as pl

from adwhy.core.messages import Message
from adwhy.data.ad_identity import compute_ad_keys, extract_names
from adwhy.data.row_groups import compute_campaign_keys, count_ads
from adwhy.data.table import Table
from adwhy.data.vocabulary import HeaderVocabulary, is_keyword

_MAX_SHARE_WITH_TYPE, _MAX_SHARE_WITHOUT_TYPE = 0.5, 0.02
"""A group's results are secondary if its conversions are below this share of them."""
_MIN_RESULT_COUNT_WITHOUT_TYPE = 5
_LEAD_OR_INSTALL_PATTERN = re.compile(r"(?i)lead|instal|リード|インストール")


def list_result_types(table: Table) -> list[str]:
    """List the result types that occur in the conversions column. Different types must never be summed."""
    conversions_column, type_column = table.get_role_column("conversions"), table.get_role_column("result_type")
    if not conversions_column or not type_column or conversions_column in table.source_by_joined_column:
        return []
    result_source_indices = [
        index
        for index, source in enumerate(table.sources)
        if any(is_keyword("results", header) for header in source.columns_by_role.get("conversions", ()))
    ]
    has_results = (table.parse_counts(conversions_column) > 0) | find_reach_rows(table)
    row_mask = table.source_indices.is_in(result_source_indices) & has_results
    return table.get_categories(type_column).filter(row_mask).drop_nulls().unique().sort().to_list()


def find_reach_rows(table: Table) -> pl.Series:
    """Return whether each row's result type counts people or impressions."""
    if (column := table.get_role_column("result_type")) is None:
        return pl.repeat(False, len(table.cells), eager=True)
    result_types = table.get_texts(column)
    return result_types.is_in([name for name in result_types.unique() if is_keyword("reach_result", name)])


def infer_result_types(table: Table) -> pl.Series:
    """Return the result type of each row's ad. A blank, as on a day without results, is filled from the ad's group."""
    rows = pl.DataFrame([compute_ad_keys(table), compute_campaign_keys(table)]).with_columns(
        result_type=extract_names(table, table.get_role_column("result_type")),
        ad_set=extract_names(table, table.get_role_column("group") or table.get_role_column("group_id")),
        day=table.row_metadata["last_day"],
    )
    result_type = pl.col("result_type")
    unique_type = pl.when(result_type.drop_nulls().n_unique() == 1).then(result_type.drop_nulls().first())
    latest_type = result_type.sort_by("day").drop_nulls().last().over("key")
    return rows.select(
        result_type=pl.coalesce(latest_type, unique_type.over("campaign", "ad_set"), unique_type.over("campaign"))
    ).to_series()


def get_secondary_results(table: Table) -> pl.Series:
    """Return each row's count of secondary results, or null where its result is not secondary."""
    return table.row_metadata.get_column(
        "secondary_results", default=pl.repeat(None, len(table.cells), dtype=pl.Float64, eager=True)
    )


def clear_secondary_results(table: Table, is_matched: pl.Series, is_covered: pl.Series) -> Table:
    """Let a joined table replace the secondary results if it matches no other ads, as a list of leads does."""
    results = get_secondary_results(table)
    if results.filter(is_matched).has_nulls():
        return table
    return replace(table, row_metadata=table.row_metadata.with_columns(secondary_results=results.set(is_covered, None)))


def annotate_secondary_results(table: Table, vocabulary: HeaderVocabulary) -> Table:
    """Add `secondary_results` and `result_type`. A conversions column that the user named applies to every campaign."""
    column = table.get_role_column("conversions")
    if not table.is_export or column is None:
        return table
    if "conversions" in vocabulary.custom_headers or is_keyword("results", column):
        return table
    conversions = table.parse_counts(column)
    if (annotations := _annotate_by_file(table, column)) is not None:
        is_secondary = annotations["secondary_results"].is_not_null()
        primary_type = annotations["result_type"].filter(~is_secondary).drop_nulls().first()
        table = replace(table, cells=table.cells.with_columns(conversions.set(is_secondary, None)))
        return _attach_annotations(table, annotations, str(primary_type or column))
    if (annotations := _annotate_by_other_columns(table, column, vocabulary)) is None:
        return table
    is_secondary = annotations["secondary_results"].is_not_null()
    # If all conversions come from campaigns with another result, a target can only refer to those conversions.
    if not is_secondary.any() or (conversions.sum() and not conversions.filter(~is_secondary).sum()):
        return table
    return _attach_annotations(table, annotations, column)


def _attach_annotations(table: Table, annotations: pl.DataFrame, primary_type: str) -> Table:
    result_types = annotations["result_type"]
    notices = (
        Message(
            "data.secondary_result",
            count=count_ads(table, result_types.eq_missing(result_type)),
            result_type=result_type,
            primary_type=primary_type,
        )
        for result_type in result_types.filter(annotations["secondary_results"].is_not_null()).unique().sort()
    )
    return replace(table, row_metadata=table.row_metadata.hstack(annotations)).add_notices(*notices)


def _annotate_by_file(table: Table, conversions_column: str) -> pl.DataFrame | None:
    """Mark the files that count leads or installs, if other files count something else for other ads."""
    headers = [source.columns_by_role.get("conversions", (None,))[0] for source in table.sources]
    if len({bool(_LEAD_OR_INSTALL_PATTERN.search(header)) for header in headers if header}) < 2:
        return None
    result_types = table.source_indices.replace_strict(dict(enumerate(headers)), return_dtype=pl.String)
    is_secondary = result_types.str.contains(_LEAD_OR_INSTALL_PATTERN.pattern).fill_null(False)
    if not is_secondary.any() or is_secondary.all():
        return None
    ad_keys = compute_ad_keys(table)
    if ad_keys.filter(is_secondary).is_in(ad_keys.filter(~is_secondary).implode()).any():
        return None
    secondary_results = table.parse_counts(conversions_column).set(~is_secondary, None)
    annotations = pl.DataFrame({"result_type": result_types, "secondary_results": secondary_results})
    return _add_secondary_column(annotations, pl.lit(conversions_column))


def _add_secondary_column(annotations: pl.DataFrame, header: pl.Expr) -> pl.DataFrame:
    return annotations.with_columns(secondary_column=pl.when(pl.col("secondary_results").is_not_null()).then(header))


def _annotate_by_other_columns(
    table: Table, conversions_column: str, vocabulary: HeaderVocabulary
) -> pl.DataFrame | None:
    other_columns = [
        header
        for header in vocabulary.find_role_headers("conversions", table.cells.columns)
        if header != conversions_column and table.has_values(header) and table.is_numeric(header)
    ]
    results_column = next((header for header in other_columns if is_keyword("results", header)), None)
    if results_column and table.get_role_column("result_type"):
        return _annotate_by_result_type(table, conversions_column, results_column)
    candidate_columns = [header for header in other_columns if not is_keyword("results", header)]
    return _annotate_by_column(table, conversions_column, candidate_columns) if candidate_columns else None


def _annotate_by_result_type(table: Table, conversions_column: str, results_column: str) -> pl.DataFrame:
    rows = pl.DataFrame([infer_result_types(table)]).with_columns(
        conversions=table.parse_counts(conversions_column), results=table.parse_numbers(results_column).fill_null(0)
    )
    has_few_conversions = (pl.sum("conversions") < _MAX_SHARE_WITH_TYPE * pl.sum("results")).over("result_type")
    is_secondary = has_few_conversions & pl.col("result_type").is_not_null()
    annotations = rows.select("result_type", secondary_results=pl.when(is_secondary).then("results"))
    return _add_secondary_column(annotations, pl.lit(results_column))


def _annotate_by_column(table: Table, conversions_column: str, candidate_columns: list[str]) -> pl.DataFrame:
    """Take as a campaign's result the first of `candidate_columns` that it has instead of conversions."""
    has_campaigns = table.list_role_columns("campaign", "campaign_id")
    group_keys = compute_campaign_keys(table) if has_campaigns else compute_ad_keys(table)
    rows = pl.DataFrame({"group": group_keys}).with_columns(
        conversions=table.parse_counts(conversions_column),
        result_type=pl.lit(conversions_column),
        secondary_results=pl.lit(None, pl.Float64),
    )
    result_count, conversion_count = pl.sum("results").over("group"), pl.sum("conversions").over("group")
    has_few_conversions = conversion_count <= _MAX_SHARE_WITHOUT_TYPE * result_count
    is_secondary = (result_count >= _MIN_RESULT_COUNT_WITHOUT_TYPE) & has_few_conversions
    for header in reversed(candidate_columns):
        rows = rows.with_columns(results=table.parse_numbers(header).fill_null(0)).with_columns(
            result_type=pl.when(is_secondary).then(pl.lit(header)).otherwise("result_type"),
            secondary_results=pl.when(is_secondary).then("results").otherwise("secondary_results"),
        )
    return _add_secondary_column(rows.select("result_type", "secondary_results"), pl.col("result_type"))
