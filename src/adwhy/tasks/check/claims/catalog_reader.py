"""Read a Google Merchant Center feed, a Meta catalog or a table of triples as a `Catalog`."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message, log_warning
from adwhy.data.numbers import is_placeholder_cell, parse_number_cells
from adwhy.data.table import SourceName, Table
from adwhy.readers.config import ReaderConfig
from adwhy.readers.formats.sources import Source
from adwhy.tasks.check.claims.catalog import Catalog
from adwhy.tasks.check.claims.graph import Triple, format_relation
from adwhy.tasks.check.claims.money import find_currency, parse_amount
from adwhy.tasks.check.claims.products import Availability, Product
from adwhy.tasks.check.claims.xml_feeds import is_xml_path, read_xml_feed
from adwhy.tasks.check.folded_text import fold_text
from adwhy.tasks.side_tables import read_side_table

_HEADERS_BY_ATTRIBUTE = {
    "id": "retailer id|content id|offer id|item id|product id|sku|商品id|商品コード|商品番号",
    "title": "name|product|product name|product title|タイトル|商品名",
    "item group id": "商品グループid|商品グループ id",
    "description": "summary|説明|商品説明|商品の説明",
    "link": "url|リンク|商品リンク|商品url",
    "price": "regular price|list price|価格|通常価格|販売価格",
    "sale price": "セール価格",
    "sale price effective date": "セール期間",
    "discount": "割引|割引率",
    "currency": "通貨",
    "availability": "stock|stock status|in stock|在庫状況|在庫",
    "quantity": "quantity to sell on facebook|sell on google quantity|inventory|stock quantity|在庫数",
    "shipping": "送料",
    "color": "colour|colors|colours|色|カラー",
    "material": "materials|素材",
    "size": "sizes|サイズ",
    "brand": "ブランド",
    "origin": "origin country|country of origin|made in|原産国|生産国",
    "subject": "head|entity|主語",
    "relation": "predicate|attribute|property|述語|関係|属性",
    "object": "tail|value|目的語|値",
}
_ATTRIBUTE_BY_HEADER = {
    header: attribute for attribute, headers in _HEADERS_BY_ATTRIBUTE.items() for header in headers.split("|")
}
_TYPED_ATTRIBUTES = (
    *("id", "title", "item group id", "description", "link", "price", "sale price", "sale price effective date"),
    *("discount", "currency", "availability", "quantity", "shipping"),
)
_PRODUCT_RELATIONS = frozenset(("price", "sale price", "availability", "color", "material"))
_TECHNICAL_HEADER_PATTERN = re.compile(
    r"link|url|image|video|label|gtin|mpn|categor|product type|identifier|destination|shipping|tax|date|cost|"
    r"\bid\b|status|visibility|handling|adult|bundle|pricing|画像|カテゴリ"
)
"""Columns that copy makes no claims about."""
_AVAILABILITY_PATTERNS: dict[Availability, str] = {
    "out_of_stock": r"out of stock|sold ?out|discontinued|unavailable|not available|^(no|false|0)$|"
    r"在庫(なし|切れ)|売り?切れ|完売",
    "preorder": r"pre ?order|予約",
    "backorder": r"back ?order|available for order|入荷待ち|取り寄せ",
    "in_stock": r"in ?stock|available|limited availability|^(yes|true|[1-9]\d*)$|在庫あり",
}
_SHIPPING_COST_PATTERN = re.compile(r"(?:^|:)\s*(\d[\d.,]*)\s*(?:[A-Za-z]{3}|円)|^(\d[\d.]*)$")
_DAY_PATTERN = re.compile(r"\d{4}-\d\d-\d\d")
_MAX_ATTRIBUTE_LENGTH = 300


def load_catalog(source: Source, reader_config: ReaderConfig | None = None) -> Catalog:
    """Read a path or a data frame. Raise `InputError` if it is neither a product feed nor a table of triples."""
    if isinstance(source, str | os.PathLike) and is_xml_path(path := Path(source)):
        table = replace(read_side_table(read_xml_feed(path), ReaderConfig()), name=path)
    else:
        table = read_side_table(source, reader_config or ReaderConfig())
    columns = _read_columns(table)
    if "relation" in columns and "object" in columns:
        if subjects := columns.get("subject") or columns.get("title"):
            return _build_from_triples(table.name, subjects, columns["relation"], columns["object"])
    elif any(columns.get("title", ())):
        return Catalog(_build_products(table.name, columns))
    elif len(columns) == 3 and "price" not in columns and _has_relation_names(list(columns.values())[1]):
        return _build_from_triples(table.name, *columns.values())
    raise InputError(Message("check.unknown_catalog_format", source=table.name, headers=table.cells.columns[:10]))


def _has_relation_names(cells: list[str]) -> bool:
    return all(cell[0].isalpha() for cell in cells if cell)


def _get_attribute_name(header: str) -> str:
    """Accept `g:sale_price`, `Sale Price`, `salePrice` and `セール価格 [sale_price]`."""
    name = fold_text(format_relation(re.sub(r"^g:|.*\[(\w+)\]$|\s*[(（].*", r"\1", header.strip())))
    name = " ".join(name.replace("-", " ").split())
    return _ATTRIBUTE_BY_HEADER.get(name, name)


def _read_columns(table: Table) -> dict[str, list[str]]:
    """Return stripped cells by attribute. A blank or a placeholder is the empty string."""
    headers = [header for header, dtype in table.cells.schema.items() if not dtype.is_nested()]
    cells = [table.get_texts(header).str.strip_chars().to_list() for header in headers]
    if all(header.startswith("#") for header in headers):  # Meta's template has a row of help above its header.
        headers, cells = [column[0] for column in cells], [column[1:] for column in cells]
    columns: dict[str, list[str]] = {}
    for header, column in zip(headers, cells, strict=True):
        placeholders = set(filter(is_placeholder_cell, set(column)))
        attribute = _get_attribute_name(header)
        if attribute not in columns or header.lower() == attribute:
            columns[attribute] = ["" if cell in placeholders else cell for cell in column]
    return columns


def _build_from_triples(source_name: SourceName, *columns: list[str]) -> Catalog:
    """A subject is a product if it has a price or an availability, or if most facts are product attributes."""
    triples = [Triple(*cells) for cells in dict.fromkeys(zip(*columns, strict=True)) if all(cells)]
    attributes = {relation: _get_attribute_name(relation) for relation in {triple.relation for triple in triples}}
    product_triples = [triple for triple in triples if attributes[triple.relation] in _PRODUCT_RELATIONS]
    is_product_table = 2 * len(product_triples) >= len(triples)
    subjects = dict.fromkeys(
        triple.subject
        for triple in product_triples
        if is_product_table or attributes[triple.relation] in ("price", "availability")
    )
    values: dict[str, dict[str, list[str]]] = defaultdict(lambda: {subject: [] for subject in subjects})
    for subject, relation, value in triples:
        if subject in subjects:
            values[attributes[relation]][subject].append(value)
    product_columns = {
        attribute: [", ".join(cells[: 1 if attribute in _TYPED_ATTRIBUTES else None]) for cells in by_subject.values()]
        for attribute, by_subject in values.items()
    }
    titles = product_columns.get("title", [""] * len(subjects))
    product_columns["title"] = [title or subject for title, subject in zip(titles, subjects, strict=True)]
    products = _build_products(source_name, {"id": list(subjects)} | product_columns)
    return Catalog(products, [triple for triple in triples if triple.subject not in subjects])


def _build_products(source_name: SourceName, columns: Mapping[str, list[str]]) -> list[Product]:
    blanks = [""] * len(columns["title"])
    cells = {attribute: columns.get(attribute, blanks) for attribute in _TYPED_ATTRIBUTES}
    prices, sale_prices, quantities = (
        _parse_numbers(source_name, attribute, cells[attribute]) for attribute in ("price", "sale price", "quantity")
    )
    other_columns = {
        attribute: column
        for attribute, column in columns.items()
        if attribute not in _TYPED_ATTRIBUTES and not _TECHNICAL_HEADER_PATTERN.search(attribute)
    }
    availabilities = {cell: _parse_availability(cell) for cell in set(cells["availability"])}
    products = []
    for index, title in enumerate(columns["title"]):
        row = {attribute: column[index] for attribute, column in cells.items()}
        if not title or row["id"].startswith("# "):
            continue
        price, quantity = prices[index] or None, quantities[index]
        sale_price = sale_prices[index] or _apply_discount(price, row["discount"])
        sale_start, sale_end = _parse_sale_period(row["sale price effective date"])
        stock_by_quantity: Availability | None = (
            None if quantity is None else "in_stock" if quantity > 0 else "out_of_stock"
        )
        products.append(
            Product(
                id=row["id"] or title,
                title=title,
                group_id=row["item group id"],
                description=row["description"],
                link=row["link"],
                price=price,
                sale_price=None if sale_price == price else sale_price,
                currency=find_currency(row["currency"] or row["price"] or row["sale price"]),
                sale_start=sale_start,
                sale_end=sale_end,
                availability=availabilities[row["availability"]] or stock_by_quantity,
                quantity=quantity,
                shipping_costs=_parse_shipping_costs(row["shipping"]),
                attributes={
                    attribute: column[index]
                    for attribute, column in other_columns.items()
                    if 0 < len(column[index]) <= _MAX_ATTRIBUTE_LENGTH
                },
            )
        )
    return products


def _parse_numbers(source_name: SourceName, attribute: str, cells: list[str]) -> list[float | None]:
    """A cell that is not a number is unknown, so that one bad row does not block the other products."""
    if not any(cells):
        return [None] * len(cells)
    series = pl.Series(cells, dtype=pl.String).str.replace(r"[(（].*|税込み?", "").str.to_uppercase()
    numbers, invalid_mask = parse_number_cells(series, "point")
    if invalid_count := invalid_mask.sum():
        example = cells[invalid_mask.arg_true()[0]][:60]
        log_warning(
            Message("check.invalid_numbers", source=source_name, column=attribute, count=invalid_count, value=example)
        )
    return numbers.to_list()


def _apply_discount(price: float | None, discount: str) -> float | None:
    match = re.match(r"(\d+(?:\.\d+)?)\s*[%％]", discount)
    return price * (1 - float(match[1]) / 100) if price and match else None


def _parse_availability(cell: str) -> Availability | None:
    folded = fold_text(format_relation(cell.rpartition("/")[2])).replace("-", " ")
    return next((name for name, pattern in _AVAILABILITY_PATTERNS.items() if re.search(pattern, folded)), None)


def _parse_sale_period(cell: str) -> tuple[date | None, date | None]:
    """Parse an ISO 8601 interval, to the day."""
    with suppress(ValueError):
        start, end = map(date.fromisoformat, _DAY_PATTERN.findall(cell))
        return start, end
    return None, None


def _parse_shipping_costs(cell: str) -> tuple[float, ...]:
    """Parse entries such as `US::Ground:4.95 USD`."""
    if fold_text(cell) in ("free", "無料"):
        return (0.0,)
    return tuple(parse_amount(match[1] or match[2]) for match in _SHIPPING_COST_PATTERN.finditer(cell))
