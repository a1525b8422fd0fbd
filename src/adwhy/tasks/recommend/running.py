"""Read the tables that a run needs besides the log, then fit or load a model and build the lists."""

from pathlib import Path

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.event_log import EventLog, find_role_header, normalize_ids, normalize_user_ids
from adwhy.data.table import Table
from adwhy.readers.config import ReaderConfig
from adwhy.readers.event_logs import index_events, read_log_table
from adwhy.tasks.recommend.catalog import read_catalog
from adwhy.tasks.recommend.config import RecommendConfig
from adwhy.tasks.recommend.exposure import ExposureController
from adwhy.tasks.recommend.fitting import fit_recommender
from adwhy.tasks.recommend.model import FittedRecommender
from adwhy.tasks.recommend.serving import RecommendationResult, recommend_items


def run_recommendation(
    table: Table,
    config: RecommendConfig,
    reader_config: ReaderConfig,
    model: FittedRecommender | None = None,
    controller: ExposureController | None = None,
) -> RecommendationResult:
    if config.model is not None:
        from adwhy.tasks.recommend.serialization import load_recommender

        model = load_recommender(Path(config.model))
    if config.lists.min_rating is not None and not (model.rating_model if model else config.fit.rating):
        raise InputError(Message("recommend.rating_required", name="min_rating"))
    columns = config.columns
    if model:
        columns = columns.replace(
            **{role: getattr(columns, role) or table.find_column(header) for role, header in model.summary.columns}
        )
    log = index_events(table, columns, requires_item=True)
    if model and not log.item_ids.is_in(model.item_ids.implode()).any():
        raise InputError(Message("recommend.no_known_items", source=table.name, example=model.item_ids[0]))
    catalog = read_catalog(config.items, log, model.item_ids if model else log.item_ids, reader_config)
    audience = config.lists.audience
    audience_ids = (
        None if audience is None else _read_user_ids(read_log_table(audience, reader_config.replace(sheet=None)), log)
    )
    model = model or fit_recommender(log, catalog, config.fit)
    return recommend_items(model, log, catalog, config.lists, audience_ids, controller)


def _read_user_ids(table: Table, log: EventLog) -> pl.Series:
    header = table.find_column(log.header_by_role["user"]) or find_role_header(table, "user")
    if header is None or not table.has_values(header):
        raise InputError(
            Message("recommend.audience_without_users", source=table.name, column=log.header_by_role["user"])
        )
    return normalize_user_ids(normalize_ids(table, header).drop_nulls()).unique(maintain_order=True)
