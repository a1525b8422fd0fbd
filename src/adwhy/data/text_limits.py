"""Each platform's limits on the length and the characters of ad copy."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import regex

from adwhy.data.header_patterns import fold_name

CopyPlatform = Literal[
    "google", "meta", "tiktok", "microsoft", "yahoo_japan", "line", "x", "linkedin", "pinterest", "snapchat", "reddit",
    "amazon",
]  # fmt: skip
CopyField = Literal["headline", "long_headline", "description", "body", "path", "business_name"]

EMOJI_PATTERN = regex.compile(r"(?:\p{Emoji_Presentation}|.?\uFE0F|\u200D(?=\p{Extended_Pictographic}))+")
_INSERTION_PATTERN = re.compile(r"(?i)\{(?:keyword|customizer\.[^{}:]+|location\([^{}:]+\)):(?P<default>[^{}]*)\}")
_HEADER_PATTERNS: dict[CopyField, str] = {
    "long_headline": r"longheadline|長い広告見出し",
    "headline": r"headline|title|見出し|タイトル",
    "description": r"description|説明",
    "path": r"^path\d?$|^パス\d?$",
    "business_name": r"(business|brand)name|ビジネス名|会社名",
    "body": r"body|text|copy|caption|本文|テキスト|広告文",
}
"""Searched in a folded header. The first match wins."""


@dataclass(frozen=True)
class TextLimit:
    max_length: int
    is_hard: bool = True
    """Whether the platform rejects a longer text. Otherwise it truncates the text."""
    counts_double_width: bool = True

    def measure_length(self, text: str) -> int:
        return measure_text_width(text) if self.counts_double_width else len(unicodedata.normalize("NFC", text))


@dataclass(frozen=True)
class PlatformLimits:
    name: str
    """As in `platforms/`."""
    fields: Mapping[CopyField, TextLimit]
    allows_emoji: bool = True


def _define_single_width_limit(max_length: int, *, is_hard: bool = True) -> TextLimit:
    return TextLimit(max_length, is_hard, counts_double_width=False)


_SEARCH_LIMITS: dict[CopyField, TextLimit] = {
    "headline": TextLimit(30),
    "long_headline": TextLimit(90),
    "description": TextLimit(90),
    "path": TextLimit(15),
    "business_name": TextLimit(25),
}
PLATFORM_LIMITS: dict[CopyPlatform, PlatformLimits] = {
    "google": PlatformLimits("Google Ads", _SEARCH_LIMITS, allows_emoji=False),
    "microsoft": PlatformLimits("Microsoft", _SEARCH_LIMITS, allows_emoji=False),
    "yahoo_japan": PlatformLimits(
        "Yahoo! JAPAN",
        {field: _SEARCH_LIMITS[field] for field in ("headline", "description", "path")},
        allows_emoji=False,
    ),
    "meta": PlatformLimits(
        "Meta",
        {
            "headline": TextLimit(40, is_hard=False),
            "description": TextLimit(30, is_hard=False),
            "body": TextLimit(125, is_hard=False),
        },
    ),
    "tiktok": PlatformLimits("TikTok", {"body": TextLimit(100)}, allows_emoji=False),
    "line": PlatformLimits(
        "LINE", {"headline": _define_single_width_limit(20), "description": _define_single_width_limit(75)}
    ),
    "x": PlatformLimits("X", {"headline": _define_single_width_limit(70), "body": TextLimit(280)}),
    "linkedin": PlatformLimits(
        "LinkedIn",
        {
            "headline": _define_single_width_limit(70, is_hard=False),
            "description": _define_single_width_limit(100, is_hard=False),
            "body": _define_single_width_limit(150, is_hard=False),
        },
    ),
    "pinterest": PlatformLimits(
        "Pinterest",
        {"headline": _define_single_width_limit(100), "description": _define_single_width_limit(500, is_hard=False)},
    ),
    "snapchat": PlatformLimits("Snapchat", {"headline": _define_single_width_limit(34)}),
    "reddit": PlatformLimits("Reddit", {"headline": _define_single_width_limit(300)}),
    "amazon": PlatformLimits("Amazon Ads", {"headline": _define_single_width_limit(50)}),
}


def measure_text_width(text: str) -> int:
    """Count a full-width character as two, and a keyword insertion or an ad customizer as its default text."""
    text = unicodedata.normalize("NFC", _INSERTION_PATTERN.sub(r"\g<default>", text))
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def get_text_limit(platform: CopyPlatform, field: CopyField | None = None) -> TextLimit:
    """Return the limit of `field`. For None, or a field that `platform` lacks, return the platform's longest."""
    limits = PLATFORM_LIMITS[platform].fields
    return limits[field] if field and field in limits else max(limits.values(), key=lambda limit: limit.max_length)


def infer_copy_field(header: str) -> CopyField | None:
    folded_header = fold_name(header)
    return next((field for field, pattern in _HEADER_PATTERNS.items() if re.search(pattern, folded_header)), None)


def find_copy_platform(platform_name: str | None) -> CopyPlatform | None:
    """Return the platform with the display name `platform_name`, as `SourceMetadata.platform` holds it."""
    return next((platform for platform, limits in PLATFORM_LIMITS.items() if limits.name == platform_name), None)
