"""The result of `check`."""

from dataclasses import dataclass
from typing import NamedTuple

from adwhy.core.messages import Message
from adwhy.tasks.check.findings import Finding


class CellFinding(NamedTuple):
    column: str
    text: str
    """The finding's span of the cell."""
    finding: Finding


@dataclass(frozen=True)
class CheckedRow:
    findings: tuple[CellFinding, ...]
    sponsorship_score: float | None = None
    """The log-odds by which posts are ranked."""
    machine_score: float | None = None
    """Standard deviations above human text. None for a text that is too short to judge."""


@dataclass(frozen=True)
class LiveAd:
    """A running ad with a contradicted claim."""

    ad: str
    name: str
    is_sold_out: bool
    weekly_spend: float
    currency: str | None
    findings: tuple[CellFinding, ...]


@dataclass(frozen=True)
class LiveAds:
    ads: tuple[LiveAd, ...]
    """In descending order of spend."""
    running_count: int
    matched_count: int
    """The running ads that are about a product or an entity of the catalog."""
    has_dates: bool
    """Without dates, `weekly_spend` is the spend in the files."""


@dataclass(frozen=True)
class CheckSummary:
    rows: tuple[CheckedRow, ...]
    row_numbers: tuple[int, ...]
    """Each row's number in its file."""
    notices: tuple[Message, ...]
    live_ads: LiveAds | None = None
