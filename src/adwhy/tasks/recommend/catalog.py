"""The items' names and texts, and the placement of items that have no events yet."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.event_log import EventLog, find_role_header, normalize_ids
from adwhy.data.table import Table
from adwhy.readers.config import ReaderConfig
from adwhy.readers.event_logs import read_log_table
from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.tasks.recommend.config import CatalogConfig
from adwhy.tasks.recommend.item_graph import keep_largest_entries
from adwhy.tasks.recommend.terms import normalize_sparse_rows, vectorize_texts

_NEIGHBOR_COUNT = 10
_SIMILARITY_SHRINKAGE = 0.1
"""A new item that resembles no known one gets weights that sum to much less than 1."""
_MIN_WORD_COSINE = 0.02
_BATCH_SIZE = 256


@dataclass(frozen=True)
class Catalog:
    rows: pl.DataFrame
    """`item`, `name` and `text`, one row for each item. The last two may be null."""
    lists_offered_items: bool
    """Whether the rows came from a catalog file, and so an item that is not among them is withdrawn."""

    def describe_items(self, item_ids: pl.Series, default_names: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Return the items' names and texts. A text defaults to the name, unless that is only the ID."""
        rows = item_ids.to_frame("item").join(self.rows, on="item", how="left", maintain_order="left")
        names = rows["name"].fill_null(default_names)
        return names, rows["text"].fill_null(names.set(names == item_ids, ""))

    def find_offered(self, item_ids: pl.Series) -> Bools:
        return np.asarray(item_ids.is_in(self.rows["item"].implode()) | (not self.lists_offered_items))


def read_catalog(config: CatalogConfig, log: EventLog, known_ids: pl.Series, reader_config: ReaderConfig) -> Catalog:
    """Read the catalog file, whose ID column is the one that holds most `known_ids`. Without one, read the log."""
    if config.catalog is None:
        table, id_header = log.table, log.header_by_role["item"]
    else:
        table = read_log_table(config.catalog, reader_config.replace(sheet=None), config.text)
        id_header = _find_id_header(table, known_ids, log.header_by_role["item"])
    name_header = (
        log.header_by_role.get("item_name") if config.catalog is None else find_role_header(table, "item_name")
    )
    text_headers = list(dict.fromkeys([*filter(None, [name_header]), *map(table.require_column, config.text)]))
    if config.catalog is None and not text_headers:
        return Catalog(pl.DataFrame(schema=dict.fromkeys(("item", "name", "text"), pl.String)), False)
    cells = pl.DataFrame({f"text_{index}": table.get_categories(header) for index, header in enumerate(text_headers)})
    rows = pl.DataFrame([normalize_ids(table, id_header).alias("item"), *cells]).drop_nulls("item")
    rows = rows.group_by("item", maintain_order=True).agg(pl.all().drop_nulls().last())
    missing = pl.lit(None, pl.String)
    text = pl.concat_str(cells.columns, separator=" ", ignore_nulls=True) if text_headers else missing
    name = pl.col("text_0") if name_header else missing
    return Catalog(rows.select("item", name=name, text=text), config.catalog is not None)


def find_item_indices(item_ids: pl.Series, known_ids: pl.Series) -> Ints:
    """Return each ID's index in `known_ids`, or -1."""
    return item_ids.replace_strict(known_ids, pl.int_range(len(known_ids), eager=True), default=-1).to_numpy()


def build_placement(texts: pl.Series, item_vectors: Floats) -> sparse.csr_array:
    """Express each item without a row in `item_vectors` as a mixture of the known ones that its text resembles most.

    The result has shape (known items, items), and maps each known item to itself.
    """
    known_count, vectors = len(item_vectors), vectorize_texts(texts)
    vectors = normalize_sparse_rows(vectors @ sparse.diags_array(_weigh_words(vectors[:known_count], item_vectors)))
    known_vectors = vectors[:known_count].T.tocsr()
    weights = sparse.vstack(
        [
            keep_largest_entries(vectors[start : start + _BATCH_SIZE] @ known_vectors, _NEIGHBOR_COUNT).power(2)
            for start in range(known_count, len(texts), _BATCH_SIZE)
        ]
    )
    weights = sparse.diags_array(1 / (weights.sum(axis=1) + _SIMILARITY_SHRINKAGE)) @ weights
    return sparse.hstack([sparse.eye_array(known_count), weights.T], format="csr", dtype=np.float32)


def _weigh_words(word_matrix: sparse.csr_array, item_vectors: Floats) -> Floats:
    """Weigh each word by the mean cosine between its items' vectors, so that `tea` counts for more than `large`."""
    has_word = word_matrix.sign().T
    item_counts = has_word @ np.square(item_vectors).sum(axis=1)
    cosine_sums = np.square(has_word @ item_vectors).sum(axis=1) - item_counts
    return np.asarray(np.sqrt(np.maximum(cosine_sums / (item_counts * (item_counts - 1) + 2), 0) + _MIN_WORD_COSINE))


def _find_id_header(table: Table, known_ids: pl.Series, log_header: str) -> str:
    def count_matches(header: str) -> int:
        ids = table.get_categories(header).str.strip_prefix("'").str.strip_suffix(".0")
        return int(known_ids.is_in(ids.drop_nulls().implode()).sum())

    # A column of prices or row numbers may match numeric IDs as well, so a header that names items goes first.
    named_headers = filter(None, [table.find_column(log_header), find_role_header(table, "item")])
    header = next(filter(count_matches, named_headers), None)
    header = header or max(filter(table.has_values, table.cells.columns), key=count_matches)
    if not count_matches(header):
        raise InputError(Message("recommend.catalog_without_matches", source=table.name, example=known_ids[0]))
    return header
