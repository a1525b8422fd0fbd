"""Detection of each row's currency."""

import re

import polars as pl

from adwhy.data.ad_identity import normalize_names
from adwhy.data.definitions import VOCABULARY
from adwhy.data.header_patterns import fold_name
from adwhy.data.locale_facts import load_currency_codes
from adwhy.data.table import Table
from adwhy.readers.exports.column_roles import detect_table_language

_SAMPLE_ROW_COUNT = 1000
_HEADER_CODE_PATTERN = re.compile(
    r"(?i)[(\[（]([a-z]{3})[)\]）]$|(?:[\s_]|(?<=in)(?-i:(?=U)))(usd|eur|gbp|jpy|aud|cad|brl|mxn|idr|inr|krw|twd|cny)$"
)
_HEADER_SYMBOL_PATTERN = re.compile(r"(?:[(\[（](\w{0,2}[^\w\s)\]）]|[円元원]|Rp)[)\]）]|([€£]))$")
_TITLE_CODE_PATTERN = re.compile(
    r"(?i:currency|moneda|divisa|moeda|währung|devise|valuta|mata uang|通貨|통화|货币|幣別)\W+([A-Z]{3})\b"
)
_CODE_BY_SYMBOL = {fold_name(symbol): code for symbol, code in VOCABULARY["currency_symbols"].items()}
_CODE_BY_LANGUAGE_AND_SYMBOL = {("ja", "¥"): "JPY", ("ja", "\\"): "JPY", ("zh_Hans", "¥"): "CNY"}
_CODE_BY_LANGUAGE_AND_SYMBOL |= {("zh_Hans", "元"): "CNY", ("zh_Hant", "元"): "TWD"}


def detect_currencies(table: Table) -> pl.Series:
    """Return ISO codes, from the spend's header, a currency column, a title line or the symbols in the cells."""
    spend_column = table.get_role_column("spend") or ""
    header_code = _find_header_currency_code(spend_column)
    header_symbol = _HEADER_SYMBOL_PATTERN.search(spend_column)
    title_code = _TITLE_CODE_PATTERN.search(" ".join(table.sources[0].title_lines))
    file_code = (
        header_code
        or (header_symbol and _resolve_currency_symbol(header_symbol[1] or header_symbol[2], table))
        or (title_code and title_code[1])
    )
    if (column := table.get_role_column("currency")) and not header_code:
        codes = normalize_names(table, column).str.to_uppercase()
    elif (
        spend_column
        and not file_code
        and table.get_texts(spend_column).head(_SAMPLE_ROW_COUNT).str.contains(r"[^\d.,\s-]").any()
    ):
        symbols = table.get_texts(spend_column).str.replace_all(r"[\d.,\s'()-]+", "")
        codes = symbols.replace_strict(
            {symbol: _resolve_currency_symbol(symbol, table) for symbol in symbols.unique()}, return_dtype=pl.String
        )
    else:
        return pl.repeat(file_code, len(table.cells), dtype=pl.String, eager=True)
    distinct_codes = codes.drop_nulls().unique()
    return codes.fill_null(distinct_codes[0]) if len(distinct_codes) == 1 else codes


def _find_header_currency_code(header: str) -> str | None:
    """Return the header's ISO code. A lowercase one must be known, since it may be a word, as in "Cost (net)"."""
    if (match := _HEADER_CODE_PATTERN.search(header)) is None:
        return None
    code = match[1] or match[2]
    return code.upper() if code.isupper() or get_units_per_dollar(code.upper()) else None


def _resolve_currency_symbol(symbol: str, table: Table) -> str | None:
    """Return the ISO code. A dollar sign has none, and a yen sign has one only under Japanese or Chinese headers."""
    if re.fullmatch("[A-Z]{3}", symbol):
        return symbol
    symbol, language = fold_name(symbol), detect_table_language(table)
    if symbol in ("", "$", "¥", "\\", "元"):
        return _CODE_BY_LANGUAGE_AND_SYMBOL.get((language, symbol))
    return _CODE_BY_SYMBOL.get(symbol) or load_currency_codes(language).get(symbol)


def get_units_per_dollar(currency: str | None) -> float | None:
    """Return the order of magnitude of the exchange rate, or None for an unknown currency."""
    if currency is None:
        return None
    magnitudes = VOCABULARY["currency_magnitudes"]
    return next((float(units) for units, codes in magnitudes.items() if currency in codes), None)
