"""Validate the texts that fill a template's gaps."""

from collections.abc import Iterable

import regex

from adwhy.preprocessing.tokenization import is_stop_word
from adwhy.tasks.drafts import DETERMINERS, is_content_word
from adwhy.tasks.write.changes import find_changes, list_words
from adwhy.tasks.write.meaning import count_repetitions, is_factual_word
from adwhy.tasks.write.requests import GAP_PATTERN
from adwhy.tasks.write.results import Candidate, Rejection
from adwhy.tasks.write.validation import Validator

_LENGTH_TOLERANCE = 0.2


def select_filled_texts(validator: Validator, texts: Iterable[str], word_count: int | None) -> list[Candidate]:
    """Return the texts that have the template's fixed parts and add no fact, in their order."""
    template = validator.draft
    candidates: dict[tuple[str, ...], Candidate] = {}
    pattern = regex.compile("(?i)" + r"\s*(\S.*?)\s*".join(map(regex.escape, GAP_PATTERN.split(template))))
    for text in texts:
        if rejection := _find_rejection(validator, pattern.fullmatch(text), word_count):
            validator.rejections[rejection] += 1
            continue
        candidate = Candidate(text, tuple(find_changes(template, text)), ("language_model",))
        if validator.is_allowed_to_run(candidate):
            candidates.setdefault(tuple(list_words(text)), candidate)
    return list(candidates.values())


def _find_rejection(validator: Validator, match: regex.Match[str] | None, word_count: int | None) -> Rejection | None:
    if match is None:
        return "facts"
    text, gap_spans, fixed_words = match[0], match.regs[1:], list_words(validator.draft)
    words, added_words = list_words(text), [word for gap in match.groups() for word in list_words(gap)]
    # A cue's scope may extend into a gap, so only the cues themselves count.
    facts = [token for phrase in validator.finder.find_phrases(text, includes_scopes=False) for token in phrase]
    has_new_fact = any(start < fact.end and fact.start < end for fact in facts for start, end in gap_spans)
    if has_new_fact or any(map(is_factual_word, added_words)):
        return "facts"
    is_repetitive = count_repetitions(words) > count_repetitions(fixed_words) or any(
        is_content_word(word) and word in fixed_words for word in added_words
    )
    is_incomplete = "_" in "".join(match.groups()) or any(_is_dangling(text, end) for _, end in gap_spans)
    if not added_words or is_repetitive or is_incomplete:
        return "fluency"
    is_wrong_length = word_count and abs(len(words) - word_count) > max(_LENGTH_TOLERANCE * word_count, 1)
    return "style" if is_wrong_length else None


def _is_dangling(text: str, offset: int) -> bool:
    """Return whether an article, a preposition or a conjunction ends a gap, and no noun phrase follows it."""
    last_word, next_word = "".join(list_words(text[:offset])[-1:]), text[offset:].strip().partition(" ")[0]
    is_incomplete = last_word.isascii() and is_stop_word(last_word)
    is_noun_phrase = next_word[:1].isalnum() and (not is_stop_word(next_word) or next_word in DETERMINERS)
    return is_incomplete and (not is_noun_phrase or not text[offset - 1].isalnum())
