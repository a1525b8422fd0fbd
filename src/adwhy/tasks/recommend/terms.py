"""Texts as TF-IDF vectors of their words."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from adwhy.preprocessing.tokenization import is_stop_word, normalize_word, split_words

_MAX_WORD_COUNT = 120


def list_words(text: str) -> list[str]:
    return [normalize_word(word.text) for word in split_words(text, _MAX_WORD_COUNT)]


def list_content_words(text: str) -> list[str]:
    """Return the distinct words that are neither punctuation nor stop words, in order."""
    return [word for word in dict.fromkeys(list_words(text)) if word[:1].isalnum() and not is_stop_word(word)]


def index_terms(documents: Iterable[Sequence[str]]) -> list[list[int]]:
    """Number the terms from 0 in order of appearance."""
    index_by_term: dict[str, int] = {}
    return [[index_by_term.setdefault(term, len(index_by_term)) for term in terms] for terms in documents]


def build_tfidf_matrix(documents: Sequence[Sequence[int]]) -> sparse.csr_array:
    """Return rows of unit length, shape (documents, terms). A repeated term counts once."""
    rows = np.repeat(np.arange(len(documents)), list(map(len, documents)))
    terms = np.fromiter((term for document in documents for term in document), dtype=np.int32, count=len(rows))
    shape = len(documents), terms.max(initial=0) + 1
    matrix = sparse.csr_array((np.ones(len(rows), np.float32), (rows, terms)), shape=shape).sign()
    matrix.data *= np.log(1 + len(documents) / matrix.sum(axis=0)[matrix.indices])
    return normalize_sparse_rows(matrix)


def normalize_sparse_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Scale each row to unit length, in place."""
    matrix.data /= np.repeat(np.sqrt(matrix.power(2).sum(axis=1)), np.diff(matrix.indptr))
    return matrix


def vectorize_texts(texts: Iterable[str]) -> sparse.csr_array:
    return build_tfidf_matrix(index_terms(map(list_content_words, texts)))
