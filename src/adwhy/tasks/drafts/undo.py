"""Undo of one edit to a text, preserving later changes."""

import re
from difflib import SequenceMatcher
from itertools import takewhile

_TOKEN_PATTERN = re.compile(r"[0-9A-Za-zÀ-ɏ]+|.", re.DOTALL)
"""A word in the Latin script, or one character, since Japanese has no spaces."""


def revert_edit(before: str, after: str, current: str) -> str | None:
    """Apply the change from `after` to `before` to `current`, as a three-way merge.

    Return None on a conflict: `current` no longer has the edited words, or for a deletion either adjacent word.
    """
    if current in (before, after):
        return before
    before_tokens, after_tokens = _TOKEN_PATTERN.findall(before), _TOKEN_PATTERN.findall(after)
    prefix_count = _count_leading_matches(before_tokens, after_tokens)
    suffix_count = _count_leading_matches(before_tokens[prefix_count:][::-1], after_tokens[prefix_count:][::-1])
    prefix = "".join(after_tokens[:prefix_count])
    suffix = "".join(after_tokens[len(after_tokens) - suffix_count :])

    # A deletion leaves no text to locate, so the adjacent word on either side is its anchor.
    anchors = [(prefix, suffix)]
    if not after[len(prefix) : len(after) - len(suffix)].strip():
        anchors = [
            ("".join(_TOKEN_PATTERN.findall(prefix.rstrip())[:-1]), suffix),
            (prefix, "".join(_TOKEN_PATTERN.findall(suffix.lstrip())[1:])),
        ]
    blocks = SequenceMatcher(None, after, current, autojunk=False).get_matching_blocks()
    for head, tail in anchors:
        start, end = len(head), len(after) - len(tail)
        for block in blocks:
            if block.a <= start and end <= block.a + block.size and after[start:end].strip():
                offset = block.b - block.a
                return current[: start + offset] + before[start : len(before) - len(tail)] + current[end + offset :]
    return None


def _count_leading_matches(left: list[str], right: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, left, right)))
