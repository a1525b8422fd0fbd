"""Convert a draft to sentence case, which language models write best, and give rewrites the draft's style again."""

from collections.abc import Callable
from typing import get_args

import regex

from adwhy.preprocessing.morphemes import Token
from adwhy.preprocessing.tokenization import is_stop_word
from adwhy.tasks.drafts import CaseStyle, Clause, apply_case_style, is_cased, split_sentences
from adwhy.tasks.write.invariants import InvariantFinder


def _replace_words(text: str, respell_word: Callable[[Token, Clause], str]) -> str:
    pieces, end = [], 0
    for clause in (clause for sentence in split_sentences(text) for clause in sentence.clauses):
        for token in filter(is_cased, clause.tokens):
            is_fragment = regex.search(r"\w[^\w\s]+$", text[: token.start]) and token.text.islower()  # "bullsh*t"
            pieces += [text[end : token.start], token.text if is_fragment else respell_word(token, clause)]
            end = token.end
    return "".join([*pieces, text[end:]])


def _is_initial(token: Token, clause: Clause) -> bool:
    return token is next((word for word in clause.tokens if word.text[0].isalnum()), None)


def convert_to_sentence_case(text: str, finder: InvariantFinder) -> str:
    """Possible names keep their capitals."""
    names = finder.find_names(text)

    def respell_word(token: Token, clause: Clause) -> str:
        if clause.case_style == "sentence" or token in names or token.normalized.partition("'")[0] == "i":
            return token.text
        return token.text[0] + token.text[1:].lower() if _is_initial(token, clause) else token.text.lower()

    return _replace_words(text, respell_word)


def match_case(text: str, draft: str) -> str:
    """Give `text`, in sentence case, the capitalization of most of the draft's words."""
    clauses = [clause for sentence in split_sentences(draft) for clause in sentence.clauses]
    words = [(token, clause) for clause in clauses for token in filter(is_cased, clause.tokens)]
    styles = [clause.case_style for _, clause in words]
    case_style: CaseStyle = max(get_args(CaseStyle), key=styles.count)
    spellings = {token.normalized: token.text for token, clause in words if not _is_initial(token, clause)}
    has_small_words = any(is_stop_word(token.text) for token, _ in words)
    if case_style == "title" and has_small_words and sum(text[0].isupper() for text in spellings.values()) < 2:
        case_style = "sentence"  # "Work with Asana"

    def respell_word(token: Token, clause: Clause) -> str:
        spelling = spellings.get(token.normalized, token.text)
        if case_style == "upper":
            return spelling.upper()
        if case_style == "sentence" and token.normalized not in spellings:
            return token.text
        is_small = has_small_words and is_stop_word(token.normalized) and not _is_initial(token, clause)
        if case_style == "title" and spelling.islower() and not is_small:
            return apply_case_style(spelling, case_style, is_initial=True)
        return token.text if _is_initial(token, clause) and token.text[0].isupper() and spelling.islower() else spelling

    return _replace_words(text, respell_word)
