"""The word lists of `lexicon.toml`, the patterns of `cues.toml`, and taxonomies of colors, materials and features."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from adwhy.tasks.check.folded_text import FoldedText, Span, list_token_keys

_LEXICON = tomllib.loads(files(__package__).joinpath("lexicon.toml").read_text(encoding="utf-8"))
_CUES = tomllib.loads(files(__package__).joinpath("cues.toml").read_text(encoding="utf-8"))
_KANJI, _KATAKANA = r"[\u4e00-\u9fff]", r"[\u30a1-\u30fa]"


@cache
def get_cue_pattern(name: str) -> re.Pattern[str]:
    """Compile a cue of `cues.toml`. Use `search` with all of them: one named `*_before` or `*_after` is anchored."""
    pattern = "|".join(_CUES[name].split()).replace("_", " ")
    template = "(?:{}) ?$" if name.endswith("_before") else "^(?:{})" if name.endswith("_after") else "{}"
    return re.compile(template.format(pattern), re.ASCII)


def has_cue(name: str, folded: str) -> bool:
    return get_cue_pattern(name).search(folded) is not None


def _parse_keys(entries: str) -> frozenset[str]:
    """A Japanese entry is a token as it stands, so that English copy never loads the Japanese dictionary."""
    return frozenset(key for word in entries.split() for key in (list_token_keys(word) if word.isascii() else [word]))


FUNCTION_WORDS = _parse_keys(_LEXICON["words"]["function"])
OPTIONAL_WORDS = _parse_keys(_LEXICON["words"]["optional"]) | FUNCTION_WORDS
FILLER_WORDS = _parse_keys(_LEXICON["words"]["filler"]) | FUNCTION_WORDS
VARIANT_SUFFIXES = _parse_keys(_LEXICON["words"]["variant_suffixes"])
VARIANT_PREFIXES = _parse_keys(_LEXICON["words"]["variant_prefixes"])
ATTRIBUTE_NOUNS = _parse_keys(_LEXICON["words"]["attribute_nouns"])
PART_NOUNS = _parse_keys(_LEXICON["words"]["part_nouns"])
RELATION_CUES = {word: _parse_keys(cues) for word, cues in _LEXICON["relation_cues"].items()}
ALIASES = {frozenset(list_token_keys(name)): _parse_keys(aliases) for name, aliases in _LEXICON["aliases"].items()}


class Term(NamedTuple):
    name: str
    families: frozenset[str]
    """The general terms that include it. Empty for a term that excludes no other."""
    is_general: bool

    def is_implied_by(self, other: "Term") -> bool:
        """Navy implies blue, and blue does not imply navy."""
        return self.name == other.name or (self.is_general and self.families <= other.families)

    def excludes(self, other: "Term") -> bool:
        return bool(self.families and other.families) and self.families.isdisjoint(other.families)


class Taxonomy:
    """Terms in families, each with its English and Japanese spellings."""

    def __init__(self, entries_by_family: Mapping[str, str], open_entries: str = "") -> None:
        families_by_entry: dict[str, set[str]] = defaultdict(set, {entry: set() for entry in open_entries.split()})
        for family, entries in entries_by_family.items():
            for entry in entries.split():
                families_by_entry[entry].add(family)
        general_entries = {entries.split()[0] for entries in entries_by_family.values()}
        self._term_by_spelling = {
            spelling.replace("_", " "): Term(entry.split("|")[0], frozenset(families), entry in general_entries)
            for entry, families in families_by_entry.items()
            for spelling in entry.split("|")
        }
        spellings = sorted(self._term_by_spelling, key=len, reverse=True)
        english = "|".join(spelling.replace(" ", "[ -]") for spelling in spellings if spelling.isascii())
        japanese = "|".join(_build_japanese_pattern(spelling) for spelling in spellings if not spelling.isascii())
        self._pattern = re.compile(rf"{japanese}|\b(?:{english})\b", re.ASCII)
        self.keys = frozenset(key for spelling in spellings for key in _parse_keys(spelling))
        self.parse_terms = lru_cache(maxsize=16_384)(self._parse_terms)

    def find_terms(self, text: FoldedText) -> Iterator[tuple[Span, Term]]:
        """A term in katakana must start a token: パイン is not in アルパイン."""
        for match in self._pattern.finditer(text.text):
            if not re.match(_KATAKANA, match[0]) or text.list_tokens(match.start(), match.start() + 1):
                yield match.span(), self._term_by_spelling[match[0].replace("-", " ")]

    def _parse_terms(self, text: str) -> frozenset[Term]:
        return frozenset(term for _, term in self.find_terms(FoldedText(text)))


def _build_japanese_pattern(spelling: str) -> str:
    """One kanji is a term only outside a compound: 青 but not 青汁, 革 but not 革命."""
    return rf"(?<!{_KANJI}){spelling}(?=[色製]|素材|生地|(?!{_KANJI}))" if len(spelling) == 1 else spelling


COLORS = Taxonomy(_LEXICON["colors"])
MATERIALS = Taxonomy(_LEXICON["materials"], _LEXICON["open_materials"]["names"])
FEATURES = Taxonomy({}, _LEXICON["features"]["names"])
