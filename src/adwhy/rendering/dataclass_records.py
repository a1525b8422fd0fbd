"""Convert nested dataclasses to JSON types. `dataclasses.asdict` deep-copies every value, which is much slower."""

from datetime import date
from typing import Any

_SCALAR_TYPES = frozenset({str, int, float, bool, type(None)})


def convert_to_record(result: Any) -> dict[str, Any]:
    """Convert a dataclass whose fields hold scalars, dates, tuples and other dataclasses."""
    return {name: value if type(value) in _SCALAR_TYPES else _convert(value) for name, value in vars(result).items()}


def _convert(value: Any) -> Any:
    if isinstance(value, tuple):
        return [item if type(item) in _SCALAR_TYPES else _convert(item) for item in value]
    return value.isoformat() if isinstance(value, date) else convert_to_record(value)
