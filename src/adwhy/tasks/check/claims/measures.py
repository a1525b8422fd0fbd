"""Quantities with units in folded text, such as 750 ml or 2 kg."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_UNITS: dict[str, dict[str, float]] = {
    "volume": {"ml": 1, "l|liters?|litres?|リットル": 1000, r"fl\.? ?oz": 29.57},
    "weight": {"mg": 0.001, "g|grams?|グラム": 1, "kg": 1000, "lbs?": 453.6},
    "ounces": {"oz|ounces?": 1},
    "length": {"mm": 0.1, "cm": 1, "inch(?:es)?|インチ": 2.54},
    "storage": {"gb": 1, "tb": 1000},
    "charge": {"mah": 1},
}
"""Factors to each dimension's base unit. An ounce may be a weight or a volume, so it is compared only with ounces."""
_UNIT_LIST = [(dimension, unit, factor) for dimension, units in _UNITS.items() for unit, factor in units.items()]
MEASURE_PATTERN = re.compile(
    r"(?<![\w.,$€£¥])(\d{1,9}(?:,\d{3}){0,3}(?:\.\d+)?)[ -]?(?:"
    + "|".join(f"({unit})" for _, unit, _ in _UNIT_LIST)
    + r")(?![a-z])",
    re.ASCII,
)


class Measure(NamedTuple):
    start: int
    end: int
    dimension: str
    value: float
    """In the dimension's base unit."""


def find_measures(folded: str) -> Iterator[Measure]:
    for match in MEASURE_PATTERN.finditer(folded):
        dimension, _, factor = _UNIT_LIST[(match.lastindex or 2) - 2]
        yield Measure(*match.span(), dimension, float(match[1].replace(",", "")) * factor)
