"""Find tags by their values, such as `Video` or `V3`, at any index in an ad name."""

import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path

Keywords = tuple[str, ...]
"""A tag's values. `#` matches any number, and a space any separator or none."""

_NUMBER_PATTERN = r"\d+(?:\.\d+)?"
_CODE_PATTERN = re.compile(r"(?<![A-Za-z0-9])([A-Z]{1,3} ?)\d+(?![A-Za-z0-9])")
_MARKER_PATTERN = re.compile(r"(?<![A-Za-z0-9])[A-Z]{2,3}(?![A-Za-z0-9])")
_DATE_PATTERN = re.compile(r"(20)?[23]\d[-/.]?(0[1-9]|1[0-2])([-/.]?[0-3]\d)?|(20)?[23]\d ?Q[1-4]")
_NUMBERED_WORD_PATTERN = re.compile(r"([^\W\d_]+) ?(?:\d+|(?<=[^A-Z])[A-Z])")
_MIN_CODE_NAME_COUNT = 3
_MAX_MARKER_COUNT = 8
_MIN_KNOWN_VALUE_SHARE = 0.6


@cache
def _load_keywords() -> dict[str, dict[str, list[str]]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@lru_cache(maxsize=256)
def compile_keywords(keywords: Keywords) -> re.Pattern[str]:
    """Compile a pattern that matches whole words, in which group `i + 1` is `keywords[i]`."""

    def translate_keyword(keyword: str) -> str:
        pattern = re.escape(keyword).replace(r"\#", _NUMBER_PATTERN).replace(r"\ ", r"[\s_-]*")
        pattern = pattern if keyword.isupper() and "#" not in keyword else f"(?i:{pattern})"
        # Japanese has no spaces, and a number may follow a word directly, as in `Video12`.
        following = "[A-Za-z0-9]" if keyword[-1] == "#" or keyword.isupper() else "[A-Za-z]"
        prefix = "(?<![A-Za-z0-9])" if keyword[0].isascii() else ""
        return f"{prefix}({pattern})" + (f"(?!{following})" if keyword[-1].isascii() else "")

    return re.compile("|".join(map(translate_keyword, keywords)))


def extract_keyword(name: str, keywords: Keywords) -> str | None:
    """Return the first keyword in `name`, spelled as in `keywords` and with the name's numbers."""
    if not (match := compile_keywords(keywords).search(name)):
        return None
    keyword = keywords[(match.lastindex or 1) - 1]
    if "#" not in keyword:
        return keyword
    numbers = iter(re.findall(_NUMBER_PATTERN, match[0]))
    return re.sub("#", lambda _: next(numbers), keyword)


def detect_keywords(names: Sequence[str]) -> dict[str, Keywords]:
    """Return the keywords that occur in `names` by tag, including tags that have a single value."""
    text = "\x1e".join(names)
    keywords_by_tag: dict[str, Keywords] = {}
    if formats := _find_spellings(text, _load_keywords()["anywhere"]["Format"]):
        # In `Video 103 V2`, the number is the creative's serial number, which its versions share.
        numbered_formats = tuple(f"{keyword} #" for keyword in formats)
        if len(compile_keywords(numbered_formats).findall(text)) > len(names) / 2:
            keywords_by_tag = {"Format": formats, "Concept": numbered_formats}
            text = compile_keywords(numbered_formats).sub("\x1e", text)
    for tag, keywords in _load_keywords()["anywhere"].items():
        if tag not in keywords_by_tag and (spellings := _find_spellings(text, keywords)):
            keywords_by_tag[tag] = spellings
            text = compile_keywords(spellings).sub("\x1e", text)
    for tag, keywords in _load_keywords()["ordinary"].items():
        spellings = () if tag in keywords_by_tag else _find_spellings(text, keywords)
        if len(spellings) > 1 and len(compile_keywords(spellings).findall(text)) >= _MIN_KNOWN_VALUE_SHARE * len(names):
            keywords_by_tag[tag] = spellings
            text = compile_keywords(spellings).sub("\x1e", text)
    return keywords_by_tag | _detect_codes(text, len(names))


def _detect_codes(text: str, name_count: int) -> dict[str, Keywords]:
    """Find an account's own abbreviations: numbered ones such as `T2`, and markers such as `LP`."""
    keywords_by_tag = {}
    prefixes_by_code = defaultdict(list)
    for prefix in _CODE_PATTERN.findall(text):
        prefixes_by_code[prefix.strip()].append(prefix)
    for code, prefixes in sorted(prefixes_by_code.items()):
        if len(prefixes) >= _MIN_CODE_NAME_COUNT:
            keywords_by_tag[f"Code {code}"] = tuple(f"{prefix}#" for prefix in _sort_by_frequency(prefixes))
    marker_counts = Counter(_MARKER_PATTERN.findall(_CODE_PATTERN.sub("\x1e", text))).most_common(_MAX_MARKER_COUNT)
    if markers := tuple(marker for marker, count in marker_counts if _MIN_CODE_NAME_COUNT <= count < name_count / 2):
        keywords_by_tag["Marker"] = markers
    return keywords_by_tag


def _find_spellings(text: str, keywords: Sequence[str]) -> Keywords:
    """Return the most frequent spelling in `text` of each keyword that occurs there."""
    lowercase_text = text.lower()
    # A substring test is far faster than a pattern with many alternatives.
    candidates = tuple(word for word in keywords if max(re.split("[# ]", word.lower()), key=len) in lowercase_text)
    matches_by_keyword = defaultdict(list)
    for match in compile_keywords(candidates).finditer(text) if candidates else ():
        matches_by_keyword[candidates[(match.lastindex or 1) - 1]].append(match[0])
    spellings = (
        re.sub(_NUMBER_PATTERN, "#", spelling) if "#" in keyword else spelling
        for keyword, matches in matches_by_keyword.items()
        for spelling in _sort_by_frequency(matches)
    )
    return tuple(dict(reversed([(spelling.lower(), spelling) for spelling in spellings])).values())[::-1]


def _sort_by_frequency(values: Iterable[str]) -> list[str]:
    return [value for value, _ in Counter(values).most_common()]


def infer_tag_name(values: Sequence[str]) -> str:
    """Name a tag from its value in each ad name. Failing that, list its most frequent values, as in `Cups/Mugs`."""
    counts = Counter(values)
    known_keywords: dict[str, Keywords] = defaultdict(tuple)
    for keywords_by_tag in _load_keywords().values():
        for tag, keywords in keywords_by_tag.items():
            known_keywords[tag] += tuple(keywords)
    patterns = {tag: compile_keywords(keywords) for tag, keywords in known_keywords.items()} | {"Launch": _DATE_PATTERN}
    match_counts = {
        tag: sum(count for value, count in counts.items() if pattern.fullmatch(value))
        for tag, pattern in patterns.items()
    }
    best_tag = max(match_counts, key=match_counts.__getitem__)
    if match_counts[best_tag] >= _MIN_KNOWN_VALUE_SHARE * len(values):
        return best_tag
    words = {match[1] if (match := _NUMBERED_WORD_PATTERN.fullmatch(value)) else None for value in counts}
    if len(words) == 1 and (word := words.pop()):
        return f"Code {word}" if word.isascii() and len(word) < 3 else word.capitalize()
    frequent_values = sorted(_sort_by_frequency(values)[:2])
    return re.sub("[{}:]", "", "/".join(value[:16].strip() for value in frequent_values)) + "…" * (len(counts) > 2)
