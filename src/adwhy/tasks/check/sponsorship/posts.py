"""Creators' posts from tables."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from adwhy.data.role_resolution import is_media_column
from adwhy.data.table import Table
from adwhy.stats.arrays import Floats
from adwhy.tasks.check.columns import (
    AUTHOR_HEADERS,
    BRAND_HEADERS,
    find_columns,
    read_example_labels,
    read_optional_cells,
    read_side_texts,
)
from adwhy.tasks.check.config import CheckConfig
from adwhy.tasks.check.sponsorship.disclosures import MIN_LABELED_COUNT, mask_disclosures
from adwhy.tasks.check.sponsorship.ranking import Posts

_MENTION_PATTERN = re.compile(r"(?<![\w.])@([A-Za-z0-9_.]*\w)")


def read_posts(table: Table, texts: Sequence[str], examples: Table | None, config: CheckConfig) -> Posts:
    """Return the posts of `table`, then any `examples`. With examples, only they train the models."""
    tables = [table] if examples is None else [table, examples]
    all_texts = [*texts, *(read_side_texts(examples, config.roles.text) if examples else ())]
    masked_texts = list(map(mask_disclosures, all_texts))
    labels = np.array([masked != text for masked, text in zip(masked_texts, all_texts, strict=True)])
    if examples:
        labels[len(texts) :] = read_example_labels(examples, ("sponsored", "paid"), MIN_LABELED_COUNT)

    def read_cells(headers: Sequence[str], explicit_column: str | None) -> list[str]:
        own_headers = find_columns(table, headers, explicit_column)[:1]
        return [cell for source in tables for cell in read_optional_cells(source, own_headers)]

    brands = [
        brand.removeprefix("@") or next(iter(_MENTION_PATTERN.findall(text)), "")
        for brand, text in zip(read_cells(BRAND_HEADERS, config.brand), all_texts, strict=True)
    ]
    date_columns = find_columns(table, table.list_role_columns("date"), config.roles.date)
    image_columns = find_columns(
        table,
        [header for header in table.cells.columns if is_media_column(table, header)],
        next(iter(config.roles.image), None),
    )
    return Posts(
        texts=masked_texts,
        labels=labels,
        is_training=np.arange(len(all_texts)) >= (len(texts) if examples else 0),
        authors=read_cells(AUTHOR_HEADERS, config.author),
        brands=brands,
        days=np.concatenate([_read_days(source, date_columns[:1]) for source in tables]),
        image_features=_encode_images(tables, image_columns[0], config) if image_columns else None,
    )


def _read_days(table: Table, headers: Sequence[str]) -> Floats:
    columns = find_columns(table, headers)
    if not columns:
        return np.full(len(table.cells), np.nan)
    return table.parse_dates(columns[0]).cast(pl.Int32).cast(pl.Float64).to_numpy()


def _encode_images(tables: Sequence[Table], column: str, config: CheckConfig) -> Floats | None:
    """Return the vision backbone's features. A post without an image gets the mean."""
    from adwhy.models.backend import load_backend
    from adwhy.preprocessing.media_reader import MediaReader, VisionConfig

    paths = [
        path
        for table in tables
        for path in (table.resolve_paths(column) if table.find_column(column) else [None] * len(table.cells))
    ]
    backend = load_backend()
    reader = MediaReader(VisionConfig.from_model_config(config.hyperparameters, backend), backend)
    files = reader.read_features(paths, is_video=False)
    features = [None if file is None else file.features[0].astype(float) for file in files]
    if not (known_features := [row for row in features if row is not None]):
        return None
    mean = np.mean(known_features, axis=0)
    return np.array([mean if row is None else row for row in features])
