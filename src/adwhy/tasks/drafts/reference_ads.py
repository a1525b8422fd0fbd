"""Ranking of an account's past ads, and comparison of drafts with the best of them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import ndtr

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.results import NORMAL_QUANTILE, Estimate
from adwhy.data.ad_identity import extract_names
from adwhy.data.creatives import Creatives, aggregate_creatives
from adwhy.data.input_rows import InputRows
from adwhy.data.runs import INACTIVITY_THRESHOLD_DAYS
from adwhy.data.table import SourceMetadata, Table
from adwhy.data.vocabulary import fold_name
from adwhy.models.fitted_model import FittedModel
from adwhy.models.outcomes.within_group import RateOutcome
from adwhy.stats.arrays import Floats
from adwhy.tasks.drafts.results import DraftComparison, ReferenceAd, ReferenceAds, RowCells

_AUDIENCE_HEADERS = {"audience", "interest", "オーディエンス"}
_NAME_COLUMN, _STATUS_COLUMN = "(name)", "(status)"
_TOP_AD_COUNT, _TOP_AD_COUNT_PER_AUDIENCE, _MAX_CATEGORY_COUNT = 1000, 3, 200


def get_rate_outcome(model: FittedModel) -> RateOutcome:
    if not isinstance(outcome := model.get_outcome(None), RateOutcome):
        raise InputError(Message("drafts.rate_outcome_required"))
    return outcome


def to_row_cells(rows: InputRows) -> list[RowCells]:
    group_cells = rows.group_columns.drop(rows.inputs.columns, strict=False)
    return rows.inputs.hstack(group_cells.get_columns()).to_dicts()


def build_draft_table(ads: Sequence[RowCells]) -> Table:
    """Wrap parsed cells in a `Table`. Media paths must be absolute."""
    row_metadata = pl.DataFrame({"sheet": 0, "row": np.arange(1, len(ads) + 1)})
    name = Message("drafts.table_name")
    return Table(name, pl.DataFrame(ads, infer_schema_length=None), row_metadata, (SourceMetadata(name),))


def score_ads(model: FittedModel, ads: Sequence[RowCells]) -> Floats:
    rows, inverse_indices = model.extract_rows(build_draft_table(ads)).deduplicate_rows()
    outcome = model.get_outcome(None)
    output = model.predict_outputs(rows, write_cache=False).outputs[outcome.name]
    return outcome.compute_scores(rows, output, output)[inverse_indices]


def rank_past_ads(model: FittedModel, table: Table, ads_to_stop: Collection[str] = ()) -> list[ReferenceAd]:
    """Sort running ads first, then by the lower bound of the posterior effect. `ads_to_stop` count as stopped."""
    outcome = get_rate_outcome(model)
    creatives, labels = _aggregate_labeled_creatives(model, table, ads_to_stop)
    observed_rows, observed = outcome.extract_observations(creatives)
    rows = creatives.rows
    output = model.predict_outputs(rows).outputs[outcome.name]
    predicted_effects = outcome.compute_scores(rows, output, output) - outcome.intercepts.predict_intercepts(rows)[0]
    # The intercepts are refitted, since a saved model may be older than these ad sets.
    refitted_scores = outcome.fit_intercepts(creatives, output).compute_scores(rows, output, output)
    expected_counts = observed.exposure * outcome.family.apply_inverse_link(refitted_scores)[observed_rows]
    # The gamma posterior of each ad's rate multiplier, which shrinks an ad with few impressions toward the model.
    prior_count = (outcome.random_effect_std or 1) ** -2
    residuals = np.log((prior_count + observed.total) / (prior_count + expected_counts))
    statistics = pl.DataFrame(
        {
            "observed_rate": observed.rate,
            "exposure": observed.exposure,
            "posterior_effect": predicted_effects[observed_rows] + residuals,
            "posterior_residual": residuals,
        }
    ).with_columns(*labels[observed_rows], posterior_variance=1 / (prior_count + observed.total))
    ads = [
        ReferenceAd(cells=cells, **row)
        for cells, row in zip(to_row_cells(rows.take(observed_rows)), statistics.to_dicts(), strict=True)
    ]
    return sorted(
        ads,
        key=lambda ad: (ad.is_running, ad.posterior_effect - NORMAL_QUANTILE * ad.posterior_variance**0.5),
        reverse=True,
    )


def _aggregate_labeled_creatives(
    model: FittedModel, table: Table, ads_to_stop: Collection[str]
) -> tuple[Creatives, pl.DataFrame]:
    """Also return each creative's `title` and `is_running`, whose inputs pass through the aggregation as fields."""
    roles = model.metadata.roles
    key_column = next(iter(table.list_role_columns("ad_id", "ad_name", "text")), None)
    stop_mask = extract_names(table, key_column).is_in(list(ads_to_stop)).fill_null(False)
    labels = (
        extract_names(table, table.get_role_column("ad_name") or table.get_role_column("ad_id")).alias(_NAME_COLUMN),
        table.row_metadata["status"].cast(pl.String).set(stop_mask, "stopped").alias(_STATUS_COLUMN),
    )
    creatives = aggregate_creatives(
        model.validate_media(replace(table, cells=table.cells.with_columns(*labels), pairs=None)),
        roles.replace(field=(*roles.field, _NAME_COLUMN, _STATUS_COLUMN)),
        set(model.metadata.numeric_fields),
    )
    inputs, is_running = creatives.rows.inputs, pl.col(_STATUS_COLUMN) != "stopped"
    if "last_day" in creatives.metrics:
        last_days = creatives.metrics["last_day"].cast(pl.Int64)
        is_running &= (last_days > (last_days.to_frame().max().item() or 0) - INACTIVITY_THRESHOLD_DAYS).fill_null(
            False
        )
    texts = (pl.col(column).replace("", None) for column in roles.text)
    title = pl.coalesce(
        *texts, _NAME_COLUMN, *(pl.col(column).str.extract(r"([^/\\]*)$") for column in roles.media), pl.lit("")
    )
    rows = InputRows(inputs.drop(_NAME_COLUMN, _STATUS_COLUMN), creatives.rows.group_columns, roles.field)
    return replace(creatives, rows=rows), inputs.select(title=title, is_running=is_running)


def build_reference_ads(model: FittedModel, table: Table, ads: Sequence[ReferenceAd]) -> ReferenceAds:
    """Keep the top `ads` overall and per audience. They must be in the order of `rank_past_ads`."""
    roles, outcome = model.metadata.roles, get_rate_outcome(model)
    cells = pl.DataFrame([ad.cells for ad in ads], infer_schema_length=None)
    audience_columns = find_audience_columns(model, table)
    is_top_ad = pl.int_range(pl.len()) < _TOP_AD_COUNT
    if audience_columns:
        is_top_ad |= pl.int_range(pl.len()).over(audience_columns) < _TOP_AD_COUNT_PER_AUDIENCE
    return ReferenceAds(
        outcome=outcome.name,
        audience_columns=audience_columns,
        categories_by_column={
            column: _list_most_frequent_values(cells[column])
            for column in (*audience_columns, *roles.field)
            if cells[column].dtype == pl.String
        },
        ads=tuple(ads[index] for index in cells.select(is_top_ad).to_series().arg_true()),
    )


def find_audience_columns(model: FittedModel, table: Table) -> tuple[str, ...]:
    """Return the fields that identify an audience, or else the finest comparison group column that `table` has."""
    roles, outcome = model.metadata.roles, model.get_outcome(None)
    group_level_fields = outcome.intercepts.field_effects if isinstance(outcome, RateOutcome) else {}
    fields = [column for column in roles.field if fold_name(column) in _AUDIENCE_HEADERS]
    fields += [
        column for column in roles.field if column in (*table.list_role_columns("breakdown"), *group_level_fields)
    ]
    return tuple(dict.fromkeys(fields or filter(table.find_column, roles.within[-1:])))


def _list_most_frequent_values(values: pl.Series) -> tuple[str, ...]:
    counts = values.filter(values != "").alias("value").value_counts()
    return tuple(counts.sort("count", "value", descending=[True, False])["value"].head(_MAX_CATEGORY_COUNT))


def build_reference_row(
    model: FittedModel, reference_ads: ReferenceAds, reference_ad: ReferenceAd, draft: RowCells
) -> RowCells:
    """Return `reference_ad` with the audience and comparison group of `draft`, so that only the creatives differ."""
    delivery_columns = (*reference_ads.audience_columns, *model.metadata.roles.within)
    creative = {column: value for column, value in reference_ad.cells.items() if column not in delivery_columns}
    return creative | {column: draft[column] for column in delivery_columns if column in draft}


def compare_with_reference(
    model: FittedModel,
    draft_score: float,
    reference_ad: ReferenceAd,
    reference_score: float,
    *,
    is_duplicate: bool = False,
) -> DraftComparison:
    """Estimate the draft's lift. `reference_score` is the model's score for the row from `build_reference_row`.

    A duplicate of the reference ad shares its residual, which therefore cancels.
    """
    outcome = get_rate_outcome(model)
    reference_link = reference_score + (0 if is_duplicate else reference_ad.posterior_residual)
    difference_std = ((outcome.random_effect_std or 0) ** 2 + reference_ad.posterior_variance) ** 0.5
    reference_rate, *rates = outcome.family.apply_inverse_link(
        np.append(reference_link, draft_score + np.array([0, -1, 1]) * NORMAL_QUANTILE * difference_std)
    )
    lift = Estimate(*(float(rate / reference_rate - 1) for rate in rates))
    win_probability = float(ndtr((draft_score - reference_link) / difference_std))
    return DraftComparison(reference_ad, float(reference_rate), lift, win_probability)
