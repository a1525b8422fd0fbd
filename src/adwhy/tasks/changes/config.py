"""The options of `changes`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from adwhy.core.config import Config, Include, Option
from adwhy.core.option_types import Day, parse_names
from adwhy.data.roles import ColumnRoles

MetricName = Literal["cpa", "roas"]


def _define_day_option(help: str) -> Option:
    return Option(help, "DAY", "Periods", cli_type=str, python_type="date or str")


_DayCount = Annotated[int | None, Field(ge=1, le=3660)]


class ChangesConfig(Config):
    metric: Annotated[MetricName | None, Option("The ratio to explain; by default, cpa.")] = None
    days: Annotated[
        _DayCount, Option("The later period's length; by default 7, or half of a shorter file.", "N", "Periods")
    ] = None
    until: Annotated[
        Day, _define_day_option("The later period's last day, as YYYY-MM-DD; by default, the last complete day.")
    ] = None
    before_days: Annotated[
        _DayCount, Option("The earlier period's length; by default, that of the later one.", "N", "Periods")
    ] = None
    before_until: Annotated[
        Day, _define_day_option("The earlier period's last day; by default, the day before the later one starts.")
    ] = None
    conversion_lag: Annotated[
        int | None,
        Field(ge=0, le=90),
        Option("How many recent days still lack conversions; by default, estimated.", "DAYS", "Periods"),
    ] = None
    campaign: Annotated[tuple[str, ...], BeforeValidator(parse_names), Option("Use only this campaign.", "NAME")] = ()
    result_type: Annotated[
        str | None, Option("Use the ads with this result type; by default, the type with the most spend.", "NAME")
    ] = None
    target_roas: Any = None
    """Set only by a report, whose ROAS target makes `roas` the default metric."""
    roles: Annotated[ColumnRoles, Include("date", "ad", "impressions", "clicks", "conversions", "spend")] = (
        ColumnRoles()
    )

    def resolve_metric(self) -> MetricName:
        return self.metric or ("roas" if self.target_roas else "cpa")
