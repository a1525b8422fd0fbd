"""The result of adding exports to a store."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adwhy.core.messages import Message
from adwhy.readers.stores.writing import Addition
from adwhy.rendering.formatters import format_period


@dataclass(frozen=True, repr=False)
class AddSummary:
    store: Path
    files: tuple[Addition, ...]
    """The oldest first."""

    def to_dict(self) -> dict[str, Any]:
        """Return what the command prints with `--json`."""
        files = [
            vars(addition) | {"name": str(addition.name), "notices": list(map(str, addition.notices))}
            for addition in self.files
        ]
        return {"store": str(self.store), "files": files}

    def __repr__(self) -> str:
        return "\n".join(line for addition in self.files for line in _describe_addition(addition, self.store))


def _describe_addition(addition: Addition, store: Path) -> Iterator[str]:
    if addition.is_duplicate:
        yield str(Message("add.duplicate", source=addition.name, store=store))
        return
    first_day, last_day = addition.first_day, addition.last_day
    period = format_period(first_day, last_day) if first_day and last_day else Message("add.undated")
    yield str(Message("add.added", source=addition.name, store=store, count=addition.row_count, period=period))
    for kind in ("replaced", "vanished", "outdated"):
        if row_count := getattr(addition, f"{kind}_row_count"):
            yield f"  {Message(f'add.rows_{kind}', count=row_count)}"
