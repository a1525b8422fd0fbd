"""Parse numbers with currency symbols, digit grouping and either decimal mark."""

import re
from typing import Literal

import polars as pl

DecimalMark = Literal["point", "comma"]


_PLACEHOLDER_PATTERN = r"(?i)^(?:[-–—−ー]*|n/?a|n/d|nan|null|none|\\N)$"
_CURRENCY_PATTERN = r"(?:[A-Z]{0,3}\p{Sc}|[A-Z]{3}|\\|円|元|원|kr\.?|zł|Kč|Rp\.?|Rs\.?|RM)"
_AMBIGUOUS_NUMBER_PATTERN = r"^-?[1-9]\d{0,2}[.,]\d{3}$"
_EXPONENT_PATTERN = r"(?:[eE][-+]?\d+)?"
_NUMBER_PATTERN_BY_DECIMAL_MARK = {
    mark: rf"^-?(?:(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})(?:{point}\d*)?|{point}\d+)"
    rf"{_EXPONENT_PATTERN}$"
    for mark, point, group in (("point", r"\.", ","), ("comma", ",", r"\."))
}


def is_placeholder(cells: pl.Series) -> pl.Series:
    """Return whether each cell is blank, or a placeholder for a missing number, such as `--` or `n/a`."""
    return cells.str.strip_chars().str.contains(_PLACEHOLDER_PATTERN).fill_null(True)


def is_placeholder_cell(cell: str | None) -> bool:
    return cell is None or re.match(_PLACEHOLDER_PATTERN, cell.strip()) is not None


def _strip_number_formatting(cells: pl.Series) -> pl.Series:
    """Keep only the sign, the digits and the separators between them."""
    return (
        cells.str.normalize("NFKC")
        .str.replace(r'^="(.*)"$', "$1")
        .str.replace_all(r"[\s'’\u200b\u200e\u200f]", "")
        .str.replace("−", "-", literal=True)
        .str.replace(r"(\d),-", "$1")
        .str.replace(r"^\((.*)\)$", "-$1")
        .str.replace(rf"^(?:(-)|\+)?{_CURRENCY_PATTERN}?(.*?)(?:{_CURRENCY_PATTERN}|%)?$", "${1}${2}")
    )


def detect_decimal_mark(cells: pl.Series, *, is_integer: bool = False) -> DecimalMark | None:
    """Infer the decimal mark, or return None without evidence. If `is_integer`, 1.200 is evidence for a comma."""
    stripped_cells = _strip_number_formatting(cells.filter(cells.str.contains(r"\d[.,．，]\d")).unique())
    fits_point, fits_comma = (
        stripped_cells.str.contains(pattern) for pattern in _NUMBER_PATTERN_BY_DECIMAL_MARK.values()
    )
    point_count, comma_count = (fits_point & ~fits_comma).sum(), (fits_comma & ~fits_point).sum()
    if is_integer and not point_count and not comma_count:
        point_count, comma_count = (
            stripped_cells.filter(fits_point).str.contains(group_separator, literal=True).sum()
            for group_separator in ",."
        )
    if not point_count and not comma_count:
        return None
    return "point" if point_count >= comma_count else "comma"


def parse_number_cells(
    cells: pl.Series, default_mark: DecimalMark | None, *, is_mark_explicit: bool = False, is_integer: bool = False
) -> tuple[pl.Series, pl.Series]:
    """Return floats, null where a cell is blank or invalid, and a mask of the invalid cells.

    The mark detected in `cells` overrides the file's `default_mark`, unless `is_mark_explicit`.
    """
    if cells.dtype.is_numeric():
        numbers = cells.cast(pl.Float64).fill_nan(None)
        return numbers, numbers.is_infinite().fill_null(False)
    numbers = cells.cast(pl.Float64, strict=False)
    is_plain = numbers.null_count() == cells.null_count() and numbers.is_finite().all()
    dots_may_group = is_integer or default_mark != "point"
    if is_plain and not (dots_may_group and cells.str.contains(".", literal=True).any()):
        return numbers, pl.repeat(False, len(cells), eager=True)
    distinct_cells = cells.unique().drop_nulls()
    mark = (
        default_mark if is_mark_explicit else detect_decimal_mark(distinct_cells, is_integer=is_integer) or default_mark
    )
    stripped_cells = _strip_number_formatting(distinct_cells)
    ungrouped_cells = stripped_cells.str.replace_all("." if mark == "comma" else ",", "", literal=True)
    values = ungrouped_cells.str.replace(",", ".").cast(pl.Float64, strict=False)
    values = values.zip_with(~distinct_cells.str.contains("[%％]"), values / 100)
    is_valid = stripped_cells.str.contains(_NUMBER_PATTERN_BY_DECIMAL_MARK[mark or "point"])
    is_valid &= values.is_finite().fill_null(False)
    if mark is None:
        is_valid &= ~stripped_cells.str.contains(_AMBIGUOUS_NUMBER_PATTERN)
    elif is_integer and not is_mark_explicit:
        is_valid &= ~stripped_cells.str.contains(_AMBIGUOUS_NUMBER_PATTERN) | (values % 1 == 0)
    numbers = cells.replace_strict(
        distinct_cells.filter(is_valid), values.filter(is_valid), default=None, return_dtype=pl.Float64
    )
    invalid_cells = distinct_cells.filter(~is_valid & ~is_placeholder(distinct_cells))
    return numbers, cells.is_in(invalid_cells.implode()).fill_null(False)


def is_ambiguous_number(cell: str) -> bool:
    """Return whether `cell` has one separator that could be a decimal mark or a group separator, as in 1.200."""
    return bool(_strip_number_formatting(pl.Series([cell])).str.contains(_AMBIGUOUS_NUMBER_PATTERN).item())
