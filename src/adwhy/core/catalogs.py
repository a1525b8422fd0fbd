"""Message catalogs. Each package keeps its own, as `locales/<language>.toml`."""

import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Literal

LanguageName = Literal["en", "ja"]
LANGUAGES: dict[LanguageName, str] = {"en": "English", "ja": "日本語"}

CatalogEntry = str | Mapping[str, str]
"""A template, or a table of `text`, an optional `hint`, and overrides of it such as `web_hint`."""
Catalog = Mapping[str, CatalogEntry]

_PARENT_DIRECTORIES = (".", "tasks", "interfaces")
_registered_catalogs: dict[tuple[str, LanguageName], Catalog] = {}


def register_catalogs(namespace: str, catalogs: Mapping[LanguageName, Catalog]) -> None:
    """Add the catalogs of a task that is defined outside this package."""
    _registered_catalogs.update({(namespace, language): catalog for language, catalog in catalogs.items()})


def get_catalog_entry(code: str, language: LanguageName) -> CatalogEntry:
    namespace, _, key = code.partition(".")
    return (_registered_catalogs.get((namespace, language)) or _load_catalog(namespace, language))[key]


def list_package_directories(package_name: str) -> list[Traversable]:
    """Return the directories of the packages with that name: `explain` is both a package and a task."""
    return [files("adwhy") / parent / package_name for parent in _PARENT_DIRECTORIES]


@cache
def _load_catalog(namespace: str, language: LanguageName) -> Catalog:
    paths = (directory / "locales" / f"{language}.toml" for directory in list_package_directories(namespace))
    catalogs = (tomllib.loads(path.read_text(encoding="utf-8")) for path in paths if path.is_file())
    return {key: entry for catalog in catalogs for key, entry in catalog.items()}
