"""The options of `monitor`."""

import re
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from adwhy.core.config import Config, Include, Option
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.option_types import KeyedAmounts, define_column_option
from adwhy.data.roles import ColumnRoles

StateModelName = Literal["transitions", "network"]


def convert_to_datetime(value: date) -> datetime:
    return value.replace(tzinfo=None) if isinstance(value, datetime) else datetime.combine(value, time())


def _parse_since(value: Any) -> datetime | timedelta:
    if isinstance(value, date | timedelta):
        return value if isinstance(value, timedelta) else convert_to_datetime(value)
    if match := re.fullmatch(r"([1-9]\d{0,4})([dh])", text := str(value).strip()):
        return timedelta(hours=int(match[1]) * (24 if match[2] == "d" else 1))
    try:
        return convert_to_datetime(datetime.fromisoformat(text))
    except ValueError:
        raise InputError(Message("monitor.invalid_since", value=text)) from None


MonthlyBudget = Annotated[
    KeyedAmounts,
    Option(
        "The month's budget, to pace spend against.",
        "[CAMPAIGN=]N",
        python_type="float, or dict from campaign to float",
    ),
]


class MonitorConfig(Config):
    since: Annotated[
        Any,
        BeforeValidator(_parse_since),
        Option(
            "List only alerts from this day or time, or of the files' last 2d or 6h. With any, the exit status is 3.",
            "WHEN",
            cli_type=str,
            python_type="date, datetime, timedelta or str",
        ),
    ] = None
    webhook: Annotated[str | None, Option("Post a summary of the listed alerts, if any, to this address.", "URL")] = (
        None
    )
    monthly_budget: MonthlyBudget = Field(default_factory=dict)
    conversion_lag: Annotated[
        int | None,
        Field(ge=0, le=90),
        Option("How many recent days still lack conversions; by default, estimated.", "DAYS"),
    ] = None
    state_model: Annotated[StateModelName, Option("What predicts an alert from the states. network needs torch.")] = (
        "transitions"
    )
    value: Annotated[str | None, define_column_option("Monitor this number over time, in any table.")] = None
    roles: Annotated[ColumnRoles, Include("date", "ad", "impressions", "clicks", "conversions", "spend")] = (
        ColumnRoles()
    )
