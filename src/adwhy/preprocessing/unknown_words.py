"""Detect text that a backbone's tokenizer maps to its unknown token, such as Japanese for an English model."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message, log_warning
from adwhy.preprocessing.encoders import TextEncoder
from adwhy.preprocessing.tokenization import Word, normalize_word, split_words

_MAX_COLUMN_UNKNOWN_FRACTION = 0.1
_MAX_TEXT_UNKNOWN_FRACTION = 0.25
_SAMPLE_TEXT_COUNT, _SAMPLE_WORD_COUNT = 2000, 100
_EXAMPLE_LENGTH = 40


def check_column_vocabulary(backbone: TextEncoder, column: pl.Series) -> None:
    """Raise `InputError` if too many of the words in a training `column` are unknown to `backbone`."""
    texts = column.unique(maintain_order=True)
    sample = texts.gather_every(len(texts) // _SAMPLE_TEXT_COUNT + 1)
    word_counts = Counter(word.text for text in sample for word in split_words(text, _SAMPLE_WORD_COUNT))
    word_counts = Counter({word: count for word, count in word_counts.items() if _has_letter(word)})
    unknown_words = _find_unknown_words(backbone, set(word_counts))
    unknown_fraction = sum(word_counts[word] for word in unknown_words) / max(word_counts.total(), 1)
    if unknown_fraction > _MAX_COLUMN_UNKNOWN_FRACTION:
        example = max(sorted(unknown_words), key=word_counts.__getitem__)[:_EXAMPLE_LENGTH]
        raise InputError(
            Message(
                "preprocessing.column_vocabulary_unknown",
                name=backbone.name,
                fraction=unknown_fraction,
                column=column.name,
                example=example,
            )
        )


def warn_of_unknown_texts(backbone: TextEncoder, texts: Sequence[str], words_by_text: Sequence[Sequence[Word]]) -> None:
    """Log one warning if any of `texts` has too many words that are unknown to `backbone`."""
    distinct_words = {word.text for words in words_by_text for word in words}
    letter_words = set(filter(_has_letter, distinct_words))
    if not (unknown_words := _find_unknown_words(backbone, letter_words)):
        return
    affected_texts = [
        text
        for text, words in zip(texts, words_by_text, strict=True)
        if sum(word.text in unknown_words for word in words)
        > _MAX_TEXT_UNKNOWN_FRACTION * sum(word.text in letter_words for word in words)
    ]
    if affected_texts:
        log_warning(
            Message(
                "preprocessing.text_vocabulary_unknown",
                name=backbone.name,
                fraction=_MAX_TEXT_UNKNOWN_FRACTION,
                count=len(affected_texts),
                example=affected_texts[0][:_EXAMPLE_LENGTH],
            )
        )


def _has_letter(word: str) -> bool:
    """Emoji and symbols are unknown to many tokenizers, and say nothing about the language."""
    return any(map(str.isalpha, word))


def _find_unknown_words(backbone: TextEncoder, words: set[str]) -> set[str]:
    unknown_spellings = backbone.find_unknown_words({normalize_word(word) for word in words})
    return {word for word in words if normalize_word(word) in unknown_spellings}
