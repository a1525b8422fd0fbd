"""Field types that the configs of several tasks share."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from adwhy.core.config import Option
from adwhy.core.errors import InputError
from adwhy.core.messages import Message

DeviceName = Literal["auto", "cpu", "cuda", "mps"]
ColumnNames = str | Sequence[str] | None
"""One column or several, as a Python caller gives them."""


def parse_names(names: Any) -> Any:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


def parse_sequence(values: Any) -> Any:
    return values if isinstance(values, list | tuple) else (values,)


def parse_numbers(numbers: Any) -> Any:
    return numbers.split(",") if isinstance(numbers, str) else parse_sequence(numbers)


def _parse_keyed_amounts(amounts: Any) -> Any:
    """Accept a number, a mapping, or strings such as `40` and `Summer sale=25`."""
    if isinstance(amounts, Mapping):
        return amounts
    return dict(str(amount).rpartition("=")[::2] for amount in parse_sequence(amounts))


def _parse_day(day: Any) -> Any:
    try:
        return date.fromisoformat(day) if isinstance(day, str) else day
    except ValueError:
        raise InputError(Message("core.invalid_day", value=day)) from None


def define_column_option(help: str, *flags: str) -> Option:
    return Option(help, "COL", "Columns (recognized from the headers unless named)", flags)


Columns = Annotated[tuple[str, ...], BeforeValidator(parse_names)]
Day = Annotated[date | None, BeforeValidator(_parse_day)]
KeyedAmounts = Annotated[dict[str, Annotated[float, Field(gt=0)]], BeforeValidator(_parse_keyed_amounts)]
"""Positive amounts by name. The empty name stands for all others."""
Seed = Annotated[int, Field(ge=0, lt=2**32), Option("The same seed gives the same result.", "N")]
Device = Annotated[DeviceName, Option("Where networks run. auto takes a usable GPU, NVIDIA's or Apple's (mps).")]
SkipBadMedia = Annotated[bool, Option("Continue without media files that are missing or damaged.")]
Prior = Annotated[
    Any,
    Option(
        "Start from this model, or from `pretrained`. The backtest decides its weight.",
        "MODEL",
        "Model",
        cli_type=Path,
        python_type="Model or path",
    ),
]
ScoredOutcome = Annotated[str | None, Option("What the score is about: ctr (the default), cvr or parent.", "NAME")]
