"""The result of a pull."""

from dataclasses import asdict, dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from adwhy.core.messages import Message


@dataclass(frozen=True)
class PullSummary:
    """What one pull stored.

    Attributes
    ----------
    platform, account : str
        What was read. For SQL, the database without its credentials, and the table.
    store : Path
        The store's directory.
    first_day, last_day : date or None
        The span of the days that were read. None if there were none.
    row_count : int
        The rows that were read, those of restated days included.
    ad_count, picture_count : int or None
        The ads in those rows, and the stored ads that have a picture. None for SQL.
    notices : tuple of Message
        What could not be read.
    """

    platform: str
    account: str
    store: Path
    first_day: date | None
    last_day: date | None
    row_count: int
    ad_count: int | None = None
    picture_count: int | None = None
    notices: tuple[Message, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return what the command prints with `--json`."""
        return asdict(replace(self, notices=())) | {"notices": list(map(str, self.notices))}

    def __str__(self) -> str:
        code = "pull.summary" if self.first_day else "pull.summary_without_days"
        details = Message("pull.summary_ads", ad_count=self.ad_count, picture_count=self.picture_count)
        return "\n".join(map(str, (Message(code, **vars(self)), *([details] if self.ad_count else []))))
