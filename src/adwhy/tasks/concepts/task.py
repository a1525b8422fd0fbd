"""The `concepts` task."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import polars as pl
from pydantic import BeforeValidator

from adwhy.core.config import Config, Include, Option
from adwhy.core.errors import InsufficientDataError
from adwhy.core.files.output_kinds import define_csv_kind
from adwhy.core.messages import Message
from adwhy.core.option_types import parse_names
from adwhy.data.ad_identity import detect_report_level
from adwhy.data.ad_labels import label_ads
from adwhy.data.period_totals import (
    UNIT_COLUMNS,
    build_period_rows,
    detect_delivery,
    list_period_totals,
    sum_period_rows,
)
from adwhy.data.roles import ColumnRoles
from adwhy.rendering.dataclass_records import convert_to_record
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.concepts import view
from adwhy.tasks.concepts.grouping import group_ads
from adwhy.tasks.concepts.launches import find_launches, summarize_launch_weeks
from adwhy.tasks.concepts.results import Concept, ConceptSummary
from adwhy.tasks.outputs import define_csv_output

if TYPE_CHECKING:
    from adwhy.rendering.sections import Section

_CONCEPTS_OUTPUT = define_csv_kind("concept", "spend_share")
_SIZE_COLUMNS = ("spend", "impressions")


class ConceptsConfig(Config):
    match: Annotated[
        tuple[Literal["name", "media", "text"], ...],
        BeforeValidator(parse_names),
        Option("What makes two ads one concept: name, media or text. Repeatable.", "KIND", cli_type=list[str]),
    ] = ("name", "media", "text")
    roles: Annotated[
        ColumnRoles, Include("text", "image", "video", "date", "ad", "impressions", "clicks", "conversions", "spend")
    ] = ColumnRoles()


class ConceptsTask(Task[ConceptsConfig, ConceptSummary]):
    """Group each creative's copies and versions into a concept, and count the launches that earned budget.

    Returns
    -------
    TaskResult
        It has `concepts`, `launches` and `weeks`. `to_frame()` returns a row for each concept.

    Examples
    --------
    >>> adwhy.concepts("daily.csv").to_frame()
    """

    config_type = ConceptsConfig
    outputs = (define_csv_output("out", "Write a row for each concept.", _CONCEPTS_OUTPUT, ConceptSummary.to_frame),)
    section_title = Message("concepts.section_title")
    section_position = 32

    def check_requirements(self, context: TaskContext) -> list[Message]:
        has_ads = detect_report_level(context.table) == "ad"
        return [] if has_ads else [Message("concepts.ads_required", source=context.table.name)]

    def run_task(self, context: TaskContext, config: ConceptsConfig) -> ConceptSummary:
        ad_rows = context.get_ad_rows(config.roles)
        rows = build_period_rows(ad_rows).drop_nulls("key")
        active_rows = rows.filter(detect_delivery() | (pl.col("conversions") > 0))
        if active_rows.is_empty():
            raise InsufficientDataError(Message("concepts.delivery_required", source=context.table.name))
        grouping = group_ads(ad_rows, config.roles, config.match)
        ads = ad_rows.ads.with_columns(*grouping.ads, label=label_ads(ad_rows.ads), key=pl.int_range(pl.len()))
        ads = _name_concepts(ads.join(active_rows.group_by("key").agg(pl.sum(*_SIZE_COLUMNS)), on="key", how="left"))
        launches = find_launches(rows, ads.drop(_SIZE_COLUMNS))
        return ConceptSummary(
            _sum_concepts(active_rows, ads),
            tuple(list_period_totals(sum_period_rows(active_rows))),
            launches,
            summarize_launch_weeks(launches, rows.select(pl.max("last_day")).item()) if launches else (),
            grouping.unreadable_media_count,
        )

    def build_view(self, result: ConceptSummary) -> View:
        return view.build_concepts_view(result)

    def build_record(self, result: ConceptSummary) -> dict[str, Any]:
        return convert_to_record(result)

    def list_notices(self, result: ConceptSummary) -> list[Message]:
        return view.list_notices(result)

    def build_report_section(self, result: ConceptSummary, context: TaskContext) -> "Section":
        return view.build_concepts_section(result)

    def build_skipped_section(self, notice: Message) -> "Section":
        from adwhy.rendering.sections import Section

        return Section()


def _name_concepts(ads: pl.DataFrame) -> pl.DataFrame:
    """Sort the ads by size, and add `concept`: the base name of the concept's largest ad, else that ad's label."""
    ads = ads.sort(*_SIZE_COLUMNS, "key", descending=[True, True, False], nulls_last=True)
    ads = ads.with_columns(concept=pl.coalesce("base_name", "label").first().over("concept_id"))
    is_distinct = pl.col("concept_id").n_unique().over("concept") == 1
    return ads.with_columns(
        concept=pl.when(is_distinct).then("concept").otherwise(pl.first("label").over("concept_id"))
    )


def _sum_concepts(active_rows: pl.DataFrame, ads: pl.DataFrame) -> tuple[Concept, ...]:
    keys = ["concept", *UNIT_COLUMNS]
    members = ads.drop_nulls("spend").group_by(keys).agg("ad", "label")
    currency_spend = pl.sum("spend").over("currency")
    sums = (
        sum_period_rows(active_rows.join(ads.select("key", "concept"), on="key"), "concept")
        .join(members, on=keys, nulls_equal=True)
        .with_columns(spend_share=pl.when(currency_spend > 0).then(pl.col("spend") / currency_spend))
        .sort("currency", *_SIZE_COLUMNS, "concept", descending=[False, True, True, False], nulls_last=True)
    )
    fields = sums.select("concept", "ad", "label", "spend_share").iter_rows()
    return tuple(
        Concept(name, tuple(ad_ids), tuple(labels), spend_share, totals)
        for (name, ad_ids, labels, spend_share), totals in zip(fields, list_period_totals(sums), strict=True)
    )
