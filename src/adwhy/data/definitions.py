"""Load the data files that define roles, languages and platforms."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any, TypeAlias

VocabularyEntries: TypeAlias = Sequence[str]
HeaderGroups: TypeAlias = Mapping[str, VocabularyEntries]


@dataclass(frozen=True)
class LanguageDefinition:
    """The headers and words of one interface language that are not specific to a platform."""

    headers: HeaderGroups
    words: Mapping[str, VocabularyEntries]
    sum_prefixes: VocabularyEntries = ()
    path_prefixes: VocabularyEntries = ()
    ambiguous: VocabularyEntries = ()
    """Headers that count only beside another header in this language."""


@dataclass(frozen=True)
class SegmentDefinition:
    """A breakdown whose rows repeat some metrics."""

    headers: VocabularyEntries
    repeated: Sequence[str]
    """The roles that do not add up across its rows."""


@dataclass(frozen=True)
class UnitDefinition:
    """Money columns that an API scales without saying so in their headers."""

    evidence: VocabularyEntries = ()
    """Headers, of which one must be present."""
    divisors: Mapping[str, int] = field(default_factory=dict)
    """By header."""


@dataclass(frozen=True)
class PlatformDefinition:
    """One file of platforms/. docs/contributing.md describes its keys."""

    name: str
    signature: VocabularyEntries
    headers: Mapping[str, HeaderGroups]
    """By language."""
    titles: VocabularyEntries = ()
    scoped_headers: HeaderGroups = field(default_factory=dict)
    units: UnitDefinition = field(default_factory=UnitDefinition)
    segments: Sequence[SegmentDefinition] = ()
    overlapping: VocabularyEntries = ()


def _load_toml(path: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(path).read_text(encoding="utf-8"))


VOCABULARY = _load_toml("vocabulary.toml")


@cache
def load_languages() -> dict[str, LanguageDefinition]:
    """Return the languages by locale code, in order of preference."""
    return {code: LanguageDefinition(**_load_toml(f"languages/{code}.toml")) for code in VOCABULARY["languages"]}


@cache
def load_platforms() -> dict[str, PlatformDefinition]:
    """Return the platforms by name."""
    platforms = {}
    for file_name in sorted(path.name for path in files(__package__).joinpath("platforms").iterdir()):
        if file_name.endswith(".toml"):
            fields = _load_toml(f"platforms/{file_name}")
            fields["units"] = UnitDefinition(**fields.get("units", {}))
            fields["segments"] = [SegmentDefinition(**segment) for segment in fields.get("segments", ())]
            platforms[fields["name"]] = PlatformDefinition(**fields)
    return platforms
