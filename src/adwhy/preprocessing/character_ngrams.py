"""Hashed character n-grams, which capture the spacing, brackets and scripts that Japanese words do not.

Saved models hold a weight for each bucket, so the hashing must not change without a migration.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from scipy import sparse

from adwhy.stats.arrays import Ints

_BUCKET_BIT_COUNT = 17
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MAX_CHARACTER_COUNT = 200
_PLACEHOLDER_BY_PATTERN = {r"[a-z]+": "a", r"\p{Han}+": "H", r"[\p{Katakana}ー]+": "K", r"\d+": "0"}
"""A text's template has these in place of its content words: 【H】Kを0H."""
_MAX_TEXT_NGRAM_LENGTH, _MAX_TEMPLATE_NGRAM_LENGTH = 3, 4


def build_character_ngram_matrix(texts: Sequence[str]) -> sparse.csr_array:
    """Return which n-grams each text and its template have, shape (len(texts), bucket_count)."""
    templates = cells = pl.Series(texts, dtype=pl.String).str.head(_MAX_CHARACTER_COUNT).str.to_lowercase()
    for pattern, placeholder in _PLACEHOLDER_BY_PATTERN.items():
        templates = templates.str.replace_all(pattern, placeholder)
    ngrams = [
        *_iterate_ngram_buckets(cells, _MAX_TEXT_NGRAM_LENGTH, seed=1),
        *_iterate_ngram_buckets(templates, _MAX_TEMPLATE_NGRAM_LENGTH, seed=2),
    ]
    text_indices, buckets = map(np.concatenate, zip(*ngrams, strict=True))
    entries = (np.ones(len(buckets), dtype=np.float32), (text_indices, buckets))
    return sparse.csr_array(entries, shape=(len(texts), 2**_BUCKET_BIT_COUNT)).sign()


def _iterate_ngram_buckets(texts: pl.Series, max_length: int, seed: int) -> Iterator[tuple[Ints, Ints]]:
    """For each length, yield the text index and the bucket of every n-gram. A newline marks both ends of a text."""
    padded = "\n" + texts + "\n"
    code_points = np.frombuffer("".join(padded).encode("utf-32-le"), dtype="<u4")
    text_indices = np.repeat(np.arange(len(texts), dtype=np.int32), padded.str.len_chars().to_numpy())
    hashes = np.full(len(code_points), seed << 32, dtype=np.uint64)
    for offset in range(max_length):
        last_code_points = code_points[offset:]
        hashes = (hashes[: len(last_code_points)] ^ last_code_points) * _HASH_MULTIPLIER
        is_within_text = text_indices[: len(hashes)] == text_indices[offset:]
        buckets = hashes[is_within_text] >> np.uint64(64 - _BUCKET_BIT_COUNT)
        yield text_indices[offset:][is_within_text], buckets.astype(np.int32)
