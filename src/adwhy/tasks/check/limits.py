"""Findings for copy that a platform rejects or truncates."""

from bisect import bisect_right
from collections.abc import Iterator

from adwhy.core.messages import Message
from adwhy.data.text_limits import EMOJI_PATTERN, PLATFORM_LIMITS, CopyField, CopyPlatform, TextLimit, get_text_limit
from adwhy.tasks.check.findings import Finding


def check_limits(text: str, platform: CopyPlatform, field: CopyField | None) -> Iterator[Finding]:
    """The span of a length finding is the part past the limit. Surrounding white space does not count."""
    platform_limits, limit = PLATFORM_LIMITS[platform], get_text_limit(platform, field)
    if (length := limit.measure_length(text.strip())) > limit.max_length:
        evidence = Message(
            "check.too_long" if limit.is_hard else "check.truncated",
            platform=platform_limits.name,
            field=Message(f"check.field_{field}" if field in platform_limits.fields else "check.field_any"),
            length=length,
            max_length=limit.max_length,
        )
        if length > len(text.strip()):
            evidence = Message("check.with_double_width", evidence=evidence)
        remedy = Message("check.shorten" if limit.is_hard else "check.shorten_or_lead", count=length - limit.max_length)
        span = _find_overflow_index(text, limit), len(text.rstrip())
        yield Finding("limit", *span, "too_long" if limit.is_hard else "truncated", evidence, remedy)
    if not platform_limits.allows_emoji:
        for match in EMOJI_PATTERN.finditer(text):
            evidence = Message("check.emoji_not_allowed", platform=platform_limits.name)
            yield Finding("limit", *match.span(), "not_allowed", evidence, Message("check.remove_emoji"))


def _find_overflow_index(text: str, limit: TextLimit) -> int:
    """Return the index of the first character that does not fit."""

    def measure_prefix(index: int) -> int:
        # Closing an open keyword insertion keeps the length monotone in `index`.
        prefix = text[: index + 1].lstrip()
        opening_index = prefix.rfind("{")
        if opening_index > prefix.rfind("}") and "}" in text[index:]:
            prefix = prefix + "}" if ":" in prefix[opening_index:] else prefix[:opening_index]
        return limit.measure_length(prefix)

    return bisect_right(range(len(text)), limit.max_length, key=measure_prefix)
