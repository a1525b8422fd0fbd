"""Findings for the quotations that copy presents as somebody's words."""

import re
from collections.abc import Iterator, Sequence

import regex

from adwhy.core.messages import Message
from adwhy.rendering.formatters import shorten_text
from adwhy.tasks.check.findings import Finding, Verdict
from adwhy.tasks.check.folded_text import list_token_keys
from adwhy.tasks.check.testimonials.passages import Passage, parse_passage
from adwhy.tasks.check.testimonials.reviews import Reviews
from adwhy.tasks.check.testimonials.speaker_model import SpeakerAttributor

_MIN_WORD_COUNT, _MIN_JAPANESE_LENGTH = 3, 7
_MAX_CITED_LENGTH = 160
_LABEL_BEFORE_PATTERN = re.compile(
    r"(?i)\b(?:code|search(?: for)?|called|named|titled|type|text|enter|comment|reply|just say|select|choose|tap|click|"
    r"press|the|an?|our|your|new|book|song|film|guide|to|for|about|no more)\s+$"
)
_JAPANESE_PREDICATE_PATTERN = regex.compile(r"(?:\p{Hiragana}|[!！。…♪])$")
_JAPANESE_LABEL_AFTER_PATTERN = re.compile(r"[をがはにのでへ]|とお悩み|と[思感]|という(?:方|人|あなた)|そんな|と検索")
_PERSONAL_NAME_PATTERN = regex.compile(r"\p{Lu}\p{Ll}+(?: \p{Lu}[\p{L}.]*){0,2}|\w+(?=さん|様)")
_GENERIC_SPEAKER_WORDS = frozenset(("customer", "buyer", "reviewer", "user", "review", "verified", "お", "客"))


def check_testimonials(texts: Sequence[str], reviews: Reviews | None = None) -> list[list[Finding]]:
    """Return each text's findings. The texts together train the attribution, so pass them all at once."""
    passages = list(map(parse_passage, texts))
    attributor = SpeakerAttributor(passages)
    findings: list[list[Finding]] = [[] for _ in texts]
    for passage_index, passage in enumerate(passages):
        for index in range(len(passage.quotations)):
            attribution = attributor.attribute_quotation(passage_index, index)
            speaker = attribution.speaker if attribution.is_attributed else None
            if _is_testimonial(passage, index, is_attributed=speaker is not None):
                findings[passage_index] += _check_quotation(passage, index, speaker, reviews)
    return findings


def _is_testimonial(passage: Passage, index: int, *, is_attributed: bool) -> bool:
    """Quotation marks also set off names, titles, codes and a reader's own thoughts."""
    words, (start, end) = passage.get_words(index).strip(), passage.quotations[index]
    if regex.search(r"[\p{Han}\p{Hiragana}\p{Katakana}]", words):
        is_sentence = len(words) >= _MIN_JAPANESE_LENGTH and _JAPANESE_PREDICATE_PATTERN.search(words)
        is_label = _JAPANESE_LABEL_AFTER_PATTERN.match(passage.text, end)
        return (is_attributed and not is_label and regex.search(r"\p{Hiragana}|[!！]", words) is not None) or bool(
            is_sentence and not is_label
        )
    if is_attributed:
        return True
    is_label = _LABEL_BEFORE_PATTERN.search(passage.text, max(start - 20, 0), start)
    return len(words.split()) >= _MIN_WORD_COUNT and not is_label and not words.endswith("?")


def _check_quotation(passage: Passage, index: int, speaker: str | None, reviews: Reviews | None) -> Iterator[Finding]:
    (start, end), words = passage.quotations[index], passage.get_words(index)

    def build_finding(verdict: Verdict, evidence: Message) -> Finding:
        remedy = Message("check.remedy_supported" if verdict == "verified" else f"check.remedy_{verdict}")
        return Finding("testimonial", start + 1, end - 1, verdict, evidence, remedy, speaker=speaker)

    if speaker is None:
        yield build_finding("unattributed", Message("check.no_speaker"))
    if reviews is None:
        if speaker:
            yield build_finding("attributed", Message("check.speaker", speaker=speaker))
    elif quoting_reviews := reviews.find_quoting_reviews(words):
        own_reviews = [review for review in quoting_reviews if _may_be_same_person(speaker or "", review.author)]
        if not own_reviews:
            review = quoting_reviews[0]
            yield build_finding(
                "misattributed", Message("check.other_author", row=review.row, author=review.author, speaker=speaker)
            )
        elif speaker:
            yield build_finding("verified", Message("check.in_review", row=own_reviews[0].row))
    elif closest := reviews.find_closest_review(words):
        text = shorten_text(closest.text, _MAX_CITED_LENGTH)
        yield build_finding("not_in_reviews", Message("check.closest_review", row=closest.row, text=text))
    else:
        yield build_finding("not_in_reviews", Message("check.no_review", count=len(reviews)))


def _may_be_same_person(speaker: str, author: str) -> bool:
    """Only two personal names without a common word differ. A description such as "Verified buyer" fits anyone."""
    name = _PERSONAL_NAME_PATTERN.match(speaker)
    keys = [key for key in list_token_keys(name[0] if name else "") if len(key) > 1 or not key.isascii()]
    author_keys = list_token_keys(author)
    if not keys or not author_keys or not _GENERIC_SPEAKER_WORDS.isdisjoint((*keys, *author_keys)):
        return True
    return any(key in "".join(author_keys) for key in keys)
