"""Words with their Japanese parts of speech."""

from typing import NamedTuple

from adwhy.preprocessing.tokenization import is_japanese, load_japanese_dictionary, normalize_word, split_words

_CHUNK_LENGTH = 2000
"""Characters per call to Sudachi, which rejects inputs above 49,149 bytes."""


class Token(NamedTuple):
    """A word of `split_words`. The last three fields are empty unless it is Japanese."""

    text: str
    start: int
    end: int
    normalized: str
    tags: tuple[str, ...] = ()
    """The part of speech of its first morpheme, from general to specific: 名詞, 固有名詞, 人名."""
    inflection: str = ""
    """The form of its last morpheme, such as 連体形."""
    lemmas: tuple[str, ...] = ()


def tag_words(text: str) -> list[Token]:
    tokens = [Token(*word, normalize_word(word.text)) for word in split_words(text)]
    if not any(is_japanese(token.text) for token in tokens):
        return tokens
    tokenizer = load_japanese_dictionary().tokenizer()
    analysis_by_offset = [
        (morpheme.part_of_speech(), morpheme.normalized_form())
        for start in range(0, len(text), _CHUNK_LENGTH)
        for morpheme in tokenizer.tokenize(text[start : start + _CHUNK_LENGTH].encode(errors="replace").decode())
        for _ in range(morpheme.begin(), morpheme.end())
    ]
    for index, token in enumerate(tokens):
        if is_japanese(token.text):
            tags, lemmas = zip(*analysis_by_offset[token.start : token.end], strict=True)
            tokens[index] = token._replace(
                tags=tags[0][:3], inflection=tags[-1][5].partition("-")[0], lemmas=tuple(dict.fromkeys(lemmas))
            )
    return tokens
