"""Parse dates and date ranges in the formats of ad platforms and spreadsheets."""

import re
import unicodedata
from calendar import monthrange
from collections.abc import Iterable
from datetime import date, timedelta
from functools import lru_cache
from typing import Literal, TypeAlias

import polars as pl

from adwhy.data.header_patterns import strip_accents
from adwhy.data.locale_facts import load_month_numbers

DayOrder = Literal["dmy", "mdy", "ymd"]
DateRange: TypeAlias = tuple[date, date]
"""The first and last day, inclusive."""

_MONTH_ABBREVIATIONS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_PATTERN = rf"(?:{'|'.join(_MONTH_ABBREVIATIONS)})[a-z]*"
_YEAR_PATTERN = r"(?:\d{4}|\d\d)"
_DAY_PATTERN = r"(\d\d?)(?:st|nd|rd|th|er|\.?[o°])?"
_DATE_FORMATS: tuple[tuple[DayOrder | None, str], ...] = (
    ("ymd", rf"(\d{{4}}) ?[-/.年년 ] ?(\d\d?|{_MONTH_PATTERN}) ?[-/.月월 ] ?(\d\d?)"),
    ("ymd", r"((?:19|20)\d\d)([01]\d)([0-3]\d)"),
    ("dmy", rf"{_DAY_PATTERN}[-/. ]*(?:of )?({_MONTH_PATTERN})[-/., ]*({_YEAR_PATTERN})"),
    ("mdy", rf"({_MONTH_PATTERN})[-/. ]*{_DAY_PATTERN}[-/., ]+({_YEAR_PATTERN})"),
    ("dmy", r"(\d\d?)\. ?(\d\d?)\. ?(\d{4})"),  # No country writes the month first with dots.
    (None, rf"(\d\d?)(?:[-/]|\. ?)(\d\d?)(?:[-/]|\. ?)({_YEAR_PATTERN})"),
)
"""Each format's day order, or None if it is ambiguous, and its pattern, which has exactly three groups."""
_DATE_PATTERN = re.compile(rf"(?<!\d)(?:{'|'.join(pattern for _, pattern in _DATE_FORMATS)})(?!\d)")
_YEAR_MONTH_PATTERN = re.compile(
    rf"(?P<y>\d{{4}})(?:[-/年년]|\.(?= )) ?(?P<m>\d\d?)[月월.]?|(?P<name>{_MONTH_PATTERN})[-., ]+(?P<year>\d{{4}})"
)
_CREATION_KEYWORD_PATTERN = re.compile(
    "genera[td]|genere|gerado|created|creato|creado|criado|erstellt|dibuat|download|exported|作成|出力|生成|생성"
)
_TIME_OF_DAY_PATTERN = r"(?i)[T\s]\s*\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?\s*(Z|UTC|[-+]\d\d:?\d\d)?"
_WORD_PATTERN = r"[a-z]{3,}"
_MONTH_CANDIDATE_PATTERN = re.compile(
    rf"(?<!\d){_DAY_PATTERN}[-/. ]*({_WORD_PATTERN})[-/., ]*\d\d"
    rf"|\b({_WORD_PATTERN})[-/., ]+(?:\d\d?, )?\d{{4}}(?![-/.]?\d)"
)
_TUESDAY_PREFIX_PATTERN = re.compile(r"\bmar[a-z]*\W+(?=\d\d?[-/.]\d\d?[-/.]\d\d)")
"""In Spanish, French and Italian, both Tuesday and March start with "mar"."""
_SPREADSHEET_EPOCH = date(1899, 12, 30)


def _normalize_date_text(text: str) -> str:
    text = _translate_months(strip_accents(unicodedata.normalize("NFKC", text[:300]).lower().strip()))
    return re.sub(r"令和 ?(\d\d?)年", lambda match: f"{2018 + int(match[1])}年", text)


def _translate_months(text: str) -> str:
    """Rewrite month names in English. Locale data is loaded only for an unknown word in a month's position."""
    text = _TUESDAY_PREFIX_PATTERN.sub("", re.sub(r" del? ", " ", text))
    if all(
        (match[2] or match[3]).startswith(_MONTH_ABBREVIATIONS) for match in _MONTH_CANDIDATE_PATTERN.finditer(text)
    ):
        return text
    month_numbers = load_month_numbers()

    def translate_word(match: re.Match[str]) -> str:
        return _MONTH_ABBREVIATIONS[month_numbers[match[0]] - 1] if match[0] in month_numbers else match[0]

    return re.sub(_WORD_PATTERN, translate_word, text)


def _build_date(year: str, month: str, day: str) -> date:
    month_number = int(month) if month.isdigit() else _MONTH_ABBREVIATIONS.index(month[:3]) + 1
    return date(int(year) + (0 if len(year) == 4 else 2000 if int(year) < 69 else 1900), month_number, int(day))


def _extract_dates(text: str, day_order: DayOrder) -> list[date]:
    """Return the dates in `text`. Raise `ValueError` for one that does not exist, such as February 30."""
    days = []
    for match in _DATE_PATTERN.finditer(text):
        format_order, _ = _DATE_FORMATS[(match.lastindex or 3) // 3 - 1]
        if format_order is None:
            format_order = "dmy" if day_order == "mdy" and "." in match[0] else day_order
        parts = dict(zip(format_order, filter(None, match.groups()), strict=True))
        days.append(_build_date(parts["y"], parts["m"], parts["d"]))
    return days


@lru_cache(maxsize=2**12)
def parse_date_range(cell: str, day_order: DayOrder) -> DateRange | None:
    """Parse a day, a range of days or a month. Return None for any other cell."""
    text = _normalize_date_text(cell)
    try:
        if re.fullmatch(r"[2-6]\d{4}(\.\d+)?", text):  # A spreadsheet's serial number.
            return (_SPREADSHEET_EPOCH + timedelta(int(text[:5])),) * 2
        if re.fullmatch(r"1\d{9}(\d{3})?", text):  # Unix time, in seconds or milliseconds.
            return (date(1970, 1, 1) + timedelta(seconds=int(text[:10])),) * 2
        if match := _YEAR_MONTH_PATTERN.fullmatch(text):
            return get_month_range(_build_date(match["y"] or match["year"], match["m"] or match["name"], "1"))
        days = _extract_dates(text, day_order)
    except ValueError:
        return None
    return (days[0], days[-1]) if 1 <= len(days) <= 2 and days[0] <= days[-1] else None


def get_month_range(day: date) -> DateRange:
    return day.replace(day=1), day.replace(day=monthrange(day.year, day.month)[1])


def parse_report_period(title_lines: Iterable[str], day_order: DayOrder) -> DateRange | None:
    """Find the period in `title_lines`: two dates on one line, a start and an end line, or a line with only a date."""
    lines = [_normalize_date_text(title) for title in title_lines]
    lines = [line for line in lines if not _CREATION_KEYWORD_PATTERN.search(line)]
    bounds_line = " ".join(line for line in lines if re.search(r"\b(start|end|from|to)\b|開始|終了", line))
    for line in (*lines, bounds_line):
        try:
            days = _extract_dates(line, day_order)
        except ValueError:
            continue
        is_single_day = len(days) == 1 and re.fullmatch(
            r"(report time:|期間:?)?[\s日일,.]*", _DATE_PATTERN.sub("", line)
        )
        if is_single_day or (len(days) == 2 and days[0] <= days[1]):
            return days[0], days[-1]
    return None


def strip_time_of_day(cells: pl.Series) -> pl.Series:
    """Remove times of day, which are unused and would make every cell distinct."""
    has_times = cells.head(1000).str.contains(":", literal=True).any()
    return cells.str.replace_all(_TIME_OF_DAY_PATTERN, " ") if has_times else cells


def infer_day_orders(
    date_strings: list[str], title_lines: Iterable[str], candidate_orders: list[DayOrder]
) -> list[DayOrder]:
    """Return the `candidate_orders` that best fit a file's dates, or only the first if they all parse alike."""
    ranges_by_order = {order: [parse_date_range(cell, order) for cell in date_strings] for order in candidate_orders}
    period_by_order = {order: parse_report_period(title_lines, order) for order in candidate_orders}
    scores = {order: _score_date_ranges(ranges_by_order[order], period_by_order[order]) for order in candidate_orders}
    best_orders = [order for order in candidate_orders if scores[order] == max(scores.values())]
    ranges_agree = all(ranges_by_order[order] == ranges_by_order[best_orders[0]] for order in best_orders)
    periods_agree = all(period_by_order[order] == period_by_order[best_orders[0]] for order in best_orders)
    return best_orders[:1] if ranges_agree and (date_strings or periods_agree) else best_orders


def _score_date_ranges(date_ranges: list[DateRange | None], period: DateRange | None) -> tuple[int, bool, bool]:
    """Return the count of valid ranges, whether `period` is valid, and whether all the ranges overlap it."""
    valid_ranges = list(filter(None, date_ranges))
    overlaps_period = period and all(period[0] <= last and first <= period[1] for first, last in valid_ranges)
    return len(valid_ranges), bool(period), bool(overlaps_period)
