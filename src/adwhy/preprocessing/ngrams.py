"""TF-IDF vectors of whole texts. N-grams are hashed, so no vocabulary is stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from zlib import crc32

import numpy as np
import polars as pl
from scipy import sparse

from adwhy.stats.arrays import Floats, Ints, concatenate_ranges

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー"
_TOKEN_PATTERN = rf"[{_UNSPACED_SCRIPTS}]|[\w--[{_UNSPACED_SCRIPTS}]]+|[^\w\s]"
"""Where a script has no spaces, each character is a token."""
_CHARACTER_NGRAM_LENGTHS = (3, 4, 5)
_MAX_WORD_LENGTH = 20
_CHARACTER_NGRAM_WEIGHT = 0.5
"""A word has many character n-grams, which would otherwise outweigh it."""
_HASH_MULTIPLIER = 1_000_003
_CHUNK_CHARACTER_COUNT = 3_000_000


def _hash_character_ngrams(token: str) -> list[int]:
    word = f"<{token[:_MAX_WORD_LENGTH]}>"
    starts = ((start, length) for length in _CHARACTER_NGRAM_LENGTHS for start in range(len(word) - length + 1))
    return [~crc32(word[start : start + length].encode()) for start, length in starts] if len(token) > 2 else []


def _iterate_ngram_occurrences(texts: Sequence[str]) -> Iterator[tuple[Ints, Ints]]:
    """Yield text indices and keys of unigrams, bigrams, trigrams of unspaced scripts, and character n-grams.

    Only the keys of character n-grams are negative.
    """
    normalized_texts = pl.Series(texts, dtype=pl.String).str.normalize("NFKC").str.to_lowercase()
    tokens_by_text = normalized_texts.str.extract_all(_TOKEN_PATTERN)
    text_indices = np.repeat(np.arange(len(texts)), tokens_by_text.list.len().to_numpy())
    tokens = tokens_by_text.explode().drop_nulls()
    vocabulary = tokens.unique()
    token_ids = tokens.cast(pl.Enum(vocabulary)).to_physical().to_numpy()

    keys = np.array([crc32(token.encode()) for token in vocabulary], dtype=np.int64)[token_ids]
    yield text_indices, keys

    bigram_keys, is_bigram = keys[:-1] * _HASH_MULTIPLIER + keys[1:], text_indices[:-1] == text_indices[1:]
    yield text_indices[1:][is_bigram], bigram_keys[is_bigram]

    is_unspaced = vocabulary.str.contains(f"[{_UNSPACED_SCRIPTS}]").to_numpy()[token_ids]
    is_trigram = (text_indices[:-2] == text_indices[2:]) & is_unspaced[1:-1]
    yield text_indices[2:][is_trigram], (bigram_keys[:-1] % 2**40 * _HASH_MULTIPLIER + keys[2:])[is_trigram]

    keys_by_token = list(map(_hash_character_ngrams, vocabulary))
    key_counts = np.array(list(map(len, keys_by_token)), dtype=int)
    key_indices = concatenate_ranges((np.cumsum(key_counts) - key_counts)[token_ids], key_counts[token_ids])
    character_keys = np.fromiter(chain.from_iterable(keys_by_token), int)
    yield np.repeat(text_indices, key_counts[token_ids]), character_keys[key_indices]


def _count_ngrams(texts: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Yield a frame with the columns `text`, `key` and `len` for each chunk of `texts`."""
    chunk_ids = np.cumsum(list(map(len, texts))) // _CHUNK_CHARACTER_COUNT
    for start, end in pairwise([0, *np.flatnonzero(np.diff(chunk_ids)) + 1, len(texts)]):
        text_indices, keys = map(np.concatenate, zip(*_iterate_ngram_occurrences(texts[start:end]), strict=True))
        yield pl.DataFrame({"text": text_indices + start, "key": keys}).group_by("text", "key").len()


@dataclass(frozen=True)
class NgramVectorizer:
    keys: Ints
    """(ngram_count,) in ascending order."""
    idf_weights: Floats
    """(ngram_count,)"""

    @classmethod
    def fit(cls, texts: Sequence[str], max_ngram_count: int) -> "NgramVectorizer":
        """Keep the `max_ngram_count` most frequent n-grams that occur in at least two texts."""
        frequencies = pl.concat(_count_ngrams(texts)).group_by("key").len().filter(pl.col("len") > 1)
        keys, counts = frequencies.top_k(max_ngram_count, by=["len", "key"]).sort("key").to_numpy(writable=True).T
        weights = (1 + np.log(len(texts) / counts)) * np.where(keys < 0, _CHARACTER_NGRAM_WEIGHT, 1)
        return cls(keys, weights.astype(np.float32))

    def transform(self, texts: Sequence[str]) -> sparse.csr_array:
        """Return unit vectors, shape (text_count, ngram_count). A text without a known n-gram is zero."""
        vocabulary = pl.DataFrame({"key": self.keys}).with_row_index("ngram")
        matches = pl.concat(chunk.join(vocabulary, on="key") for chunk in _count_ngrams(texts))
        text_indices, ngram_indices, counts = (matches[column].to_numpy() for column in ("text", "ngram", "len"))
        values = (1 + np.log(counts)) * self.idf_weights[ngram_indices]
        values /= np.sqrt(np.bincount(text_indices, values**2))[text_indices]
        shape = (len(texts), len(self.keys))
        return sparse.csr_array((values.astype(np.float32), (text_indices, ngram_indices)), shape=shape)
