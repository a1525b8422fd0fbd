"""Aggregate a table's rows into creatives, each with its outcomes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from adwhy.core.errors import InsufficientDataError
from adwhy.core.messages import Message
from adwhy.data.ad_days import sum_or_null
from adwhy.data.ad_identity import compute_ad_keys, extract_names, factorize_columns
from adwhy.data.connected_components import find_connected_rows
from adwhy.data.input_rows import InputRows, build_input_rows, find_text_header
from adwhy.data.preferences import rate_pair_creatives
from adwhy.data.rationale_spans import parse_rationale_spans
from adwhy.data.result_types import get_secondary_results
from adwhy.data.roles import TARGET_ROLES, ColumnRoles
from adwhy.data.row_weights import apply_row_weights
from adwhy.data.sequences import move_labels_to_latest_rows
from adwhy.data.table import Table
from adwhy.data.video_plays import parse_play_counts
from adwhy.data.vocabulary import TIME_ROLES
from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.stats.splits import Fold, build_backtest_folds

MIN_CREATIVE_COUNT = 12
"""The minimum for a model and its backtest."""
_PARTLY_KNOWN_RATES = (
    ("conversions", "impressions"),
    ("conversions", "clicks"),
    ("hook_plays", "impressions"),
    ("hold_plays", "hook_plays"),
)
_SPAN_LIST_DTYPE = pl.List(pl.List(pl.Int64))


@dataclass(frozen=True)
class Creatives:
    """A creative is one ad with one audience, over all its days. With a target column, each row is a creative."""

    rows: InputRows
    metrics: pl.DataFrame
    """One row per creative: `creative` (its index in the whole table), `context` (its comparison group's ID), `copy`
    (its duplicate group's ID), `first_day` and `last_day` if days are known, and the outcomes by role. Null is unknown.
    If some rows' conversions are unknown, `clicks_with_conversions` and `impressions_with_conversions` sum only the
    other rows; likewise for video plays. `ad_name` is the ad's name or ID, if the table has either.
    A creative from a table of pairs has the `preference` and `losers` of `rate_pair_creatives`."""
    daily_metrics: pl.DataFrame
    """One row per table row: `creative`, `day` if known, and the outcomes."""

    def __len__(self) -> int:
        return len(self.metrics)

    @property
    def group_ids(self) -> Ints:
        return self.metrics["context"].to_numpy()

    @property
    def duplicate_group_ids(self) -> Ints:
        return self.metrics["copy"].to_numpy()

    @property
    def weights(self) -> Floats:
        return self.metrics["weight"].to_numpy() if "weight" in self.metrics else np.ones(len(self))

    @property
    def launch_days(self) -> Ints | None:
        """Days since 1970-01-01. A creative without a launch day gets the earliest one."""
        if "first_day" not in self.metrics:
            return None
        return self.metrics["first_day"].cast(pl.Int64).fill_null(strategy="min").to_numpy()

    @property
    def is_from_pairs(self) -> Bools:
        if "preference" not in self.metrics:
            return np.zeros(len(self), dtype=bool)
        return self.metrics["preference"].is_not_null().to_numpy()

    def list_pair_indices(self) -> tuple[Ints, Ints]:
        """Return the winner's and the loser's index, for each pair of which both sides are among these creatives."""
        creatives = self.metrics.select("creative", "losers").with_row_index("index")
        pairs = creatives.explode("losers").join(
            creatives.drop("losers"), left_on="losers", right_on="creative", maintain_order="left"
        )
        return pairs["index"].to_numpy(), pairs["index_right"].to_numpy()

    def build_backtest_folds(self, rng: np.random.Generator) -> list[Fold]:
        """Hold out creatives with counts if there are any. Pairs are then trained on, unless they would leak."""
        tested_indices = np.flatnonzero(self.is_from_pairs.all() | ~self.is_from_pairs)
        tested, pair_indices = self.take(tested_indices), np.delete(np.arange(len(self)), tested_indices)
        folds = []
        for fold in build_backtest_folds(tested.duplicate_group_ids, tested.group_ids, tested.launch_days, rng):
            is_tested = np.isin(self.duplicate_group_ids[pair_indices], tested.duplicate_group_ids[fold.test_indices])
            train_indices = np.concatenate([tested_indices[fold.train_indices], pair_indices[~is_tested]])
            folds.append(Fold(np.sort(train_indices), tested_indices[fold.test_indices], fold.cutoff_day))
        return folds

    def take(self, row_indices: Ints) -> "Creatives":
        return Creatives(self.rows.take(row_indices), self.metrics[row_indices], self.daily_metrics)

    def find_latest_indices(self, max_count: int) -> Ints:
        """Return the indices of the creatives launched last, or without days, of those in the last groups."""
        launch_days = self.launch_days
        return np.lexsort([self.group_ids, *([] if launch_days is None else [launch_days])])[-max_count:]

    def replace_labels(self, labels: pl.Series) -> "Creatives":
        return replace(self, metrics=self.metrics.with_columns(label=labels))

    def truncate_before(self, cutoff_day: int) -> "Creatives":
        """Return the creatives launched before `cutoff_day`, with only the metrics from before that day."""
        day = pl.col("day")
        daily_metrics = self.daily_metrics.filter(day.is_null() | (day.cast(pl.Int64) < cutoff_day))
        keys = self.metrics.select("creative", "context", "copy").with_row_index("row")
        metrics = keys.join(_aggregate_daily_metrics(daily_metrics), on="creative", maintain_order="left")
        return Creatives(self.rows.take(metrics["row"].to_numpy()), metrics.drop("row"), daily_metrics)


def aggregate_creatives(table: Table, roles: ColumnRoles, numeric_columns: set[str]) -> Creatives:
    """Sum each creative's rows, and drop the creatives that have no outcome."""
    if table.has_pair_rows:
        return _aggregate_pairs(table, roles, numeric_columns)
    creatives = _aggregate_measured_rows(table, roles, numeric_columns)
    if table.pairs is None:
        return creatives
    return _append_pair_creatives(creatives, _aggregate_pairs(table.pairs, roles, numeric_columns), roles)


def _aggregate_pairs(table: Table, roles: ColumnRoles, numeric_columns: set[str]) -> Creatives:
    rows, daily_metrics, group_ids = rate_pair_creatives(table, roles, numeric_columns)
    duplicate_group_ids = _compute_duplicate_group_ids(rows, roles, [])
    metrics = _aggregate_daily_metrics(daily_metrics).with_columns(
        context=pl.Series(group_ids, dtype=pl.Int64), copy=pl.Series(duplicate_group_ids)
    )
    return Creatives(rows, metrics, daily_metrics)


def _append_pair_creatives(measured: Creatives, pairs: Creatives, roles: ColumnRoles) -> Creatives:
    """Number the pairs' creatives and groups after the measured ones. Equal content still shares a duplicate group."""
    shifted_ids = pl.col("creative", "losers") + measured.daily_metrics["creative"].to_numpy().max() + 1
    pair_metrics = pairs.metrics.with_columns(
        shifted_ids,
        pl.col("context") + measured.group_ids.max() + 1,
        pl.col("copy") + measured.duplicate_group_ids.max() + 1,
    )
    metrics = pl.concat([measured.metrics, pair_metrics], how="diagonal_relaxed")
    daily_metrics = pl.concat(
        [measured.daily_metrics, pairs.daily_metrics.with_columns(shifted_ids)], how="diagonal_relaxed"
    )
    if "weight" in metrics:
        metrics, daily_metrics = (
            frame.with_columns(pl.col("weight").fill_null(1)) for frame in (metrics, daily_metrics)
        )
    group_names = measured.rows.group_columns.columns
    rows = InputRows(
        pl.concat([measured.rows.inputs, pairs.rows.inputs]),
        pl.concat([measured.rows.group_columns, pairs.rows.group_columns.select(group_names)]),
        roles.field,
    )
    content_ids = pl.Series(_compute_duplicate_group_ids(rows, roles, []) + metrics["copy"].to_numpy().max() + 1)
    duplicate_group_ids = find_connected_rows([metrics["copy"], content_ids])
    return Creatives(rows, metrics.with_columns(copy=pl.Series(duplicate_group_ids)), daily_metrics)


def _aggregate_measured_rows(table: Table, roles: ColumnRoles, numeric_columns: set[str]) -> Creatives:
    table = _drop_unmatched_ads(table, roles)
    rows, first_indices, creative_indices = _deduplicate_creatives(table, roles, numeric_columns)
    daily_metrics = _build_daily_metrics(table, roles, creative_indices)
    has_groups = rows.group_columns.width > 0
    group_ids = factorize_columns([*rows.group_columns])[1] if has_groups else np.zeros_like(first_indices)
    ad_names = _extract_ad_names(table.take(first_indices), roles)
    duplicate_group_ids = _compute_duplicate_group_ids(rows, roles, ad_names)
    metrics = _aggregate_daily_metrics(daily_metrics).with_columns(
        *(names.alias("ad_name") for names in ad_names),
        context=pl.Series(group_ids),
        copy=pl.Series(duplicate_group_ids),
    )
    has_outcome = _detect_observed_outcomes(metrics, roles)
    if not has_outcome.any():
        raise InsufficientDataError(Message("data.no_outcome_rows", source=table.name))
    return Creatives(rows, metrics, daily_metrics).take(has_outcome.arg_true().to_numpy())


def normalize_ad_text(texts: pl.Series) -> pl.Series:
    """Remove differences of width, case and whitespace."""
    return texts.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", "")


def _drop_unmatched_ads(table: Table, roles: ColumnRoles) -> Table:
    """Drop the ads that a joined table of copy lacks: their copy is unknown, which differs from empty."""
    joined_columns = [column for column in (*roles.text, *roles.media) if column in table.source_by_joined_column]
    if not joined_columns or (roles.text and joined_columns[0] not in roles.text):
        return table
    return table.take(table.cells.select(pl.any_horizontal(pl.col(joined_columns).is_not_null())).to_series())


def _deduplicate_creatives(table: Table, roles: ColumnRoles, numeric_columns: set[str]) -> tuple[InputRows, Ints, Ints]:
    """Return each creative's inputs, each creative's first row index, and each row's creative index."""
    if roles.target_columns:
        row_indices = np.arange(len(table.cells))
        return build_input_rows(table, roles, numeric_columns), row_indices, row_indices
    has_ad_role = roles.ad in table.list_role_columns("ad_id", "ad_name")
    ad_keys = [compute_ad_keys(table)] if has_ad_role else _extract_ad_names(table, roles)
    # Most rows repeat an earlier row's cells, so only the distinct ones are parsed.
    text_headers = [find_text_header(table, roles, column) for column in roles.text]
    columns = (*text_headers, *roles.media, *roles.field, *roles.within, *table.list_role_columns("ad_name"))
    cells = [table.get_texts(column) for column in columns if table.find_column(column)]
    distinct_indices, inverse_indices = factorize_columns([*ad_keys, *cells, table.source_indices])
    rows = build_input_rows(table.take(distinct_indices), roles, numeric_columns)
    first_indices, creative_indices = factorize_columns(
        [*(keys[distinct_indices] for keys in ad_keys), *rows.group_columns, *rows.inputs]
    )
    return rows.take(first_indices), distinct_indices[first_indices], creative_indices[inverse_indices]


def _extract_ad_names(table: Table, roles: ColumnRoles) -> list[pl.Series]:
    """Return at most one series. The name takes precedence, since one creative runs under many IDs."""
    candidates = (table.get_role_column("ad_name"), roles.ad) if roles.ad else ()
    names = [extract_names(table, column) for column in candidates if column and table.find_column(column)]
    return [pl.select(pl.coalesce(names)).to_series()] if names else []


def _build_daily_metrics(table: Table, roles: ColumnRoles, creative_indices: Ints) -> pl.DataFrame:
    daily_metrics = pl.DataFrame({"creative": creative_indices, **_parse_outcome_columns(table, roles)})
    play_columns = {role: column for role, column in roles.play_columns.items() if table.find_column(column)}
    if "hook_plays" in play_columns:
        daily_metrics = daily_metrics.hstack(parse_play_counts(table, play_columns, creative_indices))
    daily_metrics = apply_row_weights(daily_metrics, table, roles)
    if roles.date and table.find_column(roles.date) and (days := _resolve_row_dates(table, roles.date)).count():
        daily_metrics = daily_metrics.with_columns(day=days)
    return move_labels_to_latest_rows(daily_metrics, table, roles) if roles.subject else daily_metrics


def _resolve_row_dates(table: Table, column: str) -> pl.Series:
    """Prefer the dates that the reader parsed, since each file of an export may have its own date column."""
    is_parsed = table.is_export and column in table.list_role_columns(*TIME_ROLES)
    if is_parsed and not table.row_metadata["last_day"].has_nulls():
        return table.row_metadata["last_day"]
    return table.parse_dates(column)


def _parse_outcome_columns(table: Table, roles: ColumnRoles) -> dict[str, pl.Series]:
    def parse_rationales(column: str) -> pl.Series:
        return pl.Series(parse_rationale_spans(table, column, roles.text[0]), dtype=_SPAN_LIST_DTYPE)

    parser_by_role: dict[str, Callable[[str], pl.Series]] = {
        "label": partial(_parse_labels, table),
        "parent_label": partial(_parse_labels, table),
        "rationale": parse_rationales,
        "value": table.parse_numbers,
        "duration": table.parse_nonnegative_numbers,
        "event": table.parse_flags,
    }
    outcomes = {
        role: parser_by_role.get(role, table.parse_counts)(column)
        for role, column in (roles.target_columns or roles.metric_columns).items()
    }
    if "conversions" in outcomes:  # An ad that is optimized for leads is no evidence about purchases.
        outcomes["conversions"] = outcomes["conversions"].set(get_secondary_results(table).is_not_null(), None)
    return outcomes


def _parse_labels(table: Table, column: str) -> pl.Series:
    """Keep labels as strings, so that 01, 1 and 1.10 stay distinct. Only 1.0 becomes 1, and only if 1 occurs too."""
    labels = table.get_categories(column)
    integer_labels = labels.str.replace(r"^(-?\d+)\.0$", "$1")
    return integer_labels.zip_with(integer_labels.is_in(labels.unique().implode()), labels)


def _aggregate_daily_metrics(daily_metrics: pl.DataFrame) -> pl.DataFrame:
    aggregations = [
        pl.col(name).first() if name in (*TARGET_ROLES, "weight", "preference", "losers") else sum_or_null(name)
        for name in daily_metrics.columns
        if name not in {"creative", "day"}
    ]
    aggregations += [
        pl.col(exposure).filter(pl.col(event).is_not_null()).sum().alias(f"{exposure}_with_{event}")
        for event, exposure in _PARTLY_KNOWN_RATES
        if event in daily_metrics and exposure in daily_metrics and daily_metrics[event].has_nulls()
    ]
    if "day" in daily_metrics:
        # Exports list an ad on days before its first delivery, and those days are not its launch.
        days = pl.col("day")
        if "impressions" in daily_metrics:
            is_from_pair = pl.col("preference").is_not_null() if "preference" in daily_metrics else False
            days = days.filter((pl.col("impressions") > 0) | is_from_pair)
        aggregations += [days.min().alias("first_day"), days.max().alias("last_day")]
    return daily_metrics.group_by("creative").agg(aggregations).sort("creative")


def _detect_observed_outcomes(metrics: pl.DataFrame, roles: ColumnRoles) -> pl.Series:
    """Return whether each creative has an outcome and a positive weight."""
    if roles.target_columns:
        is_observed = pl.all_horizontal(pl.col(*roles.target_columns.keys() - {"parent_label"}).is_not_null())
    else:
        is_observed = pl.any_horizontal(pl.col(*roles.metric_columns) > 0)
    if "weight" in metrics:
        is_observed &= pl.col("weight") > 0
    return metrics.select(is_observed.fill_null(False)).to_series()


def _compute_duplicate_group_ids(rows: InputRows, roles: ColumnRoles, ad_names: list[pl.Series]) -> Ints:
    """Group the creatives by normalized text; without text, by media; and without either, by ad name."""
    contents = [_join_pooled_texts(rows, columns) for columns in roles.text_inputs]
    contents += [rows.inputs[column].fill_null("") for column in roles.media if not roles.text]
    unique_keys = pl.int_range(len(rows), eager=True).cast(pl.String)
    fallback_keys = ad_names[0].zip_with(ad_names[0].is_not_null(), unique_keys) if ad_names else unique_keys
    has_content = pl.any_horizontal(*(content != "" for content in contents), pl.repeat(False, len(rows)))
    return factorize_columns([*contents, fallback_keys.set(pl.select(has_content).to_series(), None)])[1]


def _join_pooled_texts(rows: InputRows, columns: tuple[str, ...]) -> pl.Series:
    """Return each row's normalized texts as one string, which does not depend on their order or on blanks."""
    texts = [normalize_ad_text(rows.inputs[column]) for column in columns]
    if len(texts) == 1:
        return texts[0]
    return pl.select(pl.concat_list(texts).list.sort().list.join("\n").str.strip_chars()).to_series()
