"""Recognize roles, keywords, languages and platforms from headers and cells."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple

from adwhy.data.definitions import VOCABULARY, HeaderGroups, VocabularyEntries, load_languages, load_platforms
from adwhy.data.header_patterns import PatternIndex, normalize_text, translate_wildcards
from adwhy.data.header_patterns import fold_name as fold_name

ADDITIVE_AUXILIARY_ROLES: tuple[str, ...] = tuple(VOCABULARY["auxiliary_roles"]["additive"])
AUXILIARY_ROLES: tuple[str, ...] = (*ADDITIVE_AUXILIARY_ROLES, *VOCABULARY["auxiliary_roles"]["non_additive"])
"""Video plays, funnel steps, frequency and the like. They are never model inputs, and their cells stay unparsed."""
_GROUPS_BY_ROLE: dict[str, list[str]] = VOCABULARY["roles"] | {role: [role] for role in AUXILIARY_ROLES}
ROLES = tuple(_GROUPS_BY_ROLE)
MULTI_COLUMN_ROLES = ("status", "text", "breakdown", "field", "within", "image", "video", "winner", "loser")
"""The roles that several columns can have at once."""
METRIC_ROLES = ("impressions", "clicks", "conversions", "spend", "revenue")
MONETARY_ROLES = ("spend", "revenue")
TIME_ROLES = ("date", "week", "month", "period_start", "period_end")
IDENTITY_ROLES = ("account", "campaign_id", "campaign", "group_id", "group", "ad_id", "ad_name")

_CURRENCY_SUFFIX_PATTERN = re.compile(
    r"(?:[(\[](?:[a-z]{3}|[a-z]{0,2}[$€£¥₩₹]|[円元원]|rp)[)\]]|usd|eur|gbp|jpy|aud|cad|brl|mxn|idr|inr|krw|twd|cny|[$€£])$"
)
_SIGNATURE_SCORE = 3
_MIN_PLATFORM_SCORE = 2
"""Each of a platform's own header groups scores 1, so one header that is not in its signature is not enough."""


class _HeaderMatch(NamedTuple):
    """A vocabulary entry that a header matches."""

    rank: tuple[int, int]
    """The index of its group in the role, and of the entry among all entries. Lower is better."""
    role: str
    group: str
    language: str
    platform: str | None
    is_scoped: bool
    is_ambiguous: bool


def _iterate_header_groups() -> Iterator[tuple[HeaderGroups, str, str | None, bool]]:
    """Yield (groups, language, platform, is_scoped) in order of preference."""
    for code in load_languages():
        for platform in load_platforms().values():
            yield platform.headers.get(code, {}), code, platform.name, False
    for code, language in load_languages().items():
        yield language.headers, code, None, False
    for platform in load_platforms().values():
        yield platform.scoped_headers, "en", platform.name, True


@cache
def _build_header_index() -> PatternIndex[_HeaderMatch]:
    role_and_index_by_group = {
        group: (role, index) for role, groups in _GROUPS_BY_ROLE.items() for index, group in enumerate(groups)
    }
    entries: list[tuple[str, _HeaderMatch]] = []
    for groups, code, platform, is_scoped in _iterate_header_groups():
        for group, headers in groups.items():
            role, group_index = role_and_index_by_group[group]
            for header in headers:
                is_ambiguous = header in load_languages()[code].ambiguous
                rank = (group_index, len(entries))
                entries.append((header, _HeaderMatch(rank, role, group, code, platform, is_scoped, is_ambiguous)))
    return PatternIndex(entries)


@cache
def _compile_prefix_pattern(attribute_name: str) -> re.Pattern[str]:
    prefixes = (
        normalize_text(prefix) for language in load_languages().values() for prefix in getattr(language, attribute_name)
    )
    return re.compile(f"^(?:{'|'.join(map(re.escape, sorted(prefixes, key=len, reverse=True)))})+[-:]?")


@lru_cache(maxsize=2**14)
def _list_header_variants(header: str) -> tuple[str, ...]:
    """Return the normalized header: complete, without an API response's prefix, and without a pivot table's."""
    normalized = normalize_text(header)
    return normalized, *(
        _compile_prefix_pattern(name).sub("", normalized) for name in ("path_prefixes", "sum_prefixes")
    )


@lru_cache(maxsize=2**14)
def _match_header(header: str) -> tuple[_HeaderMatch, ...]:
    """Return the entries that match the most complete spelling of `header` that has any."""
    candidates = list(
        zip(_list_header_variants(header), (ROLES, ROLES, (*METRIC_ROLES, *AUXILIARY_ROLES)), strict=True)
    )
    candidates += [
        (_CURRENCY_SUFFIX_PATTERN.sub("", spelling), (*MONETARY_ROLES, "budget")) for spelling, _ in candidates
    ]
    for spelling, roles in dict.fromkeys(candidates):
        if matches := [match for match in _build_header_index().find_values(spelling) if match.role in roles]:
            return tuple(sorted(matches))
    return ()


@cache
def _build_entry_index(entries: tuple[str, ...]) -> PatternIndex[bool]:
    return PatternIndex((entry, True) for entry in entries)


def find_matching_headers(entries: VocabularyEntries, headers: Iterable[str]) -> list[str]:
    """Return the headers that match any of `entries`."""
    index = _build_entry_index(tuple(entries))
    return [header for header in headers if entries and any(map(index.find_values, set(_list_header_variants(header))))]


@cache
def _list_keywords(category: str) -> tuple[str, ...]:
    words = (word for language in load_languages().values() for word in language.words.get(category, ()))
    return tuple(dict.fromkeys(words))


@cache
def build_keyword_pattern(*categories: str) -> str:
    """Build a regular expression that matches a whole cell, in NFKC, that is a keyword of one of `categories`."""
    words = (fold_name(word).replace(".", "") for category in categories for word in _list_keywords(category))
    patterns = (translate_wildcards(word, r"[\s_]*") for word in words)
    return rf"(?i)^\s*(?:{'|'.join(patterns)})\s*$"


@lru_cache(maxsize=2**14)
def is_keyword(category: str, text: str) -> bool:
    """Return whether `text` is in the [words] list or the header group named `category`, in any language."""
    if not _list_keywords(category):
        return any(match.group == category for match in _match_header(text))
    return any(map(_build_entry_index(_list_keywords(category)).find_values, set(_list_header_variants(text)[:2])))


def detect_language(headers: Iterable[str]) -> str | None:
    """Return the locale code with the most headers, not counting those that are also English."""
    counts = _count_languages(headers)
    return max(load_languages(), key=counts.__getitem__) if counts else None


def _count_languages(headers: Iterable[str]) -> Counter[str]:
    languages = ({match.language for match in _match_header(header) if not match.is_ambiguous} for header in headers)
    return Counter(code for codes in languages if "en" not in codes for code in codes)


def detect_platform(headers: Iterable[str], title_lines: Iterable[str]) -> str | None:
    """Return the platform with the most evidence in `headers` and `title_lines`, or None for a tie or too little."""
    return _detect_platform_cached(tuple(headers), " ".join(title_lines))


@lru_cache(maxsize=16)
def _detect_platform_cached(headers: tuple[str, ...], title: str) -> str | None:
    groups = {
        (match.platform, match.group) for header in headers for match in _match_header(header) if not match.is_scoped
    }
    scores = Counter(platform for platform, _ in groups if platform)
    for name, platform in load_platforms().items():
        is_in_title = any(word in title for word in platform.titles)
        scores[name] += _SIGNATURE_SCORE * (len(find_matching_headers(platform.signature, headers)) + is_in_title)
    (name, score), (_, second_score) = scores.most_common(2)
    return name if score >= _MIN_PLATFORM_SCORE and score > second_score else None


@lru_cache(maxsize=64)
def _rank_headers(headers: tuple[str, ...]) -> dict[str, list[str]]:
    """Return each role's headers, best first. Ambiguous and scoped entries depend on the other headers."""
    languages = _count_languages(headers)
    headers_by_role: dict[str, list[str]] = {}
    matches = [(match, header) for header in headers for match in _match_header(header)]
    for match, header in sorted(matches, key=lambda pair: pair[0].rank):
        matches_language = not match.is_ambiguous or match.language in languages
        if matches_language and (not match.is_scoped or match.platform == _detect_platform_cached(headers, "")):
            headers_by_role.setdefault(match.role, []).append(header)
    return headers_by_role


@dataclass(frozen=True)
class HeaderVocabulary:
    """The built-in headers of each role, extended by the user's."""

    custom_headers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The user's headers for each role. They take precedence over the built-in ones."""

    def find_role_headers(self, role: str, headers: Iterable[str]) -> list[str]:
        """Return the `headers` that can have `role`, best first."""
        headers = tuple(headers)
        custom_matches = [
            header
            for name in self.custom_headers.get(role, ())
            for header in headers
            if fold_name(header) == fold_name(name)
        ]
        reserved_names = {
            fold_name(name)
            for custom_role, names in self.custom_headers.items()
            if custom_role not in MULTI_COLUMN_ROLES
            for name in names
        }
        builtin_matches = (
            header for header in _rank_headers(headers).get(role, ()) if fold_name(header) not in reserved_names
        )
        return list(dict.fromkeys([*custom_matches, *builtin_matches]))

    def count_known_headers(self, cells: Iterable[str]) -> int:
        """Count the distinct `cells` that are a header of some role."""
        custom_names = {fold_name(name) for names in self.custom_headers.values() for name in names}
        cells = [cell for cell in dict.fromkeys(cells) if 0 < len(cell) < 100]
        texts = tuple(cell for cell in cells if any(map(str.isalpha, cell)))
        builtin_matches = {header for headers in _rank_headers(texts).values() for header in headers}
        return len(builtin_matches | {cell for cell in cells if custom_names and fold_name(cell) in custom_names})
