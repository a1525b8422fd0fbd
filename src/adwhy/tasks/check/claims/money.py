"""Amounts of money in folded text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_CURRENCY_BY_MARK = {
    **{"€": "EUR", "euro": "EUR", "£": "GBP", "円": "JPY", "yen": "JPY", "₹": "INR", "₩": "KRW", "dollar": "$"},
    **{"us$": "USD", "ca$": "CAD", "c$": "CAD", "au$": "AUD", "a$": "AUD", "nz$": "NZD", "hk$": "HKD", "s$": "SGD"},
    "r$": "BRL",
}
_CURRENCIES_BY_SYMBOL = {"$": ("USD", "CAD", "AUD", "NZD", "HKD", "SGD", "MXN", "TWD"), "¥": ("JPY", "CNY")}
_CODES = "usd|eur|gbp|jpy|cad|aud|nzd|chf|sek|nok|dkk|pln|inr|mxn|brl"
_NUMBER = r"\d{1,12}(?:[.,]\d{1,3}){0,4}(?!\d)"
_MONEY_PATTERN = re.compile(
    rf"""
      (?P<prefix>(?:\b(?:us|ca|au|nz|hk|[acsr]))?\$|[€£¥₹₩]|\b(?:{_CODES}))\ ?(?P<prefixed>{_NUMBER})
      (?![.,]?\d|\ ?(?:[km]|bn|million|billion)\b|万|%)(?:\ ?(?P<code>{_CODES})\b|円)?
    | (?<![\d.,])(?:(?P<myriads>{_NUMBER})万(?P<rest>{_NUMBER})?|(?P<number>{_NUMBER}))(?P<thousand>千)?
      \ ?(?P<suffix>円|€(?!\ ?\d)|(?:dollar|euro)s?\b|yen\b|(?:{_CODES})\b)
    """,
    re.VERBOSE | re.ASCII,
)
_CURRENCY_PATTERN = re.compile(r"[a-z]{0,2}\$|[€£¥₹₩円]|(?<![a-z])[a-z]{3}(?![a-z])")


class Money(NamedTuple):
    start: int
    end: int
    amount: float
    currency: str
    """An ISO code, or a symbol that several currencies share."""


def find_money(folded: str) -> Iterator[Money]:
    for match in _MONEY_PATTERN.finditer(folded):
        amount = parse_amount(match["prefixed"] or match["number"] or match["rest"] or "0")
        amount = amount * (1000 if match["thousand"] else 1) + 10_000 * parse_amount(match["myriads"] or "0")
        mark = match["code"] or match["prefix"] or match["suffix"].removesuffix("s")
        yield Money(*match.span(), amount, _CURRENCY_BY_MARK.get(mark, mark.upper()))


def parse_amount(digits: str) -> float:
    """The last separator is the decimal mark, unless three digits follow it: 1,299 and 1.299 are both 1299."""
    *groups, last_group = re.split("[.,]", digits.strip(".,"))
    is_integer = not groups or (len(last_group) == 3 and groups != ["0"])
    return float("".join(groups) + ("" if is_integer else ".") + last_group)


def find_currency(cell: str) -> str:
    """Return the currency of a feed's price, or the empty string."""
    marks = _CURRENCY_PATTERN.findall(cell.lower().replace("￥", "¥"))
    return _CURRENCY_BY_MARK.get(marks[-1], marks[-1].upper()) if marks else ""


def are_currencies_compatible(first: str, second: str) -> bool:
    """The empty string is compatible with any currency."""
    first_codes, second_codes = (_CURRENCIES_BY_SYMBOL.get(mark, (mark,)) for mark in (first, second))
    return not first or not second or not set(first_codes).isdisjoint(second_codes)
