"""Edits that need no language model: another register, a sentence less, or a call to action more."""

from collections.abc import Iterator
from itertools import pairwise

import regex

from adwhy.tasks.drafts import split_sentences
from adwhy.tasks.write.changes import list_words
from adwhy.tasks.write.invariants import list_tokens
from adwhy.tasks.write.wording import Style, get_wording, has_japanese

_MAX_CALL_WORD_COUNT = 5


def iterate_register_edits(draft: str, style: Style) -> Iterator[str]:
    """Yield the draft with one phrase in the other register. The casual phrase is also the shorter one."""
    pairs = list(get_wording(draft).registers.items())
    to_casual = [] if style in ("formal", "longer") else pairs
    to_formal = [(casual, formal) for formal, casual in pairs] if style in ("formal", "longer") else []
    # "It's been" stands for "it has been", and "what it is" cannot be contracted.
    pattern = (
        r"{}(?=[。!?！？]|$)"
        if has_japanese(draft)
        else r"(?i)(?<!\b(?:what|who|how|where) )\b{}(?= (?!been|got|\w+ed\b)\w)"
    )
    for old, new in to_casual + to_formal:
        for match in regex.finditer(pattern.format(old.replace("'", "['’]")), draft):
            replacement = new[0].upper() + new[1:] if match[0][0].isupper() else new
            before = draft[: match.start()]
            if article := regex.search(r"(?i)\b(a)n? $", before):
                before = before[: article.start()] + article[1] + "n" * (new[0] in "aeiou") + " "
            yield before + replacement + draft[match.end() :]


def iterate_sentence_deletions(draft: str) -> Iterator[str]:
    """Yield the draft without each of its sentences but the first, which the others may refer to."""
    sentences = split_sentences(draft)
    for previous, sentence in pairwise(sentences):
        if not previous.is_question:
            yield draft[: previous.tokens[-1].end] + draft[sentence.tokens[-1].end :]


def append_sentence(draft: str, sentence: str) -> str:
    has_terminator = regex.search(r"[.!?…。！？\p{So}]\W*$", draft)
    return draft + get_wording(draft).period * (not has_terminator) + " " * (not has_japanese(draft)) + sentence


def find_call_to_action(text: str) -> str:
    """Return the last of several sentences if it only invites a click. Any other may state a fact of one product."""
    sentences = split_sentences(text)
    ending = text[sentences[-1].tokens[0].start :] if len(sentences) > 1 else ""
    is_short = len(list_words(ending)) <= _MAX_CALL_WORD_COUNT
    return ending if is_short and regex.search(get_wording(text).call_pattern, ending) else ""


def iterate_closings(draft: str) -> Iterator[str]:
    """Yield the draft with each call to action, unless it has one."""
    wording, last_token = get_wording(draft), list_tokens(draft)[-1]
    if find_call_to_action(draft) or draft.endswith(wording.nominal_closings):
        return
    if draft.endswith("なら"):
        yield from (draft + closing for closing in wording.conditional_closings)
    elif last_token.tags[:1] != ("助詞",):  # A text that ends with a particle leads into what follows it in the ad.
        yield from (draft + closing for closing in wording.nominal_closings if last_token.tags[:1] == ("名詞",))
        yield from (append_sentence(draft, closing) for closing in wording.closings)
