"""Tell common English words from possible names, which capitals do not mark in title case or at a sentence's start."""

from collections.abc import Container
from functools import cache

from adwhy.core.model_config import ENGLISH_BACKBONE
from adwhy.models.decoder import DECODER_ERROR_HINT
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.preprocessing.tokenization import split_words
from adwhy.tasks.drafts import CATEGORY_BY_MODIFIER, is_known_noun
from adwhy.tasks.write.changes import list_words
from adwhy.tasks.write.wording import has_japanese

_MIN_TELLING_WORD_LENGTH = 4
_SPACE_MARKER = "Ġ"
_CLITICS = frozenset({"s", "re", "ll", "ve", "m", "d"})


class AllWords:
    """Stands in for the common words where they cannot be downloaded."""

    def __contains__(self, word: object) -> bool:
        return True


@cache
def load_common_words() -> frozenset[str]:
    """Return the words that English writes more often without a capital. RoBERTa's token IDs are frequency ranks."""
    source = PretrainedSource.from_name(ENGLISH_BACKBONE, DECODER_ERROR_HINT)
    rank_by_token: dict[str, int] = source.read_json("tokenizer.json", DECODER_ERROR_HINT)["model"]["vocab"]
    return frozenset(
        word
        for token, rank in rank_by_token.items()
        if (word := token.removeprefix(_SPACE_MARKER)) != token and word.isascii() and word.isalpha() and word.islower()
        if rank < rank_by_token.get(_SPACE_MARKER + word.capitalize(), len(rank_by_token))
    )


def is_common_word(word: str, common_words: Container[str]) -> bool:
    """`word` is normalized, and may have hyphens or a contraction."""
    stem, _, clitic = word.removesuffix("n't").partition("'")
    if clitic and clitic not in _CLITICS:
        return False
    return all(
        part in common_words or part in {"i", "wo", "ca"} or part in CATEGORY_BY_MODIFIER or is_known_noun(part)
        for part in ([stem] if stem in CATEGORY_BY_MODIFIER else stem.split("-"))
    )


def is_supported_language(text: str, common_words: Container[str]) -> bool:
    """Return whether `text` is Japanese or mostly English. Short words and capitalized ones occur in any language."""
    if has_japanese(text):
        return True
    words = [
        word.text for word in split_words(text) if word.text.isalpha() and len(word.text) >= _MIN_TELLING_WORD_LENGTH
    ]
    common_count = sum(is_common_word(word.lower(), common_words) for word in words)
    lowercase_count = sum(not word[0].isupper() for word in words)
    return common_count >= max(lowercase_count / 2, len(words) // 4) and any(map(str.isascii, list_words(text) or [""]))
