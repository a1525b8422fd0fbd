"""A text with its quotations, and the speakers that it mentions."""

from collections.abc import Sequence
from typing import NamedTuple

import regex

from adwhy.tasks.check.folded_text import Span

_QUOTATION_PATTERN = regex.compile(
    r"""
      (?<![\p{Latin}\d])" (?=\S) [^"]{1,2000} " | [“„] [^“”]{1,2000} [”“"]
    | 「 [^「」]{1,2000} 」 | 『 [^『』]{1,2000} 』 | « [^«»]{1,2000} » | ＂ [^＂]{1,2000} ＂
    | (?<![\p{Latin}\d]) ['‘] (?=\p{Lu}) (?: [^'‘’] | (?<=\w)['’](?=\w) ){1,2000} ['’] (?!\w)
    """,
    regex.VERBOSE,
)
_NON_NAMES = (
    "A|An|The|I|We|You|He|She|It|They|Our|Your|This|That|As|And|But|Here|One|So|Now|Then|What|Why|See|"
    "Customers|People|Everyone|Someone|Reviewers|Reviews|Fans|Users|Experts|Doctors|Critics"
)
_NAME_WORD = r"(?:(?:Mrs?|Ms|Dr|Prof|St)\.|\p{Lu}\.|\p{Lu}[\p{Latin}-]*(?:['’]\p{Lu}\p{Latin}+)?)"
_NAME_PATTERN = regex.compile(
    rf"""
      (?<![\p{{Latin}}@#])(?!(?:{_NON_NAMES})\b(?!\.))
      {_NAME_WORD}(?:\ {_NAME_WORD}){{0,3}} | @\w+
    | [\p{{Han}}\p{{Katakana}}ー\p{{Lu}}.・]{{1,12}}(?:さん|様|氏|先生|医師|選手)
    | \d\d[代歳][・\ ]?(?:[男女]性|主婦|会社員)
    """,
    regex.VERBOSE,
)


class SpeakerMention(NamedTuple):
    start: int
    end: int
    speaker: str


class Passage(NamedTuple):
    text: str
    quotations: Sequence[Span]
    """In order, each with its quotation marks."""
    mentions: Sequence[SpeakerMention]

    def get_words(self, index: int) -> str:
        start, end = self.quotations[index]
        return self.text[start + 1 : end - 1]

    def get_narration_span(self, index: int) -> Span:
        """Return the text between the quotations `index - 1` and `index`."""
        start = self.quotations[index - 1][1] if index else 0
        return start, self.quotations[index][0] if index < len(self.quotations) else len(self.text)


def parse_passage(text: str) -> Passage:
    """Take any capitalized name, handle or Japanese name with an honorific as a possible speaker."""
    quotations = [match.span() for match in _QUOTATION_PATTERN.finditer(text)]
    names = _NAME_PATTERN.finditer(text) if quotations else ()
    return Passage(text, quotations, [SpeakerMention(*match.span(), match[0]) for match in names])
