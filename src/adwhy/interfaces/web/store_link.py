"""The store that a workbench reads beside its uploads. Only `serve` sets it, since no request may name a path."""

from pathlib import Path

from adwhy.core.frozen_model import FrozenModel
from adwhy.store import AccountStore


class StoreLink(FrozenModel):
    """Paths are absolute, since a fit runs in the workbench's directory."""

    store: Path
    creatives: tuple[Path, ...] = ()
    """The tables that the clients file joins to the store."""

    def get_revision(self) -> tuple[int, ...]:
        """Return numbers that change with the store's rows and attributes, but not with its saved advice."""
        return AccountStore(self.store).read_revision()

    def has_rows(self) -> bool:
        return self.get_revision()[0] > 0

    def list_pictures(self) -> list[str]:
        return [str(path) for path in AccountStore(self.store).picture_directory.rglob("*") if path.is_file()]
