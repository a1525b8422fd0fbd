"""Order an ordinal label's levels: explicitly, by the numbers in them, or by a known scale of words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.table import SourceName

_ORDINAL_SCALES = (
    "none|very low|low|medium low|medium/mid/middle/moderate|medium high|high|very high|critical",
    "very negative|negative|somewhat negative|neutral|somewhat positive|positive|very positive",
    "terrible/awful|very poor/very bad|poor/bad|fair/ok/okay/average/neutral|good|very good|great|excellent",
    "strongly disagree|disagree|somewhat disagree|neutral|somewhat agree|agree|strongly agree",
    "very dissatisfied|dissatisfied|neutral|satisfied|very satisfied",
    "below average|average|above average",
    "low|good|best",
    "none|mild|moderate|severe",
    "never|rarely|sometimes|often|always",
    "small|medium|large",
    "なし|低/低い|中/普通|高/高い",
    "非常に悪い/とても悪い|悪い|やや悪い|普通|やや良い|良い|非常に良い/とても良い",
    "不満|やや不満|普通|やや満足|満足",
    "ネガティブ|ニュートラル/中立|ポジティブ",
    "不可|可|良|優|秀",
    "×|△|○/〇|◎",
)
"""In ascending order; `/` separates synonyms. Letters are omitted, since A is the highest grade but the first class."""
_NUMBERED_LEVEL_PATTERN = re.compile(r"(?P<prefix>\D*?)(?P<number>[+-]?\d+(?:\.\d+)?)\D*")
_MAX_LISTED_LEVEL_COUNT, _MAX_LISTED_LEVEL_LENGTH = 10, 30


def infer_level_values(
    levels: Sequence[str], explicit_order: Sequence[str], table_name: SourceName
) -> dict[str, float]:
    """Map the levels, in ascending order, to the numbers that they contain, else to their ranks from 1."""
    number_by_level = _parse_level_numbers(explicit_order or levels)
    if not explicit_order and number_by_level:
        return dict(sorted(number_by_level.items(), key=lambda item: item[1]))
    sorted_levels = (
        _resolve_explicit_order(explicit_order, levels, table_name) if explicit_order else _sort_by_known_scale(levels)
    )
    if sorted_levels is None:
        examples = [level[:_MAX_LISTED_LEVEL_LENGTH] for level in levels[:_MAX_LISTED_LEVEL_COUNT]]
        raise InputError(
            Message(
                "data.ambiguous_level_order",
                source=table_name,
                levels=examples,
                comma_separated_levels=",".join(examples),
            )
        )
    values = list(number_by_level.values())
    if not values or values != sorted(values):
        values = [float(rank) for rank in range(1, len(sorted_levels) + 1)]
    return dict(zip(sorted_levels, values, strict=True))


def _normalize_level(level: str) -> str:
    return re.sub(r"[\s_]+|(?<=[a-z])-(?=[a-z])", " ", unicodedata.normalize("NFKC", level).lower().replace("−", "-"))


def _parse_level_numbers(levels: Sequence[str]) -> dict[str, float]:
    """Parse levels such as 3, 3 stars, 3 - fair or ★3. Return {} unless each contains one distinct number."""
    match_by_level = {
        level: match for level in levels if (match := _NUMBERED_LEVEL_PATTERN.fullmatch(_normalize_level(level)))
    }
    number_by_level = {  # The hyphen of "level-2" is not a minus sign.
        level: abs(float(match["number"])) if match["prefix"] else float(match["number"])
        for level, match in match_by_level.items()
    }
    has_common_prefix = len({match["prefix"] for match in match_by_level.values()}) == 1
    return number_by_level if has_common_prefix and len(set(number_by_level.values())) == len(levels) else {}


def _sort_by_known_scale(levels: Sequence[str]) -> list[str] | None:
    if len(set("".join(levels)) - {"☆"}) == 1:  # ★, ★★ and so on.
        return sorted(levels, key=lambda level: len(level.replace("☆", "")))
    for scale in _ORDINAL_SCALES:
        rank_by_word = {word: rank for rank, synonyms in enumerate(scale.split("|")) for word in synonyms.split("/")}
        if len({rank_by_word.get(_normalize_level(level)) for level in levels} - {None}) == len(levels):
            return sorted(levels, key=lambda level: rank_by_word[_normalize_level(level)])
    return None


def _resolve_explicit_order(explicit_order: Sequence[str], levels: Sequence[str], table_name: SourceName) -> list[str]:
    """Return `explicit_order` in the spelling of `levels`."""
    level_by_key = {_normalize_level(level): level for level in levels}
    sorted_levels = [
        level if level in levels else level_by_key.get(_normalize_level(level), level) for level in explicit_order
    ]
    if duplicates := [level for level, count in Counter(sorted_levels).items() if count > 1]:
        raise InputError(Message("data.duplicate_level", level=duplicates[0]))
    if missing_levels := [level for level in levels if level not in sorted_levels]:
        raise InputError(Message("data.level_missing_from_order", source=table_name, level=missing_levels[0]))
    return sorted_levels
