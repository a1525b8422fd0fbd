"""Summaries of what was read. The field names are the keys of `adwhy inspect --json`."""

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

from adwhy.core.messages import Message

if TYPE_CHECKING:
    from adwhy.data.table import SourceName

MetricTotals = dict[str, float | None]
"""Totals by metric. None marks a metric that the files lack."""


@dataclass(frozen=True)
class ExcludedRows:
    """The rows of one file that are excluded for one reason."""

    reason: str
    count: int
    rows: tuple[int, ...]
    """The first few, as spreadsheet row numbers."""


@dataclass(frozen=True)
class JoinSummary:
    """The result of joining one `creatives` table to the export."""

    file: "SourceName"
    on: tuple[str, ...]
    columns: tuple[str, ...]
    unmatched_ads: int
    unmatched_spend_share: float | None
    unmatched_rows: int
    """The number of the joined table's rows that match no ad, or no day, of the export."""
    totals: MetricTotals
    """The joined table's totals, unmatched rows included."""
    export_totals: MetricTotals
    """The export's totals of the same metrics."""


@dataclass(frozen=True)
class FileSummary:
    name: "SourceName"
    platform: str | None
    columns: dict[str, tuple[str, ...]]
    rows: int
    """The number of rows that are not excluded."""
    left_out: tuple[ExcludedRows, ...]
    totals: dict[str, float]
    """The sums of the file's rows, before a newer file replaced any."""
    platform_totals: dict[str, float]
    """The values in the file's total row."""
    matches_platform: bool | None

    @property
    def checked_metrics(self) -> list[str]:
        """The metrics that are in both `totals` and `platform_totals`."""
        return [role for role in self.platform_totals if role in self.totals]


@dataclass(frozen=True)
class Subtotal:
    """The totals of one platform in one currency."""

    platform: str | None
    currency: str | None
    ads: int | None
    totals: MetricTotals
    revenue: float | None
    cost_per_conversion: float | None
    """Over the rows whose conversions are known."""

    @property
    def metrics(self) -> MetricTotals:
        return {**self.totals, "cpa": self.cost_per_conversion, "revenue": self.revenue}


@dataclass(frozen=True)
class TaskReadiness:
    """Whether the data suffices for a task, and what to export if it does not."""

    job: Message
    enough: bool
    reason: Message


@dataclass(frozen=True)
class TagSummary:
    """One tag in the ad names."""

    name: str
    example_value: str | None
    """Its value in the convention's `example_name`."""
    frequent_values: tuple[str, ...]
    value_count: int
    name_count: int
    """The number of distinct ad names that have the tag."""


@dataclass(frozen=True)
class NamingSummary:
    """The convention of the ad names."""

    template: str
    """A valid value of the `naming` option."""
    is_detected: bool
    example_name: str
    name_count: int
    tags: tuple[TagSummary, ...]


@dataclass(frozen=True)
class InspectionSummary:
    """A summary of all the files. None marks a value that they do not contain."""

    ads: int | None
    first_day: date | None
    last_day: date | None
    currency: str | None
    totals: MetricTotals
    revenue: float | None
    platform: str | None
    level: str | None
    """The report level: ad, ad group, campaign or account."""
    daily: bool
    rows: int
    roles: dict[str, tuple[str, ...]]
    unused_columns: tuple[str, ...]
    subtotals: tuple[Subtotal, ...]
    files: tuple[FileSummary, ...]
    joins: tuple[JoinSummary, ...]
    uses: tuple[TaskReadiness, ...]
    notices: tuple[Message, ...]
    cost_per_conversion: float | None
    """Over the rows whose conversions are known."""
    naming: NamingSummary | None = None
    model_free_uses: tuple[TaskReadiness, ...] = ()
    """The readiness of decisions, changes and breakdowns, which need no fitted model."""

    @property
    def metrics(self) -> MetricTotals:
        return {**self.totals, "cpa": self.cost_per_conversion, "revenue": self.revenue}
