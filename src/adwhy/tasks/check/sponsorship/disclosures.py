"""The tags and phrases that disclose a paid post."""

import re

from adwhy.tasks.check.folded_text import FoldedText

MIN_LABELED_COUNT = 10
"""The number of paid posts, and of other posts, that a model needs."""

_DISCLOSURE_PATTERN = re.compile(
    r"""
      \#(?:ads?|advert|advertisement|sponsored(?:post)?|sponsor|spon|paid(?:partner(?:ship)?|ad)?|gifted|pr|affiliate
         |(?!my|life|gym|workout|business|travel|dance)[a-z]+(?:partner|ambassador))\b
    | \#(?:広告|宣伝|提供|タイアップ|プロモーション|案件)
    | [【\[(<〈] \ ? (?:ad|advertisement|sponsored|gifted|pr|広告|宣伝|提供|プロモーション|タイアップ) \ ? [】\])>〉]
    | ^ \ * (?:ad|advertisement|sponsored|pr|広告) \ * (?:[:|/-]\ ?|$)
    | (?<!not\ )\b(?:paid\ partnership(?:\ with)?|sponsored\ (?:by|post)|includes\ paid\ promotion)\b
    | (?:プロモーション|広告|pr)を含み?[みむ](?:ます)? | タイアップ投稿 | 提供:
    """,
    re.VERBOSE | re.ASCII | re.MULTILINE,
)


def mask_disclosures(text: str) -> str:
    """Replace each disclosure with spaces, which keeps all offsets. A text without one is returned unchanged."""
    folded = FoldedText(text)
    for match in _DISCLOSURE_PATTERN.finditer(folded.text):
        start, end = folded.map_span(*match.span())
        text = text[:start] + " " * (end - start) + text[end:]
    return text
