"""Locale data from Babel, which is imported only when a file needs it."""

from functools import cache

from adwhy.data.definitions import load_languages
from adwhy.data.header_patterns import fold_name, strip_accents
from adwhy.data.numbers import DecimalMark

_WINDOWS_MONTH_NUMBERS = {"mrz": 3, "agt": 8, "ags": 8, "nop": 11}
"""Abbreviations that Excel writes and CLDR lacks."""


@cache
def load_month_numbers() -> dict[str, int]:
    """Return the number of each month name and abbreviation, in lower case without accents or dots."""
    from babel.dates import get_month_names

    return _WINDOWS_MONTH_NUMBERS | {
        strip_accents(name.lower()).rstrip("."): number
        for language in load_languages()
        for width in ("wide", "abbreviated")
        for number, name in get_month_names(width, locale=language).items()
    }


@cache
def get_decimal_mark(language: str) -> DecimalMark:
    from babel.numbers import get_decimal_symbol

    return "comma" if get_decimal_symbol(language) == "," else "point"


@cache
def load_currency_codes(language: str) -> dict[str, str]:
    """Return the ISO code of each folded currency symbol, as `language` uses it. Symbols may differ by language."""
    from babel import Locale

    # The root locale has the international symbols, such as US$ and NT$.
    symbol_tables = (Locale.parse(code).currency_symbols for code in ("root", language))
    return {fold_name(symbol): code for symbols in symbol_tables for code, symbol in symbols.items()}
