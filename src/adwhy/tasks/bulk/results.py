"""The changes of a bulk file, and what was left out of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from adwhy.core.messages import Message
from adwhy.tasks.bulk.formats import BulkFormat, Level

ChangeKind = Literal["pause", "budget", "create"]
Row = Mapping[str, str]


@dataclass(frozen=True)
class Change:
    kind: ChangeKind
    level: Level
    id: str | None
    name: str
    daily_budget: float | None = None
    new_daily_budget: float | None = None
    currency: str | None = None


@dataclass(frozen=True)
class Omission:
    """A chosen change that is not in the file."""

    kind: ChangeKind
    name: str
    reason: Message


class OmissionError(Exception):
    """One change cannot be written safely. The others still are."""

    def __init__(self, reason: Message) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class BulkPlan:
    bulk_format: BulkFormat
    headers: tuple[str, ...]
    rows: tuple[Row, ...]
    undo_rows: tuple[Row, ...]
    changes: tuple[Change, ...]
    omissions: tuple[Omission, ...]
    notices: tuple[Message, ...]
